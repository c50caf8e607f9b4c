"""A turn: the request that begins it, the state that `prepare` leaves it in, and the reply that ends it."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from hafiza.cache.results import Hit, Miss
from hafiza.core.json import check_json
from hafiza.core.limits import checked_count, checked_names
from hafiza.core.messages import Message, encode
from hafiza.errors import InvalidInput, NotFound
from hafiza.models.protocols import ChatModel
from hafiza.protocols.completion import Completion, Usage
from hafiza.sessions.budget import Budget, Context
from hafiza.sessions.caller import Caller
from hafiza.sessions.history import History
from hafiza.stores.protocols.sessions import SessionKey
from hafiza.text.tokens import Tokenizer, tokenizer_for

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
class Request:
    """What a turn was asked to do. Making one refuses what could not be logged, before a model is paid."""

    caller: Caller
    session: SessionKey | None
    """None for a stateless request, which is sent as it is and not logged."""
    messages: Sequence[Message]
    """As the caller sent them. In a session they may repeat its history."""
    steps: Sequence[Message] = ()
    """What the caller's own tool loop has added since. These are always new."""
    budget: Budget
    model: ChatModel | None = None
    system: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    standalone: bool = False
    before: int | None = None
    """Answer from the log as it stood before the message with this number."""
    refresh: bool = False
    """Ask the model even if the cache has an answer."""
    max_age: float | None = None
    """Of a cached answer, in seconds."""
    only_if_cached: bool = False
    """Whether no model call will follow a miss, so that no hit may be held back to be checked."""
    passages: bool = True
    searches: bool = True
    """False for a look at the prompt that calls no embedder."""
    idempotency_key: str | None = None
    may_repeat: bool = False
    """Whether an identical request may be under way, with which it should be logged once."""

    def __post_init__(self) -> None:
        for message in (*self.messages, *self.steps):
            encode(message)
        check_json(self.parameters, "a parameter")
        checked_count("budget", self.budget.tokens, least=1)
        checked_names(idempotency_key=self.idempotency_key)
        if self.before is not None:
            checked_count("before", self.before, least=1)
        if not isinstance(self.system, str | None):
            raise InvalidInput(f"system must be a string, not a {type(self.system).__name__}")
        if "model" in self.parameters:
            raise InvalidInput("a turn cannot choose its model: pass model= to Memory")
        if self.model is not None and not hasattr(self.model, "generate"):
            raise InvalidInput("model must be an opened chat model; to name one, pass model= to Memory")

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_for(self.model.name if self.model else None)


@dataclass(frozen=True, slots=True)
class FromCache:
    hit: Hit
    answer: Completion
    basis: str | None
    """The hash of the shared context, if nothing personal came before the answer."""


@dataclass(frozen=True, slots=True)
class AlreadyAnswered:
    """The log has this very request, by its idempotency key."""

    answer: Completion


@dataclass(frozen=True, slots=True)
class NeedsModel:
    context: Context
    miss: Miss | None = None
    """None if the turn bypasses the cache."""
    lookup: Mapping[str, Any] | None = field(default=None, repr=False)
    """The arguments under which the cache was asked, and will keep the answer."""
    basis: str | None = None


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
    extras: dict[str, Any] = field(default_factory=dict)
    """What the provider sent beside the message, such as `citations`."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where in its session a turn goes, as the log stood when the turn began."""

    history: History = field(default_factory=History)
    system: Message | None = None
    opening: Message | None = None
    """The system prompt of a session's first request, which is logged with it."""
    replaces: int | None = None
    """The number of the first message that a regeneration or an edit takes out."""
    replaced: Sequence[Message] = ()
    again: bool = False
    """Whether it asks again what the log has answered."""
    begun: int | None = None
    """The store's mark of when a turn began that found no session."""


@dataclass(slots=True, eq=False)
class Turn:
    """Advisors may change `messages` before the lookup, and `answer.message` before it is logged."""

    request: Request
    messages: list[Message]
    """What is new in this turn. It is logged together with the answer."""
    place: Place = field(default_factory=Place, repr=False)
    state: FromCache | AlreadyAnswered | NeedsModel = field(
        default_factory=lambda: NeedsModel(Context([], 0))
    )
    answer: Completion = field(default_factory=lambda: Completion({}))
    """Set before the advisors' `after`."""
    answer_sent_as: str | None = field(default=None, repr=False)
    """The answer's signature before an advisor changed it."""
    settled: threading.Lock = field(default_factory=threading.Lock, repr=False)
    """Taken for good by whichever comes first: the write that logs the turn, or its cancellation."""
    logged: range | None = None
    """The numbers that its messages were given."""

    def continues(self, earlier: "Turn") -> None:
        """A run is one turn, however often it is prepared, so an erasure since it began must stop it."""
        was, now = earlier.history.session, self.history.session
        if was and (now is None or now.uid != was.uid):
            raise NotFound("the session was removed during the run")
        self.place = replace(self.place, begun=earlier.place.begun)

    @property
    def caller(self) -> Caller:
        return self.request.caller

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.request.parameters

    @property
    def history(self) -> History:
        """The session's summary and the messages after it."""
        return self.place.history

    @property
    def hit(self) -> Hit | None:
        return self.state.hit if isinstance(self.state, FromCache) else None

    @property
    def miss(self) -> Miss | None:
        return self.state.miss if isinstance(self.state, NeedsModel) else None

    @property
    def context(self) -> Context:
        """The prompt. It is empty unless the model is needed."""
        return self.state.context if isinstance(self.state, NeedsModel) else Context([], 0)

    @property
    def ready(self) -> Completion | None:
        """The answer, if no model call is needed."""
        return None if isinstance(self.state, NeedsModel) else self.state.answer


class Advisor(Protocol):
    """A step of every turn. Yours run first, both times, so they can change what is looked up and logged."""

    def before(self, turn: Turn) -> None: ...

    def after(self, turn: Turn) -> None: ...
