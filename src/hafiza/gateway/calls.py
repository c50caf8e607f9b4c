"""Upstream calls under way. Identical requests listen to one, which is cancelled when the last leaves."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import aiohttp

from hafiza.core.json import loads
from hafiza.errors import ModelError
from hafiza.gateway.http import Header, Refusal
from hafiza.gateway.turn import RelayedTurn
from hafiza.gateway.upstream import Upstream
from hafiza.protocols.events import EventReader, Object, error_text, is_stream, parse, reports_error

# A request that arrived during a call can still be in its cache lookup when the call ends.
_LINGER_SECONDS = 2.0


class Event(NamedTuple):
    """`value` is None for a mere sign of life. `data` is its JSON, unless it had to be mended."""

    value: Object | None
    data: bytes | None = None
    closing: bool = False
    failed: bool = False


class UpstreamCall:
    """What has come from the upstream so far. Each listener's event is set whenever there is more."""

    def __init__(self, upstream: Upstream, turn: RelayedTurn, headers: Mapping[str, str]) -> None:
        self.first = turn
        """The turn that it was made for."""
        self.status = 0
        self.headers: list[Header] = []
        self.streamed = False
        self.events: list[Event] = []
        self.body = b""
        self.said_done = False
        self.response: Object | None = None
        """The whole reply, if it was a success and was finished."""
        self.listeners: set[asyncio.Event] = set()
        self.claimed = False
        """Whether a listener has taken on storing the answer."""
        self.closed_at = math.inf
        self._upstream, self._hidden = upstream, upstream.endpoint.hidden
        self.task = asyncio.create_task(self._run(headers))
        self.task.add_done_callback(self._wake)

    def close(self) -> None:
        """Requests that arrive from now on do not share this call."""
        self.closed_at = min(self.closed_at, time.monotonic())

    async def _run(self, headers: Mapping[str, str]) -> Refusal | None:
        try:
            await self._send(headers, self.first.upstream_body)
            if self.status >= 400 and (body := self.first.second_try(self.status, error_text(self.body))):
                await self._send(headers, body)
        except Refusal as refusal:
            return refusal
        return None

    async def _send(self, headers: Mapping[str, str], body: bytes) -> None:
        request = self.first.request
        async with self._upstream.call(request.codec.path, headers, body) as response:
            self.status, self.headers = response.status, self._upstream.passed_headers(response)
            self.streamed = self.status < 300 and is_stream(response.content_type, asked=request.stream)
            if self.streamed:
                await self._read_events(response)
                return
            self.body = self._hidden(await response.read())
        if self.status < 300:
            with suppress(ModelError):
                self.response = parse(self.body)
        if self.response is None:
            self.body = self._hidden(self.body, failed=True)

    async def _read_events(self, response: aiohttp.ClientResponse) -> None:
        reader, whole, ended = EventReader(), self.first.request.codec.accumulator(), False
        while not ended:
            self._wake()
            received = await response.content.readany()
            # The last event may lack its blank line.
            found = reader.feed(received or b"\n\n")
            if not found and received.startswith(b":"):
                self.events.append(Event(None))
            for data in map(self._hidden, found):
                try:
                    step = whole.add(value := parse(data))
                except ModelError:
                    self.events.append(self._failure(self._hidden(data, failed=True)))
                    return
                self.events.append(Event(step.event, data if step.event is value else None, step.closing))
            self.said_done = reader.done or whole.ended
            ended = self.said_done or not received
        with suppress(ModelError):
            self.response = whole.response()
        # Reading to the end frees the connection for another call.
        with suppress(TimeoutError, aiohttp.ClientError):
            await asyncio.wait_for(response.content.read(), 0.05)

    def _failure(self, data: bytes) -> Event:
        """The upstream's own event if it reported the error, and otherwise one that makes a client raise."""
        with suppress(ValueError, RecursionError, AttributeError):
            if reports_error(value := loads(data)):
                return Event(value, data, failed=True)
        cause = f"the upstream's stream is unusable: {error_text(data)[:200]}"
        return Event(self.first.request.codec.error_event(502, "upstream_failed", cause), failed=True)

    def _wake(self, _: object = None) -> None:
        for listener in self.listeners:
            listener.set()


class SharedCalls:
    def __init__(self) -> None:
        self._shared: dict[Hashable, UpstreamCall] = {}

    @contextmanager
    def listen(
        self, key: Hashable | None, start: Callable[[], UpstreamCall], arrived: float, wake: asyncio.Event
    ) -> Iterator[UpstreamCall]:
        """The call for a request: one under way, or a new one. With no key it is not shared."""
        found = self._shared.get(key)
        call = found if found and arrived < found.closed_at else start()
        if key is not None:
            self._shared[key] = call
        call.listeners.add(wake)
        try:
            yield call
        finally:
            call.listeners.remove(wake)
            if not call.listeners:
                call.close()
                if call.task.cancel():
                    self._forget(key, call)
                elif key is not None:
                    asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._forget, key, call)

    def _forget(self, key: Hashable, call: UpstreamCall) -> None:
        if self._shared.get(key) is call:
            del self._shared[key]
