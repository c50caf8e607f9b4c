"""The parts behind one `Memory`, each made on first use, so that storing a message loads nothing else."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from hafiza.core.background import Background
from hafiza.embedding.embedders import open_embedder
from hafiza.models.chat import open_chat_model
from hafiza.models.protocols import ChatModel
from hafiza.sessions.summaries import Summariser
from hafiza.sessions.template import Template
from hafiza.settings import Settings
from hafiza.stores import open_store
from hafiza.turn.state import Advisor

if TYPE_CHECKING:
    from hafiza.cache.cache import Cache
    from hafiza.documents.library import Documents
    from hafiza.turn.pipeline import Pipeline
    from hafiza.turn.searches import Searches

_PURGE_EVERY_SECONDS = 600
_PURGE_DELAY_SECONDS = 5


class Services:
    def __init__(self, settings: Settings, template: Template, advisors: Sequence[Advisor]) -> None:
        self.settings = settings
        self.template = template if settings.system is None else replace(template, system=settings.system)
        self.advisors = advisors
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

            self.judge = open_judge(settings.judge, settings.judge_calls_per_day, self.chat_model)
        self.background = Background()
        self.store = open_store(settings.db, hot=settings.hot, replica=settings.replica)
        self.summariser = Summariser(self.store.sessions, self.template, self.background)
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
    def searches(self) -> Searches:
        from hafiza.turn.searches import Searches

        named = not callable(self.settings.embedder) or self.settings.embedder_id is not None
        return Searches(self.store, self.embedder, self.background, saves=named)

    @cached_property
    def documents(self) -> Documents:
        from hafiza.documents.library import Documents

        return Documents(self.store.documents, self.searches.indexer, self.searches.documents)

    @cached_property
    def pipeline(self) -> Pipeline:
        from hafiza.turn.caching import CacheAdvisor
        from hafiza.turn.pipeline import Pipeline
        from hafiza.turn.prompting import LogAdvisor, PromptAdvisor
        from hafiza.turn.retrieval import Retrieval

        retrieval = Retrieval(self.store, lambda: self.searches)
        return Pipeline(
            self.advisors,
            LogAdvisor(self.store.sessions, retrieval, self.tidy),
            CacheAdvisor(lambda: self.cache, self.template) if self.store.is_sql else None,
            PromptAdvisor(self.template, retrieval, self.summariser, self.model),
        )

    def tidy(self) -> None:
        """Called after writing something that expires: now and then, remove what has."""
        if (now := time.monotonic()) >= self._next_purge:
            self._next_purge = now + _PURGE_EVERY_SECONDS
            self.background.submit("purge", self.store.purge, delay=_PURGE_DELAY_SECONDS)

    def erase(self, tenant: str, user: str | None) -> None:
        self.store.erase(tenant, user)
        if "cache" in vars(self):
            from hafiza.cache.verifier import forget

            forget()
        if "searches" in vars(self):
            self.searches.erase(tenant, user)

    def close(self) -> None:
        self.background.close()
        self.store.close()
        self.embedder.close()
        if self.model:
            self.model.close()
        if self.judge:
            self.judge.close()
