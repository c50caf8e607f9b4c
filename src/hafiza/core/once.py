"""Loading something heavy once in a process."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from hafiza.core.forks import PerProcess

T = TypeVar("T")


class Loaded(Generic[T]):
    """Values by key. Threads that ask for the same one at once wait for a single load."""

    def __init__(self) -> None:
        self._values: dict[str, T] = {}
        self._locks: PerProcess[dict[str, threading.Lock]] = PerProcess(dict)

    def get(self, key: str, load: Callable[[], T]) -> T:
        if key not in self._values:
            with self._locks.get().setdefault(key, threading.Lock()):
                if key not in self._values:
                    self._values[key] = load()
        return self._values[key]
