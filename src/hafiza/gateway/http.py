"""One HTTP exchange over bare ASGI: reading within limits, answering, and errors in the client's shape."""

import logging
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request, empty_send
from starlette.types import Message, Receive, Scope, Send

from hafiza import errors
from hafiza.access.keyed.failures import explained
from hafiza.core.json import check_json, loads
from hafiza.core.limits import MAX_NESTING
from hafiza.core.threads import in_thread
from hafiza.protocols.anthropic import ANTHROPIC_MESSAGES
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.codec import Codec
from hafiza.protocols.events import encoded
from hafiza.protocols.responses import RESPONSES

log = logging.getLogger("hafiza.gateway")

Header = tuple[bytes, bytes]
JSON = (b"content-type", b"application/json")

_PARSED_IN_THE_LOOP = 2**16
_CODES = {400: "invalid_input", 403: "access_denied", 404: "not_found", 413: "limit_exceeded"}
_NARROWER_CODES = {errors.OverBudget: "context_length_exceeded", errors.Unsupported: "unsupported"}


class Refusal(errors.HafizaError):
    """An error that a client is told as it is."""

    def __init__(self, status: int, code: str, message: str, headers: Iterable[Header] = ()) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, list(headers)


def refusal_for(error: errors.HafizaError) -> Refusal:
    if isinstance(error, Refusal):
        return error
    status, message = explained(error)
    return Refusal(status, _NARROWER_CODES.get(type(error)) or _CODES.get(status, "unavailable"), message)


class Exchange:
    """`status` stays 0 until a response begins. `cache` is what `X-Hafiza-Cache` said, if anything."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.path: str = scope["path"].removeprefix(scope.get("root_path", ""))
        self.receive = receive
        self.status = 0
        self.cache = ""
        self._send = send
        self.headers: dict[bytes, bytes] = {}
        for name, value in scope["headers"]:
            self.headers[name] = self.headers[name] + b", " + value if name in self.headers else value

    @classmethod
    def of(cls, request: Request) -> "Exchange":
        """For reading a request that a framework will answer."""
        return cls(request.scope, request.receive, empty_send)

    def header(self, name: bytes) -> str | None:
        if (value := self.headers.get(name)) is None:
            return None
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("latin-1")

    def name(self, header: bytes) -> str | None:
        """Many clients cannot put Arabic or Persian in a header, except percent-encoded."""
        value = self.header(header)
        return value and unquote(value, errors="surrogateescape")

    def printable(self, header: str) -> str | None:
        """A header that is to be sent on. Raises `InvalidInput` if it cannot be."""
        value = self.header(header.encode())
        if value and not (value.isascii() and value.isprintable()):
            raise errors.InvalidInput(f"{header} must be printable ASCII")
        return value

    @property
    def is_anthropic(self) -> bool:
        if self.path.startswith(("/v1/chat/", "/v1/responses", "/v1/embeddings")):
            return False
        return self.path.startswith("/v1/messages") or b"anthropic-version" in self.headers

    async def body(self, limit: int) -> bytes:
        pieces: list[bytes] = []
        declared, size = int(self.headers.get(b"content-length", 0)), 0
        more = True
        while max(declared, size) <= limit:
            if not more:
                return b"".join(pieces)
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            pieces.append(message.get("body", b""))
            size, more = size + len(pieces[-1]), message.get("more_body", False)
        raise errors.LimitExceeded(f"the body is larger than {limit:,} bytes")

    async def send(self, message: Message) -> None:
        self.status = message.get("status", self.status)
        await self._send(message)

    async def start(self, status: int, headers: Iterable[Header]) -> None:
        await self.send({"type": "http.response.start", "status": status, "headers": list(headers)})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def respond(self, status: int, headers: Iterable[Header], body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, last=True)

    async def refuse(self, refusal: Refusal) -> None:
        """Once a stream has begun, an event is the only way left to make a client raise."""
        if self.status:
            event = self._codec.error_event(refusal.status, refusal.code, str(refusal))
            await self.write(self._codec.frame(event), last=True)
        else:
            await self.respond(refusal.status, [JSON, *refusal.headers], self.error_body(refusal))

    def error_body(self, refusal: Refusal) -> bytes:
        return encoded(self._codec.error(refusal.status, refusal.code, str(refusal)))

    @property
    def _codec(self) -> Codec:
        if self.is_anthropic:
            return ANTHROPIC_MESSAGES
        return RESPONSES if self.path == "/v1/responses" else CHAT_COMPLETIONS


async def json_object(body: bytes) -> dict[str, Any]:
    return _json_object(body) if len(body) <= _PARSED_IN_THE_LOOP else await in_thread(_json_object, body)


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        value = loads(body)
    except RecursionError:
        raise errors.LimitExceeded(f"the body is nested deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise errors.InvalidInput(f"the body is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise errors.InvalidInput("the body must be a JSON object")
    check_json(value, "the body")
    return value
