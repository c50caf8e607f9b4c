"""The units in which a conversation may be cut: a message, or a tool call with all of its results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hafiza.core.json import dumps, from_bytes
from hafiza.core.messages import RESULT_ROLES, Message, is_media, part_text, sendable, text_of
from hafiza.text.tokens import Tokenizer

_MARK = " […shortened]"
_LEAST_TEXT_TOKENS = 8


class Logged(NamedTuple):
    seq: int
    at: float
    message: Message


@dataclass(frozen=True, slots=True)
class Group:
    first: int
    last: int
    messages: list[Message]
    tokens: int

    @property
    def role(self) -> str:
        return str(self.messages[0]["role"])


def runs(log: Iterable[Logged]) -> Iterator[list[Logged]]:
    """Each message with the results that directly follow it. Parallel calls may be a message each."""
    run: list[Logged] = []
    for item in log:
        parallel = run and run[-1].message.get("tool_calls") and item.message.get("tool_calls")
        if run and not parallel and item.message["role"] not in RESULT_ROLES:
            yield run
            run = []
        run.append(item)
    if run:
        yield run


def groups(log: Iterable[Logged], tokenizer: Tokenizer) -> list[Group]:
    """What can be sent. Providers refuse a call without its result and the reverse, so those are left out."""
    whole = ((run, _paired([sendable(item.message) for item in run])) for run in runs(log))
    return [
        Group(run[0].seq, run[-1].seq, messages, tokenizer.messages(messages))
        for run, messages in whole
        if messages
    ]


def _paired(run: list[Message]) -> list[Message]:
    head, *results = run
    if head["role"] in RESULT_ROLES or (head["role"] == "assistant" and sum(map(bool, head.values())) == 1):
        return []
    if parallel := [message for message in results if message["role"] not in RESULT_ROLES]:
        heads, results = [head, *parallel], results[len(parallel) :]
        head = {
            **head,
            "content": "\n".join(filter(None, map(text_of, heads))) or None,
            "tool_calls": [call for message in heads for call in message["tool_calls"]],
        }
    if head.get("function_call") and results and results[0]["role"] == "function":
        return run[:2]
    if not head.get("tool_calls") and not head.get("function_call"):
        return [head]
    asked = {str(call.get("id")) for call in head.get("tool_calls") or ()}
    answers = {id: result for result in results if (id := str(result.get("tool_call_id"))) in asked}
    if answers:
        made = {id: call for call in head["tool_calls"] if (id := str(call.get("id"))) in answers}
        return [{**head, "tool_calls": list(made.values())}, *answers.values()]
    return [{"role": head["role"], "content": head["content"]}] if head.get("content") else []


def shortened(group: Group, tokens: int, tokenizer: Tokenizer) -> Group | None:
    """The group with its longest texts cut to fit, or None if even its frame does not."""
    if group.tokens <= tokens:
        return group
    cap = tokens
    messages = group.messages
    while cap >= _LEAST_TEXT_TOKENS:
        messages = [_capped(message, cap, tokenizer) for message in messages]
        if (size := tokenizer.messages(messages)) <= tokens:
            return Group(group.first, group.last, messages, size)
        cap = min(cap - 1, max(cap * tokens // size, cap // 2))
    return None


def _capped(message: Message, cap: int, tokenizer: Tokenizer) -> Message:
    def cut(text: str) -> str:
        start = tokenizer.truncate(text, cap)
        return text if start == text else start + _MARK

    def call(original: Message) -> Message:
        function = original.get("function")
        arguments = function.get("arguments") if isinstance(function, dict) else None
        if not isinstance(arguments, str) or cut(arguments) == arguments:
            return original
        # Arguments must stay valid JSON.
        return {
            **original,
            "function": {**original["function"], "arguments": from_bytes(dumps({"shortened": True}))},
        }

    kept: Message = {
        key: message[key]
        for key in ("role", "content", "name", "tool_call_id", "function_call")
        if key in message
    }
    content = message.get("content")
    if isinstance(content, list):
        pieces = (f"[{part['type']}]" if is_media(part) else part_text(part) for part in content)
        kept["content"] = cut("\n".join(filter(None, pieces)))
    elif content:
        kept["content"] = cut(text_of(message))
    if message.get("tool_calls"):
        kept["tool_calls"] = [call(original) for original in message["tool_calls"]]
    return kept


def newest_that_fit(history: list[Group], room: int, tokenizer: Tokenizer) -> list[Group]:
    """An unbroken run up to the end. A group that is large beside the room is shortened."""
    kept: list[Group] = []
    left = room
    for group in reversed(history):
        fitted = group if group.tokens <= left else None
        if fitted is None and group.tokens > room // 2:
            fitted = shortened(group, min(left, room // 2), tokenizer) or shortened(group, left, tokenizer)
        if fitted is None:
            break
        kept.append(fitted)
        left -= fitted.tokens
    return kept[::-1]


def total(history: Iterable[Group]) -> int:
    return sum(group.tokens for group in history)
