"""What a lookup returns."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from hafiza.errors import InvalidInput
from hafiza.stores.protocols.cache import Decision, StoredAnswer

# fmt: off
MissRule = Literal[
    # There was no answer to consider, or none was wanted.
    "absent", "expired", "invalidated", "changing", "stale", "off", "refresh", "age", "error",
    # An answer was held back, to be compared with a fresh one.
    "check", "audit", "shadow",
    # The nearest question is not known to share the answer.
    "words", "wording", "grammar", "evidence", "unseen", "personal", "feedback", "now",
    # A hard guard refused.
    "number", "date", "person", "name", "unit", "symbol", "negation", "opposite", "order",
    "spelling", "quotation", "language", "length", "echo",
]
# fmt: on

_TICKET = re.compile(
    r"([a-z]{1,20})\.(-1|[0-9]{1,18})\.([0-9a-f]{32})?\.([1-9][0-9]{0,3})(?:\.([0-9a-f]{32}))?"
)


@dataclass(frozen=True, slots=True)
class Hit:
    id: str
    """For `feedback` and `invalidate`. After a learned hit it names the question as well as the entry."""
    answer: str
    kind: Literal["exact", "semantic"]
    reason: str
    similarity: float
    """About 0.8 for a usual rewording. 1 for the same text, or the same words, which need no embedding."""
    sources: list[str]
    tokens: int
    fields: dict[str, Any] = field(default_factory=dict)
    """The rest of the answer, such as citations."""
    approved: bool = False
    question: str = field(default="", repr=False)
    """The question that the answer was stored for, which may be another user's."""

    @property
    def entry(self) -> str:
        """The id under which the answer is stored."""
        return self.id.partition("-")[0]


@dataclass(frozen=True, slots=True)
class Miss:
    """False in a condition. `reason` may quote a stored question, or tell that another user asked it."""

    rule: MissRule
    reason: str
    epoch: int = field(default=-1, repr=False)
    """The tenant's count of withdrawals at the lookup. Under -1, which is unknown, nothing is stored."""
    key: str | None = field(default=None, repr=False)
    weight: int = field(default=1, repr=False)
    """How many lookups this one stands for: more than one if it is an audit."""
    held: str | None = field(default=None, repr=False)
    """In shadow mode, the entry that would have been served."""
    differed: tuple[str, ...] = ()
    """If the question was answered in another request, the parts that differ, such as "system prompt"."""
    deferred: bool = field(default=False, repr=False)
    """The question is being embedded in the background."""
    nearest: Candidate | None = field(default=None, repr=False, compare=False)
    """The near question that was refused, or the answer that was held back."""
    decision: Decision | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> Literal[False]:
        return False

    @property
    def ticket(self) -> str:
        """What `store(miss=)` takes in another process. It holds no text of the question."""
        ticket = f"{self.rule}.{self.epoch}.{self.key or ''}.{self.weight}"
        return f"{ticket}.{self.held}" if self.held else ticket


def checked_miss(miss: object) -> Miss | None:
    if miss is None or isinstance(miss, Miss):
        return miss
    if isinstance(miss, str) and (parts := _TICKET.fullmatch(miss)):
        return Miss(miss_rule(parts[1]), "", int(parts[2]), parts[3], int(parts[4]), parts[5])
    raise InvalidInput("miss must be the Miss that lookup returned, or its ticket")


def miss_rule(name: str) -> MissRule:
    return cast("MissRule", name) if name in _MISS_RULES else "absent"


_MISS_RULES = frozenset(get_args(MissRule))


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
    guarded: bool = False
    """A hard guard refused it, which neither evidence nor a verdict overrules."""

    @staticmethod
    def of(stored: StoredAnswer, served: bool, rule: str, reason: str, *, guarded: bool = False) -> Candidate:
        texts = stored.question, stored.answer
        return Candidate(stored.id, *texts, stored.similarity, served, rule, reason, guarded)


@dataclass(frozen=True, slots=True)
class Explanation:
    result: Hit | Miss
    candidates: list[Candidate]
