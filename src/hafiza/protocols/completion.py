"""A model's finished reply, in one form for every protocol, and as the cache keeps it."""

from dataclasses import dataclass, field
from typing import Any

from hafiza.core.messages import Message, sendable, text_of
from hafiza.protocols.reasoning import NATIVE_FIELDS, answer_text, without_reasoning

# Providers' own words for why a reply ended. One that is not here never passes for finished.
_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "complete", "completed", "eos", "eos_token"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length", "incomplete"), "length"),
    **dict.fromkeys(("safety", "recitation", "refusal"), "content_filter"),
    "tool_use": "tool_calls",
}
_OF_THE_CALL = frozenset(
    """
    id object created created_at model usage system_fingerprint service_tier obfuscation request_id timings
    time_info usage_breakdown x_groq cost metadata user safety_identifier
    """.split()  # noqa: SIM905
)
USED_HOSTED_TOOLS = "_used_hosted_tools"
"""A field for a reply whose own blocks, which would show it, are not kept."""
_NOT_AN_ANSWER = ("tool_calls", "function_call", "refusal", "audio", "executed_tools", USED_HOSTED_TOOLS)
_TEXT_AND_THOUGHT = ("text", "message", "thinking", "redacted_thinking", "reasoning")


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens that a model call used."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True, slots=True)
class Completion:
    """A finished reply: an OpenAI-format assistant message, and why the model stopped."""

    message: dict[str, Any]
    finish_reason: str = "stop"
    usage: Usage | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    """What the provider sent beside the message, such as `citations`."""


def standard_reason(reason: object) -> str:
    """A provider's finish reason in OpenAI's words, where it has a counterpart there."""
    word = str(reason).lower()
    return _REASONS.get(word, word)


def provider_fields(response: dict[str, Any], *standard: str) -> dict[str, Any]:
    """The fields of a response that are about its answer, and not about the call or who made it."""
    return {
        name: value
        for name, value in response.items()
        if value not in (None, "", [], {})
        and name not in standard
        and name not in _OF_THE_CALL
        and not name.startswith(("_", "prompt"))
    }


def citations_field(message: Message) -> str | None:
    """The field in which a message has citations that only one protocol can show."""
    if message.get("annotations"):
        return "annotations"
    for name in NATIVE_FIELDS:
        for block in message.get(name) or ():
            parts = block["content"] if block.get("type") == "message" else [block]
            if any(part.get("citations") or part.get("annotations") for part in parts):
                return name
    return None


def is_whole_answer(completion: Completion) -> bool:
    """Whether the model finished an answer in words, with no sign of a tool, so that a hit can repeat it."""
    message = completion.message
    held = [message.get(name) for name in ("content", *NATIVE_FIELDS)]
    parts = [part for value in held if isinstance(value, list) for part in value]
    return (
        standard_reason(completion.finish_reason) == "stop"
        and not any(map(message.get, _NOT_AN_ANSWER))
        and all(isinstance(part, dict) and part.get("type") in _TEXT_AND_THOUGHT for part in parts)
        and bool(answer_text(message).strip())
    )


def kept_fields(completion: Completion) -> dict[str, Any]:
    """All of an answer that its `answer_text` leaves out. Empty for plain text."""
    plain = _plain(answer_text(completion.message))
    message = {
        name: value for name, value in sendable(completion.message).items() if value != plain.get(name)
    }
    return {name: value for name, value in (("message", message), ("extras", completion.extras)) if value}


def restored(text: str, fields: dict[str, Any] | None, *, exact: bool) -> Completion:
    """The answer that `kept_fields` took apart. Reasoning is about one wording, so it needs `exact`."""
    fields = fields or {}
    message = _plain(text) | fields.get("message", {})
    if not exact:
        message = without_reasoning(message)
    return Completion(
        message if text_of(message) else _plain(text), "stop", Usage(), fields.get("extras", {})
    )


def _plain(text: str) -> Message:
    return {"role": "assistant", "content": text}
