"""The items of OpenAI's Responses API as messages of the log, and back."""

from collections.abc import Sequence
from itertools import groupby

from hafiza.core.json import check_json, without
from hafiza.core.messages import Message, is_media, text_of
from hafiza.errors import InvalidInput
from hafiza.protocols.codec import objects
from hafiza.protocols.events import Object
from hafiza.protocols.parts import as_text, calls_of, compact, cut_out, fill_in, text_part, tool_call
from hafiza.protocols.reasoning import RESPONSES_ITEMS, answer_text

Item = Object

ITEM = "_item"
"""The field in which `as_message` keeps an item whole."""

_SPEAKERS = ("user", "assistant", "system", "developer")
_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
# Bookkeeping, and what only the provider can read.
_UNSAID = (
    "id",
    "type",
    "role",
    "status",
    "call_id",
    "caller",
    "encrypted_content",
    "provider_data",
    "created_by",
)


def messages_of(items: Sequence[Item]) -> list[Message]:
    """A conversation as chat messages, with one assistant's message for all of a response.

    Raises `InvalidInput` for an item of the wrong shape.
    """
    messages: list[Message] = []
    for from_model, run in groupby(objects(list(items), "input"), _is_from_model):
        together = list(run)
        messages += [reply_of(together)] if from_model else map(_input_message, together)
    return messages


def reply_of(items: Sequence[Item]) -> Message:
    """The items of one response as a message."""
    texts: list[str] = []
    calls, outline, refusals = [], [], []
    answered = {_call_id(item) for item in items if is_output(item)}
    for item in items:
        if is_message(item):
            parts = _parts(item, "output_text")
            parts = [part | {"type": "output_text"} if "text" in part else part for part in parts]
            refusals += [as_text(part) for part in parts if part.get("type") == "refusal"]
            item = {**item, "type": "message", "content": cut_out(parts, "output_text", texts)}
        elif not is_output(item) and (id := _call_id(item)) and id not in answered:
            calls.append(_call(item, id))
            item = without(item, "name", "arguments") if item.get("type") == "function_call" else item
        objects(item.get("summary") or [], "the summary of reasoning")
        outline.append(item)
    fields = {"tool_calls": calls, "refusal": "".join(refusals)}
    if not all(map(_is_ordinary, outline)):
        fields[RESPONSES_ITEMS] = outline
    message = {"role": "assistant", "content": "".join(texts) if texts or not calls else None}
    return message | {name: value for name, value in fields.items() if value}


def items_of(messages: Sequence[Message]) -> list[Item]:
    """The way back from `messages_of`, and the nearest items for messages that came another way."""
    return [item for message in messages for item in as_items(message)]


def as_message(item: Item) -> Message:
    """One message for one item: what summaries and recall read, and the item in a field that is never sent.

    Raises `InvalidInput` if the item is not a JSON object.
    """
    if not isinstance(item, dict):
        raise InvalidInput(f"an item must be a dict, not a {type(item).__name__}")
    if _is_plain(item):
        return item
    check_json(item, "an item")
    return {**readable(item), ITEM: item}


def as_items(message: Message) -> list[Item]:
    """The items that a message of the log stands for."""
    if ITEM in message:
        return [message[ITEM]]
    role, content = message["role"], message.get("content")
    if role == "assistant":
        return _reply_items(message)
    content = [_input_part(part) for part in content] if isinstance(content, list) else content or ""
    if role != "tool":
        return [{"role": role if role in _SPEAKERS else "user", "content": content}]
    kept = _outline(message) or [{"type": "function_call_output", "call_id": message.get("tool_call_id")}]
    return [item | {"output": content} if item.get("type") in _TEXT_OUTPUTS else item for item in kept]


def readable(item: Item) -> Message:
    """An item as text alone."""
    kind, id = str(item.get("type")), item.get("call_id")
    if is_message(item):
        return {"role": item["role"], "content": as_text(item.get("content"))}
    if kind == "reasoning":  # not something that the assistant said, so there is nothing to recall
        return {"role": "assistant", "content": ""}
    if is_output(item) and isinstance(id, str):
        return {"role": "tool", "tool_call_id": id, "content": as_text(item.get("output", _said(item)))}
    if isinstance(id, str):
        return {"role": "assistant", "content": None, "tool_calls": [_call(item, id)]}
    return {"role": "assistant", "content": f"[{kind}] {as_text(_said(item) or None)}".rstrip()}


def is_message(item: Item) -> bool:
    return item.get("role") in _SPEAKERS and item.get("type", "message") == "message"


def is_output(item: Item) -> bool:
    return str(item.get("type")).endswith(("_output", "_response"))


def _is_from_model(item: Item) -> bool:
    if item.get("type", "message") != "message":
        return not is_output(item) or item.get("execution") == "server"
    if item.get("role") not in _SPEAKERS:
        raise InvalidInput(
            f"a message's role must be one of {', '.join(_SPEAKERS)}, not {item.get('role')!r:.40}"
        )
    return bool(item["role"] == "assistant")


def _is_plain(item: Item) -> bool:
    return len(item) == 2 and isinstance(item.get("content"), str) and item.get("role") in _SPEAKERS


def _is_ordinary(outlined: Item) -> bool:
    """Whether a chat message says all of it but its id."""
    told = {name for name, value in outlined.items() if value} - {"id", "type", "status"}
    if outlined.get("type") != "message":
        return outlined.get("type") in ("function_call", "function_call_output") and told == {"call_id"}
    return told <= {"role", "content"} and not any(
        value for part in outlined["content"] for value in without(part, "type", "text").values()
    )


def _input_message(item: Item) -> Message:
    if is_message(item):
        return {"role": item["role"], "content": compact(list(map(_chat_part, _parts(item, "input_text"))))}
    content, outlined = item.get("output", _said(item)), item
    if item["type"] in _TEXT_OUTPUTS:
        outlined = without(item, "output")
    if item["type"] in _TEXT_OUTPUTS and isinstance(content, list):
        content = compact(list(map(_chat_part, objects(content, "a tool's output"))))
    else:
        content = as_text(content)
    message = {"role": "tool", "tool_call_id": _call_id(item) or item.get("id"), "content": content}
    return message if _is_ordinary(outlined) else message | {RESPONSES_ITEMS: [outlined]}


def _reply_items(message: Message) -> list[Item]:
    text, calls = answer_text(message), {id: (name, arguments) for id, name, arguments in calls_of(message)}
    items = _outline(message)
    for item in filter(is_message, items):
        item["content"] = [dict(part) for part in _parts(item, "output_text")]
    if not fill_in([part for item in items if is_message(item) for part in item["content"]], text):
        items = [item for item in items if not is_message(item)]
        place = next((place for place, item in enumerate(items) if _call_id(item) in calls), len(items))
        items[place:place] = [{"role": "assistant", "content": text}] if text else []
    known = set(map(_call_id, items))
    items += [{"type": "function_call", "call_id": id} for id in calls if id not in known]
    for item in items:
        if item.get("type") == "function_call" and (id := _call_id(item)) in calls:
            item["name"], item["arguments"] = calls[id]
    return items or [{"role": "assistant", "content": text}]


def _outline(message: Message) -> list[Item]:
    return [dict(item) for item in objects(message.get(RESPONSES_ITEMS) or [], RESPONSES_ITEMS)]


def _parts(item: Item, kind: str) -> list[Object]:
    content = item.get("content")
    if isinstance(content, str):
        return [{"type": kind, "text": content}]
    return objects(content, "a message's content, unless it is a string,")


def _call_id(item: Item) -> str | None:
    own = "id" if item.get("type") == "mcp_approval_request" else "call_id"
    id = item.get("approval_request_id" if item.get("type") == "mcp_approval_response" else own)
    return id if isinstance(id, str) else None


def _call(item: Item, id: str) -> Object:
    arguments = item.get("arguments") if item.get("type") == "function_call" else _said(item)
    return tool_call(id, item.get("name", item.get("type")), arguments)


def _said(item: Item) -> Item:
    unsaid = (*_UNSAID, "result") if item.get("type") == "image_generation_call" else _UNSAID
    return {name: value for name, value in without(item, *unsaid).items() if value is not None}


def _chat_part(part: Object) -> Object:
    match part:
        case {"type": "input_text" | "output_text" | "text"}:
            return text_part(as_text(part.get("text")))
        case {"type": "input_image", "image_url": str(url)}:
            detail = {"detail": part["detail"]} if part.get("detail") not in (None, "auto") else {}
            return {"type": "image_url", "image_url": {"url": url, **detail}}
        case {"type": "input_file"} if not part.get("file_url"):
            return {"type": "file", "file": without(part, "type")}
    return part


def _input_part(part: Object) -> Object:
    match part:
        case {"type": "image_url", "image_url": {"url": url, **rest}}:
            return {"type": "input_image", "image_url": url, "detail": rest.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    own = str(part.get("type")).startswith("input_") and is_media(part)
    return part if own else {"type": "input_text", "text": text_of({"content": [part]}) or as_text(part)}
