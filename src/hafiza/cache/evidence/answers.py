"""Comparing answers by their words, for want of a judge. No I/O.

One pair says little, since two answers to one question can share a fifth of their words. Which group's
answers a fresh one resembles most, and whether as much as they resemble each other, says a good deal.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from hafiza.cache.evidence.index import Index, Rarity
from hafiza.cache.evidence.placement import Placement
from hafiza.cache.evidence.questions import Question, bucketed, hashed
from hafiza.cache.evidence.ranking import Candidate, Ranking
from hafiza.cache.verifier import figures_of
from hafiza.embedding.int8 import Floats, dots, quantised
from hafiza.text.terms import terms

_READ_CHARACTERS = 2000
_WIDTH = 2048
_ALIKE_ENOUGH = 0.6
# The likeness at which answers agree is at least this, and what chance could give their telling words.
_FLOOR, _CHANCE = 0.28, 1.2
# The share of that likeness which is enough for the group that the question itself points to.
_WEAK = 0.5
# Another group whose answers are this much closer shows the proposed one to be wrong.
_OUTDONE = 1.5
# Likeness between two groups, as a share of that within them: to say the same in two styles, and to be one.
_TWO_STYLES, _ONE_GROUP = 0.3, 0.75
_NEAREST_ANSWERS = 3


def _words(answer: str) -> bytes:
    return bucketed(terms(answer[:_READ_CHARACTERS]) or [answer])


def describe_answer(question: Question, answer: str) -> None:
    question.answer = _words(answer)
    question.figures = frozenset(map(hashed, figures_of(answer[:_READ_CHARACTERS])))


def likenesses(answer: str, others: Sequence[str]) -> list[float]:
    """How like each of the others an answer is, from 0 to 1. Words that most have count for little."""
    words, figures = [_words(text) for text in (answer, *others)], figures_of(answer)
    alike = _likenesses(Rarity(words, 1).vectors(words, _WIDTH))[0, 1:].clip(0, 1).tolist()
    return [0 if _clash(figures, figures_of(text)) else one for one, text in zip(alike, others, strict=True)]


def answers_agree(one: str, other: str) -> bool:
    """From the pair alone: they have the same figures, and mostly the same words."""
    ours, theirs = (set(terms(text[:_READ_CHARACTERS]) or [text]) for text in (one, other))
    return figures_of(one) == figures_of(other) and len(ours & theirs) >= _ALIKE_ENOUGH * len(ours | theirs)


def _clash(one: frozenset[object], other: frozenset[object]) -> bool:
    return bool(one - other and other - one)


def _likenesses(vectors: Floats) -> Floats:
    codes, scales = quantised(vectors)
    return np.asarray(dots(codes, codes) * scales * scales[:, None])


def place_locally(
    fresh: Question, ranking: Ranking, index: Index, speakers: Callable[[Candidate], Sequence[Question]]
) -> Placement:
    candidates = ranking.candidates
    speaker = speakers(ranking.best)[0]
    groups = [one.near[:16] for one in candidates]
    groups[0] = [speaker, *(one for one in groups[0] if one is not speaker)]
    members = [fresh, *(one for group in groups for one in group)]
    vectors = index.answers.vectors([one.answer for one in members], _WIDTH)
    alike = _likenesses(vectors)
    np.fill_diagonal(alike, 0)
    for at, one in enumerate(members):
        if _clash(fresh.figures, one.figures):
            alike[0, at] = alike[at, 0] = 0
    spans = [slice(*ends) for ends in pairwise(accumulate(map(len, groups), initial=1))]
    enough = min(max(_FLOOR, _CHANCE * float((vectors[0] ** 4).sum()) ** 0.5), 0.9)
    closeness = [_closeness(alike[0, span]) for span in spans]
    best = max(range(len(groups)), key=closeness.__getitem__)

    def fits(at: int, share: float = 1) -> bool:
        usual = _usual(alike[spans[at], spans[at]])
        return closeness[at] >= max(enough * (share if enough < 0.6 else 1), _least_beside(usual))

    outdone = any(
        closeness[at] > closeness[0] * _OUTDONE and not _akin(alike, spans[0], spans[at], enough, _TWO_STYLES)
        for at in range(1, len(groups))
    )
    placement = Placement(compared=speaker, agreed=fits(0, _WEAK) and not outdone)
    least = _least_beside(min(float(alike[0].max()), _usual(alike[spans[0], spans[0]])))
    if least > max(_FLOOR, alike[0, 1]):
        placement.agreed = False
        if fits(0):
            placement.expel(speaker)
    if not fits(best, _WEAK if len(groups[best]) >= 3 and best == 0 else 1):
        return placement
    placement.group = candidates[best].group.id
    for at in sorted(range(len(groups)), key=lambda at: -closeness[at])[1:4]:
        if not placement.moved and fits(at) and _akin(alike, spans[best], spans[at], enough, _ONE_GROUP):
            placement.unite(candidates[best], candidates[at])
            placement.agreed = placement.agreed or 0 in (best, at)
    return placement


def _least_beside(likeness: float) -> float:
    """Where answers that agree are all but the same, a small difference is a real one."""
    return 3 * likeness - 2.05


def _closeness(alike: Floats) -> float:
    nearest = sorted(alike.tolist())[-_NEAREST_ANSWERS:]
    return float(sum(nearest) / len(nearest))


def _usual(within: Floats) -> float:
    """How like its nearest fellow a group's answer tends to be."""
    return float(within.max(axis=1).mean())


def _akin(alike: Floats, one: slice, other: slice, enough: float, share: float) -> bool:
    """Whether two groups' answers are like each other's, by that share of how like their own they are."""
    within = [
        max(float(alike[span, span].sum()), 0) / (size * (size - 1))
        if (size := span.stop - span.start) > 1
        else enough
        for span in (one, other)
    ]
    return float(alike[one, other].mean()) >= max(
        share * (within[0] * within[1]) ** 0.5, _least_beside(max(within))
    )
