"""Recall and document search as one turn uses them: with one question, and one room to share."""

from collections.abc import Sequence
from functools import cached_property

from hafiza.context.recall.index import SessionIndexes
from hafiza.context.recall.recall import Recall, Source, fitted
from hafiza.core.background import Background
from hafiza.core.messages import Message, text_of
from hafiza.documents.search import DocumentSearch
from hafiza.embedding.protocol import Embedder
from hafiza.search.indexer import Indexer, Query
from hafiza.search.pool import Pool
from hafiza.sessions.budget import Plan, Retrieved
from hafiza.sessions.groups import total
from hafiza.sessions.template import quoted
from hafiza.stores.protocols.documents import DocumentSet, Passage
from hafiza.stores.protocols.sessions import SessionInfo, SessionKey
from hafiza.stores.protocols.store import Store
from hafiza.text.terms import forget_words, terms
from hafiza.text.tokens import Tokenizer
from hafiza.turn.state import Caller, Turn

PASSAGES_LABEL = "passages from documents"
_MOST_PASSAGES = 8
_FOLLOW_UP_TERMS = 2


class Searches:
    def __init__(self, store: Store, embedder: Embedder, background: Background, *, saves: bool) -> None:
        self._store = store
        self.indexer = Indexer(embedder)
        self.pool = Pool()
        self.recall = Recall(
            store.sessions, SessionIndexes(store.sessions, self.indexer, self.pool, background, saves=saves)
        )

    @cached_property
    def documents(self) -> DocumentSearch:
        return DocumentSearch(self._store.documents, self.indexer, self.pool)

    def erase(self, tenant: str, user: str | None) -> None:
        self.pool.erase(tenant, user)
        forget_words()

    def messages(
        self, key: SessionKey, question: str, budget: int, tokenizer: Tokenizer, caller: Caller
    ) -> list[Message]:
        head = self._store.sessions.head(key)
        sources = self.recall.others(key, caller.security) if caller.recall == "user" else []
        if head:
            sources.append(Source(head[0], head[0].last_seq))
        return (
            self.recall.messages(sources, self.indexer.query(question), budget, tokenizer) if sources else []
        )

    def retrieve(
        self, turn: Turn, plan: Plan, shelves: Sequence[DocumentSet], tokenizer: Tokenizer
    ) -> Retrieved:
        caller, session = turn.caller, turn.history.session
        recalls = caller.recall != "off" and not turn.standalone
        across = recalls and caller.recall == "user"
        sources = self.recall.others(turn.session, caller.security) if across and turn.session else []
        hidden = recalls and plan.hides
        if not (shelves or sources or hidden):
            return Retrieved()
        query = self.indexer.query(plan.question)
        found = self._passages(caller.tenant, shelves, query, plan) if shelves else []
        share = plan.spare * 2 // 3 if sources or hidden else plan.spare
        passages, used = fitted("passages", found, _quotation, share, tokenizer)
        # What is hidden only to make room for passages comes back as it is, if they left that room.
        all_fits = turn.history.is_whole and total(plan.earlier) <= plan.room - passages.tokens
        if hidden and session and (sources or not all_fits):
            sources.append(_unshown(session, plan, turn.history.end))
        recalled, messages = self.recall.quotation(sources, query, plan.spare - passages.tokens, tokenizer)
        return Retrieved(
            [recalled, passages],
            frozenset(seq for of, seq in messages if of is session),
            list(dict.fromkeys(passage.document for passage in used)),
        )

    def _passages(
        self, tenant: str, shelves: Sequence[DocumentSet], query: Query, plan: Plan
    ) -> list[Passage]:
        """A short follow-up, such as "and the fee?", may take its subject from the question before."""
        found = self.documents.best(tenant, shelves, query, _MOST_PASSAGES, relevant=True)
        before = next((group for group in reversed(plan.earlier) if group.role == "user"), None)
        if found or before is None or not 0 < len(words := set(terms(query.text))) <= _FOLLOW_UP_TERMS:
            return found
        both = self.indexer.query(f"{text_of(before.messages[0])}\n{query.text}")
        found = self.documents.best(tenant, shelves, both, _MOST_PASSAGES, relevant=True)
        return [passage for passage in found if words & set(terms(passage.text))]


def _unshown(session: SessionInfo, plan: Plan, end: int) -> Source:
    """All before the recent messages, and those of them that the prompt has cut short."""
    whole = {group.first: group.tokens for group in plan.earlier}
    cut = [group for group in plan.recent if group.tokens < whole[group.first]]
    also = [seq for group in cut for seq in range(group.first, group.last + 1)]
    return Source(session, min(plan.oldest_shown or end, end) - 1, also)


def _quotation(passages: list[Passage]) -> Message:
    titled = (f"[{' > '.join(filter(None, (p.document, p.heading)))}]\n{p.text}" for p in passages)
    return quoted(PASSAGES_LABEL, "\n\n".join(titled))
