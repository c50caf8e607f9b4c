"""Reading a chat request: its body, and the headers that narrow what its key allows."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from hafiza.cache.policy import strictest
from hafiza.core.limits import checked_names
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput
from hafiza.gateway.access import reach_for, require, user_for, vouches_for_user
from hafiza.gateway.http import Exchange
from hafiza.settings import DomainPolicy, Reuse, Settings
from hafiza.stores.protocols.keys import ApiKey
from hafiza.turn.state import Caller


@dataclass(frozen=True, slots=True, kw_only=True)
class Ask:
    key: ApiKey
    caller: Caller
    model: str
    messages: list[Message]
    parameters: dict[str, Any]
    """Every other field of the body, known or not."""
    session: str | None
    standalone: bool
    idempotency_key: str | None
    max_age: float | None
    """Of a cached answer, in seconds. With 0 the model is asked."""
    only_cached: bool
    shares: bool
    """Whether an identical request's upstream call may answer this one."""

    @property
    def stream(self) -> bool:
        return bool(self.parameters.get("stream"))

    @property
    def claims_user(self) -> bool:
        """Whether the scope is a user's only by the request's own word."""
        return bool(self.caller.user) and self.key.security is None and not vouches_for_user(self.key)


def read_ask(exchange: Exchange, body: dict[str, Any], key: ApiKey, settings: Settings) -> Ask:
    def named(header: bytes) -> str | None:
        # Many clients cannot put Arabic or Persian in a header, except percent-encoded.
        value = exchange.header(header)
        return value and unquote(value, errors="surrogateescape")

    model, messages = body.pop("model", None), body.pop("messages", None)
    if not isinstance(model, str) or not model.strip():
        raise InvalidInput("model must be a non-empty string")
    if not isinstance(messages, list) or not messages:
        raise InvalidInput("messages must be a non-empty list")
    for name, kind, word in (("stream", bool, "true or false"), ("stream_options", dict, "an object")):
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise InvalidInput(f"{name} must be {word}")
    if (domain := named(b"x-hafiza-domain")) is not None:
        require(key, "manage", "choosing a domain, which has a policy and documents of its own,")
    directives = _directives(exchange.header(b"cache-control"))
    asked: Any = exchange.header(b"x-hafiza-cache") or "semantic"
    reuse: Reuse = strictest(asked, "off" if "no-store" in directives else "semantic")
    policy = settings.domains.get(domain or "default") or DomainPolicy()
    max_age = 0 if "no-cache" in directives else _seconds("max-age", directives.get("max-age"))
    claimed = named(b"x-hafiza-user") or body.get("user") or body.get("safety_identifier") or None
    caller = Caller(
        tenant=key.tenant,
        security=key.security,
        user=user_for(key, claimed),
        ttl=_seconds("X-Hafiza-TTL", exchange.header(b"x-hafiza-ttl")),
        application=named(b"x-hafiza-application") or "default",
        domain=domain or "default",
        source_version=named(b"x-hafiza-source-version") or "1",
        # A hit is one text, with no probabilities.
        cache="off" if body.get("n") not in (None, 1) or body.get("logprobs") else reuse,
        recall=reach_for(key, settings.recall),
        bound=key.user is not None,
    )
    idempotency_key = exchange.header(b"idempotency-key")
    checked_names(idempotency_key=idempotency_key)
    return Ask(
        key=key,
        caller=caller,
        model=model,
        messages=messages,
        parameters=body,
        session=named(b"x-hafiza-session"),
        standalone=(exchange.header(b"x-hafiza-standalone") or "").lower() in ("true", "1"),
        idempotency_key=idempotency_key,
        max_age=max_age,
        only_cached="only-if-cached" in directives,
        shares=max_age != 0 and strictest(reuse, settings.cache, policy.cache) != "off",
    )


def _directives(cache_control: str | None) -> dict[str, str]:
    pairs = (part.partition("=") for part in (cache_control or "").lower().split(","))
    return {name.strip(): value.strip(' "') for name, _, value in pairs}


def _seconds(what: str, text: str | None) -> float | None:
    if text is None:
        return None
    if not (text.isascii() and text.replace(".", "", 1).isdigit()):
        raise InvalidInput(f"{what} must be a number of seconds, not {text!r:.40}")
    return float(text)
