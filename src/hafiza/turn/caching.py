"""The cache's part in a turn: what is looked up, and what is kept."""

from collections.abc import Callable
from typing import Any

from hafiza.cache.cache import Cache, new_id
from hafiza.cache.results import Hit
from hafiza.core.background import log
from hafiza.core.json import digest
from hafiza.core.messages import Message, sendable, text_of
from hafiza.errors import StoreError
from hafiza.models.protocols import Completion
from hafiza.sessions.template import Template
from hafiza.stores.protocols.cache import Scope
from hafiza.turn.state import CacheRequest, Turn

# Every other request field, known or not, is taken to shape the answer.
_TRANSPORT = frozenset(
    [
        "stream",
        "stream_options",
        "metadata",
        "store",
        "service_tier",
        "prompt_cache_key",
        "prompt_cache_retention",
        "prompt_cache_options",
        "user",
        "safety_identifier",
    ]
)


def cache_request(turn: Turn, template: Template) -> CacheRequest | None:
    """None when the turn does not end in a question, or depends on more than could ever be repeated."""
    caller, history = turn.caller, turn.history
    if (
        caller.cache == "off"
        or turn.model is None
        or not turn.messages
        or turn.messages[-1]["role"] != "user"
    ):
        return None
    remembers = turn.session is not None and not turn.standalone
    if remembers and (not history.is_whole or (caller.recall == "user" and caller.user)):
        return None
    *earlier, asked = map(sendable, turn.messages)
    content = asked.get("content")
    parts = [part for part in content if part.keys() != {"type", "text"}] if isinstance(content, list) else []
    context: dict[str, Any] = {
        "earlier": [*(sendable(item.message) for item in history.recent), *earlier],
        "parameters": {
            name: _canonical(value) for name, value in turn.parameters.items() if name not in _TRANSPORT
        },
        "fields": {name: value for name, value in asked.items() if name not in ("role", "content")},
        "parts": content if parts else None,
        "documents": turn.documents_version,
    }
    if turn.session is not None:
        context["system"] = history.system or template.system if turn.system is None else turn.system
        context["budget"] = turn.budget if context["earlier"] or turn.documents_version else None
    scope = Scope(
        tenant=caller.tenant,
        security=caller.security,
        application=caller.application,
        domain=caller.domain,
        model=_as_name(turn.model.name),
        endpoint=_as_name(turn.model.identity),
        template=template.name,
        template_version=template.version,
        source_version=caller.source_version,
    )
    fingerprint = {"turn": digest({name: value for name, value in context.items() if value})}
    return CacheRequest(text_of(asked), scope, fingerprint, "exact" if parts else caller.cache)


def _canonical(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_name(text: str) -> str:
    return text if 0 < len(text) <= 200 and text.isprintable() else digest(text)


def is_complete(answer: Completion) -> bool:
    """Whether the answer is text alone, which is all that a hit gives back, and the model finished it."""
    message: Message = answer.message
    beside_text = any(
        message.get(name) for name in ("tool_calls", "function_call", "refusal", "audio", "annotations")
    )
    content = message.get("content")
    only_text = isinstance(content, str) or all(part.get("type") == "text" for part in content or ())
    return answer.finish_reason == "stop" and only_text and not beside_text


class CacheAdvisor:
    def __init__(self, cache: Callable[[], Cache], template: Template) -> None:
        self._cache = cache
        self._template = template

    def before(self, turn: Turn) -> None:
        request = turn.cache_request = cache_request(turn, self._template)
        if request is None:
            return
        result = self._cache().lookup(
            request.question,
            request.scope,
            context=request.context,
            user=turn.caller.user,
            cache=request.reuse,
            session=turn.session.id if turn.session else None,
            refresh=turn.refresh,
        )
        if isinstance(result, Hit):
            turn.hit, turn.entry = result, result.entry
        elif result.rule == "off":
            turn.cache_request = None
        else:
            turn.miss, turn.entry = result, new_id()

    def after(self, turn: Turn) -> None:
        request, entry = turn.cache_request, turn.entry
        if request is None or entry is None or turn.hit:
            return
        turn.entry = None
        if not turn.keep or not is_complete(turn.answer) or (turn.appended and turn.appended.repeated):
            return
        try:
            turn.entry = self._cache().store(
                request.question,
                text_of(turn.answer.message),
                request.scope,
                sources=turn.context.sources,
                context=request.context,
                user=turn.caller.user,
                miss=turn.miss,
                cache=request.reuse,
                tokens=turn.answer.usage.total_tokens if turn.answer.usage else None,
                origin=(entry, turn.appended) if turn.appended else None,
            )
        except StoreError as error:  # the turn is logged, and its reply is owed
            log.warning("an answer was not cached: %s", error)
