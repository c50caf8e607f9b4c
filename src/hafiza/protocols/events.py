"""JSON bodies and server-sent events, which every protocol reads and writes alike."""

import json
from typing import Any

import msgspec

from hafiza.core.json import loads
from hafiza.errors import ModelError

Object = dict[str, Any]


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, which can travel only as an escape
        return json.dumps(value).encode()


def framed(data: bytes, name: object = None) -> bytes:
    """One server-sent event."""
    named = b"event: %s\n" % name.encode() if isinstance(name, str) and name.isprintable() else b""
    return named + b"data: " + data.replace(b"\n", b"\ndata: ") + b"\n\n"


def is_stream(content_type: str, *, asked: bool) -> bool:
    """Some servers ignore `stream`, and some give their events another type."""
    kind = content_type.lower()
    return "event-stream" in kind or (asked and "json" not in kind)


def parse(data: bytes) -> Object:
    """A response body or the data of an event. Raises `ModelError` if it reports an error."""
    try:
        body = loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ModelError("the reply is not a JSON object")
    if reports_error(body):
        raise ModelError(error_text(data))
    return body


def reports_error(body: Object) -> bool:
    return (
        bool(body.get("error"))
        or body.get("object") == "error"
        or body.get("type") in ("error", "response.failed")
    )


def error_text(data: bytes) -> str:
    """What an error body says, on one line."""
    try:
        body = loads(data)
        error = body.get("response", body).get("error") or body
        text = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, RecursionError, AttributeError, KeyError):
        text = data.decode(errors="replace")
    return " ".join(text.split())


class EventReader:
    """Splits a stream of server-sent events, however its bytes were cut. `done` is set by `[DONE]`."""

    def __init__(self) -> None:
        self.done = False
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that these bytes complete, for `parse`."""
        if received:
            # A CRLF can be cut in two.
            skip = self._after_return and received.startswith(b"\n")
            self._after_return = received.endswith(b"\r")
            received = received[skip:]
        events = []
        for piece in received.splitlines(keepends=True):
            self._partial += piece
            if not piece.endswith((b"\n", b"\r")):
                break
            line = bytes(self._partial).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
            self._partial.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                data = b"\n".join(self._data).strip()
                self._data.clear()
                self.done = self.done or data == b"[DONE]"
                if data and not self.done:
                    events.append(data)
        return events
