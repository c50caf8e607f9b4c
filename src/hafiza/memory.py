"""`Memory`: the way in to sessions, documents and the cache."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Never, Self, get_args

from hafiza.access.keys import Keys
from hafiza.core.limits import checked_count, checked_name, checked_names, checked_text
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput, ModelError, SettingsError
from hafiza.models.protocols import ChatModel
from hafiza.protocols.completion import Completion
from hafiza.services import Services
from hafiza.session import Session
from hafiza.sessions.caller import Caller
from hafiza.sessions.catalog import Sessions
from hafiza.sessions.notes import without_notes
from hafiza.sessions.template import Template
from hafiza.settings import Reach, Reuse, Settings, checked_settings
from hafiza.stores.protocols.cache import IndexKind
from hafiza.stores.protocols.sessions import SessionKey
from hafiza.text.tokens import tokenizer_for
from hafiza.turn.state import Advisor, Question, Reply, Turn, as_messages

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

    from hafiza.cache.cache import Cache
    from hafiza.context.facts.forgetting import Hider
    from hafiza.context.facts.library import Facts
    from hafiza.context.recall.search import Recalled
    from hafiza.documents.library import Documents
    from hafiza.embedding.embedders import EmbedderSpec
    from hafiza.stores.protocols.responses import ResponseStore
    from hafiza.stores.protocols.store import Store

    ModelSpec = str | ChatModel | Runnable[Any, Any] | Callable[[list[Message]], Any]


class Memory:
    """Sessions, facts, documents and the cache, in one store. Safe between threads and across a fork.

    None stands for a setting's default. Raises `SettingsError` for a wrong setting, and `StoreError` if the
    database cannot be opened. Every method raises `InvalidInput` for an argument that cannot be used, and
    `StoreError` if the database fails.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        hot: str | None = None,
        replica: str | None = None,
        model: ModelSpec | None = None,
        model_id: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
        parameters: Mapping[str, Any] | None = None,
        embedder: EmbedderSpec | None = None,
        embedder_id: str | None = None,
        budget: int | None = None,
        shorten: bool = False,
        system: str | None = None,
        recall: Reach = "session",
        fact_model: ModelSpec | None = None,
        cache: Reuse = "semantic",
        cache_ttl: float | None = None,
        max_entries: int | None = None,
        min_similarity: float | None = None,
        judge: ModelSpec | Callable[[str, str, str], bool] | None = None,
        max_wrong: float | None = None,
        judge_calls_per_day: int | None = None,
        domains: Mapping[str, Mapping[str, Any]] | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        user_header: str | None = None,
        session_header: str | None = None,
        max_body: int | None = None,
        rate_limit: int | None = None,
        template: Template | None = None,
        advisors: Sequence[Advisor] = (),
        **unknown: Never,
    ) -> None:
        db = os.fspath(db) if isinstance(db, os.PathLike) else db
        given = {name: value for name, value in locals().items() if name in Settings.__struct_fields__}
        self.settings = checked_settings(given | unknown)
        if not isinstance(template, Template | None):
            raise SettingsError(f"template must be a hafiza.Template, not {template!r:.40}")
        self._services = Services(self.settings, template or Template(), advisors)
        self.sessions = Sessions(self._services.store.sessions)
        self.keys = Keys(self._services.store.keys, self.tenants)

    @property
    def cache(self) -> Cache:
        return self._services.cache

    @property
    def documents(self) -> Documents:
        return self._services.documents

    @property
    def facts(self) -> Facts:
        return self._services.facts

    @property
    def store(self) -> Store:
        """The store itself, for bulk work such as import and export. It checks no key's rights."""
        return self._services.store

    @property
    def responses(self) -> ResponseStore | None:
        """Where the gateway keeps what `previous_response_id` names. None on Redis alone."""
        return self._services.store.responses

    def hider(self, tenant: str, user: str | None) -> Hider:
        """What keeps a user's forgotten facts out of the conversations in `responses`."""
        return self._services.hider(SessionKey(tenant, "", user))

    @property
    def has_cache(self) -> bool:
        """Whether the store keeps answers and documents. Redis alone does not."""
        return self._services.store.keeps_cache

    @property
    def has_advisors(self) -> bool:
        return bool(self._services.advisors)

    @property
    def model(self) -> ChatModel | None:
        return self._services.model

    def session(
        self,
        id: str,
        *,
        tenant: str = "default",
        user: str | None = None,
        ttl: float | None = None,
        security: str | None = None,
        application: str = "default",
        domain: str = "default",
        source_version: str = "1",
        cache: Reuse = "semantic",
        recall: Reach | None = None,
    ) -> Session:
        """A session is made by its first message. With `ttl`, it ends that many seconds after its last."""
        caller = Caller(
            tenant=tenant,
            user=user,
            ttl=ttl,
            security=security,
            application=application,
            domain=domain,
            source_version=source_version,
            cache=cache,
            recall=self.settings.recall if recall is None else recall,
        )
        return self.session_for(id, caller)

    def session_for(self, id: str, caller: Caller) -> Session:
        """`session`, with its options in a `Caller`."""
        return Session(self._services, id, caller)

    def recall(self, question: str, caller: Caller, budget: int = 1000) -> list[Recalled]:
        """The messages of all of a user's sessions that bear on a question, each with its place and time."""
        checked_name("the caller's user", caller.user)
        services = self._services
        found = services.recall_source.messages(
            services.retrieval(replace(caller, recall="user"), None),
            checked_text("the question", question),
            checked_count("budget", budget),
        )
        return [replace(one, message=without_notes(one.message)) for one in found]

    def catch_up(self, caller: Caller) -> None:
        """Have a user's sessions read for facts and indexed in the background, as after an import."""
        self._services.picker.sweep(caller.tenant, checked_name("the caller's user", caller.user))
        self._services.recall_source.prepare(caller)

    def prepare(
        self,
        messages: Question,
        caller: Caller | None = None,
        *,
        session: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        model: ChatModel | None = None,
        standalone: bool = False,
        refresh: bool = False,
        max_age: float | None = None,
        only_if_cached: bool = False,
        idempotency_key: str | None = None,
        passages: bool = False,
    ) -> Turn:
        """The first half of a turn, from messages as a client sends them. `commit` ends it.

        Without `session` nothing is trimmed or logged, and documents are quoted only with `passages`. With
        one, it raises what `Session.prepare` does.
        """
        caller = caller or Caller()
        request = self._services.request(
            caller,
            None,
            model,
            parameters,
            session=None if session is None else caller.key(session),
            messages=as_messages(messages),
            standalone=standalone,
            refresh=refresh,
            max_age=max_age,
            only_if_cached=only_if_cached,
            idempotency_key=idempotency_key,
            passages=passages or session is not None,
            may_repeat=True,
        )
        return self._services.pipeline.prepare(request)

    def commit(
        self,
        turn: Turn,
        answer: str | Message | Completion | None = None,
        *,
        tools_ran: bool | None = None,
        keep: bool = True,
    ) -> Reply:
        """The second half of any turn: log it, and cache its answer. After a hit it needs no answer.

        An answer is not cached if a tool may have made it: when the turn declared tools, unless
        `tools_ran=False`. Raises `NotFound` if the session was erased since `prepare`.
        """
        if tools_ran is None:
            tools_ran = bool(turn.parameters.get("tools") or turn.parameters.get("functions"))
        return self._services.pipeline.commit(turn, answer, keep=keep and not tools_ran)

    def take_back(self, turn: Turn) -> None:
        """Remove a turn that has just been committed, for a caller who will never see its reply."""
        self._services.pipeline.take_back(turn)

    def tenants(self) -> list[str]:
        return self._services.store.tenants()

    def erase(self, *, tenant: str = "default", user: str | None = None, everything: bool = False) -> None:
        """Remove a user, or with `everything=True` a whole tenant, and all that was derived from them."""
        checked_names(user=user)
        if (user is None) != (everything is True):
            raise InvalidInput("erase needs either user=, or everything=True for the whole tenant")
        self._services.erase(checked_name("tenant", tenant), user)

    def purge(self) -> int:
        """Remove expired sessions and answers now, and return how many. It also happens by itself."""
        return self._services.store.purge()

    def migrate(self, *, index: IndexKind | None = None) -> None:
        """Build the cache's vector index on PostgreSQL or Oracle, or with "none" go back to exact search.

        The tables need no call: opening a `Memory` brings them up to date.
        """
        if index not in (None, *get_args(IndexKind)):
            raise InvalidInput(f"index must be hnsw, ivf or none, not {index!r:.40}")
        if index is not None:
            self._services.store.index_vectors(
                index, lambda: len(self._services.embedder.embed(["hello"])[0])
            )

    def drain(self) -> None:
        """Finish the background work: summaries, indexing, learning and counters."""
        self._services.background.drain()

    def warm_up(self) -> None:
        """Load what the first question would otherwise wait for. Raises `ModelError` if that fails."""
        tokenizer_for().count("warm")
        if self.settings.cache != "off" and self.has_cache:
            import_module("hafiza.cache.verifier").read("How do I warm up?")
            if self.settings.cache != "exact" and not str(self.settings.embedder).startswith("openai:"):
                self._services.embedder.load()
                self._services.embedder.calibration()

    def check(self) -> None:
        """Raises `StoreError` or `ModelError` if the store or the embedder is failing. It calls no model."""
        self._services.store.sessions.find("default", "check")
        if problem := self._services.embedder.problem():
            raise ModelError(problem)

    def close(self, timeout: float | None = None) -> None:
        """Finish the background work, and let go of the store. Model calls are given up after `timeout`."""
        self._services.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
