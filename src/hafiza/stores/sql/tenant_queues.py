"""Transactions that wait for one tenant's lock queue in the process, so that they cannot fill the pool."""

import threading
from weakref import WeakValueDictionary

from hafiza.core.forks import PerProcess


class MustQueue(Exception):
    """Rolls a transaction back, so that it waits without its connection."""


class TenantQueues:
    """Lets `width` of a tenant's transactions go to the server at once."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._state = PerProcess(lambda: (threading.Lock(), WeakValueDictionary[str, threading.Semaphore]()))

    def of(self, tenant: str) -> threading.Semaphore:
        lock, queues = self._state.get()
        with lock:
            return queues.setdefault(tenant, threading.Semaphore(self._width))


class Place:
    """One write's place, in the queue of the first tenant that it locks."""

    def __init__(self, queues: TenantQueues) -> None:
        self._queues = queues
        self._queue: threading.Semaphore | None = None
        self._held = False

    def take(self, tenant: str) -> None:
        if not self._held:
            self._queue = self._queues.of(tenant)
            if not self.wait(0):
                raise MustQueue

    def wait(self, seconds: float) -> bool:
        self._held = self._queue is not None and self._queue.acquire(timeout=seconds)
        return self._held

    def leave(self) -> None:
        if self._queue and self._held:
            self._queue.release()
