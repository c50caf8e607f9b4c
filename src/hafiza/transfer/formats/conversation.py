"""What each format is turned into, and the steps that several of them share."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec

from hafiza.core.json import loads
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput

Shape = TypeVar("Shape")


class Omission(NamedTuple):
    """A kind of thing that is left out, and why."""

    noun: str
    why: str


EMPTY = Omission("message", "no content")
OTHER_BRANCH = Omission("message", "on a branch that was not kept")
HIDDEN = Omission("step", "thinking, built-in tools or hidden instructions")
ATTACHED = Omission("attachment", "only its name or kind is kept")
FAILED = Omission("call", "failed")


@dataclass(slots=True)
class Call:
    """What a log of model calls says besides the messages. The last message is the call's reply, if any."""

    parameters: dict[str, Any] = field(default_factory=dict)
    session_may_be_minted: bool = False
    """Whether the log makes up a session id for a call that came without one."""
    trace: str | None = None
    is_outline: bool = False
    """Whether it is only the input and output of a whole trace, whose calls may be in the log too."""


@dataclass(slots=True)
class Conversation:
    """Names and times are as the source wrote them."""

    messages: list[tuple[object, Message]] = field(default_factory=list)
    session: object = None
    user: object = None
    account: object = None
    """Whose export it is."""
    at: object = None
    call: Call | None = None
    left_out: Counter[Omission] = field(default_factory=Counter)


def shaped(value: object, shape: type[Shape], maker: str) -> Shape:
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InvalidInput(f"not as {maker} writes it: {error}".replace("$.", "")) from None


def unpacked(value: Any) -> Any:
    """The JSON that a cell holds as text. Other text stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            return loads(value.encode())
        except (ValueError, RecursionError):
            pass
    return value


def kept_branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
    """The ids from the root to `leaf`, or else to the last one that has no child."""
    with_children = set(parents.values())
    if with_children.isdisjoint(parents):  # no links, so no branches
        return list(parents)
    if leaf not in parents:
        leaf = next((id for id in reversed(list(parents)) if id not in with_children), next(iter(parents)))
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents:
        if leaf in path:
            raise InvalidInput(f"the message {leaf!r:.60} is its own ancestor")
        path[leaf], leaf = None, parents[leaf]
    return list(reversed(path))
