"""The threads in which requests do their blocking work."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from hafiza.core.forks import PerProcess

T = TypeVar("T")

_FOR_A_TENANT = 32
_IN_ALL = 1024


class TenantThreads:
    """Each tenant may hold only some, so those that wait for a stalled dependency leave others theirs.

    A thread is started only when none is idle.
    """

    def __init__(self) -> None:
        self._pool = PerProcess(lambda: ThreadPoolExecutor(_IN_ALL, thread_name_prefix="hafiza-relay"))
        self._free: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_FOR_A_TENANT))

    async def run(self, tenant: str, work: Callable[[], T]) -> T:
        async with self._free[tenant]:
            return await asyncio.get_running_loop().run_in_executor(
                self._pool.get(), copy_context().run, work
            )

    def close(self) -> None:
        if pool := self._pool.pop():
            pool.shutdown(wait=False)
