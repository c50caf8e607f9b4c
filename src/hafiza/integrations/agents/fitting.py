"""Cutting a run's input to a token budget. Nothing here reads or writes anything."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hafiza.core.json import dumps, from_bytes
from hafiza.core.messages import INSTRUCTING_ROLES, Message, text_of
from hafiza.errors import OverBudget
from hafiza.integrations.agents.items import Item, is_message, is_output, media, readable
from hafiza.sessions.budget import Part
from hafiza.sessions.groups import Group, newest_that_fit, total
from hafiza.text.tokens import MEDIA_TOKENS, Tokenizer

_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_MEDIA = " a" * MEDIA_TOKENS


class Fit(NamedTuple):
    items: list[Item]
    crowded: int
    """The tokens of recent items that retrieved text pushed out. Items cost more than their messages."""


def cuts(items: Sequence[Item]) -> list[int]:
    """Where the input may be cut, its two ends included.

    One response of the model stays whole, since its messages and calls are refused without its reasoning,
    and so does everything from a call or an approval request to its answer.
    """
    places: list[int] = []
    opened: dict[str, int] = {}
    follows_input = True
    for index, item in enumerate(items):
        is_input, answers = is_message(item) and item["role"] != "assistant", is_output(item)
        if index == 0 or is_input or (follows_input and not answers):
            places.append(index)
        caller = item.get("caller")
        own = item.get("id") if item.get("type") == "mcp_approval_request" else item.get("call_id")
        for link in (
            own if answers else None,
            item.get("approval_request_id"),
            caller.get("caller_id") if isinstance(caller, dict) else None,
        ):
            while isinstance(link, str) and places[-1] > opened.get(link, index):
                places.pop()
        # Some servers number their calls afresh in each response, so an answer is to the latest.
        if isinstance(own, str) and not answers:
            opened[own] = index
        follows_input = is_input or answers
    return [*places, len(items)]


def questions(items: Sequence[Item]) -> list[int]:
    return [index for index, item in enumerate(items) if item.get("role") == "user"]


def fitted(items: Sequence[Item], parts: Sequence[Part], room: int, tokenizer: Tokenizer) -> Fit:
    """Summary, recent items, retrieved text, then the question with what has followed it.

    `parts` are those of the session's context, of which this takes all that the items cannot supply.
    """
    steps = list(pairwise(cuts(items)))
    asked = questions(items)
    start = max(index for index, (first, _) in enumerate(steps) if first <= (asked[-1] if asked else 0))
    # As in any session, instructions that open the conversation stay at its head.
    opening = (
        [_group(items, steps[0], tokenizer)] if start and items[0].get("role") in INSTRUCTING_ROLES else []
    )
    room -= total(opening)
    question = _group(items, steps[start], tokenizer)
    current = [question, *_newest(items, steps[start + 1 :], room - question.tokens, tokenizer)]
    if question.tokens > room or current[-1].last < len(items):
        raise OverBudget(
            f"the question ({question.tokens} tokens) and its last tool results do not fit the "
            f"{max(room, 0)} tokens that instructions and tools leave: shorten them or raise the budget"
        )
    room -= total(current)

    taken: dict[str, list[Item]] = {name: [] for name in ("summary", "recalled", "passages")}
    for part in parts:
        if part.name in taken and (tokens := tokenizer.messages(part.messages)) <= room:
            taken[part.name] += part.messages
            room -= tokens
    oldest = _oldest_shown(asked[:-1], parts, question.first) if any(taken.values()) else 0
    shown = [step for step in steps[len(opening) : start] if step[0] >= oldest]
    recent = _newest(items, shown, room, tokenizer)
    retrieved = [*taken["recalled"], *taken["passages"]]
    spent = tokenizer.messages(retrieved)
    unseen = [_group(items, step, tokenizer) for step in shown[: len(shown) - len(recent)]] if spent else []
    return Fit(
        [
            *_items(items, opening),
            *taken["summary"],
            *_items(items, recent),
            *retrieved,
            *_items(items, current),
        ],
        min(total(unseen), spent),
    )


def _oldest_shown(asked: list[int], parts: Sequence[Part], end: int) -> int:
    """Where the context's recent messages begin among the items. What is older is summarised or recalled."""
    recent = next((part.messages for part in parts if part.name == "recent"), [])
    count = sum(message["role"] == "user" for message in recent)
    if not recent:
        return end
    if count >= len(asked):
        return 0
    return asked[-count] if recent[0]["role"] == "user" else asked[-count - 1] + 1


def _newest(
    items: Sequence[Item], steps: list[tuple[int, int]], room: int, tokenizer: Tokenizer
) -> list[Group]:
    """Only the steps that could fit are counted, however long the conversation is."""
    groups: list[Group] = []
    whole = 0
    for step in reversed(steps):
        groups.append(_group(items, step, tokenizer))
        whole += min(groups[-1].tokens, room // 4 + 1)
        if whole > room:
            break
    return newest_that_fit(groups[::-1], room, tokenizer)


def _group(items: Sequence[Item], step: tuple[int, int], tokenizer: Tokenizer) -> Group:
    messages = [_weighed(item) for item in items[step[0] : step[1]]]
    return Group(*step, messages, tokenizer.messages(messages))


def _weighed(item: Item) -> Message:
    """A message that costs what the item does, and that can be shortened only where the item can."""
    message = readable(item)
    files = [{"type": "file"} for _ in media(item)]
    if is_message(item) or item.get("type") in _TEXT_OUTPUTS:
        parts = [{"type": "text", "text": message["content"]}, *files]
        return {**message, "content": parts} if files else message
    if item.get("type") == "function_call":
        return message
    # A name is counted and never shortened. The other kinds have shapes that a cut would break.
    said = [item.get("summary"), item.get("content")] if item.get("type") == "reasoning" else message
    return {"role": "assistant", "name": from_bytes(dumps(said)) + _MEDIA * len(files)}


def _items(items: Sequence[Item], groups: Sequence[Group]) -> list[Item]:
    return [
        item if message == _weighed(item) else _shortened(item, message)
        for group in groups
        for item, message in zip(items[group.first : group.last], group.messages, strict=True)
    ]


def _shortened(item: Item, message: Message) -> Item:
    if item.get("type") == "function_call":
        return {**item, "arguments": message["tool_calls"][0]["function"]["arguments"]}
    text = text_of(message)
    if item.get("type") in _TEXT_OUTPUTS:
        return {**item, "output": text}
    if item["role"] == "assistant" and isinstance(item.get("content"), list):
        return {**item, "content": [{"type": "output_text", "text": text, "annotations": []}]}
    return {**item, "content": text}
