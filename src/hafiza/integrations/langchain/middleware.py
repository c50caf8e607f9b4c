"""Memory and the cache for `create_agent`. One run of the agent is one turn."""

from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, cast
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import Runtime

from hafiza.aio import AsyncMemory, blocking
from hafiza.core.bounded import BoundedDict
from hafiza.core.json import digest
from hafiza.core.messages import Message, sendable
from hafiza.core.threads import in_thread
from hafiza.errors import InvalidInput
from hafiza.integrations.langchain import runs
from hafiza.integrations.langchain.identity import named, with_owner
from hafiza.integrations.langchain.messages import from_langchain, logged_id, to_langchain, without_thinking
from hafiza.memory import Memory
from hafiza.models.blocking import BlockingModel
from hafiza.models.langchain import LangChainModel, is_reusable
from hafiza.protocols.completion import Completion, Usage
from hafiza.session import Session
from hafiza.turn.state import Turn

Request = ModelRequest[Any]
Response = ModelResponse[Any]

# The names of the agent's own model call, which is the handler of the last middleware only.
_MODEL_CALLS = ("_execute_model_sync", "_execute_model_async")


class _State(AgentState[Any]):
    hafiza_run: NotRequired[Annotated[runs.Run, PrivateStateAttr]]


@dataclass(slots=True)
class _Call:
    """A run's latest model call, with the run's messages as it was given them and then as it left them."""

    turn: Turn
    messages: list[Message]
    stale: int
    """How many of the run's messages were written under a prompt that has since been changed."""
    answer: Completion | None = None
    is_reusable: bool = False


class _AgentModel(BlockingModel):
    """The agent's model, for the calls that Hafiza makes by itself: a summary, or an answer for everyone."""

    def __init__(self, model: LangChainModel, request: Request) -> None:
        self.name, self.identity = model.name, model.identity
        self._model, self._settings = model, request.model_settings
        self.own_parameters = [*model.own_parameters, request.model_settings]

    def _reply(
        self, messages: Sequence[Message], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        tools = {name: parameters[name] for name in ("tools", "tool_choice") if name in parameters}
        return self._model.generate(messages, self._settings | tools, stream=stream)


class HafizaMiddleware(AgentMiddleware[_State, Any, Any]):
    """List it last. `options` are those of `Memory.session`.

    A run names its session, user and tenant in its context or config, unless `identify` is given: that takes
    the `Runtime`, and returns `session_id` with any options.
    """

    state_schema = _State

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        session_id: str | None = None,
        *,
        identify: Callable[[Runtime[Any]], Mapping[str, Any]] | None = None,
        budget: int | None = None,
        standalone: bool = False,
        **options: Any,
    ) -> None:
        self._memory = blocking(memory)
        # Wrong options are refused now, and not by the first run.
        self._memory.session("any" if session_id is None else session_id, **options)
        self._session_id, self._identify, self._options = session_id, identify, options
        self._budget, self._standalone = budget, standalone
        # A failed run never says so, hence the bound. A run that outlives its place is logged all the same.
        self._calls: BoundedDict[str, _Call] = BoundedDict(1024)
        self._unnamed_models: BoundedDict[int, LangChainModel] = BoundedDict(64)

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        messages = runs.after(runs.spoken(state["messages"]), state.get("hafiza_run"))
        if not messages:
            raise InvalidInput("the run has no message that is new to its session")
        return {
            "hafiza_run": runs.Run(key=uuid4().hex, first=messages[0].id, last=messages[-1].id, logged=False)
        }

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        call, fitted = self._prepare(request, handler)
        return _noted(call, None if call.turn.hit else handler(fitted))

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        run = state.get("hafiza_run")
        if run is None or run["logged"]:  # an earlier middleware ended the run before it began here
            return None
        call = self._calls.pop(run["key"])
        own = runs.since(runs.spoken(state["messages"]), run)
        messages, given = from_langchain(own), runs.split(own, run)
        if len(messages) < 2 or messages[-1]["role"] == "user":
            return None
        if call and call.answer and call.messages == messages:
            self._memory.commit(call.turn, call.answer, tools_ran=False, keep=call.is_reusable)
        else:  # it did not end on the model's own words
            session = self._session(runtime)
            # A run that is resumed from its last checkpoint may have been logged already.
            if call or list(map(logged_id, session.messages(last=1))) != [logged_id(messages[-1])]:
                session.record(messages[given:], question=messages[:given], ends=call.turn if call else None)
        return {"hafiza_run": {**run, "last": logged_id(messages[-1]), "logged": True}}

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        call, fitted = await in_thread(self._prepare, request, handler)
        return _noted(call, None if call.turn.hit else await handler(fitted))

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await in_thread(self.after_agent, state, runtime)

    def _session(self, runtime: Runtime[Any], **overrides: Any) -> Session:
        if self._identify:
            options = {"session_id": self._session_id, **self._options, **self._identify(runtime)}
            id = options.pop("session_id")
        else:
            options = with_owner(self._options)
            id = named("session_id") or self._session_id or named("thread_id")
        if id is None:
            raise InvalidInput(
                "the run names no session: give session_id or thread_id in its context or config"
            )
        return self._memory.session(id, **options | overrides)

    def _model(self, given: BaseChatModel) -> LangChainModel:
        """A model without a name gets a random identity, which must last for its answers to be found."""
        model = self._unnamed_models.get(id(given)) or LangChainModel(given, None)
        if not model.is_named:
            self._unnamed_models.put(id(given), model)
        return model

    def _prepare(self, request: Request, handler: object) -> tuple[_Call, Request]:
        state = cast(_State, request.state)
        run, held = state["hafiza_run"], state["messages"]
        older = {message.id for message in held[: runs.position(held, run["first"]) or 0]}
        own = [message for message in runs.spoken(request.messages) if message.id not in older]
        instructions = {
            str(message.text): message
            for message in (request.system_message, *request.messages)
            if isinstance(message, SystemMessage)
        }
        # A later middleware could change the request after its fingerprint is taken; and a hit is only text.
        reusable = getattr(handler, "__name__", None) in _MODEL_CALLS and request.response_format is None
        session = self._session(request.runtime, **({} if reusable else {"cache": "off"}))
        messages, given = from_langchain(own), runs.split(own, run)
        turn = session.prepare(
            messages[:given],
            steps=messages[given:],
            system="\n\n".join(instructions) if instructions else None,
            budget=self._budget,
            standalone=self._standalone,
            parameters=_parameters(request),
            model=_AgentModel(self._model(request.model), request),
        )
        previous = self._calls.get(run["key"])
        if previous:
            turn.continues(previous.turn)
        before = previous.turn.context.messages if previous else []
        stale = previous.stale if previous else 0
        call = _Call(turn, messages, stale if turn.context.messages[: len(before)] == before else len(own))
        self._calls.put(run["key"], call)
        own[: call.stale] = map(without_thinking, own[: call.stale])

        # The run's own messages go as they came, thinking and signatures too, unless they were changed.
        originals = {digest(sendable(logged)): message for logged, message in zip(messages, own, strict=True)}
        prompt: list[AnyMessage] = []
        for part in turn.context.parts:
            if part.name == "system" and instructions:
                prompt += instructions.values()
            else:
                kept = originals if part.name == "question" else {}
                prompt += [kept.get(digest(sent)) or to_langchain([sent])[0] for sent in part.messages]
        system = prompt.pop(0) if prompt and isinstance(prompt[0], SystemMessage) else None
        return call, request.override(system_message=cast(SystemMessage | None, system), messages=prompt)


def _noted(call: _Call, response: Response | None) -> Response:
    """The model's response, or the cache's in its place, with what `after_agent` needs to commit it."""
    if hit := call.turn.hit:
        source = {"source": hit.kind, "id": hit.id, "sources": hit.sources}
        metadata = {"finish_reason": "stop", "hafiza": source}
        response = ModelResponse([AIMessage(hit.answer, response_metadata=metadata)])
    assert response is not None
    match response.result:
        case [AIMessage() as reply]:
            reply.id = reply.id or str(uuid4())
            used, (message,) = reply.usage_metadata, from_langchain([reply])
            usage = Usage(used["input_tokens"], used["output_tokens"]) if used else None
            call.is_reusable = is_reusable(reply)
            call.messages, call.answer = [*call.messages, message], Completion(message, usage=usage)
    return response


def _parameters(request: Request) -> dict[str, Any]:
    """What shapes the answer or fills the budget, besides the model and the messages."""
    format = request.response_format
    specs = ToolStrategy(format.schema).schema_specs if format else []
    parameters = {
        "tools": [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools],
        "response_format": [
            {
                "type": "function",
                "function": {
                    "name": spec.name,
                    "description": spec.description,
                    "parameters": spec.json_schema,
                },
            }
            for spec in specs
        ],
        "tool_choice": request.tool_choice,
        "settings": request.model_settings and repr(request.model_settings),
    }
    return {name: value for name, value in parameters.items() if value}
