"""What a forked child must not inherit: locks, threads, connections and queued work."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself, on first use.

    A child keeps its parent's value and never touches it, since closing a connection there would close it
    for the parent too. Threads that race may each make one, and all get the same.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def get(self) -> T:
        try:
            return self._values[os.getpid()]
        except KeyError:
            return self._values.setdefault(os.getpid(), self._make())

    def peek(self) -> T | None:
        """This process's value, if it has made one."""
        return self._values.get(os.getpid())

    def pop(self) -> T | None:
        """Give up this process's value, if it has made one."""
        return self._values.pop(os.getpid(), None)
