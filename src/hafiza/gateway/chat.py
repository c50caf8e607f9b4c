"""`POST /v1/chat/completions`: answer from the cache or relay the upstream, and log before the last byte."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from typing import Any

from starlette.requests import ClientDisconnect

from hafiza.aio import in_thread
from hafiza.core.messages import Message, encode
from hafiza.errors import InvalidInput, ModelError
from hafiza.gateway import replies
from hafiza.gateway.asking import Ask
from hafiza.gateway.flights import Flight, Flights
from hafiza.gateway.http import JSON, Exchange, Header, Refusal, encoded, event
from hafiza.gateway.turns import Pending
from hafiza.gateway.upstream import Upstream
from hafiza.memory import Memory
from hafiza.models import wire
from hafiza.models.protocols import Completion
from hafiza.turn.state import Turn

_EVENTS = (b"content-type", b"text/event-stream; charset=utf-8")
# The second stops nginx from collecting a stream before it passes it on.
_UNBUFFERED = [(b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Chat:
    def __init__(self, memory: Memory, upstream: Upstream) -> None:
        self._memory = memory
        self._upstream = upstream
        self._flights = Flights(upstream)

    async def answer(self, exchange: Exchange, ask: Ask) -> None:
        arrived = time.monotonic()
        pending = await in_thread(Pending, self._memory, ask, self._upstream.model(ask.model))
        if pending.ready:
            await _replay(exchange, ask, pending, pending.ready)
            return
        turn = pending.turn
        if ask.only_cached:
            raise Refusal(504, "not_cached", "the cache has no answer", [(b"x-should-retry", b"false")])
        request = encoded({"model": ask.model, "messages": turn.context.messages, **turn.parameters})
        key = _sharing_key(ask, turn, request) if ask.shares and not turn.refresh else None
        wake = asyncio.Event()
        # The body has been read, so all that can still come is a disconnect.
        gone = asyncio.ensure_future(exchange.receive())
        gone.add_done_callback(lambda _: wake.set())

        async def news() -> None:
            await wake.wait()
            wake.clear()
            if gone.done():
                raise ClientDisconnect

        try:
            with self._flights.listen(key, request, ask.stream, arrived, wake) as (flight, joined):
                await _Relay(exchange, pending, flight, joined, news).run()
        finally:
            gone.cancel()


def _sharing_key(ask: Ask, turn: Turn, request: bytes) -> Hashable:
    """The epoch keeps a request that follows an invalidation from an answer that began before it."""
    caller = turn.caller
    audience = replace(caller, user=None) if caller.security else (caller, ask.claims_user)
    miss = None if turn.miss is None else (turn.miss.key, turn.miss.epoch)
    return audience, miss, hashlib.sha256(request).digest()


async def _replay(exchange: Exchange, ask: Ask, pending: Pending, answer: Message) -> None:
    hit = None if pending.repeated else pending.turn.hit
    exchange.cache = hit.kind if hit else "bypass"
    headers = [
        (b"x-hafiza-cache", exchange.cache.encode()),
        (b"x-hafiza-id", hit.id.encode()) if hit else (b"x-hafiza-reason", b"repeated"),
    ]
    if ask.stream:
        usage = bool((ask.parameters.get("stream_options") or {}).get("include_usage"))
        await exchange.respond(
            200, [_EVENTS, *_UNBUFFERED, *headers], replies.streamed(ask.model, answer, usage=usage)
        )
    else:
        await exchange.respond(200, [JSON, *headers], replies.whole(ask.model, answer))


class _Relay:
    """One client's side of an upstream call."""

    def __init__(
        self,
        exchange: Exchange,
        pending: Pending,
        flight: Flight,
        joined: bool,
        news: Callable[[], Awaitable[None]],
    ) -> None:
        self._exchange, self._pending, self._flight, self._news = exchange, pending, flight, news
        self._id = replies.fresh_id() if joined else None
        turn = pending.turn
        exchange.cache = "bypass" if turn.miss is None else "miss"
        self._headers: list[Header] = [(b"x-hafiza-cache", exchange.cache.encode())]
        if joined or turn.miss is not None:
            reason = "shared" if joined or turn.miss is None else turn.miss.rule
            self._headers.append((b"x-hafiza-reason", reason.encode()))

    async def run(self) -> None:
        flight = self._flight
        while not (flight.streamed or flight.task.done()):
            await self._news()
        await (self._stream() if flight.streamed else self._whole())

    async def _whole(self) -> None:
        flight, body = self._flight, self._flight.body
        changed = await self._settle()
        if flight.response and (self._id or changed):
            response: dict[str, Any] = flight.response | ({"id": self._id} if self._id else {})
            if changed:
                first, *others = response["choices"]
                response["choices"] = [{**first, "message": changed}, *others]
            body = encoded(response)
        await self._exchange.respond(flight.status, [*flight.headers, *self._headers], body)

    async def _stream(self) -> None:
        """A finish reason tells the client that it has its answer, so it is held until that is logged."""
        flight, exchange = self._flight, self._exchange
        await exchange.start(200, [*flight.headers, *_UNBUFFERED, *self._headers])
        held: list[bytes] = []
        finished: set[object] = set()
        read = 0
        while read < len(flight.events) or not flight.task.done():
            if read == len(flight.events):
                await self._news()
            events, read, now = flight.events[read:], len(flight.events), list[bytes]()
            for data, chunk in events:
                if chunk is None and data:
                    flight.close()
                    await exchange.write(b"".join(now) + event(data), last=True)
                    return
                if chunk is None:
                    now.append(b":\n\n")
                else:
                    own = encoded({**chunk, "id": self._id}) if self._id else data
                    (held if _ends(chunk, finished) else now).append(event(own))
            if now:
                await exchange.write(b"".join(now))
        await self._settle()
        if flight.response is None and not flight.said_done:
            raise Refusal(502, "upstream_failed", "the upstream's reply broke off before it was finished")
        await exchange.write(b"".join(held) + replies.DONE, last=True)

    async def _settle(self) -> Message | None:
        """Commit a good answer. Returns its message if an advisor has changed it."""
        flight, pending = self._flight, self._pending
        try:
            if failure := flight.task.result():
                raise Refusal(failure.status, failure.code, str(failure), self._headers)
            if not pending.has_commit or (answer := self._answer()) is None:
                return None
            # Of those who share a call, the first to get here stores its answer.
            pending.turn.keep &= not flight.claimed
            flight.claimed = True
            before = dict(answer.message)
            message = await in_thread(pending.commit, answer)
            return None if message == before else message
        finally:
            flight.close()

    def _answer(self) -> Completion | None:
        """None for what may pass through unlogged: a failure, or any reply outside a session."""
        flight, turn = self._flight, self._pending.turn
        if flight.response is None and (flight.status >= 300 or flight.body.lstrip().startswith(b"{")):
            return None
        try:
            answer = wire.completion_of(flight.response or {})
            encode(answer.message)
        except (ModelError, InvalidInput) as error:
            if turn.session is None:
                return None
            cause = f"the upstream's reply is unfinished or unusable, and was not logged: {error}"
            raise Refusal(502, "upstream_failed", cause, self._headers) from None
        return answer


def _ends(chunk: dict[str, Any], finished: set[object]) -> bool:
    """Whether a chunk ends a choice or follows an end. Notes its choices, so that each keeps its order."""
    choices = chunk.get("choices") or ()
    indexes = {str(choice.get("index") or 0) for choice in choices}
    if indexes & finished or any(choice.get("finish_reason") for choice in choices):
        finished |= indexes
        return True
    return bool(finished) and not choices
