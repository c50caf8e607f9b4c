"""The verifier's guards, applied to a group. Evidence relaxes none of them. No I/O."""

from collections.abc import Iterable, Sequence

from hafiza.cache.evidence.assessment import Objection
from hafiza.cache.verifier import Reading, compare, echo_conflict, read
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.text.lexicon import Kind

# A member that is free of such a conflict speaks for the group: "it has not come" is "when will it come".
_OF_PHRASING = ("negation", "order")
_OF_DETAILS = ("number", "date", "person", "name", "unit")
_DETAILS = (Kind.NUMBER, Kind.ORDINAL, Kind.DATE, Kind.PERSON, Kind.NAME, Kind.UNIT)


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


def chosen_answer(
    question: str, answers: Iterable[tuple[StoredAnswer, bool]]
) -> tuple[StoredAnswer, Objection | None]:
    """The first that no guard refuses, or else the first of all and why not. There is at least one.

    Each comes with whether a judge found it to be the answer of the member that has no conflict.
    """
    asked, refused = read(question), []
    for answer, judged in answers:
        stored = read(answer.question)
        verdict = compare(asked, stored)
        if verdict.kind == "conflict" and not (judged and _is_one_sided(verdict.rule, asked, stored)):
            refused.append((answer, _refusal(verdict.rule)))
        elif echo := echo_conflict(question, answer.question, answer.answer):
            refused.append((answer, Objection("echo", echo)))
        else:
            return answer, None
    return refused[0]


def _is_one_sided(rule: str, asked: Reading, stored: Reading) -> bool:
    """Whether one question adds a detail to the other, rather than having another in its place."""

    def has_own_detail(one: Reading, other: Reading) -> bool:
        return any(kind in _DETAILS and term not in other.kinds for term, kind in one.kinds.items())

    if rule in _OF_DETAILS:
        return has_own_detail(asked, stored) != has_own_detail(stored, asked)
    return rule in _OF_PHRASING
