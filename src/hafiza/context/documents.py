"""Passages of documents, as a source for prompts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hafiza.context.source import ContextSource, Retrieval
from hafiza.core.json import digest
from hafiza.core.messages import Message, text_of
from hafiza.sessions.budget import Plan, Retrieved, fitted
from hafiza.sessions.template import quoted
from hafiza.stores.protocols.documents import DocumentSet, DocumentStore, Passage

if TYPE_CHECKING:
    from hafiza.documents.search import DocumentSearch

_LABEL = "passages from documents"
_MOST_PASSAGES = 8
_FOLLOW_UP_TERMS = 2


class DocumentSource(ContextSource):
    personal = False

    def __init__(self, store: DocumentStore, search: Callable[[], DocumentSearch]) -> None:
        self._store = store
        self._search = search

    def version(self, retrieval: Retrieval) -> str | None:
        visible = self._visible(retrieval)
        return digest(visible) if visible else None

    def retrieve(self, retrieval: Retrieval, plan: Plan, room: int) -> Retrieved | None:
        if self not in retrieval.versions or not plan.question.strip():
            return None
        if len(retrieval.versions) > 1 or (plan.hides and retrieval.caller.recall != "off"):
            room = room * 2 // 3
        part, used = fitted(
            "passages", self._passages(retrieval, plan), _quotation, room, retrieval.tokenizer
        )
        return Retrieved(part, sources=list(dict.fromkeys(passage.document for passage in used)))

    def _visible(self, retrieval: Retrieval) -> Sequence[DocumentSet]:
        caller = retrieval.caller
        return self._store.visible_sets(caller.tenant, caller.security, caller.domain)

    def _passages(self, retrieval: Retrieval, plan: Plan) -> list[Passage]:
        """A short follow-up, such as "and the fee?", may take its subject from the question before."""
        from hafiza.cache.verifier import is_pleasantry
        from hafiza.text.terms import terms

        if is_pleasantry(plan.question):
            return []
        tenant, visible = retrieval.caller.tenant, self._visible(retrieval)

        def best(text: str) -> list[Passage]:
            return self._search().best(tenant, visible, retrieval.query(text), _MOST_PASSAGES, relevant=True)

        found = best(plan.question)
        before = next((group for group in reversed(plan.earlier) if group.role == "user"), None)
        if found or before is None or not 0 < len(words := set(terms(plan.question))) <= _FOLLOW_UP_TERMS:
            return found
        found = best(f"{text_of(before.messages[0])}\n{plan.question}")
        return [passage for passage in found if words & set(terms(passage.text))]


def _quotation(passages: list[Passage]) -> Message:
    titled = (f"[{' > '.join(filter(None, (p.document, p.heading)))}]\n{p.text}" for p in passages)
    return quoted(_LABEL, "\n\n".join(titled))
