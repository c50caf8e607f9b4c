"""`Memory`: the way in to sessions, documents and the cache."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, get_args

from hafiza.access.keys import Keys
from hafiza.core.limits import checked_name, checked_names
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput, SettingsError
from hafiza.models.protocols import ChatModel, Completion
from hafiza.services import Services
from hafiza.session import Session
from hafiza.sessions.catalog import Sessions
from hafiza.sessions.template import Template
from hafiza.settings import Reach, Reuse, checked_settings
from hafiza.stores.protocols.cache import IndexKind
from hafiza.turn.state import Advisor, Caller, Question, Reply, Turn, as_messages

if TYPE_CHECKING:
    from hafiza.cache.cache import Cache
    from hafiza.documents.library import Documents


class Memory:
    """Safe to share between threads and across a fork. The keyword arguments are the fields of `Settings`."""

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        template: Template | None = None,
        advisors: Sequence[Advisor] = (),
        **settings: Any,
    ) -> None:
        self.settings = checked_settings(
            {**settings, "db": os.fspath(db) if isinstance(db, os.PathLike) else db}
        )
        if not isinstance(template, Template | None):
            raise SettingsError(f"template must be a hafiza.Template, not {template!r:.40}")
        self.services = Services(self.settings, template or Template(), advisors)
        self.sessions = Sessions(self.services.store.sessions)
        self.keys = Keys(self.services.store.keys, self.tenants)

    @property
    def cache(self) -> Cache:
        return self.services.cache

    @property
    def documents(self) -> Documents:
        return self.services.documents

    @property
    def has_cache(self) -> bool:
        """Whether the store keeps answers and documents. Redis alone does not."""
        return self.services.store.keeps_cache

    @property
    def model(self) -> ChatModel | None:
        return self.services.model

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
        return Session(self.services, id, caller)

    def prepare(
        self,
        messages: Question,
        caller: Caller | None = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        model: ChatModel | None = None,
        refresh: bool = False,
    ) -> Turn:
        """The first half of a stateless turn: the cache is asked, and nothing is trimmed or logged."""
        turn = Turn(
            caller=caller or Caller(),
            session=None,
            messages=as_messages(messages),
            budget=self.settings.budget,
            model=model or self.services.model,
            parameters={**self.settings.parameters, **(parameters or {})},
            refresh=refresh,
        )
        return self.services.pipeline.prepare(turn)

    def commit(self, turn: Turn, answer: str | Message | Completion | None = None) -> Reply:
        """The second half of any turn. After a hit it needs no answer."""
        return self.services.pipeline.commit(turn, answer)

    def tenants(self) -> list[str]:
        return self.services.store.tenants()

    def erase(self, *, tenant: str = "default", user: str | None = None, everything: bool = False) -> None:
        """Remove a user, or with `everything=True` a whole tenant, and all that was derived from them."""
        checked_names(user=user)
        if (user is None) != (everything is True):
            raise InvalidInput("erase needs either user=, or everything=True for the whole tenant")
        self.services.erase(checked_name("tenant", tenant), user)

    def purge(self) -> int:
        """Remove expired sessions and answers now, and return how many. It also happens by itself."""
        return self.services.store.purge()

    def migrate(self, *, index: IndexKind | None = None) -> None:
        """Build the cache's vector index on PostgreSQL or Oracle, or with "none" go back to exact search.

        The tables need no call: opening a `Memory` brings them up to date.
        """
        if index not in (None, *get_args(IndexKind)):
            raise InvalidInput(f"index must be hnsw, ivf or none, not {index!r:.40}")
        if index is not None:
            self.services.store.index_vectors(index, lambda: len(self.services.embedder.embed(["hello"])[0]))

    def drain(self) -> None:
        """Finish the background work: summaries, indexing, learning and counters."""
        self.services.background.drain()

    def close(self) -> None:
        self.services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
