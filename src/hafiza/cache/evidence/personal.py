"""What a turn tells the cache about its personal context."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from hafiza.protocols.completion import Usage


class SharedAnswer(NamedTuple):
    """An answer that was made without personal context, so that others may be shown it."""

    text: str
    sources: Sequence[str] = ()
    fields: Mapping[str, Any] | None = None
    usage: Usage | None = None


class Personal(NamedTuple):
    prompt: str
    """The text between `<personal>` and `</personal>`."""
    said: Sequence[str]
    """The user's earlier words other than pleasantries, with any summary, recalled turns and facts."""
    person: str
    """A hash of who is asking."""
    answer_for_all: Callable[[], SharedAnswer | None] | None = None
    """Asks the model the same question without any of the above. It is called in the background."""
