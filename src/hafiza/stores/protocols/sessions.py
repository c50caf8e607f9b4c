"""Sessions, their messages and their summaries, as a store keeps them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from hafiza.errors import AccessDenied, InvalidInput, NotFound

Row = tuple[int, float, bytes]
"""A stored message: its sequence number, its time and its JSON."""


class SessionRights(NamedTuple):
    """What an API key may open, beyond being the session's user."""

    security: str | None
    vouched: bool
    """Whether the key vouches for its user. Anyone with a plain chat key can type a name."""

    def opens(self, session: SessionInfo | SessionScope) -> bool:
        return session.security in (None, self.security) and (self.vouched or not session.bound)


class SessionKey(NamedTuple):
    """A session, and who is opening it. The library and an admin have no `rights` to limit them."""

    tenant: str
    id: str
    user: str | None = None
    rights: SessionRights | None = None

    def check(self, user: str | None, scope: SessionInfo | SessionScope) -> None:
        """Raises `AccessDenied` unless this opens a session of that user and scope."""
        if user != self.user:
            raise self.denied()
        if self.rights and not self.rights.opens(scope):
            raise self.out_of_scope()

    def out_of_scope(self) -> AccessDenied:
        return AccessDenied(f"session {self.id!r} belongs to a key with another user or security scope")

    def denied(self) -> AccessDenied:
        problem = "does not belong to this user" if self.user else "belongs to a user, and none was given"
        return AccessDenied(f"session {self.id!r} {problem}")

    def gone(self) -> NotFound:
        return NotFound(f"session {self.id!r} was deleted or erased while this turn was under way")

    def key_reused(self) -> InvalidInput:
        return InvalidInput(f"this idempotency key was used in session {self.id!r} for other messages")


MIXED = "\x01"
"""The security scope of a session that was written under several. No name is equal to it."""


class SessionScope(NamedTuple):
    """Under what a session has been written, and so what it may hold. Appends only add to it."""

    security: str | None = None
    bound: bool = False
    """Whether its user has written with a gateway key of their own."""
    claimed: bool = False
    """Whether a key that does not vouch for its user has written to it."""


UNSCOPED = SessionScope()


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """`uid` is new each time that an id is used afresh, and sequence numbers are never used twice.

    So `(uid, last_seq, size)` is equal only when the messages are.
    """

    uid: int
    tenant: str
    id: str
    user: str | None
    created: float
    updated: float
    ttl: float | None
    expires: float | None
    size: int
    last_seq: int
    security: str | None
    bound: bool
    claimed: bool
    """These three are its `SessionScope`."""

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.tenant, self.id, self.user)


@dataclass(frozen=True, slots=True)
class Summary:
    """A view of the messages up to and including the sequence number `through`."""

    through: int
    text: str
    template: str
    created: float


class UserInfo(NamedTuple):
    """A user, how many sessions they have, and when the last was written."""

    name: str
    sessions: int
    updated: float


class Imported(NamedTuple):
    """Messages that follow the number `after`. At 0 they make the session, which takes these times."""

    key: SessionKey
    after: int
    messages: Sequence[tuple[float, bytes]]
    created: float
    updated: float
    ttl: float | None
    expires: float | None
    scope: SessionScope = UNSCOPED


class Appended(NamedTuple):
    """`updated` is the session's new `SessionInfo.updated`. SQL stores give it, for the hot tier."""

    uid: int
    last_seq: int
    repeated: bool = False
    updated: float | None = None


class Tally(NamedTuple):
    """A user's sessions in three figures. `messages` is None on a store that cannot count them cheaply."""

    sessions: int
    updated: float
    messages: int | None


class SessionStore(Protocol):
    """An expired session is absent. A key that does not open a session raises `AccessDenied`.

    That check is one step with the read or write that it guards.
    """

    def append(
        self,
        key: SessionKey,
        messages: Sequence[tuple[float, bytes]],
        *,
        ttl: float | None = None,
        idempotency_key: str | None = None,
        uid: int | None = None,
        entry: str | None = None,
        replacing: tuple[SessionInfo, int] | None = None,
        scope: SessionScope = UNSCOPED,
        begun: int | None = None,
        proceed: Callable[[], None] | None = None,
    ) -> Appended:
        """Add (time, JSON) pairs under consecutive numbers, all or none, making the session if need be.

        The session then expires `ttl` seconds from now; None keeps the TTL that it has. A repeated
        `idempotency_key` adds nothing and returns the first result; with other JSON it raises.
        With `uid`, raises `NotFound` unless the session is still that one. `entry` is the cached
        answer that the last message came from or went into. `replacing` holds the arguments of a
        `truncate` that is done first, in the same transaction. `scope` is added to the session's.
        `proceed` is called last before the commit, and whatever it raises leaves nothing written.
        """

    def begin(self, key: SessionKey) -> int:
        """For a turn that found no session: `append(begun=)` raises `NotFound` if its owner is erased."""

    def read(
        self,
        key: SessionKey,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int | None = None,
        newest: bool = False,
        as_of: SessionInfo | None = None,
    ) -> list[Row]:
        """Messages strictly between two numbers, oldest first: the first `limit`, or the `newest`.

        `as_of` is what `head` has just returned. A hot tier may answer as of then, without asking SQL.
        """

    def head(self, key: SessionKey) -> tuple[SessionInfo, Summary | None] | None:
        """The session and its latest summary."""

    def find(self, tenant: str, id: str) -> SessionInfo | None:
        """A session, whoever owns it."""

    def recent(
        self,
        tenant: str,
        user: str | None,
        limit: int | None,
        offset: int,
        rights: SessionRights | None = None,
    ) -> list[SessionInfo]:
        """A tenant's sessions, or one user's, the last written first. With `rights`, those that they open."""

    def users(self, tenant: str) -> list[UserInfo]:
        """Those who have a session, the last active first."""

    def tally(self, tenant: str, user: str) -> Tally:
        """Shows whether a user's sessions have changed, at much less cost than listing them."""

    def truncate(self, session: SessionInfo, from_seq: int) -> bool:
        """Remove the messages from that number on, with the summaries, index rows and answers of them.

        Does nothing, and returns False, if the messages have changed since `session` was read.
        """

    def delete(self, key: SessionKey) -> bool:
        """Remove a session and all that came from it. Returns whether there was one."""

    def save_summary(self, session: SessionInfo, summary: Summary, previous: int) -> bool:
        """Save it only if the latest summary still ends at `previous` (0: none) and its messages remain."""

    def summaries(self, key: SessionKey) -> list[Summary]:
        """Oldest first."""

    def save_index(self, session: SessionInfo, embedder: str, rows: Sequence[tuple[int, bytes]]) -> None:
        """Keep recall's data for each message, ascending. Skips messages that are gone or have some."""

    def drop_views(self, session: SessionInfo, seqs: Sequence[int]) -> None:
        """Remove recall's data for one or more messages, ascending, and each summary that covers one."""

    def read_index(self, session: SessionInfo, embedder: str, after: int) -> list[tuple[int, bytes]]:
        """What `save_index` kept for the messages after that number, ascending."""
