"""LangChain's stored messages, read without LangChain."""

from typing import Any

from msgspec import Struct

from hafiza.core.messages import Message, text_of
from hafiza.protocols.parts import text_part, tool_call
from hafiza.sessions.notes import with_notes
from hafiza.transfer.formats.conversation import shaped
from hafiza.transfer.names import role_of


class _Fields(Struct):
    content: str | list[str | dict[str, Any]] | None = None
    role: str | None = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    invalid_tool_calls: list[dict[str, Any]] | None = None
    additional_kwargs: dict[str, Any] | None = None
    response_metadata: dict[str, Any] | None = None


def message(value: dict[str, Any]) -> Message | None:
    """What `message_to_dict`, `dumpd` or `model_dump` wrote. None for anything else."""
    match value:
        case {"type": str(kind), "data": dict(fields)} if "role" not in value:
            pass
        case {"lc": 1, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            pass
        case {"type": str(kind), "additional_kwargs": _}:
            fields = value
        case _:
            return None
    stored = shaped(fields, _Fields, "LangChain")
    extra, about = stored.additional_kwargs or {}, stored.response_metadata or {}
    role = role_of(stored.role or kind.removesuffix("Chunk").removesuffix("Message"))
    content: Any = stored.content
    if isinstance(content, list):
        content = [text_part(part) if isinstance(part, str) else part for part in content]
    calls = [
        tool_call(call.get("id"), call.get("name"), call.get("args"))
        for call in (*(stored.tool_calls or ()), *(stored.invalid_tool_calls or ()))
    ]
    others = {
        "name": stored.name,
        "tool_call_id": stored.tool_call_id,
        "tool_calls": calls or extra.get("tool_calls"),
        "function_call": extra.get("function_call"),
        "refusal": extra.get("refusal"),
    }
    # A reply's other blocks are its thinking, and its tool calls over again.
    said = {"role": role, "content": text_of({"content": content}) if role == "assistant" else content}
    said |= {name: item for name, item in others.items() if item}
    return with_notes(said, model=about.get("model_name") or about.get("model"))
