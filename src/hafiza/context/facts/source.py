"""A user's facts, as a source for prompts: a profile in each, and others that bear on the question."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from hafiza.context.facts.current import Fact, current, in_scope
from hafiza.context.facts.picker import Picker
from hafiza.context.facts.visible import visible_rows
from hafiza.context.recall.dates import dated_label, day_of
from hafiza.context.recall.search import is_worth_searching
from hafiza.context.recall.user_sessions import UserSessions, Viewer
from hafiza.context.source import ContextSource, Retrieval
from hafiza.core.background import Background
from hafiza.core.bounded import BoundedDict
from hafiza.core.messages import Message
from hafiza.sessions.budget import Plan, Retrieved, fitted
from hafiza.sessions.template import quoted
from hafiza.stores.protocols.facts import FactRow
from hafiza.stores.protocols.store import Store
from hafiza.text.tokens import Tokenizer

if TYPE_CHECKING:
    from hafiza.context.facts.relevance import FactIndex

PROFILE_LABEL = "what the user has said about themselves"
MORE_LABEL = "more that the user has said about themselves"

# The profile takes a tenth of the budget, or of a small one enough for a fact or two.
_SHARE, _LEAST_TOKENS = 10, 80
_MOST_PASSED_OVER = 5
_USERS_REMEMBERED = 1000


@dataclass(slots=True)
class _Known:
    """What a process last read of a user's facts, and what it has worked out from them."""

    stamp: object
    rows: list[FactRow]
    facts: list[Fact]
    index: FactIndex | None = None


@dataclass(slots=True)
class _Shown:
    """One turn's facts, and the ids of those in its profile."""

    known: _Known
    facts: list[Fact]
    in_profile: set[str] = field(default_factory=set)


class FactSource(ContextSource):
    def __init__(self, store: Store, sessions: UserSessions, picker: Picker, background: Background) -> None:
        self._store = store
        self._sessions = sessions
        self._picker = picker
        self._background = background
        self._known: BoundedDict[tuple[str, str, Viewer], _Known] = BoundedDict(_USERS_REMEMBERED)

    def version(self, retrieval: Retrieval) -> str | None:
        caller = retrieval.caller
        wanted = retrieval.remembers and caller.recall == "user" and caller.user and not caller.claimed
        return "facts" if wanted and self._shown(retrieval).facts else None

    def standing(self, retrieval: Retrieval, budget: int) -> Retrieved | None:
        """It depends on no question, so that providers' prompt caches keep hitting."""
        shown, room = self._shown(retrieval), max(budget // _SHARE, min(_LEAST_TOKENS, budget // 3))
        found, facts = _quotation("facts", PROFILE_LABEL, shown.facts, room, retrieval.tokenizer)
        shown.in_profile = {fact.id for fact in facts}
        return found

    def retrieve(self, retrieval: Retrieval, plan: Plan, room: int) -> Retrieved | None:
        if self not in retrieval.versions:
            return None
        shown = self._shown(retrieval)
        given = shown.in_profile if any(part.name == "facts" for part in plan.opening) else set()
        if len(given) == len(shown.facts) or not is_worth_searching(plan.question):
            return None
        from hafiza.context.facts.relevance import FactIndex

        index = shown.known.index = shown.known.index or FactIndex(retrieval.indexer(), self._background)
        related = index.related(shown.facts, retrieval.query(plan.question), given)
        share = min(room, max(room // 6, _LEAST_TOKENS))
        return _quotation("recalled", MORE_LABEL, related, share, retrieval.tokenizer)[0]

    def clear(self) -> None:
        """Drop every copy of a fact that this process holds."""
        self._known.clear()

    def _shown(self, retrieval: Retrieval) -> _Shown:
        return retrieval.once(self, partial(self._read, retrieval))

    def _read(self, retrieval: Retrieval) -> _Shown:
        caller, history = retrieval.caller, retrieval.history
        tenant, user, session = caller.tenant, caller.user or "", history.session
        sessions = self._sessions.at_turn(retrieval)
        self._picker.catch_up(tenant, user, sessions.tally, session.id if session else None)
        key, stored = (tenant, user, Viewer.of(caller)), self._store.facts.stamp(tenant, user)
        known, stamp = self._known.get(key), (stored, sessions.era)
        if known is None or stored is None or known.stamp != stamp:
            rows = in_scope(visible_rows(self._store, tenant, user, caller.rights), caller.security)
            facts = known.facts if known and known.rows == rows else current(rows)
            self._known.put(key, known := _Known(stamp, rows, facts, known.index if known else None))
        if (
            session and history.end <= session.last_seq
        ):  # a turn that is made again knows nothing of later ones
            rows = [
                row for row in known.rows if row.session != session.id or (row.fact.seq or 0) < history.end
            ]
            return _Shown(known, current(rows))
        return _Shown(known, known.facts)


def _quotation(
    name: str, label: str, facts: Sequence[Fact], room: int, tokenizer: Tokenizer
) -> tuple[Retrieved, list[Fact]]:
    """As many as fit, in their order. A long one is passed over for those after it."""
    render: Callable[[list[Fact]], Message] = partial(_message, label)
    left, chosen = room - tokenizer.message(render([])), list[Fact]()
    for place, fact in enumerate(facts):
        if (tokens := tokenizer.count(_line(fact)) + 1) <= left:
            chosen.append(fact)
            left -= tokens
        elif place - len(chosen) >= _MOST_PASSED_OVER:
            break
    part, chosen = fitted(name, chosen, render, room, tokenizer)
    return Retrieved(part, said=[fact.text for fact in chosen]), chosen


def _message(label: str, facts: list[Fact]) -> Message:
    return quoted(dated_label(label), "\n".join(map(_line, facts)))


def _line(fact: Fact) -> str:
    return f"[{day_of(fact.at)}] {' '.join(fact.text.split())}"
