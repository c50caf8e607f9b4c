"""OpenAI-format messages: checking them, storing them exactly, and reading their text."""

from collections.abc import Sequence
from typing import Any

from hafiza.core.json import check_json, dumps, loads
from hafiza.core.limits import MAX_MESSAGE_BYTES
from hafiza.errors import InvalidInput, LimitExceeded

Message = dict[str, Any]


ROLES = ("user", "assistant", "tool", "system", "developer", "function")

INSTRUCTING_ROLES = ("system", "developer")

RESULT_ROLES = ("tool", "function")


def encode(message: object) -> bytes:
    """The stored form of a message, which `loads` turns back into an equal one."""
    if not isinstance(message, dict):
        raise InvalidInput(
            f"a message must be a dict with a role and content, not a {type(message).__name__}"
        )
    if message.get("role") not in ROLES:
        raise InvalidInput(
            f"a message's role must be one of {', '.join(ROLES)}, not {message.get('role')!r:.40}"
        )
    if len(message) > 2 or not isinstance(message.get("content"), str):
        _check_structure(message)
    try:
        body = dumps(message)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"a message cannot be stored as JSON: {error}") from None
    if len(body) > MAX_MESSAGE_BYTES:
        raise LimitExceeded(f"a message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB")
    return body


def _check_structure(message: Message) -> None:
    check_json(message, "a message")
    content, calls = message.get("content"), message.get("tool_calls")
    if not (content is None or isinstance(content, str) or _is_list_of_dicts(content)):
        raise InvalidInput("a message's content must be a string, a list of parts or None")
    if not (calls is None or _is_list_of_dicts(calls)):
        raise InvalidInput("a message's tool_calls must be a list of objects")


def _is_list_of_dicts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def decode_all(bodies: Sequence[bytes]) -> list[Message]:
    messages: list[Message] = loads(b"[" + b",".join(bodies) + b"]")
    return messages


def sendable(message: Message) -> Message:
    """Without the fields that start with an underscore: those are kept in the log, and never sent."""
    if len(message) == 2 and "content" in message:
        return message
    return {key: value for key, value in message.items() if not key.startswith("_")}


def part_text(part: Message) -> str | None:
    """The text of a content part, or None for media."""
    text = part.get("text", part.get("refusal", part.get("thinking")))
    return text if isinstance(text, str) else None


def is_media(part: Message) -> bool:
    kind = str(part.get("type"))
    return any(word in kind for word in ("image", "audio", "video", "file", "document"))


def text_of(message: Message) -> str:
    """What a message says, without its media and tool calls."""
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


def transcript_text(message: Message) -> str:
    """A message as plain text, with its tool calls and a word for each of its media."""
    content = message.get("content")
    pieces = [text_of(message)]
    if isinstance(content, list):
        pieces += [f"[{part['type']}]" for part in content if is_media(part)]
    calls = [call.get("function", call) for call in message.get("tool_calls") or ()]
    for call in (*calls, message.get("function_call")):
        if isinstance(call, dict):
            pieces.append(
                f"[calls {call.get('name')} with {call.get('arguments')}]"
                if "name" in call
                else f"[calls {call}]"
            )
    return "\n".join(filter(None, pieces))
