"""The vectors of questions: made once, late where nobody waits for them, and anew for another embedder."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hafiza.cache.upgrade import read_some_old_answers
from hafiza.core.background import Background, log
from hafiza.core.bounded import BoundedDict
from hafiza.core.forks import PerProcess
from hafiza.core.json import digest
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import HafizaError
from hafiza.stores.protocols.cache import CacheStore, Entry

if TYPE_CHECKING:
    from hafiza.core.int8 import Floats

_MOST_DEFERRED = 512
_WAIT_SECONDS = 0.25
_RENEWED_AT_ONCE = 32
_RENEW_EVERY_SECONDS = 3600
_IN_USE_SECONDS = 86400
# Longer than a process takes to write the counter which shows that its embedder is in use.
_JUST_STORED_SECONDS = 60


@dataclass(slots=True)
class _Deferred:
    jobs: deque[tuple[str, Callable[[], None]]] = field(default_factory=deque)
    changed: threading.Condition = field(default_factory=threading.Condition)


class Vectors:
    def __init__(self, store: CacheStore, embedder: CheckedEmbedder, background: Background) -> None:
        self._store = store
        self._embedder = embedder
        self._background = background
        # By hash, so that no text is held.
        self._recent: BoundedDict[str, Floats] = BoundedDict(1024)
        self._renewed: BoundedDict[str, float] = BoundedDict(4096)
        self._deferred = PerProcess(_Deferred)
        self.in_use = {_use_counter(embedder.identity): 1} if embedder.is_named else {}
        """The counter that keeps processes with other embedders off this one's vectors."""

    def space(self, partition: str) -> str:
        return digest(partition, self._embedder.identity)

    def known(self, question: str) -> Floats | None:
        return self._recent.get(digest(question))

    def of(self, question: str) -> Floats | None:
        """None for a question that cannot be compared by meaning. Raises `ModelError`."""
        # Past the window, two texts with the same start would have the same vector.
        if (vector := self.known(question)) is None and question.strip() and self._embedder.fits(question):
            vector = self._embedder.embed([question])[0]
            self._recent.put(digest(question), vector)
        return vector

    def forget(self) -> None:
        self._recent.clear()

    def defer(self, job: Callable[[], None], subject: str) -> bool:
        """Run a job that embeds in the background, after those before it. False if too many wait."""
        deferred = self._deferred.get()
        with deferred.changed:
            if len(deferred.jobs) >= _MOST_DEFERRED:
                return False
            deferred.jobs.append((subject, job))
        self._background.submit("cache vectors", self._run_deferred)
        return True

    def wait_for(self, subject: str) -> None:
        """Give the jobs that this process has put off for a partition or a tenant a moment to finish."""
        deferred = self._deferred.get()
        with deferred.changed:
            deferred.changed.wait_for(lambda: all(its != subject for its, _ in deferred.jobs), _WAIT_SECONDS)

    def _run_deferred(self) -> None:
        deferred = self._deferred.get()
        while deferred.jobs:
            try:
                deferred.jobs[0][1]()
            except HafizaError as error:
                log.warning("a question was not embedded, and is matched by its words: %s", error)
            finally:
                with deferred.changed:
                    deferred.jobs.popleft()
                    deferred.changed.notify_all()

    def renew(self, tenant: str, partition: str) -> None:
        """Now and then, embed in the background what has no vector, or one that no process uses."""
        now = time.time()
        if self._embedder.is_named and (self._renewed.get(partition) or 0) <= now:
            self._renewed.put(partition, now + _RENEW_EVERY_SECONDS)
            self._submit_renewal(tenant, partition)

    def _submit_renewal(self, tenant: str, partition: str) -> None:
        self._background.submit(("renew vectors", partition), lambda: self._renew_some(tenant, partition))

    def _renew_some(self, tenant: str, partition: str) -> None:
        space, now = self.space(partition), time.time()
        foreign = [one for one in self._store.oldest_vectors(partition, _RENEWED_AT_ONCE) if one[1] != space]
        if not foreign:
            return
        # An old answer that has its vector no longer counts as unread.
        if read_some_old_answers(self._store):
            self._submit_renewal(tenant, partition)
            return
        used = {name for _, name, _ in self._store.counters(tenant, now - _IN_USE_SECONDS)}

        def is_free(entry: Entry, its_space: str | None) -> bool:
            old = entry.created < now - _JUST_STORED_SECONDS
            return its_space is None or (old and _use_counter(entry.embedder) not in used)

        if free := [entry for entry, its_space in foreign if is_free(entry, its_space)]:
            fitting = {entry.id: entry.question for entry in free if self._embedder.fits(entry.question)}
            vectors = dict(zip(fitting, self._embedder.embed(list(fitting.values())), strict=True))
            found = {entry.id: vectors.get(entry.id) for entry in free}
            self._store.set_vectors(tenant, space, self._embedder.identity, found)
            self._submit_renewal(tenant, partition)


def _use_counter(identity: str) -> str:
    return f"embedder:{digest(identity)}"
