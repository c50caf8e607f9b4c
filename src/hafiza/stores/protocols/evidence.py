"""What the cache has learned, as a store keeps it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from hafiza.stores.protocols.cache import StoredAnswer
    from hafiza.stores.protocols.sessions import Appended

MAX_QUESTIONS = 10_000
"""How many questions an audience keeps. Past that, the oldest tenth go."""

LAPSE_SECONDS = 30 * 86400
"""How long a group outlasts its last answer."""


class Audience(NamedTuple):
    """Those who learn together: one security scope, or one asker, in a domain and under an embedder."""

    id: str
    tenant: str
    security: str | None
    domain: str
    user: str | None


class AudienceState(NamedTuple):
    """`version` rises with each change. `created` tells an audience from an erased one of the same id."""

    created: float
    version: int
    body: bytes


class Source(NamedTuple):
    """Where a question came from. Nothing is learned from it once that is deleted or erased."""

    tenant: str
    user: str | None = None
    epoch: int | None = None
    entry: str | None = None
    origin: Appended | None = None


class Exchange(NamedTuple):
    question: str
    answer: str


class NewQuestion(NamedTuple):
    id: str
    group: str
    exchange: Exchange
    details: bytes
    entry: str | None
    """The cached answer to it. One that was made with personal context has none."""
    expires: float
    personal: bool
    has_history: bool
    """Whether its answer may repeat what its user said elsewhere. It then goes with any session of theirs."""


@dataclass(slots=True)
class Learned:
    """What one fresh answer, or one verdict, showed. A question replaces any of the same id."""

    audience: Audience
    source: Source
    added: list[NewQuestion] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)
    """Questions, and the group to which each moves."""
    checked: tuple[str, bool] | None = None
    """A group whose answer was compared with the new question's, and whether they agreed."""
    counters: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, slots=True)
class Group:
    """Questions that were found to share an answer."""

    id: str
    security: str | None
    domain: str
    size: int
    questions: list[str]
    """The newest few that were asked without personal context."""
    used: float
    """When a question last joined it."""
    agreed: int
    disagreed: int
    """How often a question seemed to belong here and got another answer."""
    entry: str | None
    """The newest of its answers that may be served."""


class EvidenceStore(Protocol):
    def state(self, audience: str) -> AudienceState | None: ...

    def questions(self, audience: str, after: int, through: int) -> list[tuple[str, str, bytes]]:
        """The id, group and details of those added or moved between two versions, oldest first."""

    def count(self, audience: str) -> int: ...

    def groups_of(self, tenant: str, entry: str) -> list[tuple[Audience, str]]:
        """The groups that an entry answers for."""

    def exchanges(self, ids: Sequence[str]) -> dict[str, Exchange]:
        """The texts of those questions that are still there."""

    def live(self, entries: Sequence[str]) -> dict[str, StoredAnswer]:
        """Those of the entries that may be served."""

    def live_in(self, partitions: Sequence[str], limit: int) -> list[tuple[str, str]]:
        """The id and partition of their newest live entries."""

    def holds(self, source: Source) -> bool:
        """Whether it has been neither deleted nor erased."""

    def spend(self, tenant: str, cap: int | None) -> int | None:
        """Count a judge's call, unless the last 24 hours have had `cap`. Returns how many they have had."""

    def count_failure(self, tenant: str) -> None:
        """Count a judge's call that gave no verdict."""

    def learn(self, learned: Learned, revise: Callable[[bytes | None], bytes]) -> None:
        """Keep it all, or nothing if its source is gone. `revise` makes the audience's new body."""

    def audiences(self, tenant: str, limit: int) -> list[tuple[Audience, int, bytes]]:
        """Each with its count of questions and its body, the last used first."""

    def groups(self, tenant: str, limit: int, offset: int) -> list[Group]:
        """Those of two questions or more, the last used first."""

    def purge(self) -> None:
        """Remove the groups that have lapsed, and the audiences that have none left."""

    def refuse(self, tenant: str, user: str | None, question_hash: str) -> bool:
        """Bar a question from learned hits. Returns False if it already was."""

    def is_refused(self, tenant: str, question_hash: str) -> bool: ...
