"""A ShareGPT record: turns with `from` and `value`, and the tool steps that LLaMA-Factory adds to them."""

from typing import Any

from hafiza.core.json import without
from hafiza.core.messages import Message
from hafiza.protocols.parts import as_text, tool_call
from hafiza.transfer.formats.conversation import shaped, unpacked

_LISTS = ("conversations", "conversation", "items")
_ROLES = {"chatgpt": "assistant", "bing": "assistant", "bard": "assistant", "observation": "tool"}


def turns_field(value: dict[str, Any]) -> str | None:
    """The field that holds the turns, if this is such a record."""
    for name in _LISTS:
        match value.get(name):
            case [{"from": _}, *_]:
                return name
            case [{"role": _} as first, *_] if name != "items" and "session_id" not in first:
                return name
            case [] if name == "conversations":
                return name
    return None


def as_chat(value: dict[str, Any], field: str) -> dict[str, Any]:
    """The same record with OpenAI's `messages`."""
    rest = without(value, field, "system")
    messages: list[Message] = [{"role": "system", "content": value["system"]}] if value.get("system") else []
    unanswered: list[str] = []
    for turn in shaped(value[field], list[dict[str, Any]], "ShareGPT"):
        speaker, said = str(turn.get("from")).lower(), turn.get("value")
        if "from" not in turn:
            messages.append(turn)
        elif speaker == "function_call":
            asked = called if isinstance(called := unpacked(said), list) else [called]
            asked = [one if isinstance(one, dict) else {"name": "tool", "arguments": one} for one in asked]
            unanswered = [f"call_{len(messages)}_{number}" for number in range(len(asked))]
            calls = [
                tool_call(id, one.get("name"), one.get("arguments", {}))
                for id, one in zip(unanswered, asked, strict=True)
            ]
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        elif _ROLES.get(speaker, speaker) == "tool" and unanswered:
            # One turn holds the results of all the calls before it.
            results = unpacked(said)
            if len(unanswered) == 1 or not isinstance(results, list) or len(results) != len(unanswered):
                results = [said, *[""] * (len(unanswered) - 1)]
            messages += [
                {"role": "tool", "tool_call_id": id, "content": as_text(result)}
                for id, result in zip(unanswered, results, strict=True)
            ]
            unanswered = []
        else:
            messages.append({"role": _ROLES.get(speaker, speaker), "content": said})
    return {**rest, "messages": messages}
