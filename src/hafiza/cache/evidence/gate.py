"""The second stage of a lookup: whether what was learned lets a stored answer be served."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from hafiza.cache.evidence.lesson import Bar, Lesson
from hafiza.cache.evidence.neighbourhood import NEIGHBOURS, Proposal, opposition, propose, question_sketch
from hafiza.cache.policy import Query
from hafiza.cache.stats import Trace
from hafiza.cache.verifier import about_now, read
from hafiza.core.json import digest
from hafiza.stores.protocols.cache import CacheStore, StoredAnswer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Rivals count however strict a domain's own floor is.
FURTHEST_NEIGHBOUR = 0.3
_LEAST_GROUP, _LEAST_UNJUDGED_GROUP = 2, 4
_CLEAR_SUPPORT, _CLEAR_VOTE = 0.68, 0.42


class Ruling(NamedTuple):
    offer: StoredAnswer
    rule: str
    """"learned" if the offer may be served."""
    reason: str
    audit_period: int = 1


def subject(domain: str, embedder: str) -> str:
    return digest(domain, embedder)


def wording(question: str) -> str:
    """Equal for questions that differ only in courtesy, spelling or order."""
    return digest(sorted(read(question).terms))


def refusal(partition: str, wording: str) -> str:
    return digest(partition, wording)


def neighbours(
    store: CacheStore, tenant: str, partition: str, vector: NDArray[np.float32]
) -> list[StoredAnswer]:
    return store.nearest(tenant, partition, vector, NEIGHBOURS, FURTHEST_NEIGHBOUR)


class Gate:
    def __init__(self, store: CacheStore, embedder: str, max_wrong: float, *, judged: bool) -> None:
        self._store = store
        self._embedder = embedder
        self._max_wrong = max_wrong
        self._judged = judged

    def ruling(
        self, query: Query, vector: NDArray[np.float32], trace: Trace, *, explain: bool
    ) -> Ruling | None:
        """None if evidence has nothing to say. Until some score is safe, only `explain` looks further."""
        tenant, evidence = query.scope.tenant, self._store.evidence
        with trace.timed("database"):
            lesson = Lesson.decoded(evidence.lesson(tenant, subject(query.scope.domain, self._embedder)))
        bar = lesson.bar(self._max_wrong, judged=self._judged)
        if bar is None and not (explain and lesson.usable):
            return None
        with trace.timed("database"):
            offers = neighbours(self._store, tenant, query.partition, vector)
            members = evidence.members([offer.id for offer in offers])
        proposal = propose(
            query.question, question_sketch(query.question, vector), len(vector), offers, members
        )
        if proposal is None or proposal.chosen.offer.similarity < query.min_similarity:
            return None
        offer = proposal.chosen.offer
        if objection := self._objection(query, proposal, lesson, bar):
            return Ruling(offer, *objection)
        reason = f"Evidence puts this question with {len(proposal.groups[0])} that share an answer"
        return Ruling(
            offer,
            "learned",
            f"{reason}, at a risk of {_risk(lesson.score(proposal.features))}.",
            lesson.audit_period(proposal.doubt),
        )

    def _objection(
        self, query: Query, proposal: Proposal, lesson: Lesson, bar: Bar | None
    ) -> tuple[str, str] | None:
        if barred := guarded(proposal, judged=lesson.judged):
            return barred
        score = lesson.score(proposal.features)
        if bar is None:
            within = f"{self._max_wrong * 100:g}%"
            return (
                "evidence",
                f"So far {lesson.usable} checks show no reuse here to be wrong under {within} of the time.",
            )
        if score < bar.score:
            return "evidence", f"Evidence puts the risk at {_risk(score)}; here it may be {_risk(bar.score)}."
        if proposal.features.unseen and not bar.any_word:
            return (
                "unseen",
                "It has a word that the nearest group has not seen, and here that has not proved safe.",
            )
        if proposal.features.unseen and (opposed := opposition(query.question, proposal)):
            return opposed.rule, opposed.reason
        if about_now(query.question):
            return "now", "The question is about the present moment."
        if self._store.evidence.is_refused(
            query.scope.tenant, refusal(query.partition, wording(query.question))
        ):
            return "feedback", "A reused answer to this question was marked wrong."
        return None


def guarded(proposal: Proposal, *, judged: bool) -> tuple[str, str] | None:
    """The rule and reason, if a proposal may not be served at any score. Such a one is no sample either."""
    if proposal.verdict.kind == "conflict":
        return proposal.verdict.rule, proposal.verdict.reason
    if len(proposal.groups[0]) < (_LEAST_GROUP if judged else _LEAST_UNJUDGED_GROUP):
        return "evidence", "Too few of the nearest questions are known to share an answer."
    if proposal.substitutes:
        return "unseen", "A word that the nearest group has not seen stands in place of one that it shares."
    # Answers about two similar things have similar words, so only a judge can show a new word to be harmless.
    if proposal.features.unseen and not judged:
        return "unseen", "It has a word that the nearest group has not seen, which only a judge can excuse."
    # For the same reason, local comparison misses many of the mistakes made between two neighbouring groups.
    if not judged and (proposal.supports[0] < _CLEAR_SUPPORT or proposal.features.vote < _CLEAR_VOTE):
        return "evidence", "The question does not belong clearly to one group, and there is no judge."
    return None


def _risk(score: float) -> str:
    return f"{50 * (1 - math.tanh(score / 2)):.2f}%"
