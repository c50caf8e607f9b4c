"""Cached answers, decisions and counters, as a store keeps them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from hafiza.core.json import digest
from hafiza.stores.protocols.evidence import EvidenceStore
from hafiza.stores.protocols.sessions import Appended
from hafiza.text.fold import fold_for_search

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FOREVER = 4e10
"""The `expires` of what does not expire."""

NO_VECTOR, EXACT_ONLY = "words", "exact"
"""In place of a space: an entry that is found by its words but not by meaning, or by its very text alone."""

FIRST_CHECK = 10
"""The hits after which an answer is first checked against a fresh one."""

QUOTED_CHARACTERS = 2000
"""How much of a question a decision keeps."""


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
    output_tokens: int = 0
    """Those of `tokens` that the model wrote."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The rest of the answer, such as citations."""
    approval: str | None = None
    """The id of the approved answer that this is one question of."""


class NewEntry(NamedTuple):
    """An entry, with what it is found by."""

    entry: Entry
    words: str
    space: str | None
    """The hash under which its vector is compared, `NO_VECTOR`, `EXACT_ONLY`, or None until it has one."""
    vector: NDArray[np.float32] | None = None
    parts: Mapping[str, str] | None = None
    check_at: int = FIRST_CHECK


class StoredAnswer(NamedTuple):
    """The part of an entry that a lookup needs. `similarity` is 1 for the same question."""

    id: str
    question: str
    answer: str
    sources: list[str]
    tokens: int
    similarity: float
    output_tokens: int = 0
    fields: dict[str, Any] | None = None
    approved: bool = False
    created: float = 0
    hits: int = 0
    check_at: int = FIRST_CHECK
    """The count of hits at which it is due to be checked against a fresh answer."""
    suspect: bool = False
    """Its text was marked wrong for some question, or it dates from format 1."""


class Exact(NamedTuple):
    """The newest entry under a key, or why there is none, and the tenant's count of withdrawals."""

    answer: StoredAnswer | None
    state: Literal["live", "absent", "expired", "invalidated"]
    epoch: int
    invalidated: float = 0


class QuotedAnswer(NamedTuple):
    """What is left of an entry for as long as a decision names it."""

    id: str
    question: str
    answer: str
    security: str | None
    user: str | None
    approval: str | None


NoteKind = Literal["right", "wrong", "check", "differed", "changing"]


class Note(NamedTuple):
    """What is known of a question beside an entry: a verdict, a check under way, or a check's outcome.

    It holds no text, and outlasts the entry.
    """

    entry: str
    question_hash: str
    kind: NoteKind
    user: str | None
    audience: str
    words_hash: str
    answer_hash: str | None = None
    detail: str | None = None
    expires: float = FOREVER


Outcome = Literal["exact", "semantic", "miss", "shadow", "shared"]


@dataclass(slots=True, kw_only=True)
class Decision:
    """What became of one lookup."""

    tenant: str
    user: str | None
    session: str | None
    at: float
    outcome: Outcome
    rule: str
    reason: str
    entry: str | None
    """The answer that was served, or nearly. None for a miss with nothing near."""
    question: str
    similarity: float
    id: str = field(default_factory=lambda: os.urandom(12).hex())
    model: str | None = None
    stored_question: str | None = None
    answer: str | None = None
    fresh_answer: str | None = None
    """In shadow mode, what the model said; `answer` is what would have been served."""
    agreed: bool | None = None
    """Whether those two say the same, if that could be told."""
    guarded: bool = False
    """A hard guard refused the pair, so it cannot be marked right."""
    verdict: Literal["right", "wrong"] | None = None
    epoch: int = field(default=0, repr=False)


class DecisionFilter(NamedTuple):
    since: float = 0
    until: float = FOREVER
    outcome: str | None = None
    rule: str | None = None
    text: str | None = None
    paired: bool = False


@dataclass(slots=True)
class Activity:
    """What one tenant's lookups have added up to since the last write, and the oldest epoch among them."""

    epoch: int | None = None
    counters: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)
    decisions: list[Decision] = field(default_factory=list)
    retracted: list[Decision] = field(default_factory=list)
    """Decisions written earlier, which those with the same id replace."""


IndexKind = Literal["hnsw", "ivf", "none"]
"""How a database server finds the nearest vectors; "none" is an exact scan of the scope."""


def labels(**fields: str | None) -> set[str]:
    """Hashes that stand for "user is sara" or "source is faq.md" without holding the name."""
    return {digest(name, value) for name, value in fields.items() if value is not None}


def question_hash(tenant: str, question: str) -> str:
    return digest(tenant, question[:QUOTED_CHARACTERS].strip())[:16]


def answer_hash(tenant: str, answer: str) -> str:
    """The same for a text that is repeated with other spacing, case or closing punctuation."""
    return digest(tenant, fold_for_search(answer).rstrip(".!"))


class CacheStore(Protocol):
    """An entry is live until it expires, is invalidated, or the session that it came from ends."""

    @property
    def evidence(self) -> EvidenceStore: ...

    def exact(self, tenant: str, key: str) -> Exact: ...

    def with_words(self, words: str, partitions: Sequence[str]) -> list[tuple[str, bool, StoredAnswer]]:
        """Live entries with these words, newest first: (partition, whether `EXACT_ONLY`, answer)."""

    def elsewhere(self, words: str, security: str | None) -> list[dict[str, str]]:
        """The `parts` of a few live entries with these words, in any partition of a security scope."""

    def populated(self, partitions: Sequence[str]) -> list[str]:
        """Those of the partitions that hold any entry."""

    def nearest(
        self, tenant: str, space: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        """The live entries of the space with that dimension and at least that cosine, best first."""

    def near_copy(self, space: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        """A cheap guess at the first of `nearest`, or nothing."""

    def add(self, new: NewEntry, *, epoch: int, origin: Appended | None, keep: int) -> bool:
        """Store it in place of any under its key, and keep only the tenant's newest `keep` entries.

        Refused if an invalidation or erasure since `epoch` would have covered it, or if the message
        at `origin` is gone.
        """

    def approve(self, questions: Sequence[NewEntry]) -> None:
        """Store the entries of one approval in place of its earlier ones.

        The model's answers to the same words in that scope are withdrawn, and verdicts against the text go.
        """

    def invalidate(self, tenant: str, selector: Mapping[str, str], reason: str) -> int:
        """Withdraw the entries that match every item: id, approval, source, tag, user, text, scope fields."""

    def entries(self, tenant: str, selector: Mapping[str, str], limit: int, offset: int) -> list[Entry]:
        """Live and withdrawn entries, newest first. The selector may also ask for a `state`."""

    def notes(self, audiences: Sequence[str], *, words: str = "-", answer: str = "-") -> list[Note]:
        """The notes that have these words, or that hold this answer to be wrong."""

    def begin_check(self, tenant: str, note: Note, due: int, check_at: int) -> bool:
        """Move an entry's next check from `due` to `check_at` and keep the note, unless another has."""

    def end_check(self, tenant: str, note: Note, *, withdraw: bool, kept: Sequence[Note]) -> None:
        """Drop the note. With `withdraw`, withdraw its answer's text from the partition and add `kept`.

        The answers to the words of a "changing" note are withdrawn too.
        """

    def judge(self, tenant: str, note: Note, security: str | None, *, withdraw: bool) -> bool:
        """Keep a verdict in place of any on that pair, and return whether it is new.

        A wrong one withdraws the same text under the same words, and with `withdraw` the entry itself.
        """

    def key_salts(self) -> dict[str, str]:
        """What format 1 hashed into its keys, by the digest of tenant, application and domain."""

    def unread(self, limit: int) -> list[Entry]:
        """Live entries of format 1 that have not been through `settle`, in any tenant, newest first."""

    def settle(self, tenant: str, read: Sequence[tuple[Entry, str, str | None]]) -> None:
        """Give each entry its words, and withdraw those that come with a reason."""

    def oldest_vectors(self, partition: str, limit: int) -> list[tuple[Entry, str | None]]:
        """The oldest live entries that have or await a vector, each with its space."""

    def set_vectors(
        self, tenant: str, space: str, embedder: str, vectors: Mapping[str, NDArray[np.float32] | None]
    ) -> None:
        """Give live entries their vectors, by id. Each then counts as the tenant's newest."""

    def record(self, tenant: str, activity: Activity) -> None:
        """Add up counters and keep decisions, but none of what has been erased meanwhile."""

    def counters(self, tenant: str, since: float) -> list[tuple[int, str, int]]:
        """(start of the hour, name, value), oldest first."""

    def decisions(self, tenant: str, wanted: DecisionFilter, limit: int, offset: int) -> list[Decision]:
        """Newest first."""

    def decision_counts(self, tenant: str, since: float, until: float) -> list[tuple[str, str, int]]:
        """(outcome, rule, count) of the decisions that are kept."""

    def quoted(self, tenant: str, id: str) -> QuotedAnswer | None: ...

    def purge(self) -> None:
        """Remove old decisions and notes."""
