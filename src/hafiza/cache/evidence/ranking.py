"""Which group a question seems to belong to, and how clearly. No I/O."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from hafiza.cache.evidence.index import Index, Members, Neighbour
from hafiza.cache.evidence.questions import Question

_RANKED = 6


class Features(NamedTuple):
    """What speaks for the likeliest group. Each is of the order of one."""

    constant: float
    support: float
    second_support: float
    by_meaning: float
    rival_by_meaning: float
    by_spelling: float
    nearness: float
    margin: float
    size: float
    length: float
    unseen: float
    mean_pull: float
    record: float
    repeated: float = 0
    personal: float = 0
    unproven_words: float = 0


@dataclass(slots=True)
class Candidate:
    group: Members
    nearness: float
    support: float = 0
    by_meaning: float = 0
    by_spelling: float = 0
    near: list[Question] = field(default_factory=list)
    """Its members in the neighbourhood, nearest first."""


class Ranking(NamedTuple):
    candidates: list[Candidate]
    """The likeliest first."""
    features: Features
    unseen: frozenset[int]
    """The question's terms that no member of the likeliest group has."""
    neighbours: list[Neighbour]

    @property
    def best(self) -> Candidate:
        return self.candidates[0]


def ranked(index: Index, asked: Question) -> Ranking | None:
    """None if the index has nothing to compare it with."""
    found: dict[str, Candidate] = {}
    neighbours = index.neighbours(asked)
    for question, nearness, share, meaning_share, spelling_share, _ in neighbours:
        if (candidate := found.get(question.group)) is None:
            candidate = found[question.group] = Candidate(index.groups[question.group], nearness)
        candidate.support += share
        candidate.by_meaning += meaning_share
        candidate.by_spelling += spelling_share
        candidate.near.append(question)
    if not found:
        return None
    candidates = sorted(found.values(), key=lambda one: -one.support)[:_RANKED]
    unseen = frozenset(term for term in asked.terms if term not in candidates[0].group.terms)
    return Ranking(candidates, _features(asked, candidates, unseen), unseen, neighbours)


def _features(asked: Question, candidates: list[Candidate], unseen: frozenset[int]) -> Features:
    best, *rivals = candidates
    group, size = best.group, len(best.group.questions)
    close = [one.group for one in rivals[:3]]
    pulls = [
        math.log(
            (max(other.terms[term] / (len(other.questions) + 2) for other in close) + 0.04)
            / (group.terms[term] / (size + 2) + 0.04)
        )
        for term in (asked.terms if close else ())
    ] or [0]
    return Features(
        constant=1,
        support=best.support * 3,
        second_support=max(rivals[0].support, 0) * 3 if rivals else 0,
        by_meaning=best.by_meaning * 3,
        rival_by_meaning=max((one.by_meaning for one in rivals), default=0) * 3,
        by_spelling=best.by_spelling * 3,
        nearness=(best.nearness - 0.6) * 4,
        margin=(best.nearness - max((one.nearness for one in rivals), default=0.2)) * 4,
        size=math.log(size / 16),
        length=math.log((1 + len(asked.terms)) / 5) * 2,
        unseen=len(unseen) / (len(asked.terms) + 1) * 4,
        mean_pull=sum(pulls) / len(pulls) * 2,
        repeated=asked.has_words_of(best.near[0]),
        record=math.log((group.mistakes + 2) / (group.expected_mistakes + 2)) * 2,
    )
