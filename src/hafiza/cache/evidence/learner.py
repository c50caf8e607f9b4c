"""Learning from fresh answers and from feedback, off the request path."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from hafiza.cache.evidence.answers import BACKGROUND, answer_sketch, compare_locally
from hafiza.cache.evidence.finding import Finding
from hafiza.cache.evidence.gate import guarded, neighbours, subject
from hafiza.cache.evidence.inquiry import Inquiry, NoVerdict
from hafiza.cache.evidence.judge import Judge
from hafiza.cache.evidence.lesson import CALLS_A_MISS, DOUBT_A_WRONG, Lesson, Sample
from hafiza.cache.evidence.neighbourhood import Proposal, propose, question_sketch
from hafiza.core.background import Background, log
from hafiza.errors import ModelError
from hafiza.stores.protocols.cache import CacheStore, Entry, StoredAnswer
from hafiza.stores.protocols.evidence import Learned, Member

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A tenant keeps to one lane, so its answers are learned from in turn.
_LANES = 3
_LONGEST_QUEUE = 2048
_A_JOB = 16
# Learning shares the interpreter with requests. Done in bursts, it slows a few of them and not each one.
_GATHER_SECONDS = 0.5
# The rest of a cap is kept for audits, without which hits stop.
_CAP_FOR_MISSES = 0.7


class _Fresh(NamedTuple):
    """It holds no text: that is read again, so an entry that has been erased is never shown to the judge."""

    tenant: str
    user: str | None
    subject: str
    partition: str
    entry: str
    vector: NDArray[np.float32]
    audit: int
    """The audit's weight, or 0 after an ordinary miss."""


class Learner:
    def __init__(self, store: CacheStore, background: Background, judge: Judge | None) -> None:
        self._store = store
        self._background = background
        self._judge = judge
        self._pid = 0
        self._lanes: list[deque[_Fresh]] = []

    def observe(self, entry: Entry, vector: NDArray[np.float32], audit: int) -> None:
        """Queue a stored answer. If too many wait, the oldest are never learned from."""
        if self._pid != os.getpid():  # what is queued is the parent's
            self._lanes, self._pid = [deque(maxlen=_LONGEST_QUEUE) for _ in range(_LANES)], os.getpid()
        tenant, about = entry.scope.tenant, subject(entry.scope.domain, entry.embedder)
        lane = hash(tenant) % _LANES
        queue = self._lanes[lane]
        # Hits are being served on the strength of audits, so those do not wait.
        (queue.appendleft if audit else queue.append)(
            _Fresh(tenant, entry.user, about, entry.partition, entry.id, vector, audit)
        )
        self._submit(lane, 0 if audit else _GATHER_SECONDS)

    def _submit(self, lane: int, delay: float = 0) -> None:
        slow = self._judge is not None
        self._background.submit(("evidence", lane), lambda: self._work(lane), delay=delay, slow=slow)

    def _work(self, lane: int) -> None:
        queue = self._lanes[lane]
        try:
            for _ in range(min(len(queue), _A_JOB)):
                self._learn(queue.popleft())
        finally:
            if queue:
                self._submit(lane)

    def _learn(self, fresh: _Fresh) -> None:
        evidence, judged = self._store.evidence, self._judge is not None
        offers = neighbours(self._store, fresh.tenant, fresh.partition, fresh.vector)
        own = next((offer for offer in offers if offer.id == fresh.entry), None)
        if own is None:
            return
        sketches = question_sketch(own.question, fresh.vector), answer_sketch(own.answer)
        members = evidence.members([offer.id for offer in offers])
        proposal = propose(own.question, sketches[0], len(fresh.vector), offers, members)
        learned = Learned(tenant=fresh.tenant, user=fresh.user, subject=fresh.subject, entry=own.id)
        lesson = Lesson.decoded(evidence.lesson(fresh.tenant, fresh.subject))
        finding, inquiry = Finding(), None
        if proposal and self._judge:
            inquiry = self._inquire(self._judge, fresh, own, proposal, lesson, learned.counters)
            finding = inquiry.finding
        elif proposal:
            finding = compare_locally(
                sketches[1], proposal, evidence.answer_sketches(fresh.partition, BACKGROUND)
            )
        learned.member, learned.moved = Member(finding.group or own.id, 0, *sketches), finding.moved
        sample = _noted(learned, fresh, proposal, finding, judged=judged) if proposal else None
        if sample and lesson.takes(judged=judged):
            learned.sample = sample.encoded()
        unchecked = proposal is not None and not guarded(proposal, judged=True)

        def revise(body: bytes | None, newest: Callable[[int], list[bytes]]) -> bytes:
            revised = Lesson.decoded(body)
            if inquiry:
                revised.account(inquiry.calls, inquiry.confirmations)
            if sample and learned.sample:
                revised.add(sample, newest, judged=judged)
            elif unchecked and revised.judged:
                revised.unchecked += fresh.audit or 1
            return revised.encoded()

        evidence.learn(learned, revise)

    def _inquire(
        self,
        judge: Judge,
        fresh: _Fresh,
        own: StoredAnswer,
        proposal: Proposal,
        lesson: Lesson,
        counters: Counter[str],
    ) -> Inquiry:
        def ask(one: StoredAnswer, other: StoredAnswer) -> bool:
            if judge.cap is None:
                # Under a cap, `spend` sees that the entry was erased while the judge was at work.
                if counters["judge_calls"] and not self._store.entries(fresh.tenant, {"id": own.id}, 1, 0):
                    raise NoVerdict
                counters["judge_calls"] += 1
            elif not self._store.evidence.spend(
                fresh.tenant, own.id, judge.cap if fresh.audit else round(judge.cap * _CAP_FOR_MISSES)
            ):
                raise NoVerdict
            try:
                verdict, tokens = judge.ask(one.question, one.answer, other.answer)
            except ModelError as error:
                log.warning("the judge failed: %s", error)
                verdict, tokens = None, 0
            counters["judge_tokens"] += tokens
            if verdict is None:
                counters["judge_failures"] += 1
                raise NoVerdict
            return verdict

        inquiry = Inquiry(own, ask, lesson.credit + CALLS_A_MISS, steady=lesson.is_steady)
        with suppress(NoVerdict):
            inquiry.run(proposal, lesson.score(proposal.features))
        return inquiry


def _noted(
    learned: Learned, fresh: _Fresh, proposal: Proposal, finding: Finding, *, judged: bool
) -> Sample | None:
    """Note what the outcome means for the proposed group and the stats. Returns it, if it is a sample."""
    if finding.right is None:
        return None
    group = proposal.chosen.member.group
    if finding.right and proposal.doubt:
        learned.doubted = group, -1
    elif fresh.audit and not finding.right:
        learned.doubted = group, DOUBT_A_WRONG
    # An audit of one lookup in n stands for the n - 1 that were served.
    if served := max(fresh.audit - 1, 0):
        learned.counters.update(
            audited=served, audited_squares=served**2, audited_wrong=served * (not finding.right)
        )
    if proposal.verdict.kind == "same" or guarded(proposal, judged=judged):
        return None
    return Sample(not finding.right, fresh.audit or 1, proposal.features)
