"""A model's endpoint: its address and key, connections, retries, and errors that hold no secret."""

from __future__ import annotations

import hashlib
import json
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import cache, cached_property
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from hafiza.core.forks import PerProcess
from hafiza.errors import ModelError, SettingsError
from hafiza.models.protocols import EndpointError
from hafiza.protocols.events import error_text, parse

if TYPE_CHECKING:
    import asyncio
    import ssl

    import httpx

OPENAI = "https://api.openai.com/v1"

_RETRIES = 2
_FIRST_PAUSE = 0.5
_LONGEST_ERROR = 500
_ANTHROPIC_VERSION = "2023-06-01"
# A shorter key is a placeholder such as "ollama", and could be a word of an answer or, at 3, of an error.
_SHORTEST_SECRET_IN_AN_ANSWER = 12
_SHORTEST_SECRET = 4


class Endpoint:
    """Making one opens nothing. `timeout` bounds each wait: to connect, for more bytes, before a retry."""

    def __init__(self, base_url: str | None, api_key: str | None, timeout: float) -> None:
        try:
            url = urlsplit((base_url or OPENAI).strip())
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError
        except ValueError:
            raise SettingsError("the model's base URL must look like http(s)://host[:port]/v1") from None
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SettingsError("the API key holds characters that cannot be sent in a header")
        self._url = url._replace(path=url.path.rstrip("/"), fragment="")
        self.timeout = timeout
        self._secrets = [
            self._key,
            unquote(url.password or ""),
            *(value for _, value in parse_qsl(url.query)),
        ]
        self.identity = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{self._url.path}"
        if url.query:
            # A query can pick a deployment, and it can hold a key.
            self.identity += f"?{hashlib.sha256(url.query.encode()).hexdigest()[:12]}"
        self._client = PerProcess(self._new_client)
        self._async_clients: dict[asyncio.AbstractEventLoop, tuple[httpx.AsyncClient, object]] = {}

    def url(self, path: str) -> str:
        return self._url._replace(path=f"{self._url.path}/{path}").geturl()

    def headers(self, *, anthropic: bool = False) -> dict[str, str]:
        """The key goes wherever this kind of server may look for it. A password in the URL comes first."""
        headers = {"content-type": "application/json"}
        if self._key and "@" not in self._url.netloc:
            headers["authorization"] = f"Bearer {self._key}"
        if anthropic:
            headers |= {"anthropic-version": _ANTHROPIC_VERSION} | (
                {"x-api-key": self._key} if self._key else {}
            )
        host = self._url.hostname or ""
        at_azure = "/openai/deployments/" in self._url.path or re.search(r"\.azure(-api)?\.\w+$", host)
        # Azure's other credential, an Entra token, is a JWT and must come as a bearer alone.
        if at_azure and self._key and not self._key.startswith("eyJ"):
            headers["api-key"] = self._key
        return headers

    def hidden(self, data: bytes, *, failed: bool = False) -> bytes:
        """Without the endpoint's secrets. Servers quote a key that they refuse, whole or half masked."""
        for length, spelling in self._spellings:
            if length >= (_SHORTEST_SECRET if failed else _SHORTEST_SECRET_IN_AN_ANSWER):
                data = data.replace(spelling, b"***")
        if not failed or not self._key:
            return data
        head, tail = (re.escape(part.encode()) for part in (self._key[:3], self._key[-4:]))
        return re.sub(rb"(?:%s[\w*-]{0,300})?(?:\*\*\*|\.\.\.)%s" % (head, tail), b"***", data)

    def call(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        with self.post(path, body) as response:
            return parse(response.read())

    @contextmanager
    def post(
        self, path: str, body: Mapping[str, Any], headers: Mapping[str, str] = {}
    ) -> Iterator[httpx.Response]:
        """A successful response, still unread. Failures while reading it become `ModelError` too."""
        import httpx

        with self._errors():
            client = self._client.get()
            request = self._request(client, path, body, headers)
            for attempt in count():
                try:
                    response = client.send(request, stream=True)
                except httpx.TransportError as error:
                    time.sleep(self._pause(attempt, error))
                    continue
                with closing(response):
                    if response.is_success:
                        yield response
                        return
                    response.read()
                time.sleep(self._pause(attempt, response))

    @asynccontextmanager
    async def apost(
        self, path: str, body: Mapping[str, Any], headers: Mapping[str, str] = {}
    ) -> AsyncIterator[httpx.Response]:
        import asyncio
        from contextlib import aclosing

        client = await self._async_client()
        import httpx

        with self._errors():
            request = self._request(client, path, body, headers)
            for attempt in count():
                try:
                    response = await client.send(request, stream=True)
                except httpx.TransportError as error:
                    await asyncio.sleep(self._pause(attempt, error))
                    continue
                async with aclosing(response):
                    if response.is_success:
                        yield response
                        return
                    await response.aread()
                await asyncio.sleep(self._pause(attempt, response))

    def close(self) -> None:
        if client := self._client.pop():
            client.close()
        self._async_clients.clear()

    @cached_property
    def _spellings(self) -> list[tuple[int, bytes]]:
        """Each secret's length, and the secret as it is, in JSON and in a URL. The longest come first."""
        found = {
            (len(secret), spelling.encode())
            for secret in self._secrets
            for spelling in (secret, secret.replace("/", "\\/"), quote(secret, safe=""))
        }
        return sorted(found, reverse=True)

    def _new_client(self) -> httpx.Client:
        import httpx

        return httpx.Client(**self._options())

    async def _async_client(self) -> httpx.AsyncClient:
        import asyncio

        loop = asyncio.get_running_loop()
        if loop not in self._async_clients:
            options = await asyncio.to_thread(self._options)
            if loop not in self._async_clients:
                keeper = _keep_client(options)
                # There is nothing to wait for in this step, so no other task runs before the client is noted.
                self._async_clients[loop] = await anext(keeper), keeper
                for ended in [other for other in list(self._async_clients) if other.is_closed()]:
                    self._async_clients.pop(ended, None)
        return self._async_clients[loop][0]

    def _options(self) -> dict[str, Any]:
        import httpx

        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        return {"timeout": self.timeout, "limits": limits, "verify": _certificates()}

    def _request(
        self,
        client: httpx.Client | httpx.AsyncClient,
        path: str,
        body: Mapping[str, Any],
        headers: Mapping[str, str],
    ) -> httpx.Request:
        if self.identity == OPENAI and not self._key:
            raise ModelError(
                "there is no API key: set OPENAI_API_KEY, or OPENAI_BASE_URL for another endpoint"
            )
        try:
            # Escaped to ASCII, so that a lone surrogate can be sent.
            content = json.dumps(body, allow_nan=False, separators=(",", ":"))
        except (TypeError, ValueError) as error:
            raise ModelError(f"the request cannot be written as JSON: {error}") from error
        headers = {**self.headers(anthropic=path.startswith("messages")), **headers}
        return client.build_request("POST", self.url(path), content=content, headers=headers)

    def _pause(self, attempt: int, failure: httpx.Response | httpx.TransportError) -> float:
        """Seconds to wait before trying again. Raises the failure if that is pointless."""
        import httpx

        pause = _FIRST_PAUSE * 2.0**attempt * random.uniform(0.75, 1)
        if isinstance(failure, httpx.TransportError):
            if attempt == _RETRIES or isinstance(failure, httpx.TimeoutException):
                raise failure
            return pause
        status = failure.status_code
        passing = status in (408, 409, 429) or status >= 500
        passing = {"true": True, "false": False}.get(failure.headers.get("x-should-retry"), passing)
        asked = _retry_after(failure.headers)
        if passing and attempt < _RETRIES and (asked or 0) <= self.timeout:
            return pause if asked is None else asked
        advice = f" (retry after {asked:.0f} s)" if asked else ""
        said = error_text(failure.content) or failure.reason_phrase
        raise EndpointError(f"HTTP {status}{advice}: {said}", "status", status)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except (ModelError, httpx.HTTPError, httpx.InvalidURL) as error:
            silent = isinstance(error, httpx.TimeoutException)
            text = f"timed out after {self.timeout:g} s" if silent else str(error) or type(error).__name__
            text = self.hidden(text.encode(errors="replace"), failed=True).decode()
            text = f"{self.identity}: {''.join(filter(str.isprintable, text[:_LONGEST_ERROR]))}"
            if isinstance(error, EndpointError):
                raise EndpointError(text, error.kind, error.status) from None
            if isinstance(error, httpx.TransportError):
                raise EndpointError(text, "timeout" if silent else "connection") from None
            raise EndpointError(text, "reply") from None


async def _keep_client(options: dict[str, Any]) -> AsyncGenerator[httpx.AsyncClient, None]:
    """A loop finishes its generators when they are dropped or it shuts down, which closes the client."""
    import httpx

    async with httpx.AsyncClient(**options) as client:
        yield client


@cache
def _certificates() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
