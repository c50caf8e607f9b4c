"""The relayed routes: answer from the cache or from the upstream, and log before the last byte."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from starlette.requests import ClientDisconnect

from hafiza.access.keyed import KeyedMemory
from hafiza.core.messages import encode
from hafiza.core.threads import in_thread
from hafiza.errors import InvalidInput, ModelError
from hafiza.gateway.calls import SharedCalls, UpstreamCall
from hafiza.gateway.http import JSON, Exchange, Header, Refusal, json_object
from hafiza.gateway.request import ChatRequest, read_request
from hafiza.gateway.responses import StoredResponses
from hafiza.gateway.threads import TenantThreads
from hafiza.gateway.turn import RelayedTurn
from hafiza.gateway.upstream import Upstream
from hafiza.memory import Memory
from hafiza.protocols.anthropic import ANTHROPIC_MESSAGES
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.completion import Completion, is_whole_answer
from hafiza.protocols.events import Object, encoded
from hafiza.protocols.responses import RESPONSES

CODECS = {f"/v1/{codec.path}": codec for codec in (CHAT_COMPLETIONS, RESPONSES, ANTHROPIC_MESSAGES)}
COUNT_TOKENS, EMBEDDINGS = "/v1/messages/count_tokens", "/v1/embeddings"
ROUTES = (*CODECS, COUNT_TOKENS, EMBEDDINGS)

_EVENTS = (b"content-type", b"text/event-stream; charset=utf-8")
# The second stops nginx from collecting a stream before it passes it on.
_UNBUFFERED = [(b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class Relay:
    def __init__(self, memory: Memory, upstream: Upstream) -> None:
        self.memory, self.upstream = memory, upstream
        self.responses = StoredResponses(memory)
        self.threads = TenantThreads()
        self.calls = SharedCalls()

    def route(self, method: str, path: str) -> str | None:
        return path if method == "POST" and path in ROUTES else None

    async def answer(self, exchange: Exchange, memory: KeyedMemory, data: bytes) -> None:
        arrived, path, body = time.monotonic(), exchange.path, await json_object(data)
        if path == EMBEDDINGS:
            await exchange.respond(*await self.upstream.pass_on(exchange, "embeddings", data))
            return
        request = read_request(exchange, CODECS.get(path, ANTHROPIC_MESSAGES), body, memory)
        if path == COUNT_TOKENS:
            # The prompt that would be sent, for a turn that is never committed.
            uncached = replace(request, caller=replace(request.caller, cache="off"), idempotency_key=None)
            prompt = (await self._prepare(memory, uncached)).upstream_body
            await exchange.respond(*await self.upstream.pass_on(exchange, "messages/count_tokens", prompt))
            return
        turn = await self._prepare(memory, request)
        if turn.ready:
            await _replay(exchange, turn, turn.ready)
        elif request.only_cached:
            raise Refusal(504, "not_cached", "the cache has no answer", [(b"x-should-retry", b"false")])
        else:
            await _Listener(self, exchange, turn).run(arrived)

    async def close(self) -> None:
        await in_thread(self.responses.close)
        await self.upstream.close()

    async def _prepare(self, memory: KeyedMemory, request: ChatRequest) -> RelayedTurn:
        prepare = partial(
            RelayedTurn,
            memory,
            request,
            self.upstream.endpoint,
            self.responses,
            has_advisors=self.memory.has_advisors,
        )
        return await self.threads.run(memory.key.tenant, prepare)


async def _replay(exchange: Exchange, turn: RelayedTurn, response: Object) -> None:
    exchange.cache, headers = turn.outcome()
    codec = turn.request.codec
    if turn.request.stream:
        events = b"".join(map(codec.frame, codec.events(response, turn.request.body))) + codec.terminator
        await exchange.respond(200, [_EVENTS, *_UNBUFFERED, *headers], events)
    else:
        await exchange.respond(200, [JSON, *headers], encoded(response))


class _Listener:
    """One client's side of an upstream call."""

    def __init__(self, relay: Relay, exchange: Exchange, turn: RelayedTurn) -> None:
        self._relay, self._exchange, self._turn, self._codec = relay, exchange, turn, turn.request.codec
        self._wake = asyncio.Event()
        # The body has been read, so all that can still come is a disconnect.
        self._gone = asyncio.ensure_future(exchange.receive())
        self._gone.add_done_callback(lambda _: self._wake.set())
        self._headers: list[Header] = []

    async def run(self, arrived: float) -> None:
        try:
            if not await self._listen(self._turn.sharing_key, arrived):
                await self._listen(None, arrived)
        finally:
            self._gone.cancel()

    async def _listen(self, key: Hashable | None, arrived: float) -> bool:
        """Returns False, with nothing sent, if another request's call gave an answer that is its alone."""
        upstream, turn = self._relay.upstream, self._turn
        start = partial(UpstreamCall, upstream, turn, upstream.headers_for(self._exchange))
        with self._relay.calls.listen(key, start, arrived, self._wake) as call:
            shared, repeats = call.first is not turn, turn.repeats(call.first)
            while not ((call.streamed and repeats) or call.task.done()):
                await self._news()
            if shared and call.task.done() and not await self._suits(call, repeats):
                return False
            self._exchange.cache, self._headers = turn.outcome(shared=shared)
            await (self._stream if call.streamed else self._whole)(call, turn.stamp(shared=shared))
        return True

    async def _suits(self, call: UpstreamCall, repeats: bool) -> bool:
        session = self._turn.request.session
        if repeats and session is not None and session == call.first.request.session:
            return True
        try:
            answer = self._codec.completion(call.response or {})
        except ModelError:
            # All would fail alike, and trying again is for their clients to decide.
            return repeats or not call.streamed
        if not is_whole_answer(answer):
            return repeats
        return await self._relay.threads.run(self._tenant, partial(self._turn.may_share, answer))

    async def _whole(self, call: UpstreamCall, stamp: Object) -> None:
        response = await self._settle(call)
        as_it_came = response is None or (response is call.response and not stamp)
        body = call.body if as_it_came else encoded((response or {}) | stamp)
        await self._exchange.respond(call.status, [*call.headers, *self._headers], body)

    async def _stream(self, call: UpstreamCall, stamp: Object) -> None:
        """Closing events tell the client that it has its answer, so they are held until that is logged."""
        exchange, codec = self._exchange, self._codec
        await exchange.start(200, [*call.headers, *_UNBUFFERED, *self._headers])
        held: list[bytes] = []
        read = 0
        while read < len(call.events) or not call.task.done():
            if read == len(call.events):
                await self._news()
            events, read, now = call.events[read:], len(call.events), list[bytes]()
            for value, data, closing, failed in events:
                if value is None:
                    now.append(b":\n\n")
                elif failed:
                    call.close()
                    await exchange.write(b"".join(now) + codec.frame(value, data), last=True)
                    return
                else:
                    own = codec.stamped(value, stamp) if stamp else value
                    (held if closing else now).append(codec.frame(own, data if own is value else None))
            if now:
                await exchange.write(b"".join(now))
        await self._settle(call)
        if call.response is None and not call.said_done:
            raise Refusal(502, "upstream_failed", "the upstream's reply broke off before it was finished")
        await exchange.write(b"".join(held) + codec.terminator, last=True)

    async def _settle(self, call: UpstreamCall) -> Object | None:
        """Commit a good answer. Returns the response for the client, if the upstream gave one."""
        try:
            if failure := call.task.result():
                raise Refusal(failure.status, failure.code, str(failure), self._headers)
            if not self._turn.has_commit or (answer := self._answer(call)) is None:
                return call.response
            # Of those who share a call, the first to get here stores its answer.
            keep, call.claimed = not call.claimed, True
            return await self._relay.threads.run(self._tenant, partial(self._commit, call, answer, keep))
        finally:
            call.close()

    def _commit(self, call: UpstreamCall, answer: Completion, keep: bool) -> Object:
        response = self._turn.commit(answer, call.response or {}, keep=keep)
        if not keep and (miss := self._turn.turn.miss) is not None:
            self._relay.memory.cache.count_shared(miss, answer.usage)
        return response

    def _answer(self, call: UpstreamCall) -> Completion | None:
        """None for what may pass through unlogged: a failure, or any reply outside a session."""
        if call.response is None and (call.status >= 300 or call.body.lstrip().startswith(b"{")):
            return None
        try:
            answer = self._codec.completion(call.response or {})
            encode(answer.message)
        except (ModelError, InvalidInput) as error:
            if self._turn.request.session is None:
                return None
            cause = f"the upstream's reply is unfinished or unusable, and was not logged: {error}"
            raise Refusal(502, "upstream_failed", cause, self._headers) from None
        return answer

    async def _news(self) -> None:
        await self._wake.wait()
        self._wake.clear()
        if self._gone.done():
            raise ClientDisconnect

    @property
    def _tenant(self) -> str:
        return self._turn.request.caller.tenant
