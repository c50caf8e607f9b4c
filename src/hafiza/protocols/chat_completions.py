"""OpenAI's Chat Completions, whose messages are the log's own."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hafiza.core.json import without
from hafiza.core.messages import Message, text_of
from hafiza.errors import InvalidInput, ModelError
from hafiza.protocols.codec import Accumulator, Codec, ParsedRequest, Step, malformed, pieces
from hafiza.protocols.completion import Completion, Usage, provider_fields, standard_reason
from hafiza.protocols.events import Object, encoded, framed
from hafiza.protocols.merging import Indexed, merge, settled
from hafiza.protocols.parts import as_text, text_part
from hafiza.protocols.reasoning import NATIVE_FIELDS

_FAILED = ("error", "abort", "canceled")
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_OF_A_CHOICE = (
    "index",
    "message",
    "logprobs",
    "finish_reason",
    "native_finish_reason",
    "stop_reason",
    "seed",
)
# Parts that came through another protocol, and that this one has no form for.
_FOREIGN_PARTS = ("search_result", "tool_reference", "container_upload", "input_image", "input_file")


class ChatCompletions(Codec):
    path = "chat/completions"
    id_prefix = "chatcmpl-"
    citations_field = "annotations"
    terminator = framed(b"[DONE]")
    counted_stream: Mapping[str, Any] = {"stream_options": {"include_usage": True}}

    def parse(self, body: Object) -> ParsedRequest:
        if not isinstance(body.get("messages"), list) or not body["messages"]:
            raise InvalidInput("messages must be a non-empty list")
        return ParsedRequest(body["messages"], without(body, "model", "messages"))

    def render(
        self, model: str, messages: Sequence[Message], parameters: Mapping[str, Any], asked: Object
    ) -> Object:
        return {**parameters, "model": model, "messages": list(map(_portable, messages))}

    def accumulator(self) -> Accumulator:
        return _Chunks()

    def completion(self, response: Object) -> Completion:
        """The first choice, without the empty fields that servers pad it with."""
        with malformed("the reply is not a chat completion"):
            choice = response["choices"][0]
            reason, said = standard_reason(choice.get("finish_reason") or "stop"), choice["message"]
            fields = {key: value for key, value in said.items() if value not in (None, [], "")}
            message = {"role": "assistant", "content": said.get("content"), **fields}
            if message.get("tool_calls") and said.get("reasoning_content") == "":
                message["reasoning_content"] = ""
            usage = None
            if used := response.get("usage"):
                usage = Usage(int(used.get("prompt_tokens") or 0), int(used.get("completion_tokens") or 0))
        if reason in _FAILED:
            raise ModelError(f"the reply broke off, with the finish reason {reason!r}")
        extras = provider_fields(response, "choices")
        if of_choice := provider_fields(choice, *_OF_A_CHOICE):
            extras["choice"] = of_choice
        return Completion(message, reason, usage, extras)

    def response(self, answer: Completion, asked: Object, id: str) -> Object:
        message = without(answer.message, *NATIVE_FIELDS)
        reason = next((name for name in ("tool_calls", "function_call") if message.get(name)), "stop")
        choice = {
            "index": 0,
            "message": {"refusal": None, **message},
            "logprobs": None,
            "finish_reason": reason,
        }
        head = {"id": id, "object": "chat.completion", "created": int(time.time()), "model": asked["model"]}
        choices = [answer.extras.get("choice", {}) | choice]
        return {**without(answer.extras, "choice"), **head, "choices": choices, "usage": _NO_USAGE}

    def with_message(self, response: Object, message: Message) -> Object:
        first, *others = response["choices"]
        return {**response, "choices": [{**first, "message": message}, *others]}

    def events(self, response: Object, asked: Object) -> Iterator[Object]:
        counted = (asked.get("stream_options") or {}).get("include_usage")
        head = {name: response[name] for name in ("id", "created", "model")}
        head |= {"object": "chat.completion.chunk"} | ({"usage": None} if counted else {})
        # Clients look for a provider's fields in the first chunk or in the last.
        whole_head = without(response, "choices", "usage") | head
        (choice,) = response["choices"]
        going = {"index": 0, "logprobs": None, "finish_reason": None}
        for place, delta in enumerate(_deltas(choice["message"])):
            yield {**(head if place else whole_head), "choices": [{**going, "delta": delta}]}
        yield {**whole_head, "choices": [{**without(choice, "message"), "delta": {}}]}
        if counted:
            yield {**whole_head, "choices": [], "usage": response["usage"]}

    def stamped(self, event: Object, fields: Object) -> Object:
        return event | fields

    def frame(self, event: Object, data: bytes | None = None) -> bytes:
        return framed(data or encoded(event))


def _portable(message: Message) -> Message:
    content = message.get("content")
    if isinstance(content, list):
        foreign = (part.get("type") in _FOREIGN_PARTS or "source" in part for part in content)
        parts = [
            text_part(as_text(part)) if other else part for part, other in zip(content, foreign, strict=True)
        ]
        message = {**message, "content": parts}
    return without(message, *NATIVE_FIELDS)


def _deltas(message: Message) -> Iterator[Message]:
    content = message.get("content")
    calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
    yield {**message, "content": None if content is None else ""} | ({"tool_calls": calls} if calls else {})
    for part in [text_part(content)] if isinstance(content, str) else content or ():
        if part.keys() == {"type", "text"}:
            yield from ({"content": piece} for piece in pieces(part["text"]))
        else:
            yield {"content": [part]}


class _Chunks(Accumulator):
    def __init__(self) -> None:
        self._head: Object = {}
        self._choices: dict[int, Object] = {}
        self._calls: dict[int, Indexed] = {}
        self._closing = False

    def _add(self, event: Object) -> Step:
        self._head.update((key, value) for key, value in event.items() if value and key != "choices")
        choices = event.get("choices") or []
        text, closing, renumbered = "", self._closing and not choices, []
        for choice in choices:
            index, delta = choice.get("index") or 0, choice.get("delta") or {}
            whole = self._choices.setdefault(index, {})
            merge(whole, {**choice, "index": index, "delta": without(delta, "tool_calls")})
            if calls := delta.get("tool_calls"):
                known = self._calls.setdefault(index, Indexed())
                # A client's own accumulator would merge calls that share an index.
                calls = [{**call, "index": known.add(call)} for call in calls]
                choice = {**choice, "delta": {**delta, "tool_calls": calls}}
            renumbered.append(choice)
            text += text_of(delta) if index == 0 else ""
            closing = closing or bool(whole.get("finish_reason"))
        self._closing |= closing
        return Step(event if renumbered == choices else {**event, "choices": renumbered}, text, closing)

    def _response(self) -> Object | None:
        choices = [settled(self._choices[index]) for index in sorted(self._choices)]
        if not choices or not all(choice.get("finish_reason") for choice in choices):
            return None
        for choice in choices:
            message = choice["message"] = {"role": "assistant", "content": None, **choice.pop("delta", {})}
            if calls := self._calls.get(choice["index"]):
                message["tool_calls"] = [without(call, "index") for call in settled(calls)]
        return {**without(self._head, "obfuscation"), "object": "chat.completion", "choices": choices}


CHAT_COMPLETIONS = ChatCompletions()
