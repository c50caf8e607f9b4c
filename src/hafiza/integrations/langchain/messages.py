"""LangChain's messages as those of the log, and back."""

import json
from collections.abc import Iterable
from typing import Any, cast

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.messages.tool import default_tool_parser

from hafiza.core.messages import Message, sendable
from hafiza.errors import InvalidInput
from hafiza.sessions.budget import Context

_KEPT = "_langchain"
_THINKING = ("thinking", "redacted_thinking")
_ROLES = {
    HumanMessage: "user",
    AIMessage: "assistant",
    ToolMessage: "tool",
    SystemMessage: "system",
    FunctionMessage: "function",
}


def from_langchain(messages: Iterable[BaseMessage]) -> list[Message]:
    """Messages for `session.append`, one for each."""
    return [_logged(message) for message in messages]


def to_langchain(messages: Context | Iterable[Message]) -> list[AnyMessage]:
    """A context, or messages of the log, ready for any chat model's `invoke`."""
    return [_built(message) for message in (messages.messages if isinstance(messages, Context) else messages)]


def logged_id(message: Message) -> str | None:
    return cast(str | None, message.get(_KEPT, {}).get("id"))


def without_thinking(message: AnyMessage) -> AnyMessage:
    """Anthropic refuses a thinking block once anything before it in the prompt has changed."""
    if isinstance(message.content, str):
        return message
    kept = [part for part in message.content if isinstance(part, str) or part.get("type") not in _THINKING]
    return message.model_copy(update={"content": kept})


def _logged(message: BaseMessage) -> Message:
    role = next((role for kind, role in _ROLES.items() if isinstance(message, kind)), None)
    if role is None and not isinstance(message, ChatMessage):
        raise InvalidInput(f"a {type(message).__name__} is not a LangChain message that can be logged")
    content = message.content
    if not isinstance(content, str):
        content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    logged: Message = {"role": message.role if isinstance(message, ChatMessage) else role, "content": content}
    kept: dict[str, Any] = {"id": message.id}
    if message.name:
        logged["name"] = message.name
    if isinstance(message, ToolMessage):
        logged["tool_call_id"], kept["failed"] = message.tool_call_id, message.status == "error"
    if isinstance(message, AIMessage):
        # Thinking is valid only after the very prompt that it followed, so it is kept but not sent again.
        kept["blocks"] = [part for part in content if isinstance(part, dict) and part.get("type") != "text"]
        logged["content"] = str(message.text)
        calls = [(call, json.dumps(call["args"], ensure_ascii=False)) for call in message.tool_calls]
        unparsed = [(call, call["args"] or "") for call in message.invalid_tool_calls]
        if calls or unparsed:
            logged["tool_calls"] = [
                {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": text}}
                for call, text in (*calls, *unparsed)
            ]
        if refusal := message.additional_kwargs.get("refusal"):
            logged["refusal"] = refusal
    kept = {name: value for name, value in kept.items() if value}
    return {**logged, _KEPT: kept} if kept else logged


def _built(message: Message) -> AnyMessage:
    fields = {"content": "", **sendable(message), "id": logged_id(message)}
    if message.get(_KEPT, {}).get("failed"):
        fields["status"] = "error"
    if calls := fields.pop("tool_calls", None):
        fields["tool_calls"], fields["invalid_tool_calls"] = default_tool_parser(calls)
    return cast(AnyMessage, convert_to_messages([fields])[0])
