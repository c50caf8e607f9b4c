"""The parts behind one `Memory`, each made on first use, so that storing a message loads nothing else."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from hafiza.context.facts.forgetting import Hider
from hafiza.context.source import ContextSource, Retrieval
from hafiza.core.background import Background
from hafiza.embedding.embedders import open_embedder
from hafiza.models.chat import open_chat_model
from hafiza.models.protocols import ChatModel
from hafiza.sessions.budget import Budget
from hafiza.sessions.caller import Caller
from hafiza.sessions.history import History
from hafiza.sessions.summaries import Summariser
from hafiza.sessions.template import Template
from hafiza.settings import Settings
from hafiza.stores import open_store
from hafiza.stores.protocols.sessions import SessionKey
from hafiza.text.terms import forget_words
from hafiza.text.tokens import tokenizer_for
from hafiza.turn.advisors import Advisors
from hafiza.turn.state import Advisor, Request

if TYPE_CHECKING:
    from hafiza.cache.cache import Cache
    from hafiza.context.facts.library import Facts
    from hafiza.context.facts.picker import Picker
    from hafiza.context.facts.removal import Remover
    from hafiza.context.facts.source import FactSource
    from hafiza.context.recall.recall import Recall
    from hafiza.context.recall.source import RecallSource
    from hafiza.context.recall.user_sessions import UserSessions
    from hafiza.documents.library import Documents
    from hafiza.documents.search import DocumentSearch
    from hafiza.search.indexer import Indexer
    from hafiza.search.pool import Pool
    from hafiza.turn.pipeline import Pipeline

_PURGE_EVERY_SECONDS = 600
_PURGE_DELAY_SECONDS = 5


class Services:
    def __init__(self, settings: Settings, template: Template, advisors: Sequence[Advisor]) -> None:
        self.settings = settings
        self.template = template if settings.system is None else replace(template, system=settings.system)
        self.advisors = Advisors(advisors)
        self.model = None if settings.model is None else self.chat_model(settings.model, settings.model_id)
        self.embedder = open_embedder(
            settings.embedder,
            identity=settings.embedder_id,
            base_url=settings.base_url,
            api_key=settings.api_key,
            timeout=settings.timeout,
        )
        self.judge = None
        if settings.judge is not None:
            from hafiza.cache.evidence.judge import open_judge

            self.judge = open_judge(
                settings.judge, settings.judge_calls_per_day, self.chat_model, settings.parameters
            )
        self.fact_model = None if settings.fact_model is None else self.chat_model(settings.fact_model)
        self.background = Background()
        self.store = open_store(settings.db, hot=settings.hot, replica=settings.replica)
        self.summariser = Summariser(
            self.store.sessions, self.template, self.background, self.model, settings.parameters, self.hider
        )
        self._next_purge = 0.0

    def chat_model(self, spec: object, identity: str | None = None) -> ChatModel:
        settings = self.settings
        return open_chat_model(
            spec,
            identity=identity,
            base_url=settings.base_url,
            api_key=settings.api_key,
            timeout=settings.timeout,
        )

    @cached_property
    def cache(self) -> Cache:
        from hafiza.cache.cache import Cache

        return Cache(self.store.cache, self.embedder, self.settings, self.background, self.tidy, self.judge)

    @cached_property
    def indexer(self) -> Indexer:
        from hafiza.search.indexer import Indexer

        return Indexer(self.embedder)

    @cached_property
    def pool(self) -> Pool:
        from hafiza.search.pool import Pool

        return Pool()

    @cached_property
    def recall(self) -> Recall:
        from hafiza.context.recall.following import Indexes
        from hafiza.context.recall.recall import Recall

        sessions = self.store.sessions
        return Recall(sessions, Indexes(sessions, self.indexer, self.pool, self.background))

    @cached_property
    def user_sessions(self) -> UserSessions:
        from hafiza.context.recall.user_sessions import UserSessions

        return UserSessions(self.store.sessions)

    @cached_property
    def recall_source(self) -> RecallSource:
        from hafiza.context.recall.source import RecallSource

        return RecallSource(self.store, self.user_sessions, lambda: self.recall)

    @cached_property
    def picker(self) -> Picker:
        from hafiza.context.facts.picker import Picker
        from hafiza.context.facts.reviewer import Reviewer

        reviewer = self.fact_model and Reviewer(
            self.store, self.background, self.fact_model, self.settings.parameters
        )
        return Picker(self.store, self.background, reviewer.check if reviewer else None)

    @cached_property
    def facts(self) -> Facts:
        from hafiza.context.facts.library import Facts

        return Facts(self.store, self.picker, picks=self.settings.recall == "user", forgot=self._drop_copies)

    @cached_property
    def fact_remover(self) -> Remover:
        from hafiza.context.facts.removal import Remover

        return Remover(self.store, self.picker, self._drop_copies)

    @cached_property
    def fact_source(self) -> FactSource:
        from hafiza.context.facts.source import FactSource

        return FactSource(self.store, self.user_sessions, self.picker, self.background)

    def hider(self, key: SessionKey) -> Hider:
        return Hider.of(self.store, key.tenant, key.user)

    @cached_property
    def document_search(self) -> DocumentSearch:
        from hafiza.documents.search import DocumentSearch

        return DocumentSearch(self.store.documents, self.indexer, self.pool, self.background)

    @cached_property
    def documents(self) -> Documents:
        from hafiza.documents.library import Documents

        return Documents(self.store.documents, self.indexer, self.document_search)

    @cached_property
    def pipeline(self) -> Pipeline:
        from hafiza.context.documents import DocumentSource
        from hafiza.turn.logbook import Logbook
        from hafiza.turn.pipeline import Pipeline
        from hafiza.turn.prompting import Prompter

        sources: list[ContextSource] = [self.fact_source, self.recall_source]
        if self.store.keeps_documents:
            sources.insert(0, DocumentSource(self.store.documents, lambda: self.document_search))
        return Pipeline(
            self.advisors,
            Logbook(
                self.store.sessions, self.template.system, partial(self.appended, by_turn=True), self.hider
            ),
            Prompter(sources, lambda: self.indexer),
            (lambda: self.cache) if self.store.keeps_cache else None,
            self.template,
            self.summariser,
        )

    def request(
        self,
        caller: Caller,
        budget: int | None,
        model: ChatModel | None,
        parameters: Mapping[str, Any] | None,
        **fields: Any,
    ) -> Request:
        """A turn's request, with the settings for whatever it leaves out."""
        settings = self.settings
        return Request(
            caller=caller,
            budget=Budget.given(settings.budget if budget is None else budget, settings.shorten),
            model=model or self.model,
            parameters={**settings.parameters, **(parameters or {})},
            **fields,
        )

    def retrieval(self, caller: Caller, session: SessionKey | None) -> Retrieval:
        """For a search of earlier messages outside a turn."""
        head = self.store.sessions.head(session) if session else None
        tokenizer = tokenizer_for(self.model.name if self.model else None)
        return Retrieval(
            caller, session, History(head[0] if head else None), True, tokenizer, lambda: self.indexer
        )

    def appended(self, caller: Caller, session: SessionKey, *, by_turn: bool = False) -> None:
        """Called after every write of messages, to start what follows from it."""
        if caller.recall == "user" and not caller.claimed:
            self.picker.grew(session, by_turn=by_turn)
        if caller.ttl:
            self.tidy()

    def tidy(self) -> None:
        """Called after writing something that expires: now and then, remove what has."""
        if (now := time.monotonic()) >= self._next_purge:
            self._next_purge = now + _PURGE_EVERY_SECONDS
            self.background.submit("purge", self.store.purge, delay=_PURGE_DELAY_SECONDS)

    def erase(self, tenant: str, user: str | None) -> None:
        try:
            self.store.erase(tenant, user)
        finally:  # the rows may be gone though the file is not yet clear of them
            self._drop_copies(tenant, user)

    def _drop_copies(self, tenant: str, user: str | None) -> None:
        """What this process holds of a user, after an erasure or once a fact is forgotten."""
        for name in vars(self).keys() & {"user_sessions", "picker", "fact_source"}:
            getattr(self, name).clear()
        if "cache" in vars(self):
            self.cache.forget()
        if "pool" in vars(self):
            self.pool.erase(tenant, user)
        forget_words()

    def close(self, timeout: float | None) -> None:
        self.background.close(timeout)
        self.store.close()
        self.embedder.close()
        for model in filter(None, (self.model, self.fact_model)):
            model.close()
        if self.judge:
            self.judge.close()
