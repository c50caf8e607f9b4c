"""The content blocks of Anthropic's Messages API as messages of the log, and back."""

import re
from collections.abc import Sequence
from contextlib import suppress

from hafiza.core.json import dumps, from_bytes, loads, to_bytes, without
from hafiza.core.messages import RESULT_ROLES, Message
from hafiza.errors import InvalidInput
from hafiza.protocols.codec import objects
from hafiza.protocols.events import Object
from hafiza.protocols.parts import as_text, calls_of, compact, cut_out, fill_in, text_part, tool_call
from hafiza.protocols.reasoning import ANTHROPIC_BLOCKS, answer_text

MARK = "cache_control"
"""It belongs to one request, which may hold only a few. So it is neither logged nor part of a cache key."""

NOTHING_SAID = "…"
"""Stands for a missing turn where roles must alternate. After tool results, Anthropic needs none."""

_DATA_URL = re.compile(r"data:([^;,]+);base64,")
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")
_OF_OTHER_PROTOCOLS = ("image_url", "file", "input_audio", "input_image", "input_file", "refusal")


def blocks_in(content: object) -> list[Object]:
    """Raises `InvalidInput` unless the content is text or blocks."""
    return (
        [text_part(content)]
        if isinstance(content, str)
        else objects(content, "content, unless it is a string,")
    )


def messages_of(turn: Object) -> list[Message]:
    """One of Anthropic's messages as chat messages. Raises `InvalidInput` if it has the wrong shape."""
    role, blocks = turn.get("role"), blocks_in(turn.get("content"))
    if role == "assistant":
        return [reply_of(blocks)]
    if role not in ("user", "system"):
        raise InvalidInput(f"a message's role must be user, assistant or system, not {role!r:.40}")
    results = [_result(block) for block in blocks if block.get("type") == "tool_result"]
    parts = [_chat_part(block) for block in blocks if block.get("type") != "tool_result"]
    return [*results, {"role": role, "content": compact(parts)}] if parts or not results else results


def reply_of(blocks: Sequence[Object]) -> Message:
    texts: list[str] = []
    outline = cut_out(list(map(_bare, blocks)), "text", texts)
    calls = []
    for block in outline:
        if block.get("type") == "tool_use":
            calls.append(tool_call(block.get("id"), block.pop("name", None), _json(block.pop("input", {}))))
    message: Message = {"role": "assistant", "content": "".join(texts) if texts or not calls else None}
    if calls:
        message["tool_calls"] = calls
    if any(block.keys() not in ({"type", "text"}, {"type", "id"}) for block in outline):
        message[ANTHROPIC_BLOCKS] = outline
    return message


def turns_of(messages: Sequence[Message]) -> list[Object]:
    """Anthropic's messages. Tool results are the user's, and neighbours of one role are joined."""
    turns: list[Object] = []
    filler = {"role": "assistant", "content": NOTHING_SAID}
    for at, message in enumerate(messages):
        if message == filler and 0 < at < len(messages) - 1 and messages[at - 1]["role"] in RESULT_ROLES:
            continue
        role = {"assistant": "assistant", "system": "system", "developer": "system"}.get(
            message["role"], "user"
        )
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks_of(message)
        elif blocks := blocks_of(message):
            turns.append({"role": role, "content": blocks})
    return turns


def blocks_of(message: Message) -> list[Object]:
    kept = [dict(block) for block in objects(message.get(ANTHROPIC_BLOCKS) or [], ANTHROPIC_BLOCKS)]
    if message["role"] == "assistant":
        return _reply_blocks(message, kept)
    blocks = [_block(part) for part in blocks_in(message.get("content") or []) if part.get("text") != ""]
    if message["role"] not in RESULT_ROLES or "tool_call_id" not in message:
        return blocks
    result = {"type": "tool_result", "tool_use_id": _id(message["tool_call_id"]), "content": compact(blocks)}
    return [(kept[0] if kept else {}) | result]


def _reply_blocks(message: Message, blocks: list[Object]) -> list[Object]:
    text, calls = answer_text(message), {id: (name, arguments) for id, name, arguments in calls_of(message)}
    if not fill_in(blocks, text):
        blocks = [block for block in blocks if block.get("type") != "text"]
        place = next((at for at, block in enumerate(blocks) if block.get("type") == "tool_use"), len(blocks))
        blocks.insert(place, text_part(text))
    known = [block.get("id") for block in blocks if block.get("type") == "tool_use"]
    blocks += [{"type": "tool_use", "id": id} for id in calls if id not in known]
    for block in blocks:
        if block.get("type") == "tool_use":
            name, arguments = calls.get(as_text(block.get("id")), ("", ""))
            block.update(id=_id(block.get("id")), name=name, input=_input(arguments))
    return [block for block in blocks if block.get("text") != "" and block.get("name") != ""]


def _result(block: Object) -> Message:
    parts = list(map(_chat_part, blocks_in(block.get("content") or "")))
    message = {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": compact(parts)}
    rest = {name: value for name, value in without(_bare(block), "tool_use_id", "content").items() if value}
    return message | {ANTHROPIC_BLOCKS: [rest]} if len(rest) > 1 else message


def _bare(block: Object) -> Object:
    return {name: value for name, value in block.items() if value is not None and name != MARK}


def _chat_part(block: Object) -> Object:
    match block := _bare(block):
        case {"type": "image", "source": {"type": "url", "url": url}, **rest} if not rest:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": kind, "source": {"type": "base64", "media_type": media, "data": data}, **rest} if (
            not rest
        ):
            url = f"data:{media};base64,{data}"
            if kind == "image":
                return {"type": "image_url", "image_url": {"url": url}}
            if kind == "document":
                return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return block


def _block(part: Object) -> Object:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}} | {"type": "input_file", "file_url": str(url)}:
            return {"type": "document", "source": _source(url)}
    return text_part(as_text(part)) if part.get("type") in _OF_OTHER_PROTOCOLS else without(part, MARK)


def _source(url: str) -> Object:
    if inline := _DATA_URL.match(url):
        return {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    return {"type": "url", "url": url}


def _id(id: object) -> str:
    return _NOT_IN_AN_ID.sub("_", as_text(id))


def _json(value: object) -> str:
    return from_bytes(dumps(value))


def _input(arguments: str) -> Object:
    """Only an object will do, and other models sometimes write something else."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := loads(to_bytes(arguments or "{}")), dict):
            return value
    return {"arguments": arguments}
