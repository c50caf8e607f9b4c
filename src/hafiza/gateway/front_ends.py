"""What chat front ends and sign-in proxies add to a request: who is asking, and work of their own."""

import re
from collections.abc import Sequence
from functools import lru_cache

from hafiza.core.messages import INSTRUCTING_ROLES, Message, text_of
from hafiza.errors import InvalidInput
from hafiza.gateway.http import Exchange
from hafiza.settings import Settings

_OF_A_USER = re.compile(
    rb"(?:^|[-_])(?:(?:end)?user(?:name|id)?|email|customer|principal)(?![a-z]|[-_]agent)"
)
_OF_A_CHAT = re.compile(rb"(?:^|[-_])(?:chat|conversation|session|thread)[-_]?id$")
# A chat that has no id yet, that its user has made temporary, or that is a channel of several users.
_NO_CHAT = re.compile(
    r"(?:new|null|none|undefined|local|(?:local|temporary|channel):.*|\{\{.*\}\})?", re.IGNORECASE
)
# The default prompts of Open WebUI and LibreChat, by how they open.
_TASK = re.compile(
    r"""
    \#\#\#\ Task:\s+(?:
        Generate\ a\ concise.{0,40}\ title | Generate\ 1-3\ broad\ tags | Generate\ a\ detailed\ prompt\ for
        | Suggest\ 3-5\ relevant\ follow-up | You\ are\ an\ autocompletion\ system
        | Analyze\ the\ chat\ history\ to\ determine\ the\ necessity
    )
    | Available\ Tools:(?s:.*?)Your\ task\ is\ to\ choose\ and\ return\ the\ correct\ tool
    | Your\ task\ is\ to\ reflect\ the\ speaker's\ likely\ facial\ expression
    | You\ have\ been\ provided\ with\ a\ set\ of\ responses\ from\ various\ models
    | Provide\ a\ concise,\ 5-word-or-less\ title\ for\ the\ conversation
    | Analyze\ this\ conversation\ and\ provide:\s+1\.\ The\ detected\ language
    """,
    re.VERBOSE,
)


def user(exchange: Exchange, settings: Settings) -> str | None:
    """Raises `InvalidInput` for a placeholder, under which everyone would be one user."""
    name = _named(exchange, settings.user_header)
    if name and name.startswith("{{"):
        raise InvalidInput(f"{settings.user_header} holds a placeholder that was not filled in: {name!r:.60}")
    return name


def session(exchange: Exchange, settings: Settings) -> str | None:
    name = _named(exchange, settings.session_header)
    return None if name is None or _NO_CHAT.fullmatch(name) else name


def identifiers(exchange: Exchange, user: str | None) -> list[str]:
    """The headers that tell users apart, beyond their name. With no user, those that tell chats apart."""
    found: dict[re.Pattern[bytes] | None, list[str]] = {_OF_A_USER: [], _OF_A_CHAT: []}
    for name in sorted(filter(_kind, exchange.headers)):
        if (value := exchange.name(name)) and value != user:
            found[_kind(name)].append(f"{name.decode('latin-1')}: {value}")
    return found[_OF_A_USER] or ([] if user else found[_OF_A_CHAT])


def is_task(messages: Sequence[Message]) -> bool:
    """Whether a request is a front end's own, for a title, tags or the like, and no turn of the chat."""
    if len(messages) > 2 or (len(messages) == 2 and messages[0].get("role") not in INSTRUCTING_ROLES):
        return False
    return any(_TASK.match(text_of(message)) for message in messages)


def _named(exchange: Exchange, header: str | None) -> str | None:
    return exchange.name(header.lower().encode()) if header else None


@lru_cache(1024)
def _kind(header: bytes) -> re.Pattern[bytes] | None:
    if header.startswith((b"x-hafiza-", b"sec-")):
        return None
    return next((kind for kind in (_OF_A_USER, _OF_A_CHAT) if kind.search(header)), None)
