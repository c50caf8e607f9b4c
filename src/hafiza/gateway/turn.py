"""The blocking halves of a relayed request: `prepare` and `commit`, in the client's protocol."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from urllib.parse import quote

from hafiza.access.keyed import KeyedMemory
from hafiza.cache.verifier import asks_to_act, unfit_answer
from hafiza.core.messages import Message, encode, sendable, text_of
from hafiza.gateway import front_ends
from hafiza.gateway.http import Header
from hafiza.gateway.request import ChatRequest
from hafiza.gateway.responses import StoredResponses
from hafiza.models.endpoint import Endpoint
from hafiza.models.remote import RemoteModel
from hafiza.protocols.completion import Completion, citations_field
from hafiza.protocols.events import Object, encoded
from hafiza.protocols.reasoning import after_refusal, answer_text
from hafiza.protocols.responses import RESPONSES
from hafiza.turn.dependence import asker
from hafiza.turn.state import Turn

# Proxies refuse a response whose headers pass 4 or 8 KB.
_LONGEST_HEADER = 2000


class RelayedTurn:
    """Making one prepares the turn. `ready` is its response, already logged, if no model need be asked."""

    def __init__(
        self,
        memory: KeyedMemory,
        request: ChatRequest,
        endpoint: Endpoint,
        responses: StoredResponses,
        *,
        has_advisors: bool,
    ) -> None:
        self._memory, self._has_advisors, codec = memory, has_advisors, request.codec
        self._chain = responses.open(memory, request) if codec is RESPONSES else None
        request = self._chain.request if self._chain else request
        self._parsed = codec.parse(request.body)
        if request.session is not None and (request.is_task or _is_task(self._parsed.messages)):
            request = replace(
                request, session=None, is_task=True, caller=replace(request.caller, cache="off")
            )
        self.request = request
        self._model = RemoteModel(request.body["model"], endpoint, codec, request.betas)
        self.turn = self._prepare(refresh=request.max_age == 0)
        if (answer := self.turn.ready) and citations_field(answer.message) not in (
            None,
            codec.citations_field,
        ):
            self.turn = self._prepare(refresh=True)
        self.id = codec.fresh_id()
        self.ready: Object | None = None
        self.upstream_body = b""
        self.sharing_key: Hashable | None = None
        if answer := self.turn.ready:
            message = sendable(memory.commit(self.turn).message if self.turn.hit else answer.message)
            self.ready = codec.response(replace(answer, message=message), request.body, self.id)
            self.ready |= self.stamp(shared=False)
            self._remember(self.ready, message)
        else:
            self.upstream_body = self._body(self.turn.context.messages)
            self.sharing_key = self._sharing_key()

    @property
    def has_commit(self) -> bool:
        """Whether anything will be done with the answer."""
        kept = self._chain and self._chain.is_kept
        return bool(
            self.request.session is not None or self.turn.miss is not None or kept or self._has_advisors
        )

    def commit(self, answer: Completion, response: Object, *, keep: bool) -> Object:
        """Log the answer. Returns its response, as the advisors have left it."""
        before, limit = dict(answer.message), self.request.body.get("max_output_tokens")
        # llama-server calls a response completed even when the limit has cut it off.
        if isinstance(limit, int) and answer.usage and answer.usage.completion_tokens >= limit:
            answer = replace(answer, finish_reason="length")
        message = sendable(self._memory.commit(self.turn, answer, keep=keep, tools_ran=False).message)
        if message != sendable(before):
            response = self.request.codec.with_message(response | self.stamp(shared=False), message)
        self._remember(response, message)
        return response

    def second_try(self, status: int, error: str) -> bytes | None:
        """Another body, if the upstream may have refused reasoning in a prompt that Hafiza built."""
        sent = self.turn.context.messages
        # Passages of an earlier turn, which the client does not resend, were part of what was signed.
        built = not self._is_as_asked(sent) or self.request.passages or (self._chain and self._chain.previous)
        bare = after_refusal(sent, status, error) if built else None
        return self._body(bare) if bare else None

    def stamp(self, *, shared: bool) -> Object:
        """The fields that this request's response has in place of the upstream's."""
        if self._chain and self._chain.is_kept:
            return {"id": self.id, "previous_response_id": self._chain.previous}
        return {"id": self.id} if shared else {}

    def outcome(self, *, shared: bool = False) -> tuple[str, list[Header]]:
        """What the cache did, and the headers that say so."""
        hit, miss, caller = self.turn.hit, self.turn.miss, self.request.caller
        cache = hit.kind if hit else "bypass" if miss is None else "miss"
        reasons = {"shared": shared, "repeated": self.ready and not hit, "task": self.request.is_task}
        values = {
            "cache": cache,
            "id": hit and hit.id,
            "reason": next(
                (word for word, holds in reasons.items() if holds), None if miss is None else miss.rule
            ),
            "sources": _listed(hit.sources if hit else self.turn.context.sources),
            "recall": self._memory.withholds_recall(caller, self.request.session) and "withheld",
        }
        return cache, [
            (f"x-hafiza-{name}".encode(), str(value).encode()) for name, value in values.items() if value
        ]

    def repeats(self, other: "RelayedTurn") -> bool:
        """Whether nothing tells its asker from the other's."""
        return other is self or (self.request.caller, asker(self.turn.request)) == (
            other.request.caller,
            asker(other.turn.request),
        )

    def may_share(self, answer: Completion) -> bool:
        """Whether an answer that was made for another request could have been kept for this one."""
        supplied = "\n".join(map(text_of, self.turn.context.messages))
        return not unfit_answer(self._question, answer_text(answer.message), supplied)

    @property
    def _question(self) -> str:
        return text_of(self.turn.messages[-1])

    def _prepare(self, *, refresh: bool) -> Turn:
        request = self.request
        return self._memory.prepare(
            self._parsed.messages,
            request.caller,
            session=request.session,
            parameters=self._parsed.parameters,
            model=self._model,
            standalone=request.standalone,
            refresh=refresh,
            max_age=None if refresh else request.max_age,
            only_if_cached=request.only_cached,
            idempotency_key=request.idempotency_key,
            passages=request.passages,
        )

    def _sharing_key(self) -> Hashable | None:
        """Equal for requests that one call may answer: repeats in a session, and what could be a hit."""
        request, caller, miss = self.request, self.request.caller, self.turn.miss
        if request.max_age == 0 or caller.cache == "off" or self.turn.place.again:
            return None
        call = self._model.identity, request.codec.path, hashlib.sha256(self.upstream_body).digest()
        if miss is None or miss.rule == "shadow" or asks_to_act(self._question):
            return None if request.session is None else (caller, request.session, call)
        nobody = replace(caller, user=None, identifiers=(), bound=False, claimed=False, rights=None)
        audience = nobody if caller.security else (caller, asker(self.turn.request))
        # The epoch keeps a request that follows an invalidation from an answer that began before it.
        return audience, call, miss.key, miss.epoch

    def _is_as_asked(self, messages: Sequence[Message]) -> bool:
        return self.request.session is None and messages == self._parsed.messages

    def _body(self, messages: Sequence[Message]) -> bytes:
        """A request that Hafiza has no reason to change goes as it came."""
        request, parameters = self.request, self.turn.parameters
        if self._is_as_asked(messages) and parameters == self._parsed.parameters:
            return encoded(request.body)
        return encoded(request.codec.render(request.body["model"], messages, parameters, request.body))

    def _remember(self, response: Object, message: Message) -> None:
        # A front end's task quotes the chat, and a copy of it would outlast the session.
        if self._chain and not self.request.is_task:
            self._chain.add(self.id, response, message, self.turn, soon=self.ready is not None)


def _is_task(messages: list[Message]) -> bool:
    for message in messages[:2]:
        encode(message)
    return front_ends.is_task(messages)


def _listed(sources: Sequence[str]) -> str:
    """Percent-encoded, since a name may hold anything. As many as fit."""
    listed = ", ".join(quote(name, safe="/:", errors="surrogatepass") for name in sources)
    return listed if len(listed) <= _LONGEST_HEADER else listed[: _LONGEST_HEADER + 2].rpartition(", ")[0]
