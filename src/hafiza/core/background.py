"""Work that a reply does not wait for: summaries, indexing, evidence and counters."""

import atexit
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Hashable

from hafiza.errors import HafizaError

log = logging.getLogger("hafiza")

_MAX_THREADS = 6
_MAX_MODEL_JOBS = 4
_IDLE_SECONDS = 2.0
_EXIT_SECONDS = 3.0


class Background:
    """A few daemon threads, started on demand. Jobs with one key never overlap, and waiting ones merge.

    Every job can be redone from what is stored, or is only a count, so none holds up an exit for long.
    """

    def __init__(self) -> None:
        self._reset()
        self._closed = False
        _instances.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[Hashable, tuple[Callable[[], object], float, bool]] = {}
        self._running: dict[Hashable, bool] = {}
        self._threads = 0
        self._draining = 0

    def submit(
        self, key: Hashable, job: Callable[[], object], *, delay: float = 0, slow: bool = False
    ) -> None:
        """Run `job` after `delay` seconds. A `slow` job calls a model; some threads are kept from those."""
        with self._changed:
            if self._closed:
                return
            if earlier := self._waiting.get(key):
                self._waiting[key] = (job, earlier[1], slow)
                return
            self._waiting[key] = (job, time.monotonic() + delay, slow)
            if self._threads < min(len(self._waiting) + len(self._running), _MAX_THREADS):
                self._threads += 1
                threading.Thread(target=self._work, name="hafiza-background", daemon=True).start()
            self._changed.notify_all()

    def drain(self, timeout: float | None = None) -> None:
        """Run delayed jobs now, and wait until none is left."""
        with self._changed:
            self._draining += 1
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: not self._waiting and not self._running, timeout)
            finally:
                self._draining -= 1

    def close(self) -> None:
        self.drain()
        self._closed = True

    def _work(self) -> None:
        while (taken := self._take()) is not None:
            key, job = taken
            try:
                job()
            except HafizaError as error:
                log.warning("background work failed: %s", error)
            except Exception:
                log.exception("background work failed")
            finally:
                with self._changed:
                    del self._running[key]
                    self._changed.notify_all()

    def _take(self) -> tuple[Hashable, Callable[[], object]] | None:
        with self._changed:
            while self._waiting or self._changed.wait(_IDLE_SECONDS) or self._waiting:
                now, pause = time.monotonic(), _IDLE_SECONDS
                busy = sum(self._running.values()) >= _MAX_MODEL_JOBS
                for key, (job, due, slow) in self._waiting.items():
                    if key in self._running or (slow and busy):
                        continue
                    if due <= now or self._draining:
                        del self._waiting[key]
                        self._running[key] = slow
                        return key, job
                    pause = min(pause, due - now)
                if self._waiting:
                    self._changed.wait(pause)
            self._threads -= 1
            return None

    def _exit(self) -> None:
        with self._changed:
            self._closed = True
            self._waiting = {key: job for key, job in self._waiting.items() if not job[2]}
            self._draining += 1
            self._changed.notify_all()
            # A thread that is inside native code when the interpreter ends can abort the process.
            self._changed.wait_for(lambda: not self._waiting and all(self._running.values()), _EXIT_SECONDS)


_instances: weakref.WeakSet[Background] = weakref.WeakSet()


def _each(action: Callable[[Background], None]) -> None:
    for background in list(_instances):
        action(background)


atexit.register(_each, Background._exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _each(Background._reset))
