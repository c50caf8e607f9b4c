"""One lookup: by the very text, then by words, then by meaning and evidence."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from hafiza.cache import policy
from hafiza.cache.checks import about_groups, begin_check, is_in_changing_group
from hafiza.cache.lazy import Lazy
from hafiza.cache.parts import CacheParts
from hafiza.cache.policy import Query
from hafiza.cache.results import Candidate, Hit, Miss, MissRule, miss_rule
from hafiza.cache.tally import Trace
from hafiza.core.background import log
from hafiza.errors import ModelError, StoreError
from hafiza.stores.protocols.cache import Note, StoredAnswer

if TYPE_CHECKING:
    from hafiza.cache.evidence.personal import Personal
    from hafiza.cache.evidence.proposals import Proposed
    from hafiza.core.int8 import Floats

CANDIDATES = 10
NEAR = 0.55
"""The similarity from which a refused question counts as a near-miss."""
# Most hits that need a vector are on the very nearest question, at least this near.
_NEAR_COPY = 0.8
# Questions with the same words are more alike than this, so up to here a floor needs no vector.
_FLOOR_OF_SAME_WORDS = 0.5

_REASONS: dict[MissRule, str] = {
    "absent": "this question has not been answered in this scope",
    "expired": "the answer to this question has expired",
    "invalidated": "the answer to this question was invalidated",
    "changing": "the figures in this question's answer change, so it is not reused",
    "refresh": "a fresh answer was asked for",
    "age": "the stored answer is older than was asked for",
    "feedback": "a reused answer to this question was marked wrong",
    "personal": "the personal context may change the answer",
    "length": "the question is empty or too long to compare by meaning",
    "check": "an answer that keeps being hit was held back, to be checked against a fresh one",
    "audit": "a learned answer was held back, to be checked against a fresh one",
}


class Served(NamedTuple):
    answer: StoredAnswer
    rule: str
    """"exact", "same", "confirmed" or "learned"."""
    reason: str
    audit_period: int = 0


@dataclass
class Lookup:
    """Under `personal`, `query` has the shared part of the context, and `own` the whole of it, if known."""

    parts: CacheParts
    query: Query
    own: Query | None
    personal: Personal | None = None
    context_parts: Mapping[str, str] | None = None
    refresh: bool = False
    max_age: float | None = None
    embed: bool = True
    approved: bool = True
    may_hold_back: bool = True
    hurry: bool = False
    explain: bool = False
    trace: Trace = field(default_factory=Trace)
    served: Served | None = None
    _rule: MissRule = "absent"
    _invalidated: float = 0
    _deferred: bool = False
    _unserved: tuple[MissRule, str] | None = None

    def result(self) -> Hit | Miss:
        try:
            for served in self._acceptable():
                self.served = self.served or served
                if not self.explain:
                    break
            return self._hit_or_held_back(self.served) if self.served else self._explained_miss()
        except (StoreError, ModelError) as error:
            log.warning("a cache lookup failed: %s", error)
            self.served = self.trace.decisive = None
            return self._miss("error", f"the lookup failed: {error}")

    def nearest_refused(self) -> Candidate | None:
        """What a lookup that did not wait for its vector would have named as its near-miss."""
        if (vector := self.parts.vectors.of(self.query.question)) is not None:
            others = [one for one in self._nearest(vector) if one.question != self.query.question]
            if others and others[0].similarity >= NEAR and not self._if_same(others[0]):
                return self._with_guard(self.trace.candidates[-1])
        return None

    def _acceptable(self) -> Iterator[Served]:
        for served in self._found():
            answer = served.answer
            if refused := self._objection(served):
                self._rule = refused
                self._consider(
                    answer, False, refused, _REASONS[refused], decisive=True, guarded=refused == "personal"
                )
            else:
                self._consider(answer, True, served.rule, served.reason, decisive=self.served is None)
                yield served

    def _found(self) -> Iterator[Served]:
        query, store = self.query, self.parts.store
        with self.trace.timed("database"):
            exact = store.exact(query.scope.tenant, (self.own or query).key)
        self.trace.epoch = exact.epoch
        if self.refresh:
            self._rule = "refresh"
            return
        if self.own and exact.answer:
            yield Served(exact.answer, "exact", "the same question was answered in this scope")
        elif self.own and exact.state != "live":
            self._rule, self._invalidated = exact.state, exact.invalidated
        yield from self._by_words()
        if any(note.kind == "changing" and not note.detail for note in self._notes):
            self._rule = "changing"
        elif query.reuse == "semantic":
            yield from self._confirmed()
            if self.embed:
                yield from self._by_meaning()

    def _by_words(self) -> Iterator[Served]:
        query = self.query
        if not self._direct_partitions:
            return
        with self.trace.timed("database"):
            found = self.parts.store.with_words(query.words, self._direct_partitions)
        rewordings = query.reuse == "semantic" and query.min_similarity <= _FLOOR_OF_SAME_WORDS
        asked = query.question.strip()
        found.sort(key=lambda one: (self._direct_partitions.index(one[0]), one[2].question.strip() != asked))
        for _, exact_only, answer in found:
            if answer.question.strip() == asked:
                if answer.approved:
                    yield Served(answer, "exact", "this question has an approved answer")
            elif rewordings and not exact_only and (served := self._if_same(answer)):
                yield served

    def _confirmed(self) -> Iterator[Served]:
        from hafiza.cache.verdicts import confirmed_answers

        partitions = [*self._approved_partitions, self.query.partition]
        for answer in confirmed_answers(self.parts, self.query, self._notes, partitions):
            yield Served(answer, "confirmed", "This answer was marked right for this question.")

    def _by_meaning(self) -> Iterator[Served]:
        query, vectors = self.query, self.parts.vectors
        # What one person is told in one conversation is not learned from, so only approved answers are left.
        if self.personal and query.is_private and not any(one != query.partition for one in self._populated):
            return
        if not self.explain and self._can_wait():
            self._deferred = True
            return
        with self.trace.timed("embedding"):
            vector = vectors.of(query.question)
            vectors.wait_for(query.partition)
        if vector is None:
            self._rule = "length"
            return
        # Its words have found no answer, so the verifier can now accept little but a typo.
        verifier_first = self.explain or self._needs_vector_to_verify
        if verifier_first:
            yield from self._verified(vector)
        proposed = self._proposed(vector)
        if proposed and proposed.answer and proposed.rule == "learned":
            yield Served(proposed.answer, "learned", proposed.reason, proposed.audit_period)
        if not verifier_first:
            yield from self._verified(vector)
        if proposed and proposed.rule != "learned":
            self._note_refusal(proposed)

    @property
    def _needs_vector_to_verify(self) -> bool:
        from hafiza.cache.verifier import read

        return self.query.min_similarity > _FLOOR_OF_SAME_WORDS or bool(read(self.query.question).rare)

    def _verified(self, vector: Floats) -> Iterator[Served]:
        if not self.explain and self._needs_vector_to_verify:
            yield from filter(None, map(self._if_same, self._nearest(vector, quickly=True)))
        yield from filter(None, map(self._if_same, self._nearest(vector)))

    def _can_wait(self) -> bool:
        """Whether the miss is sure without a vector."""
        if not self.hurry or not self._populated:
            return self.hurry
        return not self._needs_vector_to_verify and not self.parts.evidence.may_serve(
            self.query, self.personal
        )

    def _nearest(self, vector: Floats, *, quickly: bool = False) -> list[StoredAnswer]:
        query, store = self.query, self.parts.store
        searched = [one for one in self._populated if one != query.partition or not self.personal]
        if not searched:
            return []
        found: list[StoredAnswer] = []
        floor = self.parts.embedder.calibration().cosine(max(query.min_similarity, _NEAR_COPY * quickly))
        with self.trace.timed("database"):
            for space in map(self.parts.vectors.space, searched):
                found += (
                    store.near_copy(space, vector, floor)
                    if quickly
                    else store.nearest(query.scope.tenant, space, vector, CANDIDATES, floor)
                )
        return sorted(map(self._calibrated, found), key=lambda one: -one.similarity)

    def _if_same(self, answer: StoredAnswer) -> Served | None:
        from hafiza.cache.verdicts import verified

        if any(one.similarity <= answer.similarity for one in self._seen(answer)):
            return None
        verdict = verified(self.query.question, answer, if_open=self.explain)
        if verdict.kind == "same":
            return Served(answer, "same", verdict.reason)
        self._consider(answer, False, verdict.rule, verdict.reason, guarded=verdict.kind == "conflict")
        return None

    def _proposed(self, vector: Floats) -> Proposed | None:
        query = self.query
        approved = [one for one in self._populated if one != query.partition]
        proposed = self.parts.evidence.propose(
            query, vector, personal=self.personal, approved_partitions=approved, explain=self.explain
        )
        if proposed is None or proposed.answer is None:
            return proposed
        # Its own answer was withdrawn, and those that its group had by then may say the same.
        if self._rule == "invalidated" and not 0 < self._invalidated < proposed.answer.created:
            return None
        answer = self._calibrated(proposed.answer)
        return proposed._replace(answer=answer) if answer.similarity >= query.min_similarity else None

    def _note_refusal(self, proposed: Proposed) -> None:
        if (answer := proposed.answer) is None:
            if self.personal or proposed.rule == "stale":
                self._unserved = miss_rule(proposed.rule), proposed.reason
        elif self._rule == "absent" and not any(one.guarded for one in self._seen(answer)):
            self._consider(answer, False, proposed.rule, proposed.reason, decisive=answer.similarity >= NEAR)

    def _seen(self, answer: StoredAnswer) -> list[Candidate]:
        return [one for one in self.trace.candidates if one.id == answer.id]

    def _calibrated(self, answer: StoredAnswer) -> StoredAnswer:
        similarity = self.parts.embedder.calibration().similarity(answer.similarity)
        return answer._replace(similarity=min(similarity, 1.0))

    def _objection(self, served: Served) -> MissRule | None:
        answer, query = served.answer, self.query
        if self.max_age is not None and not answer.approved and answer.created < time.time() - self.max_age:
            return "age"
        if served.rule == "exact" and not answer.suspect and not answer.approved:
            return None
        from hafiza.cache.evidence.personal import bears_on
        from hafiza.cache.verdicts import bars_learned_hits, is_barred

        # Evidence has weighed the personal context itself. An operator's word has not.
        by_operator = served.rule == "confirmed" or (answer.approved and served.rule != "learned")
        personal = self.personal if by_operator else None
        if personal and bears_on(personal, query.question, answer.answer):
            return "personal"
        if served.rule == "learned" and bars_learned_hits(self.parts, query, self._notes):
            return "feedback"
        if (
            served.rule == "learned"
            and not answer.approved
            and is_in_changing_group(self.parts, query.scope.tenant, answer.id, self._notes)
        ):
            return "changing"
        if answer.suspect and is_barred(self.parts, query, answer.answer):
            return "feedback"
        if answer.suspect and not answer.approved and self._is_unfit(answer):
            return "invalidated"
        return None

    def _is_unfit(self, answer: StoredAnswer) -> bool:
        """Format 1 kept answers that today's rules do not, and never counted the tokens of an answer."""
        return not answer.output_tokens and bool(policy.unfit_to_keep(answer.question, answer.answer))

    def _hit_or_held_back(self, served: Served) -> Hit | Miss:
        answer, learned = served.answer, served.rule == "learned"
        held: Miss | None = None
        if self.may_hold_back:
            audit = learned and secrets.randbelow(served.audit_period) == 0
            if self._begins_check(served, audit=audit) or audit:
                held = (
                    replace(self._miss("audit"), weight=served.audit_period) if audit else self._miss("check")
                )
        if held is not None:
            self.served = None
            self._consider(answer, False, held.rule, held.reason, decisive=True)
            return held
        if self.query.shadow and not self.explain:
            return replace(self._miss("shadow", "shadow mode serves nothing"), held=answer.id)
        id = answer.id
        if learned or served.rule == "confirmed":
            from hafiza.cache.verdicts import pair_id

            id = pair_id(self.query, answer.id)
        return Hit(
            id,
            answer.answer,
            "exact" if served.rule == "exact" else "semantic",
            served.reason,
            answer.similarity,
            answer.sources,
            answer.tokens,
            answer.fields or {},
            answer.approved,
            answer.question,
        )

    def _begins_check(self, served: Served, *, audit: bool) -> bool:
        # Two questions' answers may give different figures and both be right. A judge can tell, in audits.
        if served.rule == "learned" and self.parts.settings.judge is not None:
            return False
        learned = served.rule in ("learned", "confirmed")
        try:
            return begin_check(
                self.parts, self.own or self.query, served.answer, learned=learned, audit=audit
            )
        except StoreError as error:  # a database that takes no writes can still serve
            log.warning("an answer was not checked: %s", error)
            return False

    def _explained_miss(self) -> Miss:
        trace = self.trace
        if self._rule != "absent":
            trace.decisive = trace.decisive if trace.decisive and trace.decisive.rule == self._rule else None
            return self._miss(self._rule)
        nearest = max(trace.candidates, key=lambda one: one.similarity, default=None)
        trace.decisive = trace.decisive or (nearest if nearest and nearest.similarity >= NEAR else None)
        differed = self._differed()
        if differed and not self._unserved:
            trace.decisive = None
            miss = self._miss(
                "absent", f"this question was answered before, but these differ: {', '.join(differed)}"
            )
        elif self._unserved:
            trace.decisive, miss = None, self._miss(*self._unserved)
        elif trace.decisive:
            trace.decisive = self._with_guard(trace.decisive)
            miss = self._miss(miss_rule(trace.decisive.rule), trace.decisive.reason)
        else:
            miss = self._miss("absent")
        return replace(miss, differed=differed) if differed else miss

    def _with_guard(self, refused: Candidate) -> Candidate:
        from hafiza.cache.verdicts import verified

        return replace(
            refused, guarded=refused.guarded or verified(self.query.question, refused).kind == "conflict"
        )

    def _differed(self) -> tuple[str, ...]:
        """The parts in which the likest earlier request with these words differs from this one."""
        with self.trace.timed("database"):
            earlier = self.parts.store.elsewhere(self.query.words, self.query.scope.security)
        if not earlier or self.context_parts is None:
            return ()
        mine = self.query.parts(self.context_parts)
        differences = [[name for name in mine | its if mine.get(name) != its.get(name)] for its in earlier]
        fewest = min(differences, key=len)
        # An endpoint's name holds its model's.
        return tuple(name for name in fewest if name != "endpoint" or "model" not in fewest)

    def _miss(self, rule: MissRule, reason: str | None = None) -> Miss:
        epoch = -1 if self.trace.epoch is None else self.trace.epoch
        return Miss(
            rule, reason or _REASONS[rule], epoch, (self.own or self.query).key, deferred=self._deferred
        )

    def _consider(
        self,
        answer: StoredAnswer,
        served: bool,
        rule: str,
        reason: str,
        *,
        decisive: bool = False,
        guarded: bool = False,
    ) -> None:
        """The latest word on an entry takes the place of any earlier."""
        candidate = Candidate.of(answer, served, rule, reason, guarded=guarded)
        if not (self.served and self.served.answer.id == answer.id):
            self.trace.candidates = [
                *(one for one in self.trace.candidates if one.id != answer.id),
                candidate,
            ]
        if decisive and not self.served:
            self.trace.decisive = candidate

    @Lazy
    def _notes(self) -> Sequence[Note]:
        with self.trace.timed("database"):
            query = self.query
            return self.parts.store.notes(
                query.audiences, words=query.words, answer=about_groups(query.scope.tenant)
            )

    @Lazy
    def _approved_partitions(self) -> Sequence[str]:
        return self.query.approved_partitions if self.approved else ()

    @Lazy
    def _direct_partitions(self) -> Sequence[str]:
        """Those whose answers need no evidence that personal context leaves them as they are."""
        return [*self._approved_partitions, *([self.own.partition] if self.own else [])]

    @Lazy
    def _populated(self) -> Sequence[str]:
        query = self.query
        with self.trace.timed("database"):
            found = self.parts.store.populated(
                list(dict.fromkeys([*self._approved_partitions, query.partition]))
            )
        if not self.explain:
            for partition in found:
                self.parts.vectors.renew(query.scope.tenant, partition)
        return found
