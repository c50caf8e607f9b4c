"""The SDK's items as messages of the log, one for one, and back."""

from typing import Any

from hafiza.core.json import check_json, dumps, from_bytes
from hafiza.core.messages import Message, is_media, part_text, text_of
from hafiza.errors import InvalidInput

Item = dict[str, Any]

_ITEM = "_item"
_SPEAKERS = ("user", "assistant", "system", "developer")
# Bookkeeping, and what only the provider can read.
_UNSAID = frozenset(
    ["id", "type", "role", "status", "call_id", "caller", "encrypted_content", "provider_data", "created_by"]
)


def as_message(item: Item) -> Message:
    """What summaries and recall read, with the item itself in a field that is never sent."""
    if not isinstance(item, dict):
        raise InvalidInput(f"an item must be a dict, not a {type(item).__name__}")
    if _is_plain(item):
        return item
    check_json(item, "an item")
    return {**readable(item), _ITEM: item}


def as_items(message: Message) -> list[Item]:
    """A message that was not logged as an item becomes one, with one more for each of its tool calls."""
    if _ITEM in message:
        return [message[_ITEM]]
    if _is_plain(message):
        return [message]
    role, content = message["role"], message.get("content")
    if role == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "function_call_output", "call_id": call_id, "output": text_of(message)}]
    if role == "user" and isinstance(content, list):
        return [{"role": role, "content": [_input_part(part) for part in content]}]
    calls = [
        {"type": "function_call", "call_id": call.get("id"), **call["function"]}
        for call in message.get("tool_calls") or ()
        if isinstance(call.get("function"), dict)
    ]
    said = {"role": role if role in _SPEAKERS else "user", "content": text_of(message)}
    return [said, *calls] if said["content"] or not calls else calls


def readable(item: Item) -> Message:
    kind, call_id = str(item.get("type")), item.get("call_id")
    if is_message(item):
        return {"role": item["role"], "content": _text(item.get("content"))}
    if kind == "reasoning":  # not something that the assistant said, so there is nothing to recall
        return {"role": "assistant", "content": ""}
    if is_output(item) and isinstance(call_id, str):
        return {"role": "tool", "tool_call_id": call_id, "content": _text(item.get("output", _said(item)))}
    if isinstance(call_id, str):
        arguments = item.get("arguments") if kind == "function_call" else _said(item)
        function = {"name": _text(item.get("name", kind)), "arguments": _text(arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": "assistant", "content": f"[{kind}] {_text(_said(item) or None)}".rstrip()}


def is_message(item: Item) -> bool:
    return item.get("role") in _SPEAKERS and item.get("type", "message") == "message"


def is_output(item: Item) -> bool:
    return str(item.get("type")).endswith(("_output", "_response"))


def media(item: Item) -> list[Item]:
    """The images and files of an item, whose bytes are never read or counted as text."""
    held = item.get("content", item.get("output"))
    parts: list[Any] = [part for part in (held if isinstance(held, list) else [held]) if _is_media(part)]
    return [item] if _is_generated_image(item) else parts


def _is_media(part: object) -> bool:
    return isinstance(part, dict) and (is_media(part) or part.get("type") == "computer_screenshot")


def _is_generated_image(item: Item) -> bool:
    return item.get("type") == "image_generation_call"


def _is_plain(item: Item) -> bool:
    return len(item) == 2 and isinstance(item.get("content"), str) and item.get("role") in _SPEAKERS


def _said(item: Item) -> Item:
    unsaid = _UNSAID | {"result"} if _is_generated_image(item) else _UNSAID
    return {key: value for key, value in item.items() if key not in unsaid and value is not None}


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if _is_media(value):
        return f"[{value['type']}]"
    text = part_text(value) if isinstance(value, dict) and "type" in value else None
    return from_bytes(dumps(value)) if text is None else text


def _input_part(part: Message) -> Item:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url, **rest}}:
            return {"type": "input_image", "image_url": url, "detail": rest.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part
