"""The threads in which requests do their blocking work."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from hafiza.core.forks import PerProcess
from hafiza.core.threads import ThreadPool

T = TypeVar("T")

_FOR_A_TENANT = 32
# A thread is started only when none is idle.
_pool = PerProcess(lambda: ThreadPool(1024))


class TenantThreads:
    """Each tenant may hold only some, so those that wait for a stalled dependency leave others theirs."""

    def __init__(self) -> None:
        self._free: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_FOR_A_TENANT))

    async def run(self, tenant: str, work: Callable[[], T]) -> T:
        async with self._free[tenant]:
            return await _pool.get().start(work)
