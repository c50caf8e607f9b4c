"""The model's endpoint, as the gateway relays it: pooled, and never retried, since clients do that."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from hafiza.errors import ModelError
from hafiza.gateway.http import Exchange, Header, Refusal, log
from hafiza.models.endpoint import Endpoint
from hafiza.protocols.events import parse

# Others are about one connection, or name the operator's account.
_PASSED_HEADERS = (
    b"content-type",
    b"retry-after",
    b"x-should-retry",
    b"x-ratelimit-",
    b"anthropic-ratelimit-",
    b"x-request-id",
    b"request-id",
    b"openai-model",
    b"openai-processing-ms",
    b"openai-version",
)
_FORWARDED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_MODELS_SECONDS = 3


class Upstream:
    """On aiohttp, which relays several times as many requests as the endpoint's own client could."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._headers = {anthropic: endpoint.headers(anthropic=anthropic) for anthropic in (False, True)}
        # Read once: aiohttp's `trust_env` would do it in a thread for every request.
        url = urlsplit(endpoint.url(""))
        self._proxy = None if proxy_bypass(url.hostname or "") else getproxies().get(url.scheme)
        self._clients: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    def headers_for(self, exchange: Exchange) -> dict[str, str]:
        """The upstream's key, and those of the client's headers that choose a version of the protocol."""
        forwarded = {name: value for name in _FORWARDED_HEADERS if (value := exchange.printable(name))}
        return self._headers[exchange.is_anthropic] | forwarded

    @asynccontextmanager
    async def call(
        self, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The response, whatever its status. Leaving before its end closes the connection."""
        method, url = "GET" if body is None else "POST", self.endpoint.url(path)
        try:
            async with self._client().request(
                method, url, data=body, headers=headers, allow_redirects=False, proxy=self._proxy
            ) as response:
                yield response
        except TimeoutError:
            silence = f"the upstream was silent for {self.endpoint.timeout:g} s"
            raise Refusal(504, "upstream_timeout", silence) from None
        except aiohttp.ClientError as error:
            log.warning("the call to %s failed: %s", self.endpoint.identity, type(error).__name__)
            raise Refusal(502, "upstream_failed", "the upstream could not be reached, or broke off") from None

    async def pass_on(
        self, exchange: Exchange, path: str, body: bytes | None = None
    ) -> tuple[int, list[Header], bytes]:
        """The status, headers and body of a reply that Hafiza has no part in."""
        async with self.call(path, self.headers_for(exchange), body) as response:
            data = self.endpoint.hidden(await response.read(), failed=not response.ok)
            return response.status, self.passed_headers(response), data

    async def model_names(self) -> list[str]:
        """Empty if the upstream does not soon list them."""
        with suppress(Refusal, ModelError, TimeoutError, LookupError, TypeError):
            async with asyncio.timeout(_MODELS_SECONDS), self.call("models", self._headers[True]) as response:
                return [str(model["id"]) for model in parse(await response.read())["data"]]
        return []

    def passed_headers(self, response: aiohttp.ClientResponse) -> list[Header]:
        named = ((name.lower(), value) for name, value in response.raw_headers)
        return [
            (name, self.endpoint.hidden(value)) for name, value in named if name.startswith(_PASSED_HEADERS)
        ]

    async def close(self) -> None:
        if client := self._clients.pop(asyncio.get_running_loop(), None):
            await client.close()
        self.endpoint.close()

    def _client(self) -> aiohttp.ClientSession:
        loop, timeout = asyncio.get_running_loop(), self.endpoint.timeout
        if loop not in self._clients:
            self._clients[loop] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=min(timeout, 10), sock_read=timeout),
            )
        return self._clients[loop]
