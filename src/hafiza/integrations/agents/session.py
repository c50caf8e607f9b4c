"""The SDK's `Session` protocol, and the input filter that goes with it."""

from contextvars import ContextVar
from typing import Any, cast

from agents import (
    AgentOutputSchema,
    AgentOutputSchemaBase,
    Handoff,
    Model,
    MultiProvider,
    RunContextWrapper,
    SessionSettings,
    TResponseInputItem,
    handoff,
)
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit
from agents.run import CallModelData, ModelInputData

from hafiza.aio import AsyncMemory, blocking, reads_at_once
from hafiza.core.limits import checked_count
from hafiza.core.messages import Message
from hafiza.core.threads import finish_in_thread, in_thread, start_in_thread
from hafiza.errors import NotFound
from hafiza.integrations.agents.model import HafizaModel
from hafiza.integrations.agents.turns import Fitted, definitions, fit
from hafiza.memory import Memory
from hafiza.models.protocols import ChatModel
from hafiza.protocols.completion import Completion, citations_field, is_whole_answer
from hafiza.protocols.items import ITEM, Item, as_items, as_message
from hafiza.protocols.reasoning import answer_text
from hafiza.turn.state import Turn

# A run reads its session before it calls a model. An agent may hold the model of some other session.
_last_read: ContextVar[tuple[str, str, str | None] | None] = ContextVar("hafiza_session", default=None)


class HafizaSession:
    """Pass it to `Runner.run` as `session`. `options` are those of `Memory.session`."""

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        session_id: str,
        *,
        budget: int | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.session_id = session_id
        self.session_settings: SessionSettings | None = coerce_session_settings(session_settings or {})
        self._memory = blocking(memory)
        self._session = self._memory.session(session_id, **options)
        self._uncached = self._memory.session(session_id, **{**options, "cache": "off"})
        self._budget = None if budget is None else checked_count("budget", budget, least=1)
        self._fitted: Fitted | None = None
        self._answer: Completion | None = None
        self._name = self._session.tenant, session_id, self._session.user
        self._has_question = False

    def model(self, model: Model | str) -> Model:
        """The model with this session's turn around it: all that `input_filter` does, and the cache."""
        wrapped = MultiProvider().get_model(model) if isinstance(model, str) else model
        return HafizaModel(wrapped, self._prepare, self._answered)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The latest `limit` items, oldest first; by default as many as `session_settings` allows."""
        _last_read.set(self._name)
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None and limit <= 0:
            return []
        read = self._session.messages
        messages = read(limit) if reads_at_once(self._memory, limit) else await start_in_thread(read, limit)
        items: list[Item] = []
        for message in messages:
            items += (message[ITEM],) if ITEM in message else as_items(message)
        return cast(list[TResponseInputItem], items if limit is None else items[-limit:])

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """All or none. A caller that is cancelled waits until the write has settled."""
        await finish_in_thread(self._add, [as_message(cast(Item, item)) for item in items])

    async def pop_item(self) -> TResponseInputItem | None:
        return cast(TResponseInputItem | None, await finish_in_thread(self._pop))

    async def clear_session(self) -> None:
        """Remove the session with its summaries and index."""
        self._has_question = False
        await finish_in_thread(self._session.delete)

    async def input_filter(self, data: CallModelData[Any]) -> ModelInputData:
        """A `call_model_input_filter` that applies advisors, the budget, summary and recall."""
        given, agent = data.model_data, data.agent
        if not given.input or isinstance(agent.model, HafizaModel):
            return given
        output = agent.output_type
        if not isinstance(output, AgentOutputSchemaBase | None):
            output = AgentOutputSchema(output, strict_json_schema=False)
        parameters = definitions(
            await agent.get_all_tools(RunContextWrapper(data.context)),
            [one if isinstance(one, Handoff) else handoff(one) for one in agent.handoffs],
            output,
        )
        items = cast(list[Item], given.input)
        self._answer, self._fitted = (
            None,
            await in_thread(
                fit,
                self._uncached,
                items,
                given.instructions,
                apart=self._is_anothers_run(),
                budget=self._budget,
                parameters=parameters,
            ),
        )
        return ModelInputData(cast(list[TResponseInputItem], self._fitted.items), given.instructions)

    async def _prepare(
        self, items: list[Item], instructions: str | None, parameters: dict[str, Any], model: ChatModel
    ) -> Fitted | None:
        """None for an input that the filter has fitted already."""
        self._answer = None
        if not items or (
            self._fitted and self._fitted.turn.caller.cache == "off" and self._fitted.items == items
        ):
            return None
        apart = self._is_anothers_run()
        session = self._uncached if apart or "response_format" in parameters else self._session
        self._fitted = await in_thread(
            fit,
            session,
            items,
            instructions,
            apart=apart,
            budget=self._budget,
            parameters=parameters,
            model=model,
        )
        return self._fitted

    def _is_anothers_run(self) -> bool:
        return _last_read.get() not in (None, self._name)

    def _answered(self, answer: Completion) -> None:
        self._answer = answer

    def _add(self, messages: list[Message]) -> None:
        if not messages:
            return
        if any(one["role"] == "user" for one in messages):
            self._has_question = messages[-1]["role"] == "user"
        elif self._has_question and not self._session.messages(1):
            raise NotFound("the session was removed during the run")
        # Only a run's input ends in a question, and that may repeat the history.
        if messages[-1]["role"] == "user" and any(one["role"] == "assistant" for one in messages):
            self._session.record([], question=messages)
        elif turn := self._turn_answered_by(messages[-1]):
            self._session.record(messages, answers=turn, usage=self._answer.usage if self._answer else None)
        elif self._memory.has_advisors or (self._fitted and messages[-1]["role"] == "assistant"):
            self._session.record(messages)
        else:
            self._session.append(*messages)

    def _turn_answered_by(self, message: Message) -> Turn | None:
        """The latest turn, if this is all of the model's answer to it, and no guardrail has changed it."""
        fitted, answer = self._fitted, self._answer
        if not (fitted and answer and is_whole_answer(answer)) or answer_text(answer.message) != answer_text(
            message
        ):
            return None
        self._fitted = None
        # A hit here is text alone.
        return None if citations_field(answer.message) else fitted.turn

    def _pop(self) -> Item | None:
        self._has_question = False
        if (message := self._session.pop()) is None:
            return None
        *others, item = as_items(message)
        self._session.append(*map(as_message, others))
        return item
