"""The indexes that a process keeps, within a bound on their memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from hafiza.core.forks import PerProcess
from hafiza.search.index import Index

MOST_BYTES = 512 * 2**20
# What an index costs in Python objects, beside its arrays.
_OVERHEAD = 4096


class Key(NamedTuple):
    tenant: str
    user: str | None
    kind: str
    uid: int


@dataclass(frozen=True, slots=True)
class Followed:
    """An index, how far it has followed its source, and how many removals the source had seen by then."""

    index: Index
    through: int = 0
    removed: int = 0


class Pool:
    """What is dropped is read again from the store. The index in use is kept whatever its size."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Key, Followed] = OrderedDict()
        self._erasures = 0
        self.nbytes = 0
        self._guards = PerProcess(threading.Lock)
        self._held: PerProcess[WeakValueDictionary[Key, threading.Lock]] = PerProcess(WeakValueDictionary)

    def get(self, key: Key) -> Followed | None:
        with self._guards.get():
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key)

    @contextmanager
    def holding(self, key: Key) -> Iterator[Followed | None]:
        """No other thread updates the index meanwhile."""
        with self._guards.get():
            lock = self._held.get().setdefault(key, threading.Lock())
        with lock:
            yield self.get(key)

    def update(self, key: Key, follow: Callable[[Followed | None], Followed]) -> Followed:
        """Threads that want the same index wait for one of them to bring it up to date."""
        erasures = self._erasures
        with self.holding(key) as known:
            followed = follow(known)
            with self._guards.get():
                self._drop(key)
                if erasures == self._erasures:  # or it may hold what has just been erased
                    self._kept[key] = followed
                    self.nbytes += followed.index.nbytes + _OVERHEAD
                while self.nbytes > MOST_BYTES and len(self._kept) > 1:
                    self._drop(next(iter(self._kept)))
        return followed

    def erase(self, tenant: str, user: str | None) -> None:
        with self._guards.get():
            self._erasures += 1
            for key in [key for key in self._kept if key.tenant == tenant and user in (None, key.user)]:
                self._drop(key)

    def _drop(self, key: Key) -> None:
        if followed := self._kept.pop(key, None):
            self.nbytes -= followed.index.nbytes + _OVERHEAD
