"""Which of an agent's messages belong to the present run. Nothing here reads or writes anything."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage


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


def split(messages: list[AnyMessage], run: Run) -> int:
    """How many of a run's messages are its input. The rest are its own steps."""
    last = position(messages, run["last"])
    asked = (place for place, message in enumerate(messages) if isinstance(message, HumanMessage))
    return 1 + (max(asked, default=0) if last is None else last)


def _skipping(messages: list[AnyMessage], *kinds: type) -> list[AnyMessage]:
    return list(dropwhile(lambda message: isinstance(message, kinds), messages))
