"""Content as OpenAI's chat format holds it, and the way back to a protocol that splits it otherwise."""

from collections.abc import Sequence
from typing import Any

from hafiza.core.json import dumps, from_bytes
from hafiza.core.messages import Message, is_media, part_text
from hafiza.protocols.events import Object


def text_part(text: str) -> Object:
    return {"type": "text", "text": text}


def compact(parts: list[Object]) -> str | list[Object]:
    """Plain text is a string, so that it is the same message in every protocol."""
    only_text = len(parts) == 1 and parts[0].keys() == {"type", "text"} and parts[0]["type"] == "text"
    return parts[0]["text"] if only_text and isinstance(parts[0]["text"], str) else parts


def as_text(value: Any) -> str:
    """Words for any content, as when a protocol has no place for it. Media are only named."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    if isinstance(value, dict) and "type" in value:
        source = value.get("source")
        if isinstance(source, dict) and source.get("type") in ("text", "content"):
            return as_text(source.get("data", source.get("content")))
        if is_media(value) or value["type"] == "computer_screenshot":
            return f"[{value['type']}]"
        if (text := part_text(value)) is not None:
            return text
    return from_bytes(dumps(value))


def tool_call(id: object, name: object, arguments: object) -> Object:
    return {
        "id": id,
        "type": "function",
        "function": {"name": as_text(name), "arguments": as_text(arguments)},
    }


def calls_of(message: Message) -> list[tuple[str, str, str]]:
    """The id, name and arguments of each tool call."""
    found = []
    for call in message.get("tool_calls") or ():
        function = call.get("function", call.get("custom"))
        if isinstance(function, dict):
            arguments = function.get("arguments", function.get("input"))
            found.append((as_text(call.get("id")), as_text(function.get("name")), as_text(arguments)))
    return found


def cut_out(parts: Sequence[Object], kind: str, texts: list[str]) -> list[Object]:
    """Move the text of a kind of part to `texts`, leaving its length.

    A text is then logged once, and an advisor that changes it leaves no copy behind.
    """
    outline = []
    for part in parts:
        if part.get("type") == kind:
            texts.append(as_text(part.get("text")))
            part = {**part, "text": len(texts[-1])}
        outline.append(part)
    return outline


def fill_in(parts: Sequence[Object], text: str) -> bool:
    """Undo `cut_out` in place. Returns False, and changes nothing, if the text no longer fits."""
    slots = [part for part in parts if isinstance(part.get("text"), int)]
    if sum(slot["text"] for slot in slots) != len(text):
        return False
    start = 0
    for slot in slots:
        slot["text"], start = text[start : start + slot["text"]], start + slot["text"]
    return True
