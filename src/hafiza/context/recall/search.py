"""What recall is asked to search, and what it gives back."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from hafiza.context.facts.forgetting import Hider
from hafiza.context.recall.user_sessions import Listing
from hafiza.core.messages import Message
from hafiza.stores.protocols.sessions import SessionInfo
from hafiza.text.fold import fold

if TYPE_CHECKING:
    from hafiza.search.pool import Key

_LONGEST_GREETING = 120
_ACKNOWLEDGEMENTS = frozenset(
    fold(
        "ok okay yes yeah no nope sure cool great تمام طيب حسنا نعم أيوه لا أوكي باشه بله آره نه چشم"
    ).split()
)


def is_worth_searching(question: str) -> bool:
    """Not for "Good morning" or "OK", which any old message would match as well as another."""
    from hafiza.cache.verifier import is_pleasantry

    if len(question) > _LONGEST_GREETING:
        return not question.isspace()
    return not (_ACKNOWLEDGEMENTS.issuperset(re.findall(r"\w+", fold(question))) or is_pleasantry(question))


class Target(NamedTuple):
    """What an index is of. The background calls the two functions, to learn how things stand by then."""

    key: Key
    listing: Callable[[], Listing]
    hider: Callable[[], Hider]


class Search(NamedTuple):
    """Of `session`, which is the one at hand, only the messages up to `through` and those in `also` count."""

    target: Target
    listing: Listing
    hider: Hider
    session: SessionInfo | None = None
    through: int = 0
    also: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Recalled:
    """A message, with the id of its session, its number there, and its time in seconds since 1970."""

    session: str
    seq: int
    at: float
    message: Message
