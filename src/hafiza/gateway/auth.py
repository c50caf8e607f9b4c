"""What every request with a key passes: the key, the limits, and afterwards a count and a line of log."""

import math
import time
from typing import Protocol

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hafiza.access.keyed import KeyedMemory
from hafiza.core.bounded import BoundedDict
from hafiza.core.threads import in_thread
from hafiza.errors import HafizaError
from hafiza.gateway.http import Exchange, Refusal, json_object, log, refusal_for
from hafiza.gateway.metrics import Metrics
from hafiza.memory import Memory
from hafiza.stores import sqlite_file
from hafiza.stores.protocols.keys import ApiKey

KEYED_MEMORY = "hafiza.memory"
"""Where the routes find the request's `KeyedMemory`, in the ASGI scope."""

FILES = "/v1/document-files/"
"""The one route whose body is not JSON."""

_GUARDED = ("/v1/", "/metrics", "/mcp")
_KEY_HEADERS = (b"x-api-key", b"api-key")
_CLIENT_LEFT = 499


class Relay(Protocol):
    """Answers some requests before `routes`, as a framework's routing costs more than a cache hit does."""

    def route(self, method: str, path: str) -> str | None:
        """The path's pattern, if the request is one of those."""

    async def answer(self, exchange: Exchange, memory: KeyedMemory, body: bytes, /) -> None: ...


class AuthMiddleware:
    def __init__(self, routes: ASGIApp, memory: Memory, relay: Relay, metrics: Metrics) -> None:
        self._routes, self._memory, self._relay, self._metrics = routes, memory, relay, metrics
        self._rates = _Rates(memory.settings.rate_limit)
        # A read of a SQLite file waits for no writer, and takes less time than the hop to a thread.
        self._reads_at_once = sqlite_file(memory.settings.db) is not None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] != "http" or not path.startswith(_GUARDED):
            await self._routes(scope, receive, send)
            return
        began, exchange, key = time.perf_counter(), Exchange(scope, receive, send), None
        relayed = self._relay.route(scope["method"], path)
        try:
            key = await self._key_of(exchange)
            self._rates.take(key)
            memory = KeyedMemory(self._memory, key)
            body = await exchange.body(memory.settings.max_body)
            await (self._relay.answer if relayed else self._route)(exchange, memory, body)
        except HafizaError as error:
            await exchange.refuse(refusal_for(error))
        except ClientDisconnect:
            exchange.status = _CLIENT_LEFT
        finally:
            # A path can hold a name, so only its pattern is recorded.
            route = relayed or getattr(scope.get("route"), "path_format", "-")
            status, cache, seconds = (
                exchange.status or 500,
                exchange.cache or "-",
                time.perf_counter() - began,
            )
            if key:
                self._metrics.observe(key.tenant, route, cache, status, seconds)
            line = "%s %s %d %.1f ms cache=%s key=%s"
            log.info(line, scope["method"], route, status, seconds * 1000, cache, key.id if key else "-")

    async def _key_of(self, exchange: Exchange) -> ApiKey:
        scheme, _, token = (exchange.header(b"authorization") or "").partition(" ")
        sent = [token if scheme.lower() == "bearer" else None, *map(exchange.header, _KEY_HEADERS)]
        # Anthropic's clients may send two, with a provider's key from the environment in one.
        secret = next((one.strip() for one in sent if one and one.lstrip().startswith("hfz_")), None)
        verify = self._memory.keys.verify
        if secret and (key := verify(secret) if self._reads_at_once else await in_thread(verify, secret)):
            return key
        raise Refusal(
            401,
            "invalid_api_key",
            "send a key from `hafiza keys create` as `Authorization: Bearer <key>` or `x-api-key: <key>`; "
            "this one is missing, wrong or revoked",
            [(b"www-authenticate", b"Bearer")],
        )

    async def _route(self, exchange: Exchange, memory: KeyedMemory, body: bytes) -> None:
        if body and not exchange.path.startswith(FILES):
            await json_object(body)
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await exchange.receive()

        exchange.scope[KEYED_MEMORY] = memory
        await self._routes(exchange.scope, receive, exchange.send)


class _Rates:
    """A bucket of requests for each key, which holds a minute's worth and fills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._buckets: BoundedDict[str, tuple[float, float]] = BoundedDict(100_000)

    def take(self, key: ApiKey) -> None:
        now, per_second = time.monotonic(), self._per_minute / 60
        left, then = self._buckets.get(key.id) or (self._per_minute, now)
        left = min(self._per_minute, left + (now - then) * per_second)
        if left < 1:
            wait = (1 - left) / per_second
            raise Refusal(
                429,
                "rate_limit_exceeded",
                f"this key may make {self._per_minute:,} requests a minute",
                [
                    (b"retry-after", b"%d" % math.ceil(wait)),
                    (b"retry-after-ms", b"%d" % math.ceil(wait * 1000)),
                ],
            )
        self._buckets.put(key.id, (left - 1, now))
