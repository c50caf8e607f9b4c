"""Work that a reply does not wait for: summaries, indexing, evidence and counters."""

import atexit
import heapq
import logging
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from itertools import count

from hafiza.core.forks import PerProcess
from hafiza.errors import HafizaError

log = logging.getLogger("hafiza")

_IDLE_SECONDS = 2.0
_EXIT_SECONDS = 3.0
_MOST_SUMMARIES_WAITING = 1000


class _Queue:
    """One kind of work, with threads of its own, so that no kind waits behind another."""

    def __init__(self, threads: int, lock: threading.Lock) -> None:
        self.most_threads, self.threads = threads, 0
        self.changed = threading.Condition(lock)
        self.waiting: dict[Hashable, tuple[Callable[[], object], float]] = {}
        self.due: list[tuple[float, int, Hashable]] = []
        """A heap of the waiting jobs whose key is not running."""
        self.running: set[Hashable] = set()


class _Queues:
    def __init__(self) -> None:
        lock = threading.Lock()
        self.finished = threading.Condition(lock)
        self.quick, self.slow, self.summaries = self.all = [_Queue(threads, lock) for threads in (3, 4, 4)]
        self.draining = 0
        self.order = count()


class Background:
    """A few daemon threads, started on demand. Jobs with one key never overlap, and waiting ones merge.

    Every job can be redone from what is stored, or is only a count, so none holds up an exit for long.
    """

    def __init__(self) -> None:
        self._queues = PerProcess(_Queues)
        self.closed = False
        """A long job should look at this between its steps."""
        _instances.add(self)

    def submit(
        self, key: Hashable, job: Callable[[], object], *, delay: float = 0, slow: bool = False
    ) -> None:
        """Run `job` after `delay` seconds. A `slow` job calls a model."""
        queues = self._queues.get()
        self._add(queues, queues.slow if slow else queues.quick, key, job, delay)

    def submit_summary(self, key: Hashable, job: Callable[[], object]) -> None:
        """Past a backlog it is dropped, since the session's next turn asks again."""
        queues = self._queues.get()
        if len(queues.summaries.waiting) < _MOST_SUMMARIES_WAITING:
            self._add(queues, queues.summaries, key, job, 0)

    def drain(self) -> None:
        """Run delayed jobs now, and wait until none is left."""
        queues = self._queues.get()
        self._wait(queues, queues.all, None)

    def close(self, timeout: float | None = None) -> None:
        """With a `timeout`, model calls that are left after so many seconds are given up."""
        queues = self._queues.get()
        self._wait(queues, queues.all, timeout)
        self.closed = True
        with queues.finished:
            for queue in (queues.slow, queues.summaries):
                queue.waiting.clear()
                queue.due.clear()
        # A thread that is inside native code when the interpreter ends can abort the process.
        self._wait(queues, [queues.quick], _EXIT_SECONDS)

    def _wait(self, queues: _Queues, awaited: list[_Queue], timeout: float | None) -> None:
        with queues.finished:
            queues.draining += 1
            for queue in queues.all:
                queue.changed.notify_all()
            try:
                queues.finished.wait_for(
                    lambda: not any(one.waiting or one.running for one in awaited), timeout
                )
            finally:
                queues.draining -= 1

    def _add(
        self, queues: _Queues, queue: _Queue, key: Hashable, job: Callable[[], object], delay: float
    ) -> None:
        with queue.changed:
            if self.closed:
                return
            if earlier := queue.waiting.get(key):
                queue.waiting[key] = job, earlier[1]
                return
            queue.waiting[key] = job, (due := time.monotonic() + delay)
            if key in queue.running:
                return
            heapq.heappush(queue.due, (due, next(queues.order), key))
            if queue.threads < min(len(queue.due) + len(queue.running), queue.most_threads):
                queue.threads += 1
                threading.Thread(
                    target=_work, args=(queues, queue), name="hafiza-background", daemon=True
                ).start()
            queue.changed.notify()


def _work(queues: _Queues, queue: _Queue) -> None:
    while (taken := _take(queues, queue)) is not None:
        key, job = taken
        try:
            job()
        except HafizaError as error:
            log.warning("background work failed: %s", error)
        except Exception:
            log.exception("background work failed")
        finally:
            with queue.changed:
                queue.running.remove(key)
                if again := queue.waiting.get(key):
                    heapq.heappush(queue.due, (again[1], next(queues.order), key))
                queues.finished.notify_all()


def _take(queues: _Queues, queue: _Queue) -> tuple[Hashable, Callable[[], object]] | None:
    with queue.changed:
        while queue.due or queue.changed.wait(_IDLE_SECONDS) or queue.due:
            if not queue.due:
                continue
            if (pause := queue.due[0][0] - time.monotonic()) > 0 and not queues.draining:
                queue.changed.wait(pause)
                continue
            key = heapq.heappop(queue.due)[2]
            queue.running.add(key)
            queue.changed.notify()  # another thread now watches the next job's time
            return key, queue.waiting.pop(key)[0]
        queue.threads -= 1
        return None


_instances: weakref.WeakSet[Background] = weakref.WeakSet()


@atexit.register
def _exit() -> None:
    for background in list(_instances):
        background.close(timeout=0)
