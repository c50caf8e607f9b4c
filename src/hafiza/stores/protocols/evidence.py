"""What the cache has learned, as a store keeps it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    pass


KEPT_SAMPLES = 3000
"""How many of a subject's newest samples a store keeps."""

MOST_DOUBT = 9


class Member(NamedTuple):
    """An entry as evidence knows it. Entries of one `group` share an answer."""

    group: str
    doubt: int
    question_sketch: bytes
    answer_sketch: bytes


@dataclass(slots=True, kw_only=True)
class Learned:
    """What a fresh answer, or feedback, showed about an entry."""

    tenant: str
    user: str | None
    subject: str
    entry: str
    member: Member | None = None
    moved: dict[str, str] = field(default_factory=dict)
    """Other entries, and the group to which each moves."""
    doubted: tuple[str, int] | None = None
    """A group, and how much the doubt on it changes."""
    sample: bytes | None = None
    counters: Counter[str] = field(default_factory=Counter)


class EvidenceStore(Protocol):
    """What the cache has learned. A subject is what one lesson covers: a domain, under an embedder."""

    def lesson(self, tenant: str, subject: str) -> bytes | None: ...

    def members(self, entries: Sequence[str]) -> dict[str, Member]:
        """Those of the entries that have a group."""

    def answer_sketches(self, partition: str, limit: int) -> list[bytes]:
        """Those of the members among the partition's newest entries."""

    def learn(
        self, learned: Learned, revise: Callable[[bytes | None, Callable[[int], list[bytes]]], bytes]
    ) -> None:
        """Keep it all, or nothing if its entry is gone.

        `revise` makes the new lesson from the old, and from a function that reads the newest samples.
        """

    def spend(self, tenant: str, entry: str, cap: int) -> bool:
        """Count a judge's call on an entry, unless it is gone or the last 24 hours have had `cap` calls."""

    def refuse(self, tenant: str, user: str | None, question_hash: str) -> bool:
        """Bar a question from learned hits. Returns False if it already was."""

    def is_refused(self, tenant: str, question_hash: str) -> bool: ...
