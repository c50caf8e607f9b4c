"""Choosing among the candidates that similarity proposed: by their words, and then by evidence."""

from __future__ import annotations

import secrets
from dataclasses import replace
from typing import TYPE_CHECKING

from hafiza.cache.evidence.gate import Gate, Ruling, wording
from hafiza.cache.evidence.neighbourhood import checked
from hafiza.cache.policy import Query
from hafiza.cache.results import Candidate, Hit, Miss, hit_on
from hafiza.cache.stats import Trace
from hafiza.cache.verifier import read
from hafiza.stores.protocols.cache import CacheStore, StoredAnswer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

CANDIDATES = 10
# Most first-stage hits are on the very nearest question, at least this near.
_NEAR_COPY = 0.8


class Matcher:
    def __init__(self, store: CacheStore, embedder: str, max_wrong: float, *, judged: bool) -> None:
        self._store = store
        self._gate = Gate(store, embedder, max_wrong, judged=judged)

    def match(
        self, query: Query, vector: NDArray[np.float32], miss: Miss, trace: Trace, *, explain: bool
    ) -> Hit | Miss:
        """`miss` is what the exact path found. With `explain`, every candidate is judged, none audited."""
        if not explain:
            with trace.timed("database"):
                offers = self._store.glance(query.partition, vector, max(query.min_similarity, _NEAR_COPY))
            if offers and (hit := _by_words(query.question, offers, trace, every_candidate=False)):
                return hit
            trace.candidates.clear()
        with trace.timed("database"):
            offers = self._store.nearest(
                query.scope.tenant, query.partition, vector, CANDIDATES, query.min_similarity
            )
        if hit := _by_words(query.question, offers, trace, every_candidate=explain):
            return hit
        miss = replace(miss, vector=vector)
        if not offers:
            return miss
        trace.decisive = trace.candidates[0]
        # Its own answer was withdrawn, and those of its group may say the same.
        if miss.rule != "invalidated" and (
            ruling := self._gate.ruling(query, vector, trace, explain=explain)
        ):
            if ruling.rule == "learned" and not explain and secrets.randbelow(ruling.audit_period) == 0:
                reason = "An audit: a learned answer was held back, to be checked against a fresh one."
                _note(trace, ruling._replace(rule="audit", reason=reason))
                return replace(miss, rule="audit", reason=reason, weight=ruling.audit_period)
            _note(trace, ruling)
            if ruling.rule == "learned":
                hit = hit_on(ruling.offer, "semantic", ruling.reason)
                return replace(hit, id=f"{hit.id}-{wording(query.question)}")
        if miss.rule != "absent":
            return miss
        return replace(miss, rule=trace.decisive.rule, reason=trace.decisive.reason)


def _by_words(
    question: str, offers: list[StoredAnswer], trace: Trace, *, every_candidate: bool
) -> Hit | None:
    hit, asked = None, read(question)
    for offer in offers:
        verdict = checked(question, asked, offer, "same")
        candidate = Candidate.of(offer, verdict.kind == "same", verdict.rule, verdict.reason)
        trace.candidates.append(candidate)
        if hit is None and candidate.served:
            hit, trace.decisive = hit_on(offer, "semantic", verdict.reason), candidate
            if not every_candidate:
                break
    return hit


def _note(trace: Trace, ruling: Ruling) -> None:
    """The ruling takes the place of the first stage's verdict on its offer."""
    trace.decisive = Candidate.of(ruling.offer, ruling.rule == "learned", ruling.rule, ruling.reason)
    others = [one for one in trace.candidates if one.id != ruling.offer.id]
    trace.candidates = sorted([trace.decisive, *others], key=lambda one: -one.similarity)
