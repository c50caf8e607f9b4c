"""Cached answers, decisions and counters, as a store keeps them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from hafiza.core.json import digest
from hafiza.stores.protocols.evidence import EvidenceStore
from hafiza.stores.protocols.sessions import Appended

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """The policy under which an answer was made. It is reused only where every field is equal."""

    tenant: str
    model: str
    security: str | None = None
    application: str = "default"
    domain: str = "default"
    endpoint: str | None = None
    template: str = "default"
    template_version: str = "1"
    source_version: str = "1"


@dataclass(slots=True, kw_only=True)
class Entry:
    """A cached answer. `partition` hashes all that must be equal for reuse; `key` adds the question."""

    id: str
    key: str
    partition: str
    scope: Scope
    embedder: str
    user: str | None
    question: str
    answer: str
    sources: list[str]
    tags: list[str]
    tokens: int
    created: float
    expires: float
    invalidated: float | None = None
    invalidation_reason: str | None = None
    hits: int = 0
    marked_right: int = 0
    marked_wrong: int = 0


class StoredAnswer(NamedTuple):
    """The part of an entry that a lookup needs. `similarity` is 1 for the same question."""

    id: str
    question: str
    answer: str
    sources: list[str]
    tokens: int
    similarity: float


class Exact(NamedTuple):
    """The newest entry under a key, or why there is none, and the tenant's count of withdrawals."""

    offer: StoredAnswer | None
    state: str  # "live", "absent", "expired" or "invalidated"
    epoch: int


@dataclass(slots=True, kw_only=True)
class Decision:
    """The audit row of a hit or a near-miss."""

    tenant: str
    user: str | None
    session: str | None
    at: float
    outcome: str  # "exact", "semantic" or "miss"
    rule: str
    reason: str
    entry: str
    question: str
    similarity: float
    epoch: int = 0


@dataclass(slots=True)
class Activity:
    """What one tenant's lookups have added up to since the last write, and the oldest epoch among them."""

    epoch: int | None = None
    counters: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)
    decisions: list[Decision] = field(default_factory=list)


IndexKind = Literal["hnsw", "ivf", "none"]
"""How a database server finds the nearest vectors; "none" is an exact scan of the scope."""


def labels(**fields: str | None) -> set[str]:
    """Hashes that stand for "user is sara" or "source is faq.md" without holding the name."""
    return {digest(name, value) for name, value in fields.items() if value is not None}


class CacheStore(Protocol):
    """An entry is live until it expires, is invalidated, or the session that it came from ends."""

    @property
    def evidence(self) -> EvidenceStore: ...

    def exact(self, tenant: str, key: str) -> Exact: ...

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        """The live entries of the partition with that dimension and at least that similarity, best first."""

    def glance(self, partition: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        """A cheap guess at the first of `nearest`, or nothing."""

    def add(
        self,
        entry: Entry,
        vector: NDArray[np.float32] | None,
        *,
        epoch: int,
        origin: Appended | None,
        keep: int,
    ) -> bool:
        """Store it in place of any under its key, and keep only the tenant's newest `keep` entries.

        Refused if an invalidation or erasure since `epoch` would have covered it, or if the message
        at `origin` is gone.
        """

    def invalidate(self, tenant: str, selector: Mapping[str, str], reason: str) -> int:
        """Withdraw the entries that match every item: id, source, tag, user or a scope field."""

    def mark(self, tenant: str, id: str, right: bool, *, withdraw: bool) -> None:
        """Count feedback on an entry, and with `withdraw` invalidate it."""

    def entries(self, tenant: str, selector: Mapping[str, str], limit: int, offset: int) -> list[Entry]:
        """Live and withdrawn entries, newest first."""

    def record(self, tenant: str, activity: Activity) -> None:
        """Add up counters and keep audit rows, but none of what has been erased meanwhile."""

    def counters(self, tenant: str, since: float) -> list[tuple[int, str, int]]:
        """(start of the hour, name, value), oldest first."""

    def decisions(self, tenant: str, limit: int, offset: int) -> list[Decision]:
        """Newest first."""
