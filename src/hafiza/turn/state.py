"""A turn, as it passes through the advisors, and the reply that ends it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from hafiza.cache.results import Hit, Miss
from hafiza.core.limits import checked_name, checked_names, checked_seconds
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput
from hafiza.models.protocols import ChatModel, Completion, Usage
from hafiza.sessions.budget import Context
from hafiza.sessions.history import History
from hafiza.settings import Reach, Reuse
from hafiza.stores.protocols.cache import Scope
from hafiza.stores.protocols.sessions import Appended, SessionKey, SessionRights, SessionScope

Question = str | Message | Sequence[Message]


def as_messages(question: Question | None) -> list[Message]:
    if isinstance(question, str):
        if not question.strip():
            raise InvalidInput("the question is empty")
        return [{"role": "user", "content": question}]
    if question is None or isinstance(question, list | tuple):
        return list(question or ())
    return [question]  # type: ignore[list-item]  # `encode` refuses what is not a message


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Who is asking, and the policy that the application gives their turns."""

    tenant: str = "default"
    user: str | None = None
    ttl: float | None = None
    security: str | None = None
    application: str = "default"
    domain: str = "default"
    source_version: str = "1"
    cache: Reuse = "semantic"
    recall: Reach = "session"
    bound: bool = False
    """Whether the user comes from a gateway key that is bound to them."""
    claimed: bool = False
    """Whether the user is a name that no key vouches for."""
    rights: SessionRights | None = None
    """Which sessions a gateway key opens. The library and an admin open all."""

    @property
    def scope(self) -> SessionScope:
        return SessionScope(self.security, self.bound, self.claimed)

    def __post_init__(self) -> None:
        checked_names(user=self.user, security=self.security)
        for name in ("tenant", "application", "domain", "source_version"):
            checked_name(name, getattr(self, name))
        if self.ttl is not None:
            checked_seconds("ttl", self.ttl)
        if self.cache not in ("semantic", "exact", "shadow", "off"):
            raise InvalidInput(f'cache must be "semantic", "exact" or "off", not {self.cache!r:.40}')
        if self.recall not in ("session", "user", "off"):
            raise InvalidInput(f'recall must be "session", "user" or "off", not {self.recall!r:.40}')


@dataclass(frozen=True, slots=True)
class CacheRequest:
    """A turn as the cache sees it: the question by meaning, and all the rest as `context`."""

    question: str
    scope: Scope
    context: dict[str, Any]
    reuse: Reuse


@dataclass(slots=True, kw_only=True)
class Turn:
    caller: Caller
    session: SessionKey | None
    """None for a stateless request, which is sent as it is and not logged."""
    messages: list[Message]
    """What is new in this turn. It is logged together with the answer."""
    budget: int
    model: ChatModel | None = None
    system: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    standalone: bool = False
    before: int | None = None
    """Answer from the log as it stood before the message with this number, as "regenerate" does."""
    replaces: bool = False
    """Whether logging the turn removes the messages from `before` on. It does not if the log has changed."""
    refresh: bool = False
    """Ask the model even if the cache has an answer."""
    keep: bool = True
    """Whether a fresh answer may be stored in the cache."""
    idempotency_key: str | None = None

    history: History = field(default_factory=History)
    begun: int | None = None
    """The store's mark of when a turn began that found no session."""
    documents_version: str | None = None
    """Of the documents that this turn can see, or None if there are none."""
    cache_request: CacheRequest | None = None
    """None if the turn bypasses the cache."""
    hit: Hit | None = None
    miss: Miss | None = None
    context: Context = field(default_factory=lambda: Context([], 0))
    """The prompt. It is empty after a hit."""

    answer: Completion = field(default_factory=lambda: Completion({}))
    """Set before the advisors' `after`."""
    entry: str | None = None
    appended: Appended | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    source: Literal["model", "exact", "semantic"]
    usage: Usage
    sources: list[str]
    """The documents that the answer drew on."""
    message: Message
    id: str | None
    """The cached answer that this came from or went into, for `feedback`."""


class Advisor(Protocol):
    """A step of every turn. Yours run first, both times, so they can change what is looked up and logged."""

    def before(self, turn: Turn) -> None: ...

    def after(self, turn: Turn) -> None: ...
