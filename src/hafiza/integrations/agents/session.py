"""The SDK's `Session` protocol, and the input filter that goes with it."""

from collections.abc import Sequence
from typing import Any, cast

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    RunContextWrapper,
    SessionSettings,
    TResponseInputItem,
    handoff,
)
from agents.memory import await_session_mutation
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit
from agents.run import CallModelData, ModelInputData

from hafiza.aio import AsyncMemory, in_thread
from hafiza.core.limits import MAX_COUNT, checked_count
from hafiza.core.messages import sendable
from hafiza.integrations.agents.fitting import fitted, questions
from hafiza.integrations.agents.items import Item, as_items, as_message, is_message, readable
from hafiza.integrations.either import blocking
from hafiza.memory import Memory
from hafiza.sessions.budget import Part
from hafiza.text.tokens import REPLY_OVERHEAD, tokenizer_for

# How far back the input is compared with the log, to tell that they are the same conversation.
_COMPARED = 32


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
        self._session = blocking(memory).session(session_id, **options)
        self._budget = memory.settings.budget if budget is None else checked_count("budget", budget, least=1)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The latest `limit` items, oldest first; by default as many as `session_settings` allows."""
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None and limit <= 0:
            return []
        messages = await in_thread(self._session.messages, limit)
        items = [item for message in messages for item in as_items(message)]
        return cast(list[TResponseInputItem], items if limit is None else items[-limit:])

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """All or none. A caller that is cancelled waits until the write has settled."""
        messages = [as_message(cast(Item, item)) for item in items]
        await await_session_mutation(in_thread(self._session.append, *messages))

    async def pop_item(self) -> TResponseInputItem | None:
        return cast(TResponseInputItem | None, await await_session_mutation(in_thread(self._pop)))

    async def clear_session(self) -> None:
        """Remove the session with its summaries and index."""
        await await_session_mutation(in_thread(self._session.delete))

    async def input_filter(self, data: CallModelData[Any]) -> ModelInputData:
        """A `call_model_input_filter` that applies the budget, summary and recall. It stores nothing."""
        given, model = data.model_data, data.agent.model
        if not given.input:
            return given
        items = await in_thread(
            self._fit,
            cast(list[Item], given.input),
            given.instructions or "",
            await _definitions(data.agent, data.context),
            str(getattr(model, "model", model)),
        )
        return ModelInputData(cast(list[TResponseInputItem], items), given.instructions)

    def _pop(self) -> Item | None:
        if (message := self._session.pop()) is None:
            return None
        *others, item = as_items(message)
        self._session.append(*map(as_message, others))
        return item

    def _fit(self, items: list[Item], instructions: str, tools: list[Item], model: str) -> list[Item]:
        tokenizer = tokenizer_for(model)
        fixed = tokenizer.message({"content": instructions}) + tokenizer.definitions({"tools": tools})
        room = self._budget - fixed - REPLY_OVERHEAD
        fit = fitted(items, self._parts(items, instructions, tools, self._budget), room, tokenizer)
        if fit.crowded:
            parts = self._parts(items, instructions, tools, self._budget - fit.crowded)
            fit = fitted(items, parts, room, tokenizer)
        return fit.items

    def _parts(self, items: list[Item], instructions: str, tools: list[Item], budget: int) -> Sequence[Part]:
        """The session's context, or nothing for an input that does not go on from the session's history.

        An agent that runs as a tool inherits this filter, and a handoff may hide the history on purpose.
        """
        if not (asked := questions(items)):
            return ()
        start, question = asked[-1], readable(items[asked[-1]])
        current = len(items) - start
        page = self._session.page(before=MAX_COUNT, limit=current + _COMPARED)
        log = [sendable(one.message) for one in page]
        earlier = [readable(item) for item in items[max(start - _COMPARED, 0) : start] if is_message(item)]
        is_opening = not log or log[0] == question
        if not is_opening and not any(message in log for message in earlier):
            return ()
        # The SDK logs a run as it goes, and a summary made meanwhile may already cover the question.
        seq = next((one.seq for one in page[-current:] if sendable(one.message) == question), None)
        return self._session.context(question, instructions, budget, tools=tools, before=seq).parts


async def _definitions(agent: Agent[Any], context: object) -> list[Item]:
    """What the provider writes into the prompt for the agent's tools, handoffs and output type."""
    handoffs = [one if isinstance(one, Handoff) else handoff(one) for one in agent.handoffs]
    functions = [(one.tool_name, one.tool_description, one.input_json_schema) for one in handoffs]
    for tool in await agent.get_all_tools(RunContextWrapper(context)):
        schema = tool.params_json_schema if isinstance(tool, FunctionTool) else {}
        functions.append((tool.name, getattr(tool, "description", ""), schema))
    if (output := agent.output_type) is not None:
        if not isinstance(output, AgentOutputSchemaBase):
            output = AgentOutputSchema(output, strict_json_schema=False)
        if not output.is_plain_text():
            functions.append((output.name(), "", output.json_schema()))
    return [
        {
            "type": "function",
            "function": {"name": name, "description": about, "parameters": schema, "strict": True},
        }
        for name, about, schema in functions
    ]
