"""An agent's model with Hafiza's turn around it, so that the cache can answer in its place."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Mapping, Sequence
from concurrent.futures import wait
from typing import Any, cast

from agents import Model, ModelResponse, ModelSettings, ModelTracing, Usage
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseCreatedEvent,
    ResponseOutputItemDoneEvent,
    ResponseOutputMessage,
    ResponseOutputText,
    ResponseTextDeltaEvent,
)

from hafiza.core.messages import Message, text_of
from hafiza.integrations.agents.turns import Fitted, definitions
from hafiza.models.blocking import BlockingModel
from hafiza.protocols.completion import Completion
from hafiza.protocols.completion import Usage as Tokens
from hafiza.protocols.items import Item, items_of, reply_of

_ARGUMENTS = (
    "system_instructions",
    "input",
    "model_settings",
    "tools",
    "output_schema",
    "handoffs",
    "tracing",
)
# With these the provider adds a history or a prompt that Hafiza cannot see.
_KEPT_BY_THE_PROVIDER = ("previous_response_id", "conversation_id", "prompt")
_LOOP_SECONDS = 2
_ENDS_WHOLE = re.compile(r"[.!?؟…)\]}»”\"`*|\U0001f300-\U0001faff]\s*$")


class HafizaModel(Model):
    """Made by `HafizaSession.model`."""

    def __init__(
        self,
        wrapped: Model,
        prepare: Callable[..., Awaitable[Fitted | None]],
        answered: Callable[[Completion], None],
    ) -> None:
        self._wrapped, self._prepare, self._answered = wrapped, prepare, answered
        self.model = getattr(wrapped, "model", None)

    async def get_response(self, *args: Any, **named: Any) -> ModelResponse:
        call = dict(zip(_ARGUMENTS, args, strict=False)) | named
        if hit := await self._begin(call):
            return ModelResponse([hit], Usage(), None)
        response = await self._wrapped.get_response(**call)
        self._answered(_completion(response.output, response.usage, call["model_settings"]))
        return response

    async def stream_response(self, *args: Any, **named: Any) -> AsyncIterator[Any]:
        call = dict(zip(_ARGUMENTS, args, strict=False)) | named
        if hit := await self._begin(call):
            for replayed in _events(hit, str(self.model)):
                yield replayed
            return
        async for event in self._wrapped.stream_response(**call):
            if event.type == "response.completed":
                self._answered(
                    _completion(event.response.output, event.response.usage, call["model_settings"])
                )
            yield event

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._wrapped.get_retry_advice(request)

    def get_live_input_mode(self) -> Any:
        return self._wrapped.get_live_input_mode()

    async def close(self) -> None:
        await self._wrapped.close()

    async def _begin(self, call: dict[str, Any]) -> ResponseOutputMessage | None:
        """Put the fitted prompt into the call. Returns the cache's answer, if it has one."""
        given = call["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if any(map(call.get, _KEPT_BY_THE_PROVIDER)):
            return None
        parameters = definitions(call["tools"], call["handoffs"], call["output_schema"])
        settings = call["model_settings"].to_json_dict()
        parameters |= {name: value for name, value in settings.items() if value is not None}
        fitted = await self._prepare(
            items, call["system_instructions"], parameters, _Blocking(self._wrapped, dict(call))
        )
        if fitted is None:
            return None
        call["input"] = fitted.items
        if (ready := fitted.turn.ready) is None:
            return None
        self._answered(ready)
        said = ResponseOutputText(type="output_text", text=text_of(ready.message), annotations=[])
        return ResponseOutputMessage(
            id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[said]
        )


class _Blocking(BlockingModel):
    """The agent's model, for the calls that Hafiza makes by itself: a summary, or an answer for everyone."""

    def __init__(self, model: Model, call: dict[str, Any]) -> None:
        self._model, self._call, self._runs_in = model, call, asyncio.get_running_loop()
        name = getattr(model, "model", None)
        endpoint = getattr(getattr(model, "_client", model), "base_url", None)
        self.name = name if isinstance(name, str) else type(model).__name__
        # A model that names none cannot be told from another, so it shares nothing.
        unnamed = vars(model).setdefault("_hafiza_id", secrets.token_hex(16)) if name is None else name
        self.identity = f"agents:{type(model).__name__}:{unnamed}@{endpoint}"

    def _reply(
        self, messages: Sequence[Message], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        call: dict[str, Any] = self._call | {
            "system_instructions": None,
            "input": items_of(messages),
            "tracing": ModelTracing.DISABLED,
        }
        if "tools" not in parameters:
            call |= {"tools": [], "handoffs": [], "output_schema": None, "model_settings": ModelSettings()}
        response = asyncio.run_coroutine_threadsafe(self._model.get_response(**call), self._runs_in)
        try:
            while not wait([response], _LOOP_SECONDS).done:
                # The loop may have ended, or be waiting for this very call in `Memory.close`.
                asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._runs_in).result(_LOOP_SECONDS)
            done = response.result()
        finally:
            response.cancel()
        yield _completion(done.output, done.usage, call["model_settings"])


def _completion(output: Sequence[Any], used: Any, settings: ModelSettings) -> Completion:
    items = [cast(Item, item.model_dump(exclude_unset=True)) for item in output]
    usage = Tokens(used.input_tokens, used.output_tokens) if used and used.output_tokens else None
    message = reply_of(items)
    is_cut = any(item.get("status") not in (None, "completed") for item in items)
    if any(item.get("id") == FAKE_RESPONSES_ID for item in items):
        # Over Chat Completions the SDK does not say why a reply ended.
        at_limit = settings.max_tokens and (usage is None or usage.completion_tokens >= settings.max_tokens)
        is_cut = is_cut or bool(at_limit) or not _ENDS_WHOLE.search(text_of(message)[-40:])
    return Completion(message, "length" if is_cut else "stop", usage)


def _events(message: ResponseOutputMessage, model: str) -> list[Any]:
    whole = Response(
        id=message.id,
        object="response",
        created_at=time.time(),
        model=model,
        output=[message],
        parallel_tool_calls=False,
        tool_choice="auto",
        tools=[],
    )
    text = cast(ResponseOutputText, message.content[0]).text
    return [
        ResponseCreatedEvent(
            type="response.created", response=whole.model_copy(update={"output": []}), sequence_number=0
        ),
        ResponseTextDeltaEvent(
            type="response.output_text.delta",
            delta=text,
            item_id=message.id,
            output_index=0,
            content_index=0,
            logprobs=[],
            sequence_number=1,
        ),
        ResponseOutputItemDoneEvent(
            type="response.output_item.done", item=message, output_index=0, sequence_number=2
        ),
        ResponseCompletedEvent(type="response.completed", response=whole, sequence_number=3),
    ]
