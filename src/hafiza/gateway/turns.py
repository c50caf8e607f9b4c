"""The blocking halves of a chat request: the library's `prepare` and `commit`, with or without a session."""

import time

from hafiza.core.messages import Message, sendable
from hafiza.gateway.asking import Ask
from hafiza.gateway.conversation import Conversation
from hafiza.memory import Memory
from hafiza.models.protocols import ChatModel, Completion
from hafiza.session import Session
from hafiza.turn.state import Turn

# A parameter is part of the cache's fingerprint. This one is taken out again before the model sees it.
_CLAIMED = "hafiza: the user is only claimed"


class Pending:
    """A prepared request. `ready` is its answer, already logged, if the model need not be asked."""

    turn: Turn

    def __init__(self, memory: Memory, ask: Ask, model: ChatModel) -> None:
        self._memory, self._ask, self._model = memory, ask, model
        self._conversation = None
        self.ready: Message | None = None
        self.repeated = False
        if ask.session is not None:
            session = Session(memory.services, ask.session, ask.caller)
            self._conversation = Conversation(memory, session, ask.key, ask.messages, ask.idempotency_key)
            self.ready = self._conversation.earlier_answer()
        if self.ready:
            self.repeated = True
            return
        self.turn = self._prepare(refresh=ask.max_age == 0)
        if self._too_old():
            self.turn = self._prepare(refresh=True)
        if hit := self.turn.hit:
            self.ready = self.commit(Completion({"role": "assistant", "content": hit.answer}))

    @property
    def has_commit(self) -> bool:
        """Whether anything will be done with the answer."""
        return bool(self.turn.session or self.turn.cache_request or self._memory.services.advisors)

    def commit(self, answer: Completion) -> Message:
        """Returns the answer as the advisors have left it."""
        if self._conversation:
            reply = self._conversation.commit(self.turn, answer)
        else:
            reply = self._memory.commit(self.turn, answer)
        return sendable(reply.message) if reply else answer.message

    def _prepare(self, *, refresh: bool) -> Turn:
        ask, parameters = self._ask, self._ask.parameters
        if ask.claims_user:
            parameters = {**parameters, _CLAIMED: True}
        if self._conversation:
            turn = self._conversation.prepare(
                parameters=parameters, model=self._model, refresh=refresh, standalone=ask.standalone
            )
        else:
            turn = self._memory.prepare(
                ask.messages, ask.caller, parameters=parameters, model=self._model, refresh=refresh
            )
        turn.parameters.pop(_CLAIMED, None)
        return turn

    def _too_old(self) -> bool:
        hit, max_age = self.turn.hit, self._ask.max_age
        if hit is None or max_age is None:
            return False
        entries = self._memory.cache.entries(tenant=self._ask.key.tenant, id=hit.entry)
        return not entries or time.time() - entries[0].created > max_age
