"""Reading a chat request in any protocol: who is asking, and what their headers ask for."""

from dataclasses import dataclass
from typing import Any

from hafiza.access.keyed import KeyedMemory
from hafiza.cache.policy import strictest
from hafiza.core.limits import checked_names
from hafiza.errors import InvalidInput
from hafiza.gateway import front_ends
from hafiza.gateway.http import Exchange
from hafiza.protocols.codec import Codec
from hafiza.protocols.events import Object
from hafiza.sessions.caller import Caller

# They switch on features of the upstream, which may change its answers.
_BETA_HEADERS = ("anthropic-beta", "openai-beta")


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatRequest:
    codec: Codec
    body: Object
    """As the client sent it."""
    betas: dict[str, str]
    caller: Caller
    session: str | None
    standalone: bool
    passages: bool
    """Whether a request without a session has asked for passages."""
    is_task: bool
    """Whether a front end says that this is work of its own, such as a title."""
    idempotency_key: str | None
    max_age: float | None
    """Of a cached answer, in seconds. With 0 the model is asked."""
    only_cached: bool
    no_store: bool

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))


def read_request(exchange: Exchange, codec: Codec, body: Object, memory: KeyedMemory) -> ChatRequest:
    """Raises `InvalidInput`, or `AccessDenied` for what the key does not allow."""
    if not isinstance(model := body.get("model"), str) or not model.strip():
        raise InvalidInput("model must be a non-empty string")
    for name, kind, word in (("stream", bool, "true or false"), ("stream_options", dict, "an object")):
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise InvalidInput(f"{name} must be {word}")
    directives = _directives(exchange.header(b"cache-control"))
    asked: Any = exchange.header(b"x-hafiza-cache") or "semantic"
    # A hit is one text, with no probabilities; and a prompt kept at the upstream can change unseen.
    unfit = body.get("n") not in (None, 1) or any(map(body.get, ("logprobs", "top_logprobs", "prompt")))
    settings = memory.settings
    given = [exchange.name(b"x-hafiza-user"), front_ends.user(exchange, settings), *codec.users(body)]
    user, *others = [name for name in given if name] or [None]
    # A key that is bound to a user leaves no doubt about who is asking.
    others = [] if memory.key.user else [str(name) for name in others if name != user]
    caller = memory.caller(
        user,
        domain=exchange.name(b"x-hafiza-domain"),
        ttl=_seconds("X-Hafiza-TTL", exchange.header(b"x-hafiza-ttl")),
        application=exchange.name(b"x-hafiza-application") or "default",
        source_version=exchange.name(b"x-hafiza-source-version") or "1",
        cache=strictest(asked, "off" if unfit or "no-store" in directives else "semantic"),
        identifiers=(*others, *front_ends.identifiers(exchange, user or memory.key.user)),
    )
    session = exchange.name(b"x-hafiza-session")
    idempotency_key = exchange.header(b"idempotency-key")
    checked_names(idempotency_key=idempotency_key)
    return ChatRequest(
        codec=codec,
        body=body,
        betas={name: value for name in _BETA_HEADERS if (value := exchange.printable(name))},
        caller=caller,
        session=front_ends.session(exchange, settings) if session is None else session,
        standalone=_is_on(exchange.header(b"x-hafiza-standalone")),
        passages=_is_on(exchange.header(b"x-hafiza-passages")),
        is_task=bool(exchange.header(b"x-hafiza-task")),
        idempotency_key=idempotency_key,
        max_age=0 if "no-cache" in directives else _seconds("max-age", directives.get("max-age")),
        only_cached="only-if-cached" in directives,
        no_store="no-store" in directives,
    )


def _is_on(value: str | None) -> bool:
    return (value or "").lower() in ("true", "1")


def _directives(cache_control: str | None) -> dict[str, str]:
    pairs = (part.partition("=") for part in (cache_control or "").lower().split(","))
    return {name.strip(): value.strip(' "') for name, _, value in pairs}


def _seconds(what: str, text: str | None) -> float | None:
    if text is None:
        return None
    if not (text.isascii() and text.replace(".", "", 1).isdigit()):
        raise InvalidInput(f"{what} must be a number of seconds, not {text!r:.40}")
    return float(text)
