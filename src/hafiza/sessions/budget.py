"""Fitting a conversation into a token budget. Nothing here reads or writes anything.

`plan` settles what must be sent and how many tokens are spare; the caller retrieves that much, and
`assemble` puts it all in order: system, facts, summary, recent messages, retrieved text, the question.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, Message, sendable, text_of
from hafiza.errors import InvalidInput, OverBudget
from hafiza.sessions.alternation import ACKNOWLEDGEMENT, alternating
from hafiza.sessions.groups import Group, Logged, groups, newest_that_fit, shortened, total
from hafiza.sessions.history import History
from hafiza.sessions.template import quoted
from hafiza.text.tokens import REPLY_OVERHEAD, Tokenizer

T = TypeVar("T")

DEFAULT_TOKENS = 3000
SUMMARY_LABEL = "summary of the earlier conversation"


class Budget(NamedTuple):
    """A `hard` budget bounds the whole prompt. The default bounds only what Hafiza adds to a turn."""

    tokens: int = DEFAULT_TOKENS
    hard: bool = False
    shorten: bool = False
    """Whether a turn that cannot fit is shortened, and not refused."""

    @staticmethod
    def given(tokens: int | None, shorten: bool = False) -> "Budget":
        return Budget() if tokens is None else Budget(tokens, True, shorten)


@dataclass(frozen=True, slots=True)
class Part:
    """`name` is system, tools, facts, summary, recent, recalled, passages or question."""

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
    """The documents that it quotes."""
    groups: list[Group] = field(default_factory=list, repr=False)
    """The same messages, each tool call with its results, and with where they are in the log."""

    @property
    def shortened(self) -> list[int]:
        """The places in `messages` of those that are cut short."""
        flags = (group.shortened for group in self.groups for _ in group.messages)
        return [place for place, is_cut in enumerate(flags) if is_cut]


@dataclass(frozen=True, slots=True)
class Retrieved:
    """What one source adds to a prompt."""

    part: Part
    seqs: frozenset[int] = frozenset()
    """This session's messages among it."""
    sources: Sequence[str] = ()
    """The documents among it."""
    said: Sequence[str] = ()
    """The user's own words among it, by which the cache tells whether it bears on the question."""


@dataclass(frozen=True, slots=True)
class Plan:
    system: list[Group]
    tools: int
    opening: list[Part]
    earlier: list[Group]
    recent: list[Group]
    current: list[Group]
    room: int
    """The tokens for recent messages and retrieved text together."""
    hides: bool
    """Whether the session has messages that the prompt does not show."""
    limit: int
    """The most tokens in the whole prompt."""

    @property
    def spare(self) -> int:
        return self.room - total(self.recent)

    @property
    def question(self) -> str:
        """Words beside tool results do not change it: thinking is signed over the passages before it."""
        opening = takewhile(lambda group: group.role != "assistant", self.current)
        asked = [group for group in opening if group.role == "user"]
        asked = asked or [group for group in self.current if group.role == "user"] or self.current[:1]
        return text_of(asked[-1].messages[0]) if asked else ""

    @property
    def oldest_shown(self) -> int | None:
        return next((group.first for group in (*self.recent, *self.current)), None)


def plan(
    history: History,
    incoming: Sequence[Message],
    *,
    system: Message | None,
    parameters: Mapping[str, Any],
    budget: Budget,
    tokenizer: Tokenizer,
    standing: Sequence[Part] = (),
    recalls: bool = True,
    retrieves: bool = False,
) -> Plan:
    """`recalls`: hidden messages could be brought back. `retrieves`: there is other text to draw on.

    `standing` is text that opens every prompt, if there is room for it.
    """
    log = [*history.recent, *(Logged(seq, 0, message) for seq, message in enumerate(incoming, history.end))]
    start = _start_of_turn(log, history.end)
    # With no new question, the last turn may be one that has been answered.
    is_open = bool(incoming) or bool(log and log[-1].message["role"] != "assistant")
    earlier, current = groups(log[:start], tokenizer), groups(log[start:], tokenizer, current=is_open)
    last = sendable(incoming[-1]) if incoming else None
    if last and last["role"] in RESULT_ROLES and not (current and current[-1].messages[-1] == last):
        raise InvalidInput("a tool result must follow the assistant message that holds its call")

    instructions = groups([Logged(0, 0, system)] if system else [], tokenizer)
    tools = tokenizer.definitions(parameters)
    given = REPLY_OVERHEAD + tools + total(instructions)
    limit = budget.tokens if budget.hard else budget.tokens + given + total(current) * is_open
    room = limit - given
    if len(current) > 1 or (current and current[0].role != "user"):  # what keeps the turns alternating
        sent = alternating((("question", group) for group in current), tokenizer)
        room -= max(total(group for _, group in sent) - total(current), 0)
    fitted = current
    if total(current) > room and (budget.shorten or not is_open):
        fitted = _shortened_turn(current, room, tokenizer)
    if total(fitted) > room or (is_open and current and not (fitted and fitted[-1].last == current[-1].last)):
        raise OverBudget(
            f"the question with its tool results ({total(current)} tokens), system prompt "
            f"({total(instructions)}) and tools ({tools}) do not fit the budget of {budget.tokens} tokens: "
            "raise the budget, or give none" + ("" if budget.shorten else ", or set shorten")
        )
    room -= total(fitted)

    opening = []
    for part in standing:
        if part.tokens and cost(part, tokenizer) <= room // 2:
            opening.append(part)
            room -= cost(part, tokenizer)
    hides = not history.is_whole or total(earlier) > room or len(fitted) < len(current)
    half = room // 2
    if history.summary:
        opening.append(_summary(history.summary.text, room // 3, tokenizer))
        room -= cost(opening[-1], tokenizer)
    recent = newest_that_fit(earlier, half if retrieves or (hides and recalls) else room, tokenizer)
    hides = hides or len(recent) < len(earlier)
    return Plan(instructions, tools, opening, earlier, recent, fitted, room, hides, limit)


def assemble(plan: Plan, retrieved: Sequence[Retrieved], tokenizer: Tokenizer) -> Context:
    """What retrieval left unused goes to more of the recent messages."""
    room = plan.room - sum(cost(found.part, tokenizer) for found in retrieved)
    repeated = max((seq for found in retrieved for seq in found.seqs), default=0)
    unrepeated = [group for group in plan.earlier if group.first > repeated]
    while True:
        recent = newest_that_fit(unrepeated, room, tokenizer)
        if len(recent) < len(plan.recent) and total(plan.recent) <= room:
            recent = plan.recent
        context = _in_order(plan, recent, retrieved, tokenizer)
        if context.tokens <= plan.limit or not recent:
            return context
        # Messages that only keep the turns alternating took the rest.
        room = total(recent) - (context.tokens - plan.limit)


def cost(part: Part, tokenizer: Tokenizer) -> int:
    """What quoted text takes of the budget, with the message that follows it."""
    return part.tokens and part.tokens + tokenizer.message(ACKNOWLEDGEMENT)


def fitted(
    name: str, items: list[T], render: Callable[[list[T]], Message], room: int, tokenizer: Tokenizer
) -> tuple[Part, list[T]]:
    """One message of as many items as fit, by its real count. The last are dropped first."""
    while items:
        message = render(items)
        if (tokens := tokenizer.message(message)) <= room:
            return Part(name, [message], tokens), items
        items = items[: min(len(items) - 1, max(len(items) * room // tokens, 1))]
    return Part(name, [], 0), []


def _in_order(
    plan: Plan, recent: list[Group], retrieved: Sequence[Retrieved], tokenizer: Tokenizer
) -> Context:
    def quotations(parts: Sequence[Part]) -> list[tuple[str, Group]]:
        return [(one.name, Group(0, 0, one.messages, one.tokens, quoted=True)) for one in parts if one.tokens]

    named = [
        *(("system", group) for group in plan.system),
        *quotations(plan.opening),
        *(("recent", group) for group in recent),
        *quotations([found.part for found in retrieved]),
        *(("question", group) for group in plan.current),
    ]
    members: dict[str, list[Group]] = {"system": [], "tools": []}
    for name, group in alternating(named, tokenizer):
        members.setdefault(name, []).append(group)
    members.setdefault("question", [])
    unseen = {"tools": plan.tools, "question": REPLY_OVERHEAD}
    parts = [
        Part(name, [message for group in of_part for message in group.messages], tokens)
        for name, of_part in members.items()
        if (tokens := total(of_part) + unseen.get(name, 0))
    ]
    return Context(
        [message for part in parts for message in part.messages],
        sum(part.tokens for part in parts),
        parts,
        [document for found in retrieved for document in found.sources],
        [group for of_part in members.values() for group in of_part],
    )


def _start_of_turn(log: Sequence[Logged], first_new: int) -> int:
    """The last question, with any new messages that lead up to it, such as a pasted text."""
    roles = [item.message["role"] for item in log]
    start = next((place for place in reversed(range(len(log))) if roles[place] == "user"), None)
    if start is None:
        spoken = (place for place in reversed(range(len(log))) if roles[place] not in RESULT_ROLES)
        start = next(spoken, 0)
        while start and log[start].message.get("tool_calls") and log[start - 1].message.get("tool_calls"):
            start -= 1
    while start and log[start - 1].seq >= first_new and roles[start - 1] in ("user", *INSTRUCTING_ROLES):
        start -= 1
    # Words that came with tool results go on with the turn that called the tools.
    while start and roles[start - 1] in RESULT_ROLES and log[start - 1].at == log[start].at:
        start -= 1
        while start and roles[start] != "user":
            start -= 1
    return start


def _shortened_turn(current: list[Group], room: int, tokenizer: Tokenizer) -> list[Group]:
    """The question, and the newest of what has followed it. The question is cut only if it is the bulk."""
    if not current:
        return []
    opener, *rest = current
    for share in (room // 2, room // 8):
        kept = shortened(opener, max(room - total(rest), share), tokenizer)
        steps = newest_that_fit(rest, room - kept.tokens, tokenizer) if kept else []
        if steps or not rest:
            break
    return [kept, *steps] if kept else []


def _summary(text: str, room: int, tokenizer: Tokenizer) -> Part:
    while text:
        message = quoted(SUMMARY_LABEL, text)
        if (tokens := tokenizer.message(message)) <= room:
            return Part("summary", [message], tokens)
        text = tokenizer.truncate(text, tokenizer.count(text) - (tokens - room))
    return Part("summary", [], 0)
