"""Fitting a conversation into a token budget. Nothing here reads or writes anything.

`plan` settles what must be sent and how many tokens are spare; the caller retrieves that much, and
`assemble` puts it all in order: system, summary, recent messages, retrieved text, the question.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hafiza.core.messages import RESULT_ROLES, Message, sendable, text_of
from hafiza.errors import InvalidInput, OverBudget
from hafiza.sessions.groups import Group, Logged, groups, newest_that_fit, shortened, total
from hafiza.sessions.history import History
from hafiza.sessions.template import quoted
from hafiza.text.tokens import REPLY_OVERHEAD, Tokenizer

SUMMARY_LABEL = "summary of the earlier conversation"


@dataclass(frozen=True, slots=True)
class Part:
    """`name` is system, tools, summary, recent, recalled, passages or question."""

    name: str
    messages: list[Message]
    tokens: int


@dataclass(frozen=True, slots=True)
class Context:
    """What the model is sent. `tokens` counts all of it, tool definitions and message framing included."""

    messages: list[Message]
    tokens: int
    parts: list[Part] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Retrieved:
    """What fills a plan's spare tokens. `seqs` are this session's messages among it."""

    parts: list[Part] = field(default_factory=list)
    seqs: frozenset[int] = frozenset()
    sources: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Plan:
    opening: list[Part]
    earlier: list[Group]
    recent: list[Group]
    current: list[Group]
    room: int
    """The tokens for recent messages and retrieved text together."""
    hides: bool
    """Whether the session has messages that the prompt does not show."""

    @property
    def spare(self) -> int:
        return self.room - total(self.recent)

    @property
    def question(self) -> str:
        return text_of(self.current[0].messages[0]) if self.current else ""

    @property
    def oldest_shown(self) -> int | None:
        return next((group.first for group in (*self.recent, *self.current)), None)


def plan(
    history: History,
    incoming: Sequence[Message],
    *,
    system: str | None,
    default_system: str,
    parameters: Mapping[str, Any],
    budget: int,
    tokenizer: Tokenizer,
    recalls: bool = True,
    retrieves: bool = False,
) -> Plan:
    """`recalls`: hidden messages could be brought back. `retrieves`: there is other text to draw on."""
    first_new = history.end
    log = [*history.recent, *(Logged(seq, 0, message) for seq, message in enumerate(incoming, first_new))]
    everything = groups(log, tokenizer)
    if (
        incoming
        and incoming[-1]["role"] in RESULT_ROLES
        and not (everything and everything[-1].messages[-1] == sendable(incoming[-1]))
    ):
        raise InvalidInput("a tool result must follow the assistant message that holds its call")
    start = next(
        (i for i in reversed(range(len(everything))) if everything[i].role == "user"),
        max(len(everything) - 1, 0),
    )
    earlier, current = everything[:start], everything[start:]

    tools = tokenizer.definitions(parameters)
    asked = (
        current[0].tokens if current and current[0].first >= first_new and current[0].role == "user" else 0
    )
    room = budget - REPLY_OVERHEAD - tools
    opening = [
        _system(history, system, default_system, min(room - asked, room * 2 // 3), tokenizer),
        Part("tools", [], tools),
    ]
    room -= opening[0].tokens
    fitted = _current(current, room, asked > 0, tokenizer) if asked <= room else []
    if room < 0 or (incoming and current and not (fitted and fitted[-1].last == current[-1].last)):
        raise OverBudget(
            f"the question ({total(current)} tokens), system prompt ({opening[0].tokens}) "
            f"and tools ({tools}) do not fit the budget of {budget} tokens: shorten them or raise it"
        )
    room -= total(fitted)

    if history.summary:
        opening.append(_summary(history.summary.text, room // 3, tokenizer))
    hides = not history.is_whole or total(earlier) > room or len(fitted) < len(current)
    shared = retrieves or (hides and recalls)
    summary_tokens = opening[-1].tokens if history.summary else 0
    recent = newest_that_fit(earlier, room // 2 if shared else room - summary_tokens, tokenizer)
    return Plan(opening, earlier, recent, fitted, room - summary_tokens, hides or len(recent) < len(earlier))


def assemble(plan: Plan, retrieved: Retrieved, tokenizer: Tokenizer) -> Context:
    """What retrieval left unused goes to more of the recent messages."""
    room = plan.room - sum(part.tokens for part in retrieved.parts)
    repeated = max(retrieved.seqs, default=0)
    widened = newest_that_fit([group for group in plan.earlier if group.first > repeated], room, tokenizer)
    recent = widened if len(widened) >= len(plan.recent) or total(plan.recent) > room else plan.recent
    question = _part("question", plan.current)
    parts = [
        *plan.opening,
        _part("recent", recent),
        *retrieved.parts,
        Part("question", question.messages, question.tokens + REPLY_OVERHEAD),
    ]
    parts = [part for part in parts if part.tokens]
    return Context(
        [message for part in parts for message in part.messages],
        sum(part.tokens for part in parts),
        parts,
        retrieved.sources,
    )


def _part(name: str, members: Sequence[Group]) -> Part:
    return Part(name, [message for group in members for message in group.messages], total(members))


def _system(history: History, given: str | None, default: str, room: int, tokenizer: Tokenizer) -> Part:
    if given is None and history.system:
        stored = groups([Logged(0, 0, history.system)], tokenizer)
        return _part("system", [fitted for one in stored if (fitted := shortened(one, room, tokenizer))])
    text = default if given is None else given
    return _part(
        "system", groups([Logged(0, 0, {"role": "system", "content": text})] if text else [], tokenizer)
    )


def _current(current: list[Group], room: int, is_new: bool, tokenizer: Tokenizer) -> list[Group]:
    """The last question and what has followed it. A new question is never shortened; tool results may be."""
    if total(current) <= room:
        return current
    opener, *rest = current
    fitted = opener if is_new else shortened(opener, room // 2 if rest else room, tokenizer)
    return [fitted, *newest_that_fit(rest, room - fitted.tokens, tokenizer)] if fitted else []


def _summary(text: str, room: int, tokenizer: Tokenizer) -> Part:
    while text:
        message = quoted(SUMMARY_LABEL, text)
        if (tokens := tokenizer.message(message)) <= room:
            return Part("summary", [message], tokens)
        text = tokenizer.truncate(text, tokenizer.count(text) - (tokens - room))
    return Part("summary", [], 0)
