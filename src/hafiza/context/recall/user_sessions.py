"""Knowing all of a user's sessions at each turn, without listing thousands of them each time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hafiza.context.source import Retrieval
from hafiza.core.bounded import BoundedDict
from hafiza.sessions.caller import Caller
from hafiza.stores.protocols.sessions import SessionInfo, SessionRights, SessionStore, Tally

_USERS_REMEMBERED = 2000
_LATEST = 16

Listing = Mapping[int, SessionInfo]
"""Sessions by their uid."""


class Viewer(NamedTuple):
    """What decides which of their own sessions a user may draw on."""

    security: str | None
    claimed: bool
    rights: SessionRights | None

    @classmethod
    def of(cls, caller: Caller) -> "Viewer":
        return cls(caller.security, caller.claimed, caller.rights)

    def sees(self, session: SessionInfo) -> bool:
        """Anyone can claim a name, so what is said under a claim and what is not are kept apart."""
        in_scope = session.security in (None, self.security) and session.claimed == self.claimed
        return in_scope and (self.rights is None or self.rights.opens(session))


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`era` stays the same object for as long as no session goes or changes its scope."""

    sessions: Listing
    tally: Tally
    era: object = field(default_factory=object)
    _seen: dict[Viewer, Listing] = field(default_factory=dict)

    @classmethod
    def of(cls, sessions: list[SessionInfo]) -> "Snapshot":
        updated = max((one.updated for one in sessions), default=0.0)
        tally = Tally(len(sessions), updated, sum(one.size for one in sessions))
        return cls({one.uid: one for one in sessions}, tally)

    def seen_by(self, viewer: Viewer) -> Listing:
        if viewer not in self._seen:
            self._seen[viewer] = {uid: one for uid, one in self.sessions.items() if viewer.sees(one)}
        return self._seen[viewer]

    def updated_with(self, sessions: Iterable[SessionInfo]) -> "Snapshot":
        changed = {one.uid: one for one in sessions if one != self.sessions.get(one.uid)}
        if not changed:
            return self
        pairs = [(self.sessions[uid], one) for uid, one in changed.items() if uid in self.sessions]
        merged = {**self.sessions, **changed}
        if any(_scope(old) != _scope(new) for old, new in pairs):
            return Snapshot.of(list(merged.values()))
        grown = sum(one.size for one in changed.values()) - sum(old.size for old, _ in pairs)
        updated = max(self.tally.updated, *(one.updated for one in changed.values()))
        seen: dict[Viewer, Listing] = {
            viewer: {**listing, **{uid: one for uid, one in changed.items() if viewer.sees(one)}}
            for viewer, listing in self._seen.copy().items()
        }
        return Snapshot(
            merged, Tally(len(merged), updated, (self.tally.messages or 0) + grown), self.era, seen
        )

    def agrees_with(self, tally: Tally) -> bool:
        return self.tally[:2] == tally[:2] and tally.messages in (None, self.tally.messages)


class UserSessions:
    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._known: BoundedDict[tuple[str, str], Snapshot] = BoundedDict(_USERS_REMEMBERED)

    def of(self, tenant: str, user: str, just_read: SessionInfo | None = None) -> Snapshot:
        """Checked against the store. Most often only the session at hand has changed, or the latest few."""
        if known := self._known.get((tenant, user)):
            tally = self._store.tally(tenant, user)
            known = known.updated_with([just_read] if just_read else [])
            if not known.agrees_with(tally):
                known = known.updated_with(self._store.recent(tenant, user, _LATEST, 0))
        if not (known and known.agrees_with(tally)):
            known = Snapshot.of(self._store.recent(tenant, user, None, 0))
        self._known.put((tenant, user), known)
        return known

    def at_turn(self, retrieval: Retrieval) -> Snapshot:
        caller = retrieval.caller
        return retrieval.once(
            self, lambda: self.of(caller.tenant, caller.user or "", retrieval.history.session)
        )

    def clear(self) -> None:
        self._known.clear()


def _scope(session: SessionInfo) -> tuple[object, ...]:
    return session.security, session.bound, session.claimed
