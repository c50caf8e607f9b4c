"""A model's reasoning: it is logged, but it is no part of the answer, and goes back only where needed."""

import re
from collections.abc import Sequence

from hafiza.core.json import without
from hafiza.core.messages import INSTRUCTING_ROLES, Message, text_of

ANTHROPIC_BLOCKS, RESPONSES_ITEMS = NATIVE_FIELDS = ("anthropic_blocks", "responses_items")
"""Fields for what a protocol said that an OpenAI-format message has no place for. Only it is sent them."""

_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "reasoning_items")
_PARTS = ("thinking", "redacted_thinking", "reasoning")
_OPENING = re.compile(r"\s*(?:<(think|thinking|thought)>|\[THINK\])")
# Some templates put the opening tag in the prompt. A tag in mid-sentence is only being talked about.
_ONLY_CLOSING = re.compile(r"^</think>|</think>[ \t\r]*$", re.MULTILINE)
_ABOUT_REASONING = re.compile(r"reasoning|thinking|signature|'rs_", re.IGNORECASE)


def answer_text(message: Message) -> str:
    """What a message says. An assistant's thinking is left out, whether in fields, parts or tags."""
    text = text_of(message)
    return _after_thinking(text) if message.get("role") == "assistant" else text


def as_sent(message: Message, *, current: bool) -> Message | None:
    """A logged message as it is counted and sent again, or None if nothing of it is left to send.

    `current` is for the turn being answered: from its question on, through any tool loop. There a provider
    needs back all that it said. Signed thinking is refused after another prompt, so earlier turns lose it.
    """
    if not current and message["role"] in ("user", *INSTRUCTING_ROLES) and not _has_content(message):
        return None
    if message["role"] != "assistant":
        return message if current or len(message) == 2 else without(message, *NATIVE_FIELDS)
    calls = message.get("tool_calls") or message.get("function_call")
    if current and (calls or any(map(message.get, NATIVE_FIELDS))):
        return message
    sent = without(without_reasoning(message), *NATIVE_FIELDS, "annotations")
    if calls:
        # DeepSeek requires it beside every tool call, even when it is empty.
        return sent | {name: message[name] for name in ("reasoning_content",) if name in message}
    if _has_content(sent) or sent.get("audio"):
        return sent
    refusal = sent.get("refusal")
    return {**sent, "content": refusal} if refusal and isinstance(refusal, str) else None


def after_refusal(messages: Sequence[Message], status: int, error: str) -> list[Message] | None:
    """The messages to try instead, if an error may be about reasoning that was sent back.

    Strict providers refuse the field, and signed thinking is refused once the prompt before it has changed.
    """
    if status not in (400, 404, 422) or not _ABOUT_REASONING.search(error):
        return None
    bare = list(map(without_reasoning, messages))
    return None if bare == list(messages) else bare


def without_reasoning(message: Message) -> Message:
    """A message that holds none of an assistant's thinking."""
    if message["role"] != "assistant":
        return message
    bare = without(message, *_FIELDS)
    for name in ("content", *NATIVE_FIELDS):
        if isinstance(parts := bare.get(name), list):
            bare[name] = [
                part for part in parts if not isinstance(part, dict) or part.get("type") not in _PARTS
            ]
    if isinstance(items := bare.get(RESPONSES_ITEMS), list):
        # An item that is known by its id is refused without the reasoning that came with it.
        paired = ("message", "function_call")
        bare[RESPONSES_ITEMS] = [
            without(item, "id") if isinstance(item, dict) and item.get("type") in paired else item
            for item in items
        ]
    if isinstance(bare.get("content"), str):
        bare["content"] = _after_thinking(bare["content"])
    return bare


def _has_content(message: Message) -> bool:
    content = message.get("content")
    return bool(content.strip() if isinstance(content, str) else content)


def _after_thinking(text: str) -> str:
    if opening := _OPENING.match(text):
        return text.partition(f"</{opening[1]}>" if opening[1] else "[/THINK]")[2].lstrip()
    if "</think>" in text and (closing := _ONLY_CLOSING.search(text)):
        before = text[: closing.start()]
        if "<think>" not in before and before.count("```") % 2 == 0:
            return text[closing.end() :].lstrip()
    return text
