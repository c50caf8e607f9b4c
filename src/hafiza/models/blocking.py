"""What chat models that run as blocking Python code have in common."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any

from hafiza.core.forks import PerProcess
from hafiza.errors import ModelError
from hafiza.protocols.completion import Completion

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# The loop of the async caller of this reply, and an event that is set once that caller has gone.
_caller: ContextVar[tuple[AbstractEventLoop, threading.Event]] = ContextVar("caller")


class BlockingModel(ABC):
    name: str
    identity: str
    _last_loop: AbstractEventLoop | None = None

    @abstractmethod
    def _reply(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        """Yield any pieces of text, then the `Completion`. It may raise anything."""

    def generate(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], *, stream: bool
    ) -> Generator[str | Completion, None, None]:
        try:
            with closing(self._reply(messages, parameters, stream)) as reply:
                yield from (item for item in reply if isinstance(item, Completion) or (stream and item))
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"the model {self.name} raised {type(error).__name__}: {error}") from error

    async def agenerate(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], *, stream: bool
    ) -> AsyncGenerator[str | Completion, None]:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        reply, context = self.generate(messages, parameters, stream=stream), copy_context()
        self._last_loop, gone = asyncio.get_running_loop(), threading.Event()
        context.run(_caller.set, (self._last_loop, gone))
        # A thread of its own: slow replies would fill the shared pool, which the stores need.
        thread = ThreadPoolExecutor(1, "hafiza-model")
        try:
            while item := await asyncio.wrap_future(thread.submit(context.run, lambda: next(reply, None))):
                yield item
        finally:
            gone.set()
            thread.submit(context.run, reply.close)
            thread.shutdown(wait=False)

    def close(self) -> None:  # noqa: B027
        """It holds nothing of its own."""

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        """Await from blocking code, on the application's loop if it has one: its clients are tied to that."""
        import asyncio
        from concurrent.futures import wait

        async def run() -> Any:
            return await awaitable

        loop, gone = _caller.get((self._last_loop, threading.Event()))
        with suppress(RuntimeError):  # raised when this thread runs no loop
            loop = None if loop is asyncio.get_running_loop() else loop
        if loop is None or not loop.is_running():
            loop = _spare_loop.get()
        future = asyncio.run_coroutine_threadsafe(run(), loop)
        try:
            while not wait([future], timeout=0.05).done:
                if gone.is_set() or not loop.is_running():
                    raise ModelError(f"the call to the model {self.name} was abandoned")
            return future.result()
        finally:
            future.cancel()


def _start_loop() -> AbstractEventLoop:
    import asyncio

    loop, running = asyncio.new_event_loop(), threading.Event()
    loop.call_soon(running.set)
    threading.Thread(target=loop.run_forever, name="hafiza-loop", daemon=True).start()
    running.wait()
    return loop


_spare_loop = PerProcess(_start_loop)
