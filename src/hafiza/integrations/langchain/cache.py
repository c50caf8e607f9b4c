"""The governed cache behind LangChain's `BaseCache`. What it reads back is only ever plain data."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation

from hafiza.aio import AsyncMemory, blocking
from hafiza.cache.policy import unfit_to_keep
from hafiza.cache.results import Hit
from hafiza.core.json import check_json, digest, dumps, from_bytes, loads, to_bytes, without
from hafiza.core.limits import checked_seconds
from hafiza.errors import InvalidInput
from hafiza.integrations.langchain.identity import named, with_owner
from hafiza.memory import Memory
from hafiza.models.langchain import finish_reason, is_reusable
from hafiza.sessions.caller import Caller
from hafiza.settings import Reuse
from hafiza.stores.protocols.cache import Scope
from hafiza.turn.dependence import describes_hosted_tools

_MODEL_NAME = re.compile(r"""["']model(?:_name|_id)?["'][:,] ["']([\w./:@-]{1,200})["']""")
# Opens an answer that is more than one text. Others are stored as they read, for the console and the judge.
_SEVERAL = "generations:"
_NOT_SENT = ("id", "response_metadata", "usage_metadata")


class _Serialised(msgspec.Struct):
    """A message as `langchain_core.load.dumps` writes it. The class that it names is never looked up."""

    lc: int
    kwargs: dict[str, Any]


class HafizaCache(BaseCache):
    """Pass it to a model as `cache=`, or to `set_llm_cache`. `ttl` is an answer's lifetime in seconds."""

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        tenant: str | None = None,
        user: str | None = None,
        security: str | None = None,
        application: str = "default",
        domain: str = "default",
        source_version: str = "1",
        cache: Reuse = "semantic",
        ttl: float | None = None,
    ) -> None:
        self._memory = blocking(memory)
        self._owner = {"tenant": tenant, "user": user}
        self._scope: dict[str, Any] = {
            "security": security,
            "application": application,
            "domain": domain,
            "source_version": source_version,
        }
        self._reuse = Caller(
            tenant="default" if tenant is None else tenant, user=user, cache=cache, **self._scope
        ).cache
        self._ttl = None if ttl is None else checked_seconds("ttl", ttl)
        self._tag = f"langchain:{digest(self._owner, self._scope)}"

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        request, is_chat = self._request(prompt, llm_string)
        hit = self._memory.cache.lookup(**request) if request else None
        if not isinstance(hit, Hit):
            return None
        stored = [(hit.answer, None)]
        if hit.answer.startswith(_SEVERAL):
            stored = loads(to_bytes(hit.answer.removeprefix(_SEVERAL)))
        if not is_chat:
            return [Generation(text=text, generation_info=info) for text, info in stored]
        metadata = {"finish_reason": "stop", "hafiza": {"source": hit.kind, "id": hit.id}}
        return [ChatGeneration(message=AIMessage(text, response_metadata=metadata)) for text, _ in stored]

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        request, is_chat = self._request(prompt, llm_string)
        if not (request and return_val and all(_is_fit(request["question"], one) for one in return_val)):
            return
        stored = [(one.text, None if is_chat else _plain(one.generation_info)) for one in return_val]
        answer, info = stored[0]
        if len(stored) > 1 or info is not None or answer.startswith(_SEVERAL):
            answer = _SEVERAL + from_bytes(dumps([(str(text), info) for text, info in stored]))
        self._memory.cache.store(answer=str(answer), ttl=self._ttl, tags=[self._tag], **request)

    def clear(self, **kwargs: Any) -> None:
        """Withdraw what a cache with these options stored. Takes the selectors of `invalidate`."""
        tenant = self._owner["tenant"] or kwargs.get("tenant")
        for name in [tenant] if tenant else self._memory.tenants():
            self._memory.cache.invalidate(**{**kwargs, "tenant": name, "tag": self._tag})

    def _request(self, prompt: str, llm_string: str) -> tuple[dict[str, Any] | None, bool]:
        """The arguments of `lookup` and `store`, or None to bypass the cache; and whether this is a chat."""
        messages = _messages(prompt)
        # In a bare prompt the question cannot be told from its template, which would swamp it.
        question, reuse, rest = prompt, "off" if self._reuse == "off" else "exact", None
        if messages:
            asked = messages[-1]
            if asked.get("type") != "human" and asked.get("role") != "user":
                return None, True
            if (text := _text(asked.get("content"))) is None:
                question = f"(a message with attachments, {digest(asked)})"
            else:
                question, reuse, messages[-1] = text, self._reuse, {**asked, "content": None}
            rest = digest(messages)
        owner, name = with_owner(self._owner), _MODEL_NAME.search(llm_string)
        if describes_hosted_tools(llm_string, name[1] if name else ""):
            return None, bool(messages)
        session = None if owner["user"] else named("session_id", "thread_id")
        scope = Scope(
            tenant=owner["tenant"] or "default", model=name[1] if name else "langchain", **self._scope
        )
        context = [self._tag, digest(llm_string), rest]
        request = {
            "question": question,
            "scope": scope,
            "context": context,
            "user": owner["user"],
            "asker": session and digest(session),
            "cache": reuse,
        }
        return request, bool(messages)


def _messages(prompt: str) -> list[dict[str, Any]]:
    """The messages of a chat model's prompt; none for a completion model's, which is any text."""
    try:
        serialised = msgspec.convert(loads(to_bytes(prompt)), list[_Serialised])
    except (ValueError, RecursionError):
        return []
    return [without(one.kwargs, *_NOT_SENT) for one in serialised]


def _text(content: object) -> str | None:
    match content:
        case str(text) | [str(text)]:
            return text
        case [{"type": "text", "text": str(text), **rest}] if not rest:
            return text
    return None


def _is_fit(question: str, generation: Generation) -> bool:
    message = getattr(generation, "message", None)
    return (
        finish_reason(generation.generation_info or {}) in (None, "stop")
        and (message is None or (isinstance(message, AIMessage) and is_reusable(message)))
        and unfit_to_keep(question, generation.text) is None
    )


def _plain(info: dict[str, Any] | None) -> dict[str, Any] | None:
    try:
        check_json(info, "generation_info")
    except InvalidInput:  # a provider's own objects are left out, and never pickled
        return None
    return info
