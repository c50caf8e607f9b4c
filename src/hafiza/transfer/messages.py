"""One message, however a row or a JSON object spells it, in OpenAI's format."""

from collections.abc import Mapping
from typing import Any

from hafiza.core.messages import INSTRUCTING_ROLES, Message, part_text
from hafiza.errors import InvalidInput
from hafiza.protocols.items import ITEM, as_message
from hafiza.sessions.notes import NOTES, note, with_notes
from hafiza.transfer.formats import langchain
from hafiza.transfer.formats.conversation import unpacked
from hafiza.transfer.names import fields_of, role_of

MESSAGE_COLUMNS = ("name", "tool_call_id", "tool_calls")
ENVELOPE = ("session", "tenant", "user", "time", "hour", "label", "model")
_INSTEAD_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio", ITEM)


def is_message(value: dict[str, Any], fields: dict[str, str]) -> bool:
    return "role" in fields or (
        "type" in value and not value.keys().isdisjoint(("content", "data", "kwargs"))
    )


def openai_message(value: object, *, loose: bool) -> tuple[object, Message]:
    """A JSON message's time as it is written, and the message."""
    if not isinstance(value, dict):
        raise InvalidInput(f"a message must be an object, not {value!r:.40}")
    if not isinstance(value.get(NOTES, {}), dict):
        raise InvalidInput(f"a message's {NOTES} must be an object")
    fields = fields_of(tuple(value))
    if "type" not in value or (message := langchain.message(value)) is None:
        outside = {fields.get(name) for name in (ENVELOPE if loose else ("time", "hour"))}
        if loose and isinstance(value.get("id"), int):  # a row's number
            outside.add("id")
        renamed: dict[Any, str] = {
            fields.get("role", "type"): "role",
            fields.get("content", "content"): "content",
        }
        message = {renamed.get(key) or key: item for key, item in value.items() if key not in outside}
        message["role"] = role_of(message.get("role"))
    return written_time(value, fields), with_model(message, value, fields) if loose else message


def from_columns(cells: dict[str, Any], fields: dict[str, str]) -> Message:
    message = {"role": role_of(cells[fields["role"]]), "content": cells[fields["content"]]}
    if isinstance(message["content"], int | float):
        message["content"] = str(message["content"])
    message |= {
        name: unpacked(cells[name]) if name == "tool_calls" else cells[name]
        for name in MESSAGE_COLUMNS
        if cells.get(name)
    }
    if isinstance(message.get("tool_calls"), str):
        raise InvalidInput("tool_calls is not JSON")
    return message


def from_json(cell: object) -> Message:
    """One of LangChain's messages, or an item of the Agents SDK, kept as `HafizaSession` keeps it."""
    if not isinstance(value := unpacked(cell) or {"role": "user"}, dict):
        raise InvalidInput(f"there is no role column, and {cell!r:.40} is no message as JSON")
    if value.keys().isdisjoint(("role", "type")):
        raise InvalidInput(
            f"the message has no role or type, as when it is encrypted; it has {[*value]!r:.60}"
        )
    if message := langchain.message(value):
        return message
    if "type" in value and role_of(value["type"]) not in ("user", "assistant", "system"):
        return as_message(value)
    message = openai_message(value, loose=False)[1]
    return as_message(value) if isinstance(message.get("content"), list) and "role" in value else message


def has_content(message: Message) -> bool:
    content = message.get("content")
    if isinstance(content, str) and content and not content.isspace():
        return True
    if isinstance(content, list):
        texts = [part_text(part) if isinstance(part, dict) else None for part in content]
        content = any(text is None or text.strip() for text in texts) or None
    elif isinstance(content, str):
        content = None
    # A tool's result answers a call, even when it is empty. An unknown role is for `encode` to refuse.
    return (
        content is not None
        or message["role"] not in ("user", "assistant", *INSTRUCTING_ROLES)
        or any(map(message.get, _INSTEAD_OF_CONTENT))
    )


def with_model(message: Message, cells: Mapping[str, Any], fields: dict[str, str]) -> Message:
    return by_model(message, cells[fields["model"]]) if "model" in fields else message


def by_model(message: Message, model: object) -> Message:
    is_named = message["role"] == "assistant" and isinstance(model, str) and not note(message, "model")
    return with_notes(message, model=str(model).strip()) if is_named else message


def written_time(cells: dict[str, Any], fields: dict[str, str]) -> object:
    value = cells[fields["time"]] if "time" in fields else None
    return (
        f"{value} {cells[fields['hour']] or ''}" if "hour" in fields and str(value or "").strip() else value
    )
