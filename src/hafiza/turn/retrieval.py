"""What a turn draws on besides its recent messages: passages of documents, and older messages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hafiza.core.json import digest
from hafiza.sessions.budget import Plan, Retrieved
from hafiza.stores.protocols.documents import DocumentSet
from hafiza.stores.protocols.store import Store
from hafiza.text.tokens import Tokenizer
from hafiza.turn.state import Turn

if TYPE_CHECKING:
    from hafiza.turn.searches import Searches


class Retrieval:
    """A turn that has nothing to search loads neither an embedder nor numpy."""

    def __init__(self, store: Store, searches: Callable[[], Searches]) -> None:
        self._store = store
        self._searches = searches

    def documents_version(self, turn: Turn) -> str | None:
        """Changes whenever a document that the turn can see is added, replaced or deleted."""
        shelves = self._shelves(turn)
        return digest(shelves) if shelves else None

    def retrieve(self, turn: Turn, plan: Plan, tokenizer: Tokenizer) -> Retrieved:
        caller, session = turn.caller, turn.history.session
        recalls = caller.recall != "off" and not turn.standalone
        across = recalls and caller.recall == "user" and caller.user is not None
        shelves = self._shelves(turn) if turn.documents_version else []
        retrieved = Retrieved()
        if plan.question.strip() and (shelves or across or (recalls and plan.hides)):
            retrieved = self._searches().retrieve(turn, plan, shelves, tokenizer)
        # From half full, so that the turn which first needs the index finds it made.
        if recalls and session and (plan.hides or 2 * plan.spare < plan.room):
            self._searches().recall.indexes.prepare(session)
        return retrieved

    def _shelves(self, turn: Turn) -> Sequence[DocumentSet]:
        caller, store = turn.caller, self._store
        return store.documents.shelves(caller.tenant, caller.security, caller.domain) if store.is_sql else []
