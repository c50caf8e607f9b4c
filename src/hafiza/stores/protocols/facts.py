"""Facts about users, as a store keeps them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec

from hafiza.core.json import dumps, loads
from hafiza.stores.protocols.sessions import SessionInfo, SessionScope

Kind = Literal["constraint", "preference", "circumstance"]
Stage = Literal["picked", "reviewed"]
"""Rules pick from a session's messages, and a model may then review them."""


class Topic(msgspec.Struct, frozen=True):
    """One thing that a fact speaks of, such as the user's home. `subject` is a hash of what it says of it."""

    name: str
    subject: str
    exclusive: bool = False
    """Whether it supersedes all earlier facts of that name, and not only those with its subject."""


class StoredFact(msgspec.Struct, frozen=True):
    """`id` follows from the user and the sentence, so a sentence that is said twice has one."""

    id: str
    text: str
    at: float
    kind: Kind
    priority: int
    """The lowest comes first in the profile."""
    topics: tuple[Topic, ...] = ()
    replaces: tuple[str, ...] = ()
    """The ids of the facts that a model says this one supersedes."""
    seq: int | None = None
    """The number of the message that holds it, or None if it was added outright."""


class FactRow(NamedTuple):
    """A fact with the id and the present scope of its session, or the scope that it was added under."""

    fact: StoredFact
    session: str | None
    scope: SessionScope


class Forgotten(msgspec.Struct, frozen=True):
    """What stays of a forgotten fact: no text, but hashes of its words by which to know a mention."""

    id: str
    at: float
    subject: frozenset[int]
    """The words that say what it is about, such as "peanuts"."""
    words: frozenset[int]
    replies_since: float | None = None
    """For a fact that went with its session: when it was said. Only replies since then are hidden."""


class Progress(NamedTuple):
    """The last message of a session that each stage has read."""

    picked: int = 0
    reviewed: int = 0


def encoded(record: StoredFact | Forgotten) -> bytes:
    return dumps(msgspec.to_builtins(record))


def decoded_fact(body: bytes) -> StoredFact:
    return msgspec.convert(loads(body), StoredFact)


def decoded_forgotten(body: bytes) -> Forgotten:
    return msgspec.convert(loads(body), Forgotten)


class FactStore(Protocol):
    """A picked fact goes with its message. `Store.erase` removes all that is kept here for a user."""

    def read(self, tenant: str, user: str) -> list[FactRow]:
        """The facts of every scope, superseded ones too, in no order."""

    def stamp(self, tenant: str, user: str) -> object:
        """Changes when a fact is kept or removed. None on a store for which that costs as much as `read`."""

    def forgotten(self, tenant: str, user: str) -> list[Forgotten]: ...

    def users(self, tenant: str) -> list[str]:
        """Those who have a fact that was added outright, or a forgotten one. Sorted."""

    def add(self, tenant: str, user: str, fact: StoredFact, security: str | None) -> None:
        """Keep a fact that has no source, in place of an equal one. It is then no longer forgotten."""

    def forget(self, tenant: str, user: str, forgotten: Forgotten) -> None:
        """Remove every fact with that id, and what the cache holds of the user. Keep `forgotten`."""

    def progress(self, session: SessionInfo) -> Progress: ...

    def behind(self, tenant: str, user: str, stage: Stage) -> list[str]:
        """The ids of the user's sessions that a stage has not read to the end, the last written first.

        Sessions under a claimed name are left out.
        """

    def save(
        self, session: SessionInfo, stage: Stage, after: int, through: int, facts: Sequence[StoredFact]
    ) -> bool:
        """Make these the facts of the messages above `after` and up to `through`, and advance the stage.

        Skips facts whose message is gone. Does nothing, and returns False, unless the stage is at `after`.
        """
