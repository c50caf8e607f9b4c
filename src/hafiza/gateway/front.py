"""What every request with a key passes: the key, the limits, and afterwards a count and a line of log."""

import time

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hafiza.access.keyed import KeyedMemory
from hafiza.aio import in_thread
from hafiza.errors import HafizaError
from hafiza.gateway.access import Rates, secret_of, unknown_key
from hafiza.gateway.asking import read_ask
from hafiza.gateway.chat import Chat
from hafiza.gateway.http import Exchange, json_object, log, refusal_for
from hafiza.gateway.metrics import Metrics
from hafiza.memory import Memory
from hafiza.stores import sqlite_file
from hafiza.stores.protocols.keys import ApiKey

CHAT = "/v1/chat/completions"
_CLIENT_LEFT = 499


class Front:
    """Chat is answered here, as a framework's routing would cost more than a cache hit does."""

    def __init__(self, routes: ASGIApp, memory: Memory, chat: Chat, metrics: Metrics) -> None:
        self._routes, self._memory, self._chat, self._metrics = routes, memory, chat, metrics
        self._rates = Rates(memory.settings.rate_limit)
        # A read of a SQLite file waits for no writer, and takes less time than the hop to a thread.
        self._reads_at_once = sqlite_file(memory.settings.db) is not None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] != "http" or not path.startswith(("/v1/", "/metrics")):
            await self._routes(scope, receive, send)
            return
        began, exchange, key = time.perf_counter(), Exchange(scope, receive, send), None
        is_chat = path == CHAT and scope["method"] == "POST"
        try:
            verify, secret = self._memory.keys.verify, secret_of(exchange)
            key = verify(secret) if self._reads_at_once else await in_thread(verify, secret)
            if key is None:
                raise unknown_key()
            self._rates.take(key)
            await self._serve(exchange, key, is_chat)
        except HafizaError as error:
            await exchange.refuse(refusal_for(error))
        except ClientDisconnect:
            exchange.status = _CLIENT_LEFT
        finally:
            # A path can hold a name, so only its pattern is recorded.
            route = CHAT if is_chat else getattr(scope.get("route"), "path_format", "-")
            status, seconds, cache = (
                exchange.status or 500,
                time.perf_counter() - began,
                exchange.cache or "-",
            )
            if key:
                self._metrics.observe(key.tenant, route, cache, status, seconds)
            line = "%s %s %d %.1f ms cache=%s key=%s"
            log.info(line, scope["method"], route, status, seconds * 1000, cache, key.id if key else "-")

    async def _serve(self, exchange: Exchange, key: ApiKey, is_chat: bool) -> None:
        settings = self._memory.settings
        body = await exchange.body(settings.max_body)
        if is_chat:
            await self._chat.answer(exchange, read_ask(exchange, await json_object(body), key, settings))
            return
        if body:
            await json_object(body)
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await exchange.receive()

        exchange.scope["hafiza.memory"] = KeyedMemory(self._memory, key)
        await self._routes(exchange.scope, receive, exchange.send)
