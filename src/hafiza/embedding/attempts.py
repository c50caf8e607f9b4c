"""Calling a service that may be silent or failing, without everyone waiting for it."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from hafiza.errors import ModelError

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


class Attempt(Generic[T]):
    """Work on a thread of its own, so that whoever waits can give up. The exit does not wait for it."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.started = self.ended = time.monotonic()
        self.error: Exception | None = None
        self.done = threading.Event()
        threading.Thread(target=self._run, args=(work,), name="hafiza-embedder", daemon=True).start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except Exception as error:
            self.error = error
        self.ended = time.monotonic()
        self.done.set()

    def result(self, seconds: float | None, who: str) -> T:
        if not self.done.wait(seconds):
            raise ModelError(f"{who} did not answer within {seconds:g} s")
        if isinstance(self.error, ModelError):  # a copy, since many may raise it
            raise type(self.error)(*self.error.args) from self.error
        if self.error:
            raise self.error
        return self._value


class Retries(Generic[T]):
    """Attempts at one piece of work: one at a time, and after each failure a longer pause."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._pause = _FIRST_PAUSE
        self.latest: Attempt[T] | None = None
        self.earlier_error: Exception | None = None

    def current(self) -> tuple[Attempt[T], bool]:
        """The latest attempt, and whether this call has started it because one was due."""
        with self._lock:
            if latest := self.latest:
                if (
                    not (latest.done.is_set() and latest.error)
                    or time.monotonic() < latest.ended + self._pause
                ):
                    return latest, False
                self._pause, self.earlier_error = min(2 * self._pause, _LONGEST_PAUSE), latest.error
            self.latest = Attempt(self._work)
            return self.latest, True
