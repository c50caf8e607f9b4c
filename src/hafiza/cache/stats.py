"""Counting what the cache does, off the request path, and reading the counts back."""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from hafiza.cache.policy import Query
from hafiza.cache.results import Candidate, Hit, Miss
from hafiza.core.background import Background
from hafiza.stores.protocols.cache import Activity, CacheStore, Decision

FLUSH_SECONDS = 1.0
_DECISIONS_A_FLUSH = 200
_QUOTED_CHARACTERS = 2000
# Times are counted in buckets that grow by a fifth, so percentiles add up across processes and hours.
_BUCKETS_A_DOUBLING = 4


@dataclass(frozen=True, slots=True)
class Stats:
    requests: int
    exact_hits: int
    semantic_candidates: int
    """Lookups in which similarity proposed at least one stored question."""
    semantic_hits: int
    learned_hits: int
    """The semantic hits that rested on evidence."""
    hit_rate: float
    calls_avoided: int
    """Hits less judge calls. An audit is a miss, so it avoids nothing."""
    tokens_avoided: int
    judge_calls: int
    judge_failures: int
    """Calls that raised, or gave no yes or no."""
    audits: int
    marked_wrong: int
    wrong_rate: float | None
    """The share of wrong answers among learned hits, as audits estimate it. None before the first audit."""
    wrong_rate_interval: tuple[float, float] | None
    misses: dict[str, int]
    near_misses: dict[str, int]
    """The misses that had a candidate, by the rule that refused the nearest."""
    stored: int
    expiries: int
    invalidations: int
    milliseconds: dict[str, dict[str, float]]
    """p50, p95 and p99 of the embedding, database and total time of lookups."""


@dataclass(slots=True)
class Trace:
    """What one lookup saw."""

    epoch: int | None = None
    candidates: list[Candidate] = field(default_factory=list)
    decisive: Candidate | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start


def _timing(name: str, seconds: float) -> str:
    """The counter for a time."""
    return f"time:{name}:{round(math.log2(max(seconds, 1e-6) * 1e6) * _BUCKETS_A_DOUBLING)}"


def summed(counters: Iterable[tuple[int, str, int]]) -> Stats:
    totals: Counter[str] = Counter()
    for _, name, value in counters:
        totals[name] += value
    hits = totals["exact"] + totals["semantic"]
    near = _under("near:", totals)
    wrong_rate, interval = _wrong_rate(totals)
    return Stats(
        requests=totals["requests"],
        exact_hits=totals["exact"],
        semantic_candidates=totals["candidates"],
        semantic_hits=totals["semantic"],
        learned_hits=totals["learned"],
        hit_rate=hits / (totals["requests"] or 1),
        calls_avoided=hits - totals["judge_calls"],
        tokens_avoided=totals["tokens"] - totals["judge_tokens"],
        judge_calls=totals["judge_calls"],
        judge_failures=totals["judge_failures"],
        audits=totals["miss:audit"],
        marked_wrong=totals["marked_wrong"],
        wrong_rate=wrong_rate,
        wrong_rate_interval=interval,
        misses=dict((Counter(_under("miss:", totals)) + Counter(near)).most_common()),
        near_misses=near,
        stored=totals["stored"],
        expiries=totals["expiries"],
        invalidations=totals["invalidations"],
        milliseconds={
            name: _percentiles(_under(f"time:{name}:", totals)) for name in ("embedding", "database", "total")
        },
    )


def _wrong_rate(totals: Counter[str]) -> tuple[float | None, tuple[float, float] | None]:
    """Wilson's 95% interval, over as many equal audits as the weighted ones are worth."""
    if not totals["audited"]:
        return None, None
    rate, count = (
        totals["audited_wrong"] / totals["audited"],
        totals["audited"] ** 2 / totals["audited_squares"],
    )
    pull = 1.96**2 / count
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = ((rate + pull / 2 + side) / (1 + pull) for side in (-reach, reach))
    return rate, (max(0.0, min(low, rate)), min(1.0, max(high, rate)))


def _under(prefix: str, totals: Counter[str]) -> dict[str, int]:
    return {
        name.removeprefix(prefix): value for name, value in totals.most_common() if name.startswith(prefix)
    }


def _percentiles(buckets: Mapping[str, int]) -> dict[str, float]:
    found: dict[str, float] = {}
    count, seen = sum(buckets.values()), 0
    for bucket in sorted(buckets, key=int):
        seen += buckets[bucket]
        for percentile in (50, 95, 99):
            if seen * 100 >= count * percentile:
                found.setdefault(f"p{percentile}", round(2 ** (int(bucket) / _BUCKETS_A_DOUBLING) / 1000, 3))
    return found


class Tally:
    """Gathers each tenant's counts and audit rows, and writes them about once a second."""

    def __init__(self, store: CacheStore, background: Background) -> None:
        self._store = store
        self._background = background
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._pending: dict[str, Activity] = {}

    def lookup(self, query: Query, session: str | None, result: Hit | Miss, trace: Trace) -> None:
        counts = {"requests": 1} | {_timing(name, seconds): 1 for name, seconds in trace.seconds.items()}
        decisive = trace.decisive
        if isinstance(result, Hit):
            counts |= {result.kind: 1, "tokens": result.tokens}
        else:
            counts[f"{'near' if decisive and result.rule != 'audit' else 'miss'}:{result.rule}"] = 1
        if decisive is None:
            self.add(query.scope.tenant, trace.epoch, counts)
            return
        if decisive.rule != "exact":
            counts |= {"candidates": 1, "learned": int(decisive.rule == "learned")}
        decision = Decision(
            tenant=query.scope.tenant,
            user=query.user,
            session=session,
            at=time.time(),
            outcome=result.kind if isinstance(result, Hit) else "miss",
            rule=decisive.rule,
            reason=decisive.reason,
            entry=decisive.id,
            question=query.question,
            similarity=decisive.similarity,
            epoch=trace.epoch or 0,
        )
        self.add(query.scope.tenant, trace.epoch, counts, decision)

    def add(
        self, tenant: str, epoch: int | None, counts: Mapping[str, int], decision: Decision | None = None
    ) -> None:
        if self._pid != os.getpid():  # what is pending is the parent's to write
            self._reset()
        with self._lock:
            is_first = not self._pending
            activity = self._pending.get(tenant) or self._pending.setdefault(tenant, Activity())
            if epoch is not None:
                activity.epoch = epoch if activity.epoch is None else min(activity.epoch, epoch)
            for name, amount in counts.items():
                activity.counters[name] += amount
            if decision and decision.outcome != "miss":
                activity.hits[decision.entry] += 1
            if decision and len(activity.decisions) < _DECISIONS_A_FLUSH:
                decision.question = decision.question[:_QUOTED_CHARACTERS]
                activity.decisions.append(decision)
        if is_first:
            self._background.submit("tally", self.flush, delay=FLUSH_SECONDS)

    def flush(self) -> None:
        if self._pid != os.getpid():
            self._reset()
        with self._flushing:
            with self._lock:
                pending, self._pending = self._pending, {}
            for tenant, activity in pending.items():
                self._store.record(tenant, activity)
