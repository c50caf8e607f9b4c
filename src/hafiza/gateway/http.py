"""One HTTP exchange over bare ASGI: reading within the limits, answering, and errors in OpenAI's shape."""

import json
import logging
from collections.abc import Iterable
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from hafiza import errors
from hafiza.aio import in_thread
from hafiza.core.json import check_json, loads
from hafiza.core.limits import MAX_NESTING

log = logging.getLogger("hafiza.gateway")

Header = tuple[bytes, bytes]
JSON = (b"content-type", b"application/json")

_PARSED_IN_THE_LOOP = 2**16
_KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# The first match decides, so each error comes before its base.
_STATUSES: list[tuple[type[errors.HafizaError], int, str]] = [
    (errors.LimitExceeded, 413, "limit_exceeded"),
    (errors.OverBudget, 400, "context_length_exceeded"),
    (errors.InvalidInput, 400, "invalid_input"),
    (errors.AccessDenied, 403, "access_denied"),
    (errors.NotFound, 404, "not_found"),
    (errors.Unsupported, 400, "unsupported"),
]


class Refusal(errors.HafizaError):
    """An error that a client is told as it is."""

    def __init__(self, status: int, code: str, message: str, headers: Iterable[Header] = ()) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, list(headers)

    @property
    def body(self) -> bytes:
        kind = _KINDS.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return encoded({"error": {"message": str(self), "type": kind, "param": None, "code": self.code}})


def refusal_for(error: errors.HafizaError) -> Refusal:
    if isinstance(error, Refusal):
        return error
    for kind, status, code in _STATUSES:
        if isinstance(error, kind):
            return Refusal(status, code, str(error))
    # The text names files and hosts, which are for the operator.
    log.warning("a request failed: %s", error)
    part = "the database" if isinstance(error, errors.StoreError) else "a model of the gateway"
    return Refusal(503, "unavailable", f"{part} failed; the gateway's log has the cause")


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, which can travel only as an escape
        return json.dumps(value).encode()


class Exchange:
    """`status` stays 0 until a response begins. `cache` is what `X-Hafiza-Cache` said, if anything."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.status = 0
        self.cache = ""
        self._send = send
        self._headers: dict[bytes, bytes] = {}
        for name, value in scope["headers"]:
            self._headers[name] = self._headers[name] + b", " + value if name in self._headers else value

    def header(self, name: bytes) -> str | None:
        if (value := self._headers.get(name)) is None:
            return None
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("latin-1")

    async def body(self, limit: int) -> bytes:
        pieces: list[bytes] = []
        declared, size = int(self._headers.get(b"content-length", 0)), 0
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
            await self.write(event(refusal.body), last=True)
        else:
            await self.respond(refusal.status, [JSON, *refusal.headers], refusal.body)


def event(data: bytes) -> bytes:
    return b"data: " + data.replace(b"\n", b"\ndata: ") + b"\n\n"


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
