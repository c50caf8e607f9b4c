"""Which of a user's facts a caller sees, and which of those still hold. No I/O.

Superseding is worked out at each reading, so removing a fact restores the one before it, and a fact of
one security scope never supersedes another for a caller who cannot see it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from hafiza.stores.protocols.facts import FactRow, Kind


@dataclass(frozen=True, slots=True)
class Fact:
    """A sentence of the user's own. `session` and `seq` name its message, unless it was added outright."""

    id: str
    text: str
    at: float
    """When it was said or added, in seconds since 1970."""
    session: str | None
    seq: int | None
    security: str | None
    kind: Kind
    superseded_by: str | None = None


def in_scope(rows: Iterable[FactRow], security: str | None) -> list[FactRow]:
    return [row for row in rows if row.scope.security in (None, security)]


def ranked(rows: Sequence[FactRow]) -> list[Fact]:
    """Each sentence once, in the order of the profile: by priority, and then the newest first."""
    found: dict[str, tuple[int, Fact]] = {}
    # The newer fact that speaks of each topic's subject, of a whole topic, or against an id.
    newer: dict[tuple[str, str] | str, str] = {}
    replaced: dict[str, str] = {}
    newest_first = sorted(rows, key=lambda row: (_moment(row), row.fact.id), reverse=True)
    for _, together in groupby(newest_first, _moment):
        said = list(together)
        for fact, session, scope in said:
            by = [newer.get((topic.name, topic.subject)) or newer.get(topic.name) for topic in fact.topics]
            successor = replaced.get(fact.id) or (by[0] if by and all(by) else None)
            shown = Fact(fact.id, fact.text, fact.at, session, fact.seq, scope.security, fact.kind, successor)
            found.setdefault(fact.id, (fact.priority, shown))
        for fact, _, _ in said:
            replaced |= dict.fromkeys(fact.replaces, fact.id)
            for topic in fact.topics:
                newer[topic.name if topic.exclusive else (topic.name, topic.subject)] = fact.id
    return [fact for _, fact in sorted(found.values(), key=lambda pair: pair[0])]


def current(rows: Sequence[FactRow]) -> list[Fact]:
    return [fact for fact in ranked(rows) if fact.superseded_by is None]


def _moment(row: FactRow) -> tuple[float, int]:
    return row.fact.at, row.fact.seq or 0
