"""The OpenAI chat protocol, without I/O: server-sent events, and whole replies made from their chunks."""

import json
from typing import Any

from hafiza.errors import ModelError
from hafiza.protocols.completion import Completion, Usage, standard_reason

# These name a thing instead of continuing it, and some servers repeat them in every chunk.
_WHOLE = frozenset({"role", "id", "type", "name", "format", "finish_reason", "stop_reason"})
_FAILED = ("error", "abort", "canceled")


def parse(data: bytes) -> dict[str, Any]:
    """A response body or the data of an event. Raises `ModelError` if it reports an error."""
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ModelError("the reply is not a JSON object")
    if body.get("error") or body.get("object") == "error":
        raise ModelError(error_text(data))
    return body


def error_text(data: bytes) -> str:
    """What an error body says, on one line."""
    try:
        body = json.loads(data)
        error = body.get("error") or body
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


class Accumulator:
    """Joins the chunks of a streamed reply into the response that an unstreamed call would have given."""

    def __init__(self) -> None:
        self._head: dict[str, Any] = {}
        self._choices = _Indexed()

    def add(self, chunk: dict[str, Any]) -> str:
        """Take in a chunk, leaving it unchanged, and return the text that it adds to the first choice."""
        self._head.update((key, value) for key, value in chunk.items() if value and key != "choices")
        try:
            choices = [{**choice, "index": choice.get("index") or 0} for choice in chunk.get("choices") or ()]
            self._choices.extend(choices)
            deltas = [choice.get("delta") or {} for choice in choices if choice["index"] == 0]
            return "".join(delta["content"] for delta in deltas if isinstance(delta.get("content"), str))
        except (TypeError, AttributeError, RecursionError) as error:
            raise ModelError("the stream holds a malformed chunk") from error

    @property
    def finished(self) -> bool:
        """Whether every choice has said why it stopped."""
        choices = self._choices.items.values()
        return bool(choices) and all(choice.get("finish_reason") for choice in choices)

    def response(self) -> dict[str, Any]:
        """The whole `chat.completion`. Raises `ModelError` unless the reply is `finished`."""
        if not self.finished:
            raise ModelError("the reply broke off before it was finished")
        choices = _settled(self._choices)
        for choice in choices:
            message = choice["message"] = {"role": "assistant", "content": None, **choice.pop("delta", {})}
            for call in message.get("tool_calls", ()):
                call.pop("index", None)
        self._head.pop("obfuscation", None)
        return {**self._head, "object": "chat.completion", "choices": choices}


def completion_of(response: dict[str, Any]) -> Completion:
    """The first choice of a `chat.completion`, without the empty fields that servers pad it with."""
    try:
        choice = response["choices"][0]
        reason = standard_reason(choice.get("finish_reason") or "stop")
        fields = {key: value for key, value in choice["message"].items() if value not in (None, [], "")}
        message = {"role": "assistant", "content": choice["message"].get("content"), **fields}
        usage = None
        if used := response.get("usage"):
            usage = Usage(int(used.get("prompt_tokens") or 0), int(used.get("completion_tokens") or 0))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ModelError("the reply is not a chat completion") from error
    if reason in _FAILED:
        raise ModelError(f"the reply broke off, with the finish reason {reason!r}")
    return Completion(message, reason, usage)


class _Text(list[str]):
    """The pieces of a string, joined once at the end."""


class _Indexed:
    """A list whose items arrive in pieces, each marked with its `index`."""

    def __init__(self) -> None:
        self.items: dict[int, dict[str, Any]] = {}

    def extend(self, pieces: list[dict[str, Any]]) -> None:
        for piece in pieces:
            index = piece.get("index")
            if not isinstance(index, int):
                # Some servers leave it out of tool calls. A new id then starts a new call.
                index = next(reversed(self.items), 0)
                if self.items and piece.get("id") and piece["id"] != self.items[index].get("id"):
                    index += 1
            _merge(self.items.setdefault(index, {}), piece)


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        if value is None:
            continue
        if key in _WHOLE:
            whole[key] = value or whole.get(key, value)
        elif isinstance(value, str):
            whole.setdefault(key, _Text()).append(value)
        elif isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            if value:
                indexed = key == "tool_calls" or (isinstance(value[0], dict) and "index" in value[0])
                whole.setdefault(key, _Indexed() if indexed else []).extend(value)
        else:
            whole[key] = value


def _settled(value: Any) -> Any:
    if isinstance(value, _Text):
        # A server that cuts text by UTF-16 units can send the halves of an emoji in two chunks.
        return "".join(map(str, value)).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if isinstance(value, _Indexed):
        return [_settled(value.items[index]) for index in sorted(value.items)]
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items()}
    return value
