"""`AsyncMemory`: the same calls, run in a thread pool, with only the model awaited in the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import copy_context
from functools import cache, partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from hafiza.access.keys import Keys
from hafiza.cache.cache import Cache
from hafiza.documents.library import Documents
from hafiza.memory import Memory
from hafiza.models.protocols import ChatModel, Completion
from hafiza.session import Session
from hafiza.sessions.catalog import Sessions
from hafiza.turn.state import Caller, Question, Reply, Turn

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Not the loop's own, which an application's slow calls could fill; and a new one after a fork."""
    return ThreadPoolExecutor(32, thread_name_prefix="hafiza")


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    call = partial(copy_context().run, partial(function, *args, **kwargs))
    return await asyncio.get_running_loop().run_in_executor(_pool(os.getpid()), call)


class _Twin(Generic[S]):
    def __init__(self, sync: S) -> None:
        self.sync = sync


def _awaited(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, T]]:
    async def twin(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(method, self.sync, *args, **kwargs)

    twin.__doc__ = method.__doc__
    return twin


class AsyncStream(AsyncIterator[str]):
    """The pieces of a reply. The turn is logged when the last has been read; `reply` is set then."""

    def __init__(self, pieces: AsyncGenerator[str | Reply, None]) -> None:
        self._pieces = pieces
        self.reply: Reply | None = None

    async def __anext__(self) -> str:
        while isinstance(piece := await anext(self._pieces), Reply):
            self.reply = piece
        return piece

    async def aclose(self) -> None:
        await self._pieces.aclose()


class AsyncSession(_Twin[Session]):
    append = _awaited(Session.append)
    messages = _awaited(Session.messages)
    page = _awaited(Session.page)
    summaries = _awaited(Session.summaries)
    remove_last_turn = _awaited(Session.remove_last_turn)
    pop = _awaited(Session.pop)
    delete = _awaited(Session.delete)
    context = _awaited(Session.context)
    recall = _awaited(Session.recall)
    prepare = _awaited(Session.prepare)

    def __init__(self, sync: Session, memory: Memory) -> None:
        super().__init__(sync)
        self.id, self.tenant, self.user = sync.id, sync.tenant, sync.user
        self._memory = memory

    async def chat(self, question: Question, **options: Any) -> Reply:
        """Takes the options of `Session.chat`."""
        *_, reply = [piece async for piece in self._converse(question, options, stream=False)]
        assert isinstance(reply, Reply)
        return reply

    def stream(self, question: Question, **options: Any) -> AsyncStream:
        return AsyncStream(self._converse(question, options, stream=True))

    async def _converse(
        self, question: Question, options: dict[str, Any], *, stream: bool
    ) -> AsyncGenerator[str | Reply, None]:
        turn: Turn = await in_thread(self.sync._begin, question, **options)
        answer = None
        if turn.hit:
            yield turn.hit.answer
        elif turn.model:
            async with aclosing(
                turn.model.agenerate(turn.context.messages, turn.parameters, stream=stream)
            ) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Completion):
                        answer = piece
                    else:
                        yield piece
        yield await in_thread(self._memory.commit, turn, answer)


class AsyncSessions(_Twin[Sessions]):
    get = _awaited(Sessions.get)
    list = _awaited(Sessions.list)


class AsyncKeys(_Twin[Keys]):
    create = _awaited(Keys.create)
    verify = _awaited(Keys.verify)
    list = _awaited(Keys.list)
    revoke = _awaited(Keys.revoke)


class AsyncCache(_Twin[Cache]):
    lookup = _awaited(Cache.lookup)
    explain = _awaited(Cache.explain)
    explain_beside = _awaited(Cache.explain_beside)
    store = _awaited(Cache.store)
    invalidate = _awaited(Cache.invalidate)
    feedback = _awaited(Cache.feedback)
    entries = _awaited(Cache.entries)
    decisions = _awaited(Cache.decisions)
    stats = _awaited(Cache.stats)
    hourly_stats = _awaited(Cache.hourly_stats)


class AsyncDocuments(_Twin[Documents]):
    add = _awaited(Documents.add)
    get = _awaited(Documents.get)
    list = _awaited(Documents.list)
    delete = _awaited(Documents.delete)
    search = _awaited(Documents.search)


class AsyncMemory(_Twin[Memory]):
    """Takes the arguments of `Memory`, which it keeps as `sync`."""

    prepare = _awaited(Memory.prepare)
    commit = _awaited(Memory.commit)
    tenants = _awaited(Memory.tenants)
    erase = _awaited(Memory.erase)
    purge = _awaited(Memory.purge)
    migrate = _awaited(Memory.migrate)
    drain = _awaited(Memory.drain)
    close = _awaited(Memory.close)

    def __init__(self, db: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        super().__init__(Memory(db, **settings))
        self.settings = self.sync.settings
        self.sessions = AsyncSessions(self.sync.sessions)
        self.keys = AsyncKeys(self.sync.keys)

    @property
    def has_cache(self) -> bool:
        return self.sync.has_cache

    @property
    def model(self) -> ChatModel | None:
        return self.sync.model

    def session_for(self, id: str, caller: Caller) -> AsyncSession:
        return AsyncSession(self.sync.session_for(id, caller), self.sync)

    @property
    def cache(self) -> AsyncCache:
        return AsyncCache(self.sync.cache)

    @property
    def documents(self) -> AsyncDocuments:
        return AsyncDocuments(self.sync.documents)

    def session(self, id: str, **options: Any) -> AsyncSession:
        """Takes the options of `Memory.session`. It does no I/O, so it is not awaited."""
        return AsyncSession(self.sync.session(id, **options), self.sync)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
