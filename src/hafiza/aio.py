"""`AsyncMemory`: the same calls, run in a thread pool, with only the model awaited in the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from hafiza.access.keys import Keys
from hafiza.cache.cache import Cache
from hafiza.context.facts.library import Facts
from hafiza.core.messages import Message
from hafiza.core.threads import in_thread, start_in_thread
from hafiza.documents.library import Documents
from hafiza.errors import InvalidInput
from hafiza.memory import Memory
from hafiza.models.protocols import ChatModel
from hafiza.protocols.completion import Completion
from hafiza.session import Session, model_of
from hafiza.sessions.caller import Caller
from hafiza.sessions.catalog import Sessions
from hafiza.stores import sqlite_file
from hafiza.turn.state import Question, Reply, Turn

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")


# A longer read would hold up the event loop for more than a hop to a thread does.
_MOST_READ_AT_ONCE = 64


def reads_at_once(memory: Memory, messages: int | None) -> bool:
    """Whether so many messages can be read in the event loop. A read of a SQLite file waits for no writer."""
    settings = memory.settings
    is_few = isinstance(messages, int) and messages <= _MOST_READ_AT_ONCE
    return is_few and not settings.hot and sqlite_file(settings.db) is not None


async def commit(memory: Memory, turn: Turn, *args: Any, **options: Any) -> Reply:
    """`Memory.commit`, which leaves nothing if it is cancelled, so that the turn can be asked again."""
    writing = start_in_thread(memory.commit, turn, *args, **options)
    try:
        return await asyncio.shield(writing)
    except asyncio.CancelledError:
        # Nobody is left to be told of a failure.
        writing.add_done_callback(lambda done: done.cancelled() or done.exception())

        async def undo() -> None:
            await asyncio.wait([writing])
            await in_thread(memory.take_back, turn)

        if not turn.settled.acquire(blocking=False):  # the write can no longer be stopped
            await asyncio.shield(undo())
        raise


def blocking(memory: Memory | AsyncMemory) -> Memory:
    """Adapters are written once, over the blocking calls, whichever kind of memory they are given."""
    if not isinstance(memory, Memory | AsyncMemory):
        raise InvalidInput(f"memory must be a hafiza.Memory or AsyncMemory, not a {type(memory).__name__}")
    return memory.sync if isinstance(memory, AsyncMemory) else memory


def _like(source: Callable[P, object]) -> Callable[[Callable[..., T]], Callable[Concatenate[Any, P], T]]:
    """Gives a method the arguments of a class, for editors and type checkers."""
    return lambda method: method


def _like_method(
    source: Callable[Concatenate[Any, P], object],
) -> Callable[[Callable[..., T]], Callable[Concatenate[Any, P], T]]:
    return lambda method: wraps(source, assigned=())(method)


class _Twin(Generic[S]):
    def __init__(self, sync: S) -> None:
        self.sync = sync


def _awaited(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, T]]:
    async def twin(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await start_in_thread(method, self.sync, *args, **kwargs)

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
    page = _awaited(Session.page)
    summaries = _awaited(Session.summaries)
    remove_last_turn = _awaited(Session.remove_last_turn)
    pop = _awaited(Session.pop)
    delete = _awaited(Session.delete)
    context = _awaited(Session.context)
    recall = _awaited(Session.recall)
    prepare = _awaited(Session.prepare)
    preview = _awaited(Session.preview)
    record = _awaited(Session.record)

    def __init__(self, sync: Session, memory: Memory) -> None:
        super().__init__(sync)
        self.id, self.tenant, self.user = sync.id, sync.tenant, sync.user
        self._memory = memory

    async def messages(self, last: int | None = None) -> list[Message]:
        """`Session.messages`."""
        if reads_at_once(self._memory, last):
            return self.sync.messages(last)
        return await start_in_thread(self.sync.messages, last)

    @_like_method(Session.chat)
    async def chat(self, question: Question, **options: Any) -> Reply:
        """`Session.chat`. One that is cancelled leaves nothing in the log."""
        *_, reply = [piece async for piece in self._converse(False, question, **options)]
        assert isinstance(reply, Reply)
        return reply

    @_like_method(Session.stream)
    def stream(self, question: Question, **options: Any) -> AsyncStream:
        return AsyncStream(self._converse(True, question, **options))

    async def _converse(
        self, stream: bool, /, question: Question, **parameters: Any
    ) -> AsyncGenerator[str | Reply, None]:
        options = {
            name: parameters.pop(name) for name in parameters.keys() & {"system", "budget", "standalone"}
        }
        turn = await self.prepare(question, parameters=parameters, **options)
        model, answer = model_of(turn), None
        if turn.hit:
            yield turn.hit.answer
        else:
            async with aclosing(
                model.agenerate(turn.context.messages, turn.parameters, stream=stream)
            ) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Completion):
                        answer = piece
                    else:
                        yield piece
        yield await commit(self._memory, turn, answer, tools_ran=False)


class AsyncSessions(_Twin[Sessions]):
    get = _awaited(Sessions.get)
    list = _awaited(Sessions.list)
    users = _awaited(Sessions.users)
    search = _awaited(Sessions.search)


class AsyncKeys(_Twin[Keys]):
    create = _awaited(Keys.create)
    verify = _awaited(Keys.verify)
    list = _awaited(Keys.list)
    revoke = _awaited(Keys.revoke)


class AsyncFacts(_Twin[Facts]):
    add = _awaited(Facts.add)
    list = _awaited(Facts.list)
    forget = _awaited(Facts.forget)


class AsyncCache(_Twin[Cache]):
    lookup = _awaited(Cache.lookup)
    explain = _awaited(Cache.explain)
    explain_beside = _awaited(Cache.explain_beside)
    store = _awaited(Cache.store)
    invalidate = _awaited(Cache.invalidate)
    feedback = _awaited(Cache.feedback)
    entries = _awaited(Cache.entries)
    approve = _awaited(Cache.approve)
    edit_approved = _awaited(Cache.edit_approved)
    withdraw_approved = _awaited(Cache.withdraw_approved)
    approved = _awaited(Cache.approved)
    groups = _awaited(Cache.groups)
    decision_counts = _awaited(Cache.decision_counts)
    decisions = _awaited(Cache.decisions)
    stats = _awaited(Cache.stats)
    hourly_stats = _awaited(Cache.hourly_stats)


class AsyncDocuments(_Twin[Documents]):
    add = _awaited(Documents.add)
    add_file = _awaited(Documents.add_file)
    get = _awaited(Documents.get)
    list = _awaited(Documents.list)
    delete = _awaited(Documents.delete)
    search = _awaited(Documents.search)


class AsyncMemory(_Twin[Memory]):
    """Takes the arguments of `Memory`, which it keeps as `sync`."""

    prepare = _awaited(Memory.prepare)
    recall = _awaited(Memory.recall)
    catch_up = _awaited(Memory.catch_up)
    take_back = _awaited(Memory.take_back)
    check = _awaited(Memory.check)
    warm_up = _awaited(Memory.warm_up)
    tenants = _awaited(Memory.tenants)
    erase = _awaited(Memory.erase)
    purge = _awaited(Memory.purge)
    migrate = _awaited(Memory.migrate)
    drain = _awaited(Memory.drain)
    close = _awaited(Memory.close)

    @_like(Memory)
    def __init__(self, db: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        super().__init__(Memory(db, **settings))
        self.settings = self.sync.settings
        self.sessions = AsyncSessions(self.sync.sessions)
        self.keys = AsyncKeys(self.sync.keys)

    @property
    def has_cache(self) -> bool:
        return self.sync.has_cache

    @property
    def has_advisors(self) -> bool:
        return self.sync.has_advisors

    @property
    def model(self) -> ChatModel | None:
        return self.sync.model

    def session_for(self, id: str, caller: Caller) -> AsyncSession:
        return AsyncSession(self.sync.session_for(id, caller), self.sync)

    @property
    def cache(self) -> AsyncCache:
        return AsyncCache(self.sync.cache)

    @property
    def facts(self) -> AsyncFacts:
        return AsyncFacts(self.sync.facts)

    @property
    def documents(self) -> AsyncDocuments:
        return AsyncDocuments(self.sync.documents)

    @_like_method(Memory.commit)
    async def commit(self, turn: Turn, *args: Any, **options: Any) -> Reply:
        """`Memory.commit`. One that is cancelled leaves nothing in the log."""
        return await commit(self.sync, turn, *args, **options)

    @_like_method(Memory.session)
    def session(self, id: str, **options: Any) -> AsyncSession:
        """Takes the options of `Memory.session`. It does no I/O, so it is not awaited."""
        return AsyncSession(self.sync.session(id, **options), self.sync)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
