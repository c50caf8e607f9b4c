"""The way in to everything that one key may do."""

from dataclasses import replace
from typing import Any

from hafiza.access.keyed.cache import KeyedCache
from hafiza.access.keyed.documents import KeyedDocuments
from hafiza.access.keyed.facts import KeyedFacts
from hafiza.access.keyed.rights import Rights
from hafiza.access.keyed.sessions import KeyedSessions
from hafiza.context.recall.search import Recalled
from hafiza.errors import AccessDenied
from hafiza.memory import Memory
from hafiza.protocols.completion import Completion
from hafiza.session import Session
from hafiza.sessions.caller import Caller
from hafiza.settings import Reach
from hafiza.stores.protocols.keys import ApiKey
from hafiza.stores.protocols.sessions import SessionInfo
from hafiza.turn.state import Question, Reply, Turn


class KeyedMemory:
    """The tenant and the security scope are the key's. What it does not allow raises `AccessDenied`.

    Making one costs nothing, so there is one for each request.
    """

    def __init__(self, memory: Memory, key: ApiKey) -> None:
        self._memory = memory
        self.key = key
        self.rights = Rights(key)
        self.settings = memory.settings
        self.has_cache = memory.has_cache
        self.model = memory.model

    @property
    def sessions(self) -> KeyedSessions:
        return KeyedSessions(self._memory.sessions, self.rights)

    @property
    def cache(self) -> KeyedCache:
        self.rights.require("manage", "using the cache directly")
        return KeyedCache(self._memory.cache, self.rights)

    @property
    def documents(self) -> KeyedDocuments:
        return KeyedDocuments(self._memory.documents, self.rights)

    def facts(self, user: str | None = None) -> KeyedFacts:
        return KeyedFacts(self._memory.facts, self.rights, self.rights.vouched_user(user))

    def recall(self, question: str, user: str | None = None) -> list[Recalled]:
        """From all of the user's sessions that the key opens."""
        return self._memory.recall(question, self.caller(self.rights.vouched_user(user)))

    def caller(
        self,
        user: str | None = None,
        *,
        security: str | None = None,
        domain: str | None = None,
        **policy: Any,
    ) -> Caller:
        """Who is asking, for `Memory.prepare`. `user` is the name in the request.

        `policy` is the fields of `Caller` that a request may choose, such as `ttl` and `cache`.
        """
        key, rights = self.key, self.rights
        user = rights.user_for(user)
        return Caller(
            tenant=key.tenant,
            security=rights.security_for(security),
            user=user,
            bound=key.user is not None,
            claimed=user is not None and not rights.vouches,
            rights=rights.session_rights,
            domain=rights.domain_for(domain),
            recall=self._recall(rights.vouches),
            **policy,
        )

    def prepare(self, messages: Question, caller: Caller, **options: Any) -> Turn:
        """`Memory.prepare`, for a caller that `caller` made."""
        return self._memory.prepare(messages, caller, **options)

    def commit(self, turn: Turn, answer: Completion | None = None, **options: Any) -> Reply:
        return self._memory.commit(turn, answer, **options)

    def withholds_recall(self, caller: Caller, session: str | None) -> bool:
        """Whether a user's other sessions and facts are left out: for a claimed name, or with no session."""
        return self.settings.recall == "user" and (caller.claimed or bool(caller.user and session is None))

    def session(self, id: str, user: str | None = None, **options: Any) -> Session:
        """The store checks the key's rights within each of its calls. Takes the options of `caller`."""
        self.rights.require("manage", "opening a session outside a chat")
        return self._memory.session_for(id, self.caller(user, **options))

    def session_as_written(self, info: SessionInfo, *, security: str | None, domain: str | None) -> Session:
        """A session as the key that wrote it would open it, so that its prompt is the same."""
        self.rights.require("admin", "opening a session as another key")
        caller = self.caller(info.user, security=security, domain=domain)
        if info.claimed and not info.bound:
            caller = replace(caller, claimed=True, recall=self._recall(vouched=False))
        return self._memory.session_for(info.id, caller)

    def erase(self, *, user: str | None = None, everything: bool = False) -> None:
        """Remove a user, or the whole tenant with its keys."""
        if everything:
            self.rights.require("admin", "erasing a tenant")
        self.rights.require("manage", "erasing a user")
        if self.key.security or self.key.user not in (None, user):
            raise AccessDenied("this erasure would reach beyond the key's user or security scope")
        self._memory.erase(tenant=self.key.tenant, user=user, everything=everything)

    def _recall(self, vouched: bool) -> Reach:
        return "session" if self.settings.recall == "user" and not vouched else self.settings.recall
