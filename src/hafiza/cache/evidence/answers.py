"""Comparing answers by their words, for want of a judge. No I/O.

One pair says little, since two answers to one question can share a fifth of their words. Which group's
answers a fresh one resembles most, and whether as much as they resemble each other, says a good deal.
"""

from collections.abc import Callable, Sequence
from heapq import nlargest
from operator import ne

import numpy as np

from hafiza.cache.evidence.communities import least_beside, strongest
from hafiza.cache.evidence.index import Index, Rarity
from hafiza.cache.evidence.placement import Placement
from hafiza.cache.evidence.questions import Link, Question, bucketed, hashed
from hafiza.cache.evidence.ranking import Candidate, Ranking
from hafiza.cache.verifier import figures_of
from hafiza.text.terms import terms

_READ_CHARACTERS = 2000
_WIDTH = 2048
_ALIKE_ENOUGH = 0.6
# Answers are linked if they are this much more alike than chance could make them.
_CHANCE, _SURELY_ALIKE = 0.7, 0.7
_LEAST_NEARNESS = 0.3
# Another group whose answers are this much closer shows the proposed one to be wrong.
_OUTDONE = 2.3
_NEAREST_ANSWERS, _RECENT = 3, 8


def _words(answer: str) -> bytes:
    return bucketed(terms(answer[:_READ_CHARACTERS]) or [answer])


def describe_answer(question: Question, answer: str) -> None:
    question.answer = _words(answer)
    question.figures = frozenset(map(hashed, figures_of(answer[:_READ_CHARACTERS])))


def likenesses(answer: str, others: Sequence[str]) -> list[float]:
    """How like each of the others an answer is, from 0 to 1. Words that most have count for little."""
    words, figures = [_words(text) for text in (answer, *others)], figures_of(answer)
    alike = _likenesses(Rarity(words, 1), words[0], words[1:])[0]
    return [0 if _clash(figures, figures_of(text)) else one for one, text in zip(alike, others, strict=True)]


def answers_agree(one: str, other: str) -> bool:
    """From the pair alone: they have the same figures, and mostly the same words."""
    ours, theirs = (set(terms(text[:_READ_CHARACTERS]) or [text]) for text in (one, other))
    return figures_of(one) == figures_of(other) and len(ours & theirs) >= _ALIKE_ENOUGH * len(ours | theirs)


def _clash(one: frozenset[object], other: frozenset[object]) -> bool:
    return bool(one - other and other - one)


def _likenesses(rarity: Rarity, fresh: bytes, others: Sequence[bytes]) -> tuple[list[float], float]:
    """Also the likeness that chance could give: the fewer words tell an answer apart, the higher it is."""
    vectors = rarity.vectors([fresh, *others], _WIDTH)
    alike = np.einsum("ij,j->i", vectors[1:], vectors[0]).clip(0, 1)
    return alike.tolist(), float((vectors[0] ** 4).sum()) ** 0.5


def place_locally(
    fresh: Question, ranking: Ranking, index: Index, speakers: Callable[[Candidate], Sequence[Question]]
) -> Placement:
    speaker = speakers(ranking.best)[0]
    nearness = {one.question.id: one.nearness for one in ranking.neighbours}
    others = {one.question.id: one.question for one in ranking.neighbours}
    others |= {
        one.id: one for candidate in ranking.candidates for one in candidate.group.questions[-_RECENT:]
    }
    others[speaker.id] = speaker
    found, chance = _likenesses(index.answers, fresh.answer, [one.answer for one in others.values()])
    # A personal context changes an answer in a detail, so there any difference counts.
    differ = ne if fresh.context else _clash
    alike = {
        id: 0 if differ(fresh.figures, one.figures) else likeness
        for (id, one), likeness in zip(others.items(), found, strict=True)
    }
    least = max(min(_CHANCE * chance, _SURELY_ALIKE), least_beside(max(alike.values())))
    least = max(least, _ALIKE_ENOUGH) if fresh.context else least
    links = strongest(
        Link(id, alike[id], alike[id] * near)
        for id, near in nearness.items()
        if alike[id] >= least and near > _LEAST_NEARNESS
    )
    votes: dict[str, float] = {}
    for link in links:
        votes[others[link.id].group] = votes.get(others[link.id].group, 0) + link.weight
    by_group: dict[str, list[float]] = {}
    for id, one in others.items():
        by_group.setdefault(one.group, []).append(alike[id])
    closeness = {
        group: sum(nlargest(_NEAREST_ANSWERS, some)) / _NEAREST_ANSWERS for group, some in by_group.items()
    }
    own = closeness[speaker.group]
    if fresh.context or least >= _SURELY_ALIKE:
        agreed = alike[speaker.id] >= least
    else:
        agreed = max(by_group[speaker.group]) >= least / 2 and own * _OUTDONE >= max(closeness.values())
    group = max(votes, key=votes.__getitem__, default=None)
    return Placement(group, speaker, agreed, [] if agreed else [speaker.id], links=tuple(links))
