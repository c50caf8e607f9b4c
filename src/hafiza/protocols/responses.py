"""OpenAI's Responses API."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hafiza.core.json import without
from hafiza.core.messages import INSTRUCTING_ROLES, Message
from hafiza.errors import InvalidInput, ModelError
from hafiza.protocols.codec import OWN_ID, Accumulator, Codec, ParsedRequest, Step, malformed, objects, pieces
from hafiza.protocols.completion import Completion, Usage, provider_fields, standard_reason
from hafiza.protocols.events import Object
from hafiza.protocols.items import Item, as_items, is_message, items_of, messages_of, reply_of
from hafiza.protocols.parts import as_text
from hafiza.protocols.reasoning import RESPONSES_ITEMS

# A response repeats these fields of its request, which have these defaults.
_ECHOED: Object = {
    **dict.fromkeys(("instructions", "max_output_tokens", "previous_response_id", "reasoning", "user")),
    "metadata": {},
    "parallel_tool_calls": True,
    "store": True,
    "temperature": 1,
    "top_p": 1,
    "tools": [],
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "truncation": "disabled",
}
_STANDARD = """
    output output_text status error incomplete_details completed_at background billing conversation image
    max_tool_calls moderation top_logprobs tool_usage input_transformations access_programs include input
    frequency_penalty presence_penalty context_management
""".split()  # noqa: SIM905
_NO_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}
_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
_OWN_ITEM_ID = re.compile(rf"[a-z]+{OWN_ID}([0-9a-f]{{32}})_\d+")
_LAST = ("response.completed", "response.incomplete")


class Responses(Codec):
    path = "responses"
    id_prefix = "resp_"
    citations_field = RESPONSES_ITEMS

    def parse(self, body: Object) -> ParsedRequest:
        for name in ("background", "conversation"):
            if body.get(name):
                raise InvalidInput(f"{name} is not relayed: use previous_response_id or X-Hafiza-Session")
        if not isinstance(instructions := body.get("instructions"), str | None):
            raise InvalidInput("instructions must be a string")
        messages = messages_of(input_items(body))
        if not messages:
            raise InvalidInput("input must be a non-empty string or list")
        if instructions:
            messages.insert(0, {"role": "system", "content": instructions})
        parameters = without(body, "model", "input", "instructions", "previous_response_id")
        if tools := parameters.get("tools"):
            parameters["tools"] = list(map(_chat_tool, objects(tools, "tools")))
        return ParsedRequest(messages, parameters)

    def render(
        self, model: str, messages: Sequence[Message], parameters: Mapping[str, Any], asked: Object
    ) -> Object:
        body: Object = {**parameters, "model": model} | ({} if asked else {"store": False})
        if "max_tokens" in body:
            body["max_output_tokens"] = body.pop("max_tokens")
        if tools := body.get("tools"):
            body["tools"] = [without(tool, "function") | tool.get("function", {}) for tool in tools]
        opening = messages[0] if asked.get("instructions") else {}
        if opening.get("role") in INSTRUCTING_ROLES and isinstance(opening.get("content"), str):
            body["instructions"], messages = opening["content"], messages[1:]
        return body | {"input": list(map(_typed, items_of(messages)))}

    def accumulator(self) -> Accumulator:
        return _Events()

    def completion(self, response: Object) -> Completion:
        with malformed("the reply is not a response"):
            message = reply_of(objects(response["output"], "output"))
            status = response.get("status") or "completed"
            reason = standard_reason((response.get("incomplete_details") or {}).get("reason") or status)
            used = response.get("usage")
            usage = (
                Usage(int(used.get("input_tokens") or 0), int(used.get("output_tokens") or 0))
                if used
                else None
            )
        if status not in ("completed", "incomplete"):
            raise ModelError(f"the reply broke off, with the status {status!r:.40}")
        reason = "tool_calls" if reason == "stop" and "tool_calls" in message else reason
        return Completion(message, reason, usage, provider_fields(response, *_ECHOED, *_STANDARD))

    def response(self, answer: Completion, asked: Object, id: str) -> Object:
        return {
            **without(answer.extras, "choice"),
            **{name: asked.get(name, default) for name, default in _ECHOED.items()},
            "id": id,
            "object": "response",
            "created_at": int(time.time()),
            "model": asked["model"],
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "usage": _NO_USAGE,
            "output": _output([without(item, "id") for item in as_items(answer.message)], id),
        }

    def with_message(self, response: Object, message: Message) -> Object:
        return without(response, "output_text") | {
            "output": _output(as_items(message), str(response.get("id")))
        }

    def events(self, response: Object, asked: Object) -> Iterator[Object]:
        begun: Object = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
        events = [("created", begun), ("in_progress", begun)]
        for place, item in enumerate(response["output"]):
            events += [(kind, {"output_index": place, **fields}) for kind, fields in _item_events(item)]
        for number, (kind, fields) in enumerate([*events, ("completed", {"response": response})]):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def stamped(self, event: Object, fields: Object) -> Object:
        return {**event, "response": event["response"] | fields} if "response" in event else event

    def error_event(self, status: int, code: str, message: str) -> Object:
        """With `error` too, since that is what makes OpenAI's clients raise."""
        event = {"type": "error", "sequence_number": 0, "code": code, "message": message, "param": None}
        return event | self.error(status, code, message)


def input_items(body: Object) -> list[Item]:
    """Raises `InvalidInput` unless the request's input is text or items."""
    given = body.get("input") or []
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    return objects(given, "input, unless it is a string,")


def for_upstream(items: Sequence[Item]) -> list[Item]:
    """Without what an upstream would look for in vain: the ids, and so the reasoning, of a stored answer."""
    known = []
    for item in items:
        if OWN_ID not in str(item.get("id")):
            known.append(item)
        elif item.get("type") != "reasoning":
            known.append(without(item, "id"))
    return known


def response_of(item_id: str) -> str | None:
    """The response that a stored answer's item was given in, which its id spells out."""
    match = _OWN_ITEM_ID.fullmatch(item_id)
    return match and Responses.id_prefix + match[1]


def _chat_tool(tool: Object) -> Object:
    return {"type": "function", "function": without(tool, "type")} if tool.get("type") == "function" else tool


def _typed(item: Item) -> Item:
    """Not every server takes the short form of what an assistant said."""
    if item.get("role") != "assistant" or not isinstance(item.get("content"), str):
        return item
    return {**item, "type": "message", "content": [{"type": "output_text", "text": item["content"]}]}


def _output(items: list[Item], response: str) -> list[Item]:
    output, own = [], response.removeprefix(Responses.id_prefix)
    for place, item in enumerate(map(_typed, items)):
        if is_message(item):
            item = {**item, "content": [{"annotations": [], **part} for part in item["content"]]}
        id = f"{_ID_PREFIXES.get(item['type'], 'item')}{OWN_ID}{own}_{place}"
        output.append({"id": id, **({} if item["type"] == "reasoning" else {"status": "completed"}), **item})
    return output


def _item_events(item: Item) -> Iterator[tuple[str, Object]]:
    of_item = {"item_id": item["id"]}
    emptied: Object = {
        "message": {"content": []},
        "function_call": {"arguments": ""},
        "reasoning": {"summary": []},
    }
    yield "output_item.added", {"item": item | emptied.get(item["type"], {})}
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", {**of_item, "delta": item["arguments"]}
        yield (
            "function_call_arguments.done",
            {**of_item, "name": item["name"], "arguments": item["arguments"]},
        )
    for place, part in enumerate(item.get("summary") or ()):
        at = {**of_item, "summary_index": place}
        yield "reasoning_summary_part.added", {**at, "part": {**part, "text": ""}}
        yield "reasoning_summary_text.delta", {**at, "delta": as_text(part)}
        yield "reasoning_summary_text.done", {**at, "text": as_text(part)}
        yield "reasoning_summary_part.done", {**at, "part": part}
    for place, part in enumerate(item["content"] if is_message(item) else ()):
        at = {**of_item, "content_index": place}
        yield "content_part.added", {**at, "part": {**part, "text": "", "annotations": []}}
        if part["type"] == "output_text":
            for piece in pieces(part["text"]):
                yield "output_text.delta", {**at, "delta": piece, "logprobs": []}
            for number, note in enumerate(part["annotations"] or ()):
                yield "output_text.annotation.added", {**at, "annotation_index": number, "annotation": note}
            yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**at, "part": part}
    yield "output_item.done", {"item": item}


class _Events(Accumulator):
    """The last event holds the whole response. Clients need the places that some servers leave out."""

    def __init__(self) -> None:
        self._whole: Object | None = None
        self._done: list[Item] = []
        self._places: dict[object, int] = {}
        self._items = self._count = 0

    def _add(self, event: Object) -> Step:
        kind, item = event["type"], event.get("item") or {}
        missing: Object = {"sequence_number": self._count}
        self._count += 1
        id = event.get("item_id") or item.get("id") or item.get("call_id")
        if kind == "response.output_item.added":
            self._places[id] = self._items
            self._items += 1
        elif kind == "response.output_item.done":
            self._done.append(item)
        if id:
            missing["output_index"] = self._places.get(id, self._items - 1)
        if kind.startswith(("response.content_part.", "response.output_text.", "response.reasoning_text.")):
            missing["content_index"] = 0
        if "response" in event:
            begun = {"created_at": int(time.time()), "model": "", **event["response"]}
            missing["response"] = begun | {"output": begun.get("output") or list(self._done)}
            if kind in _LAST:
                self._whole, self.ended = missing["response"], True
        whole = missing | without(event, "response")
        text = event["delta"] if kind == "response.output_text.delta" else ""
        return Step(event if whole == event else whole, text, self.ended)

    def _response(self) -> Object | None:
        return self._whole


RESPONSES = Responses()
