"""Running blocking calls from async code, at about half the cost of a `ThreadPoolExecutor`."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from hafiza.core.forks import PerProcess

P = ParamSpec("P")
T = TypeVar("T")

_MOST_THREADS = 32


class _Uncancellable(asyncio.Future[T]):
    """A task that awaits it is cancelled once it is done."""

    def cancel(self, msg: object = None) -> bool:
        return False


class ThreadPool:
    """Not the loop's own, which an application's slow calls could fill."""

    def __init__(self, most: int = _MOST_THREADS) -> None:
        self._most = most
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def start(
        self, call: Callable[[], T], kind: type[asyncio.Future[Any]] = asyncio.Future
    ) -> asyncio.Future[T]:
        result = kind(loop=asyncio.get_running_loop())
        with self._lock:
            self._unfinished += 1
            if self._threads < min(self._unfinished, self._most):
                self._threads += 1
                threading.Thread(target=self._work, name="hafiza", daemon=True).start()
        self._calls.put((partial(copy_context().run, call), result))
        return result

    def _work(self) -> None:
        while True:
            self._run(*self._calls.get())

    def _run(self, call: Callable[[], Any], result: asyncio.Future[Any]) -> None:
        value, failure = None, None
        try:
            value = None if result.cancelled() else call()
        except BaseException as error:
            failure = error
        with self._lock:
            self._unfinished -= 1
        with suppress(RuntimeError):  # its loop has closed
            result.get_loop().call_soon_threadsafe(_settle, result, value, failure)


def _settle(result: asyncio.Future[Any], value: object, failure: BaseException | None) -> None:
    if result.cancelled():
        return
    if failure is None:
        result.set_result(value)
    else:  # a future refuses StopIteration
        result.set_exception(RuntimeError(failure) if isinstance(failure, StopIteration) else failure)


_pool = PerProcess(ThreadPool)


def start_in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
    return _pool.get().start(partial(function, *args, **kwargs))


def finish_in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
    """For a write whose caller must know that it has settled: a cancellation waits for it."""
    return _pool.get().start(partial(function, *args, **kwargs), _Uncancellable)


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return await start_in_thread(function, *args, **kwargs)
