"""A stored answer in the shapes of the Chat Completions API, under an id of its own."""

import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

from hafiza.core.messages import Message
from hafiza.gateway.http import encoded, event

DONE = event(b"[DONE]")

_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_PIECE = re.compile(r".{1,24}\S{0,24}", re.DOTALL)


def fresh_id() -> str:
    """Agents that keep messages by id would take a repeated one for an update of the first."""
    return f"chatcmpl-{secrets.token_hex(12)}"


def whole(model: str, message: Message) -> bytes:
    choice = {
        "index": 0,
        "message": {"refusal": None, **message},
        "logprobs": None,
        "finish_reason": _finish_reason(message),
    }
    return encoded({**_head(model, "chat.completion"), "choices": [choice], "usage": _NO_USAGE})


def streamed(model: str, message: Message, *, usage: bool) -> bytes:
    head = _head(model, "chat.completion.chunk") | ({"usage": None} if usage else {})

    def chunk(delta: Message, reason: str | None = None) -> dict[str, Any]:
        return {**head, "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]}

    chunks = [*map(chunk, _deltas(message)), chunk({}, _finish_reason(message))]
    if usage:
        chunks.append({**head, "choices": [], "usage": _NO_USAGE})
    return b"".join(event(encoded(one)) for one in chunks) + DONE


def _deltas(message: Message) -> Iterator[Message]:
    text = message.get("content")
    calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
    yield {**message, "content": "" if isinstance(text, str) else text} | (
        {"tool_calls": calls} if calls else {}
    )
    if isinstance(text, str):
        yield from ({"content": piece} for piece in _PIECE.findall(text))


def _head(model: str, kind: str) -> dict[str, Any]:
    return {"id": fresh_id(), "object": kind, "created": int(time.time()), "model": model}


def _finish_reason(message: Message) -> str:
    return next((name for name in ("tool_calls", "function_call") if message.get(name)), "stop")
