"""Which group a question seems to belong to, and how clearly. No I/O."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from hafiza.cache.evidence.index import Index, Members
from hafiza.cache.evidence.questions import Question

_RANKED = 6


class Features(NamedTuple):
    """What speaks for the likeliest group. Each is of the order of one."""

    constant: float
    support: float
    second_support: float
    third_support: float
    nearness: float
    margin: float
    size: float
    length: float
    unseen: float
    rivals_words: float
    strongest_pull: float
    mean_pull: float
    missing_core: float
    record: float
    contested: float
    personal: float = 0
    unproven_words: float = 0


@dataclass(slots=True)
class Candidate:
    group: Members
    nearness: float
    support: float = 0
    near: list[Question] = field(default_factory=list)
    """Its members in the neighbourhood, nearest first."""


class Ranking(NamedTuple):
    candidates: list[Candidate]
    """The likeliest first."""
    features: Features
    unseen: frozenset[int]
    """The question's terms that no member of the likeliest group has."""

    @property
    def best(self) -> Candidate:
        return self.candidates[0]


def ranked(index: Index, asked: Question) -> Ranking | None:
    """None if the index has nothing to compare it with."""
    found: dict[str, Candidate] = {}
    for question, nearness, share in index.neighbours(asked):
        if question.group not in found:
            found[question.group] = Candidate(index.groups[question.group], nearness)
        found[question.group].support += share
        found[question.group].near.append(question)
    if not found:
        return None
    candidates = sorted(found.values(), key=lambda one: -one.support)[:_RANKED]
    unseen = frozenset(term for term in asked.terms if term not in candidates[0].group.terms)
    return Ranking(candidates, _features(asked, candidates, unseen), unseen)


def _features(asked: Question, candidates: list[Candidate], unseen: frozenset[int]) -> Features:
    best, *rivals = candidates
    group, size = best.group, len(best.group.questions)
    supports = [max(one.support, 0) for one in rivals] + [0, 0]
    close = [one.group for one in rivals[:3]]
    pulls = [
        math.log(
            (max(other.terms[term] / (len(other.questions) + 2) for other in close) + 0.04)
            / (group.terms[term] / (size + 2) + 0.04)
        )
        for term in (asked.terms if close else ())
    ] or [0]
    core = max((group.terms[term] for term in best.near[0].terms if term not in asked.terms), default=0)
    return Features(
        constant=1,
        support=best.support * 3,
        second_support=supports[0] * 3,
        third_support=supports[1] * 3,
        nearness=(best.nearness - 0.6) * 4,
        margin=(best.nearness - max((one.nearness for one in rivals), default=0.2)) * 4,
        size=math.log(size / 16),
        length=math.log((1 + len(asked.terms)) / 5) * 2,
        unseen=len(unseen) / (len(asked.terms) + 1) * 4,
        rivals_words=min(sum(any(term in other.terms for other in close) for term in unseen), 3),
        strongest_pull=max(pulls),
        mean_pull=sum(pulls) / len(pulls) * 2,
        missing_core=core / (size + 1),
        record=math.log((group.mistakes + 2) / (group.expected_mistakes + 2)) * 2,
        contested=min(group.differs.total() / (size + 3), 2),
    )
