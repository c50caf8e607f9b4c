"""Loading something heavy once in a process."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Loaded(Generic[T]):
    """Values by key. Threads that ask for the same one at once wait for a single load."""

    def __init__(self) -> None:
        self._values: dict[str, T] = {}
        self._locks: dict[str, threading.Lock] = {}
        if hasattr(os, "register_at_fork"):
            # The thread that holds a lock does not exist in the child.
            os.register_at_fork(after_in_child=self._locks.clear)

    def get(self, key: str, load: Callable[[], T]) -> T:
        if key not in self._values:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._values:
                    self._values[key] = load()
        return self._values[key]
