"""The way in to everything that one key may do."""

from typing import Any

from hafiza.access.keyed.cache import KeyedCache
from hafiza.access.keyed.documents import KeyedDocuments
from hafiza.access.keyed.rights import Rights
from hafiza.access.keyed.sessions import KeyedSessions
from hafiza.errors import AccessDenied
from hafiza.memory import Memory
from hafiza.models.protocols import Completion
from hafiza.session import Session
from hafiza.stores.protocols.keys import ApiKey
from hafiza.turn.state import Caller, Question, Reply, Turn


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
        key, rights, recall = self.key, self.rights, self.settings.recall
        user = rights.user_for(user)
        return Caller(
            tenant=key.tenant,
            security=rights.security_for(security),
            user=user,
            bound=key.user is not None,
            claimed=user is not None and not rights.vouches,
            rights=rights.session_rights,
            domain=rights.domain_for(domain),
            recall="session" if recall == "user" and not rights.vouches else recall,
            **policy,
        )

    def prepare(self, messages: Question, caller: Caller, **options: Any) -> Turn:
        """`Memory.prepare`, for a caller that `caller` made."""
        return self._memory.prepare(messages, caller, **options)

    def commit(self, turn: Turn, answer: Completion | None = None, **options: Any) -> Reply:
        return self._memory.commit(turn, answer, **options)

    def withholds_recall(self, caller: Caller) -> bool:
        """Whether the user's other sessions and facts are left out because nobody vouches for the name."""
        return caller.claimed and self.settings.recall == "user"

    def session(self, id: str, user: str | None = None, **options: Any) -> Session:
        """The store checks the key's rights within each of its calls. Takes the options of `caller`."""
        self.rights.require("manage", "opening a session outside a chat")
        return self._memory.session_for(id, self.caller(user, **options))

    def erase(self, *, user: str | None = None, everything: bool = False) -> None:
        """Remove a user, or the whole tenant with its keys."""
        if everything:
            self.rights.require("admin", "erasing a tenant")
        self.rights.require("manage", "erasing a user")
        if self.key.security or self.key.user not in (None, user):
            raise AccessDenied("this erasure would reach beyond the key's user or security scope")
        self._memory.erase(tenant=self.key.tenant, user=user, everything=everything)
