"""The verifier's guards, applied to a group. Evidence relaxes none of them. No I/O."""

from collections.abc import Iterable, Sequence

from hafiza.cache.evidence.assessment import Objection
from hafiza.cache.verifier import compare, echo_conflict, read
from hafiza.stores.protocols.cache import StoredAnswer

# A member that is free of such a conflict speaks for the group: "it has not come" is "when will it come".
_OF_PHRASING = ("negation", "order")


def _refusal(rule: str) -> Objection:
    """The verifier's own reason would quote someone else's question."""
    return Objection(rule, f"It conflicts with the questions of its group under the {rule} guard.")


def conflict_with_members(question: str, members: Sequence[str], *, every: bool) -> Objection | None:
    """Some member must be free of conflict with the question.

    With `every`, one member's "enable" bars "disable" from the group, though others say "set up".
    """
    asked, first, passed = read(question), None, False
    for member in members:
        verdict = compare(asked, read(member))
        if verdict.kind != "conflict":
            if not every:
                return None
            passed = True
        elif every and verdict.rule == "opposite":
            return _refusal(verdict.rule)
        else:
            first = first or _refusal(verdict.rule)
    return None if passed else first or Objection("evidence", "The questions of its group have been deleted.")


def chosen_answer(question: str, answers: Iterable[StoredAnswer]) -> tuple[StoredAnswer, Objection | None]:
    """The first that no guard refuses, or else the first of all and why not. There is at least one."""
    asked, refused = read(question), []
    for answer in answers:
        verdict = compare(asked, read(answer.question))
        if verdict.kind == "conflict" and verdict.rule not in _OF_PHRASING:
            refused.append((answer, _refusal(verdict.rule)))
        elif echo := echo_conflict(question, answer.question, answer.answer):
            refused.append((answer, Objection("echo", echo)))
        else:
            return answer, None
    return refused[0]
