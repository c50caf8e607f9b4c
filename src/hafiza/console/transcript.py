"""A message as a page shows it. Past its role, a stored message may have any shape."""

import base64
import json
import re
from typing import Any, Literal, NamedTuple

import msgspec

from hafiza.core.messages import Message, is_media, part_text
from hafiza.errors import NotFound
from hafiza.sessions.notes import NOTES

# Only what a browser cannot run: no SVG, and no HTML under another name.
_IMAGE = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,")
_AUDIO = {"wav": "audio/wav", "mp3": "audio/mpeg"}
_REASONING = ("reasoning_content", "reasoning")
_INDENTED_CHARACTERS = 20_000
_LABEL_CHARACTERS = 200


class Block(NamedTuple):
    """`kind` is text, refusal, reasoning, call, result, data, image, audio or attachment."""

    kind: str
    text: str
    title: str = ""
    part: int = 0


class Origin(msgspec.Struct):
    """Where a reply came from, as its turn noted."""

    source: Literal["model", "exact", "semantic"]
    sources: list[str] = []
    model: str = ""
    id: str = ""
    miss: str = ""
    tokens: int = 0
    finish_reason: str = ""
    domain: str = ""


def origin(message: Message) -> Origin | None:
    """None for a message that was appended or imported."""
    try:
        return msgspec.convert(message.get(NOTES), Origin)
    except (msgspec.ValidationError, UnicodeError):
        return None


def blocks(message: Message) -> list[Block]:
    found = [Block("reasoning", text) for name in _REASONING if isinstance(text := message.get(name), str)]
    content = message.get("content")
    if isinstance(content, list):
        found += [_part(index, part) for index, part in enumerate(content) if isinstance(part, dict)]
    elif isinstance(content, str) and message.get("role") in ("tool", "function"):
        found.append(Block("result", _as_code(content), str(message.get("tool_call_id", ""))))
    elif isinstance(content, str):
        found.append(Block("text", content))
    if isinstance(refusal := message.get("refusal"), str):
        found.append(Block("refusal", refusal))
    calls = [*_objects(message.get("tool_calls")), *_objects([message.get("function_call")])]
    return [block for block in (*found, *map(_call, calls)) if block.text or block.kind != "text"]


def replaced(message: Message) -> list[Message]:
    """What a regenerated or edited turn took the place of."""
    return _objects(message.get("_replaced"))


def inline_media(message: Message, index: int) -> tuple[str, bytes]:
    """The type and the bytes of a content part."""
    parts = _objects(message.get("content"))
    if index >= len(parts) or (inline := _inline(parts[index])) is None:
        raise NotFound("this message has no such image or sound")
    try:
        return inline[0], base64.b64decode(inline[1])
    except ValueError:
        raise NotFound("this image or sound is not valid base64") from None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _details(part: dict[str, Any]) -> dict[str, Any]:
    """OpenAI nests a part's fields under the name of its type; others keep them beside it."""
    inner = part.get(str(part.get("type")))
    return inner if isinstance(inner, dict) else {"url": inner, **part}


def _inline(part: dict[str, Any]) -> tuple[str, str] | None:
    details = _details(part)
    url, data = details.get("url"), details.get("data")
    if isinstance(url, str) and (image := _IMAGE.match(url)):
        return image[1], url[image.end() :]
    kind = _AUDIO.get(str(details.get("format")))
    return (kind, data) if kind and isinstance(data, str) else None


def _part(index: int, part: dict[str, Any]) -> Block:
    kind = str(part.get("type"))
    if (text := part_text(part)) is not None:
        return Block({"refusal": "refusal", "thinking": "reasoning"}.get(kind, "text"), text)
    if inline := _inline(part):
        return Block(inline[0].partition("/")[0], "", kind, index)
    if not is_media(part):
        return Block("data", _as_code(part), kind)
    details = _details(part)
    label = str(details.get("filename") or details.get("file_id") or details.get("url") or "")
    return Block("attachment", label[:_LABEL_CHARACTERS].partition(";base64,")[0], kind)


def _call(call: dict[str, Any]) -> Block:
    function = next(iter(_objects([call.get("function"), call.get("custom")])), call)
    title = " · ".join(str(name) for name in (function.get("name"), call.get("id")) if name)
    return Block("call", _as_code(function.get("arguments", function.get("input", function))), title)


def _as_code(value: object) -> str:
    """JSON is indented, with its escapes turned back into letters. Other text stays as it is."""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False, indent=2)
    if len(value) > _INDENTED_CHARACTERS or not value.startswith(("{", "[")):
        return value
    try:
        return _as_code(json.loads(value))
    except (ValueError, RecursionError):
        return value
