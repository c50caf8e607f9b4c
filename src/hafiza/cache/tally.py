"""Counting what the cache does, off the request path."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from hafiza.cache.results import Candidate
from hafiza.core.background import Background
from hafiza.core.forks import PerProcess
from hafiza.stores.protocols.cache import Activity, CacheStore, Decision

FLUSH_SECONDS = 1.0
DECISIONS_A_FLUSH = 1000
"""Of each outcome. Past this rate lookups are still counted, but not listed."""


@dataclass(slots=True)
class Trace:
    """What one lookup saw."""

    epoch: int | None = None
    candidates: list[Candidate] = field(default_factory=list)
    decisive: Candidate | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    def timed(self, name: str) -> "_Timer":
        return _Timer(self.seconds, name)


@dataclass(slots=True)
class _Timer:
    """A class, since a generator's overhead would be a tenth of an exact hit."""

    seconds: dict[str, float]
    name: str
    start: float = 0

    def __enter__(self) -> None:
        self.start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds[self.name] = self.seconds.get(self.name, 0) + time.perf_counter() - self.start


@dataclass(slots=True)
class _Pending:
    activities: dict[str, Activity] = field(default_factory=dict)
    listed: Counter[tuple[str, str]] = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)
    flushing: threading.Lock = field(default_factory=threading.Lock)


class Tally:
    """Gathers each tenant's counts and decisions, and writes them about once a second."""

    def __init__(self, store: CacheStore, background: Background) -> None:
        self._store = store
        self._background = background
        self._pending = PerProcess(_Pending)

    def add(
        self,
        tenant: str,
        epoch: int | None,
        counts: Mapping[str, int],
        decision: Decision | None = None,
        *,
        hit: str | None = None,
        retract: Decision | None = None,
    ) -> None:
        """`hit` is the entry that was served. `retract` is an earlier decision that this one corrects."""
        pending = self._pending.get()
        with pending.lock:
            is_first = not pending.activities
            activity = pending.activities.get(tenant) or pending.activities.setdefault(tenant, Activity())
            if epoch is not None:
                activity.epoch = epoch if activity.epoch is None else min(activity.epoch, epoch)
            for name, amount in counts.items():
                activity.counters[name] += amount
            if hit:
                activity.hits[hit] += 1
            if retract:
                activity.decisions = [made for made in activity.decisions if made.id != retract.id]
                activity.retracted.append(retract)
            if decision and (retract or pending.listed[tenant, decision.outcome] < DECISIONS_A_FLUSH):
                pending.listed[tenant, decision.outcome] += 1
                activity.decisions.append(decision)
        if is_first:
            self._background.submit("tally", self.flush, delay=FLUSH_SECONDS)

    def unwritten_hits(self, tenant: str, entry: str) -> int:
        activity = self._pending.get().activities.get(tenant)
        return activity.hits[entry] if activity else 0

    def flush(self) -> None:
        pending = self._pending.get()
        with pending.flushing:
            with pending.lock:
                activities, pending.activities, pending.listed = pending.activities, {}, Counter()
            for tenant, activity in activities.items():
                self._store.record(tenant, activity)
