"""What a prompt can draw on besides the recent messages. Recall, facts and documents are each a source."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast

from hafiza.sessions.budget import Plan, Retrieved
from hafiza.sessions.caller import Caller
from hafiza.sessions.history import History
from hafiza.stores.protocols.sessions import SessionKey
from hafiza.text.tokens import Tokenizer

if TYPE_CHECKING:
    from hafiza.search.indexer import Indexer, SearchQuery

T = TypeVar("T")


@dataclass(slots=True)
class Retrieval:
    """One turn's search, as every source sees it."""

    caller: Caller
    session: SessionKey | None
    history: History
    remembers: bool
    """False for a standalone or stateless turn, which is answered without anything personal."""
    tokenizer: Tokenizer
    indexer: Callable[[], Indexer]
    versions: dict[ContextSource, str] = field(default_factory=dict)
    """Of the sources that have something for this turn."""
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What is read or worked out once in a turn, however many sources ask."""
        if key not in self._made:
            self._made[key] = make()
        return cast(T, self._made[key])

    def query(self, text: str) -> SearchQuery:
        """The text as every index searches for it."""
        return self.once(text, lambda: self.indexer().query(text))


class ContextSource:
    """A source that has nothing to search loads neither an embedder nor numpy."""

    personal = True
    """Whether what it gives is the asker's own, so that an answer made with it is for nobody else."""

    def version(self, retrieval: Retrieval) -> str | None:
        """None if it has nothing for this turn. Unless it is personal, it changes whenever its text does."""
        raise NotImplementedError

    def standing(self, retrieval: Retrieval, budget: int) -> Retrieved | None:
        """Text that opens every prompt, whatever the question. Asked only if there is a version."""
        return None

    def retrieve(self, retrieval: Retrieval, plan: Plan, room: int) -> Retrieved | None:
        """What bears on `plan.question`, within `room` tokens. The sources after it share what it leaves."""
        return None
