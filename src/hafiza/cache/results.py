"""What a lookup returns."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from hafiza.errors import InvalidInput
from hafiza.stores.protocols.cache import StoredAnswer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_TICKET = re.compile(r"([a-z]{1,20})\.(-1|[0-9]{1,18})\.([0-9a-f]{32})?\.([1-9][0-9]?)")


@dataclass(frozen=True, slots=True)
class Hit:
    id: str
    """For `feedback` and `invalidate`. After a learned hit it names the question as well as the entry."""
    answer: str
    kind: Literal["exact", "semantic"]
    reason: str
    similarity: float
    sources: list[str]
    tokens: int
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def entry(self) -> str:
        """The id under which the answer is stored."""
        return self.id.partition("-")[0]


def hit_on(offer: StoredAnswer, kind: Literal["exact", "semantic"], reason: str) -> Hit:
    return Hit(offer.id, offer.answer, kind, reason, offer.similarity, offer.sources, offer.tokens)


@dataclass(frozen=True, slots=True)
class Miss:
    """False in a condition. `rule` is a short name; `reason` may quote words of a stored question."""

    rule: str
    reason: str
    epoch: int = field(default=-1, repr=False)
    """The tenant's count of withdrawals at the lookup. Under -1, which is unknown, nothing is stored."""
    key: str | None = field(default=None, repr=False)
    vector: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    weight: int = field(default=1, repr=False)
    """How many lookups this one stands for: more than one if it is an audit."""

    def __bool__(self) -> Literal[False]:
        return False

    @property
    def ticket(self) -> str:
        """What `store(miss=)` takes in another process. It holds no text of the question."""
        return f"{self.rule}.{self.epoch}.{self.key or ''}.{self.weight}"


def checked_miss(miss: object) -> Miss | None:
    if miss is None or isinstance(miss, Miss):
        return miss
    if isinstance(miss, str) and (parts := _TICKET.fullmatch(miss)):
        return Miss(parts[1], "", int(parts[2]), parts[3], weight=int(parts[4]))
    raise InvalidInput("miss must be the Miss that lookup returned, or its ticket")


@dataclass(frozen=True, slots=True)
class Candidate:
    """A stored question that was considered, and what decided."""

    id: str
    question: str
    answer: str
    similarity: float
    served: bool
    rule: str
    reason: str

    @staticmethod
    def of(offer: StoredAnswer, served: bool, rule: str, reason: str) -> Candidate:
        return Candidate(offer.id, offer.question, offer.answer, offer.similarity, served, rule, reason)


@dataclass(frozen=True, slots=True)
class Explanation:
    result: Hit | Miss
    candidates: list[Candidate]
