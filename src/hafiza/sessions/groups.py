"""The units in which a conversation may be cut: a message, or a tool call with all of its results."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hafiza.core.json import dumps, from_bytes
from hafiza.core.messages import RESULT_ROLES, Message, is_media, part_text, sendable, text_of
from hafiza.protocols.items import ITEM
from hafiza.protocols.reasoning import as_sent
from hafiza.text.tokens import MEDIA_TOKENS, Tokenizer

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
    logged: Sequence[Message] = ()
    """What the log holds of it, if nothing has been cut or left out."""
    shortened: bool = False
    quoted: bool = False
    """Whether it is text that Hafiza quotes, and no part of the conversation."""

    @staticmethod
    def of(message: Message, tokenizer: Tokenizer) -> "Group":
        return Group(0, 0, [message], tokenizer.message(message))

    @property
    def role(self) -> str:
        return str(self.messages[0]["role"])


def runs(log: Iterable[Logged]) -> Iterator[list[Logged]]:
    """Each message with the results that directly follow it. One response may be several messages."""
    run: list[Logged] = []
    for item in log:
        if (
            run
            and item.message["role"] not in RESULT_ROLES
            and not _one_response(run[-1].message, item.message)
        ):
            yield run
            run = []
        run.append(item)
    if run:
        yield run


def _one_response(first: Message, second: Message) -> bool:
    """Parallel calls; or items, whose messages and calls are refused without their reasoning."""
    return first["role"] == second["role"] == "assistant" and any(
        first.get(name) and second.get(name) for name in ("tool_calls", ITEM)
    )


def groups(log: Iterable[Logged], tokenizer: Tokenizer, *, current: bool = False) -> list[Group]:
    """What can be sent. Providers refuse a call without its result and the reverse, so those are left out.

    `current` is for the turn that is being answered, whose reasoning goes back to the provider.
    """
    made = []
    for run in runs(log):
        whole = [item.message for item in run]
        sent = [one for message in whole if (one := as_sent(sendable(message), current=current))]
        if messages := sent and _paired(sent):
            tokens = tokenizer.messages(messages) + sum(
                _unseen(one[ITEM], tokenizer) for one in whole if isinstance(one.get(ITEM), dict)
            )
            is_whole = _links(messages) == _links(sent)
            made.append(Group(run[0].seq, run[-1].seq, messages, tokens, whole if is_whole else ()))
    return made


def _links(messages: list[Message]) -> int:
    return sum(len(one.get("tool_calls") or ()) + (one["role"] in RESULT_ROLES) for one in messages)


def _unseen(item: Message, tokenizer: Tokenizer) -> int:
    """The tokens of an item that its message does not show."""
    held = item.get("content", item.get("output"))
    if item.get("type") == "reasoning":
        return tokenizer.count(from_bytes(dumps([item.get("summary"), held])))
    parts = [item, *(one for one in (held if isinstance(held, list) else [held]) if isinstance(one, dict))]
    return MEDIA_TOKENS * sum(is_media(one) or one.get("type") == "computer_screenshot" for one in parts)


def _paired(run: list[Message]) -> list[Message]:
    head, *results = run
    if head["role"] in RESULT_ROLES:
        return []
    if others := [message for message in results if message["role"] not in RESULT_ROLES]:
        heads, results = [head, *others], results[len(others) :]
        head = {**head, "content": "\n".join(filter(None, map(text_of, heads))) or None}
        if calls := [call for message in heads for call in message.get("tool_calls") or ()]:
            head["tool_calls"] = calls
    if head.get("function_call") and results and results[0]["role"] == "function":
        return run[:2]
    if not head.get("tool_calls") and not head.get("function_call"):
        return [head]
    ids = [str(call.get("id")) for call in head.get("tool_calls") or ()]
    # Some providers give parallel calls one id, or none.
    if sorted(ids) == sorted(str(result.get("tool_call_id")) for result in results) and ids:
        return [head, *results]
    asked = set(ids)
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
            return Group(group.first, group.last, messages, size, shortened=True)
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

    kept = dict(message)
    content = message.get("content")
    if isinstance(content, list):
        pieces = (f"[{part.get('type')}]" if part_text(part) is None else part_text(part) for part in content)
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
