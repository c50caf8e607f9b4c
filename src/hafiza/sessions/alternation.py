"""Making user and assistant take turns, as the chat templates of Gemma, Mistral and others demand."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, Message
from hafiza.protocols.blocks import NOTHING_SAID
from hafiza.sessions.groups import Group
from hafiza.text.tokens import Tokenizer

ACKNOWLEDGEMENT = {"role": "assistant", "content": "OK."}
"""Follows quoted text, so that what the user wrote stays a message of its own."""


def alternating(named: Iterable[tuple[str, Group]], tokenizer: Tokenizer) -> Iterator[tuple[str, Group]]:
    """Each group is named for its part of the prompt. What one side said in a row becomes one message."""
    last = "system"
    for name, group in _merged(named, tokenizer):
        if group.role == "assistant" and last == "system":
            yield name, Group.of({"role": "user", "content": NOTHING_SAID}, tokenizer)
        elif group.role == "user" and last == "user":
            yield name, Group.of(dict(ACKNOWLEDGEMENT), tokenizer)
        elif group.role == "user" and last in RESULT_ROLES:
            yield name, Group.of({"role": "assistant", "content": NOTHING_SAID}, tokenizer)
        yield name, group
        if group.role not in INSTRUCTING_ROLES:
            last = group.messages[-1]["role"]


def joined(messages: list[Message], text_part: str = "text") -> Message:
    """Several messages of one role as one, with the fields of the last. `text_part` is a part's type."""
    if len(messages) == 1:
        return messages[0]
    by_several = any(message.get("name") != messages[0].get("name") for message in messages)
    pieces: list[str | Message] = []
    for message in messages:
        content = message.get("content") or []
        if by_several and message.get("name"):
            pieces.append(f"{message['name']}:")
        pieces += content if isinstance(content, list) else [content]
    fields = {name: value for name, value in messages[-1].items() if name != "name" or not by_several}
    if len(texts := [piece for piece in pieces if isinstance(piece, str)]) == len(pieces):
        return {**fields, "content": "\n\n".join(texts)}
    parts = [{"type": text_part, "text": piece} if isinstance(piece, str) else piece for piece in pieces]
    return {**fields, "content": parts}


def _merged(named: Iterable[tuple[str, Group]], tokenizer: Tokenizer) -> Iterator[tuple[str, Group]]:
    row: list[Group] = []
    name = ""
    for next_name, group in named:
        before = row[-1] if row else None
        if before and not (
            before.role == group.role
            and len(before.messages) == 1
            and not (before.quoted or group.quoted or group.role in INSTRUCTING_ROLES)
        ):
            yield name, _as_one(row, tokenizer)
            row = []
        row.append(group)
        name = next_name
    if row:
        yield name, _as_one(row, tokenizer)


def _as_one(row: list[Group], tokenizer: Tokenizer) -> Group:
    if len(row) == 1:
        return row[0]
    messages = [joined([group.messages[0] for group in row]), *row[-1].messages[1:]]
    unsent = sum(group.tokens - tokenizer.messages(group.messages) for group in row)
    whole = all(group.logged for group in row)
    return replace(
        row[-1],
        first=row[0].first,
        messages=messages,
        tokens=tokenizer.messages(messages) + unsent,
        logged=[message for group in row for message in group.logged] if whole else [],
        shortened=any(group.shortened for group in row),
    )
