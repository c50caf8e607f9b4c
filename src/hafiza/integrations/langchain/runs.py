"""Which of an agent's messages belong to the present run. Nothing here reads or writes anything."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import TypedDict

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage

from hafiza.core.json import digest
from hafiza.core.messages import Message, text_of
from hafiza.integrations.langchain.messages import from_langchain, logged_id


class Run(TypedDict):
    """Kept in the agent's state, so that a checkpointer carries it over an interrupt and to the next run."""

    key: str
    first: str | None
    """The id of the run's first message."""
    last: str | None
    """The id of the last message of its input or, once it is logged, of its answer."""
    logged: bool


def spoken(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """System messages are instructions for a run, like the agent's own, and no part of the log."""
    return [message for message in messages if not isinstance(message, SystemMessage)]


def position(messages: Sequence[AnyMessage], id: str | None) -> int | None:
    return next((index for index in reversed(range(len(messages))) if messages[index].id == id), None)


def since(messages: list[AnyMessage], run: Run) -> list[AnyMessage]:
    return messages[position(messages, run["first"]) :]


def after(messages: list[AnyMessage], previous: Run | None) -> list[AnyMessage]:
    """What a checkpointed thread has gained since its last run, without the remains of a failed one."""
    if previous is None or (last := position(messages, previous["last"])) is None:
        return messages
    if previous["logged"]:
        return messages[last + 1 :]
    # With nothing new, the failed run is being tried again.
    return _skipping(messages[last + 1 :], AIMessage, ToolMessage) or since(messages, previous)


def unlogged(messages: list[AnyMessage], log: Sequence[Message]) -> list[AnyMessage]:
    """What follows the last answer that the log holds, for callers that send their history again."""
    known = {mark for _, marks in _answers(log) for mark in marks}
    logged = [index for index, marks in _answers(from_langchain(messages)) if not known.isdisjoint(marks)]
    if not logged:
        return messages
    rest = messages[logged[-1] + 1 :]
    # A log that ends on a call is waiting for results that the caller supplies.
    return rest if log[-1].get("tool_calls") else _skipping(rest, ToolMessage)


def _answers(messages: Sequence[Message]) -> Iterator[tuple[int, list[str]]]:
    """An answer is known by its id or, since plain dicts have none, by its words and its question's."""
    question = digest("")
    for index, message in enumerate(messages):
        if message["role"] == "user":
            question = digest(text_of(message))
        elif message["role"] == "assistant":
            calls = [call.get("id") for call in message.get("tool_calls") or ()]
            yield index, [*filter(None, [logged_id(message)]), digest(question, text_of(message), calls)]


def _skipping(messages: list[AnyMessage], *kinds: type) -> list[AnyMessage]:
    return list(dropwhile(lambda message: isinstance(message, kinds), messages))
