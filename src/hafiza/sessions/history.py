"""Reading the log: as much of its end as a prompt could use, or all of it in pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, Message, decode_all
from hafiza.sessions.groups import Logged
from hafiza.stores.protocols.sessions import Row, SessionInfo, SessionKey, SessionStore, Summary
from hafiza.text.tokens import Tokenizer

_FIRST_PAGE = 32
_PAGE = 512
# A message longer than this share of the budget may be shortened, which leaves room for earlier ones.
_LARGE = 4


@dataclass(frozen=True, slots=True)
class History:
    """`recent` follows the summary without a gap unless `cut`. `system` is the prompt that opens the log."""

    session: SessionInfo | None = None
    summary: Summary | None = None
    system: Message | None = None
    recent: list[Logged] = field(default_factory=list)
    cut: bool = False
    end: int = 1
    """It holds only messages with numbers below this."""

    @property
    def messages(self) -> list[Message]:
        return [item.message for item in self.recent]

    @property
    def is_whole(self) -> bool:
        return self.summary is None and not self.cut


def logged(rows: Sequence[Row]) -> list[Logged]:
    return [
        Logged(row[0], row[1], message)
        for row, message in zip(rows, decode_all([row[2] for row in rows]), strict=True)
    ]


def pages(store: SessionStore, key: SessionKey, after: int = 0) -> Iterator[Logged]:
    """Every message after that number, without holding them all."""
    while rows := store.read(key, after=after, limit=_PAGE):
        yield from logged(rows)
        after = rows[-1][0]


def _needs_earlier(recent: list[Logged]) -> bool:
    """A cut must not fall among a call's results, nor part a long run of calls from its question."""
    last = recent[-1].message
    in_tool_loop = last["role"] in RESULT_ROLES or last.get("tool_calls")
    return recent[0].message["role"] in RESULT_ROLES or bool(
        (in_tool_loop or len(recent) < _PAGE) and all(item.message["role"] != "user" for item in recent)
    )


def _system(first: Sequence[Logged]) -> Message | None:
    return first[0].message if first and first[0].message["role"] in INSTRUCTING_ROLES else None


def load_history(
    store: SessionStore, key: SessionKey, budget: int | None, tokenizer: Tokenizer, end: int | None = None
) -> History:
    """With `end`, as it stood before the message with that number. With no budget, only its system prompt."""
    if (head := store.head(key)) is None:
        return History()
    session, summary = head
    end = min(end or session.last_seq + 1, session.last_seq + 1)
    if summary and summary.through >= end:
        summary = next((one for one in reversed(store.summaries(key)) if one.through < end), None)
    if budget is None:
        return History(session, system=_system(logged(store.read(key, limit=1, as_of=session))))
    after = summary.through if summary else 0
    recent: list[Logged] = []
    before, page, tokens, cut = end, _FIRST_PAGE, 0, True
    while tokens <= budget or _needs_earlier(recent):
        earlier = logged(store.read(key, after=after, before=before, limit=page, newest=True, as_of=session))
        recent[:0] = earlier
        if len(earlier) < page:
            cut = False
            break
        tokens += sum(min(tokenizer.message(item.message), budget // _LARGE + 1) for item in earlier)
        before, page = earlier[0].seq, min(page * 2, _PAGE)
    first = logged(store.read(key, limit=1, as_of=session)) if summary or cut else recent[:1]
    if (system := _system(first)) is None:
        return History(session, summary, None, recent, cut, end)
    rest = [item for item in recent if item.seq != first[0].seq]
    return History(session, summary, system, rest, cut, end)
