"""Anthropic's Messages API."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hafiza.core.json import digest, loads, to_bytes, without
from hafiza.core.limits import MAX_NAME_CHARACTERS
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput
from hafiza.protocols.blocks import MARK, blocks_in, blocks_of, messages_of, reply_of, turns_of
from hafiza.protocols.codec import Accumulator, Codec, ParsedRequest, Step, malformed, objects, pieces
from hafiza.protocols.completion import Completion, Usage, provider_fields, standard_reason
from hafiza.protocols.events import Object, encoded
from hafiza.protocols.merging import merge, settled
from hafiza.protocols.parts import as_text, compact
from hafiza.protocols.reasoning import ANTHROPIC_BLOCKS

# The API requires a limit. This one is for calls of Hafiza's own, such as summaries.
_MAX_TOKENS = 4096
_STANDARD = ("type", "role", "content", "stop_reason", "container", "context_management", "diagnostics")
_PROMPT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


class AnthropicMessages(Codec):
    path = "messages"
    id_prefix = "msg_"
    citations_field = ANTHROPIC_BLOCKS

    def users(self, body: Object) -> list[Any]:
        """Some clients put a whole record in `user_id`. It is no name then, and stays in the metadata."""
        user = metadata.get("user_id") if isinstance(metadata := body.get("metadata"), dict) else None
        return [user] if user and len(as_text(user)) <= MAX_NAME_CHARACTERS else []

    def parse(self, body: Object) -> ParsedRequest:
        if not body.get("messages"):
            raise InvalidInput("messages must be a non-empty list")
        turns = objects(body["messages"], "messages")
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        parameters = without(body, "model", "messages", "system", "metadata", MARK)
        if tools := parameters.get("tools"):
            parameters["tools"] = list(map(_chat_tool, objects(tools, "tools")))
        if not isinstance(metadata := body.get("metadata") or {}, dict):
            raise InvalidInput("metadata must be an object")
        if rest := without(metadata, "user_id") if self.users(body) else metadata:
            parameters["metadata"] = rest
        messages = [message for turn in (*system, *turns) for message in messages_of(turn)]
        return ParsedRequest(messages, parameters)

    def render(
        self, model: str, messages: Sequence[Message], parameters: Mapping[str, Any], asked: Object
    ) -> Object:
        body = {**parameters, "model": model, "messages": turns_of(messages)}
        body |= {name: asked[name] for name in ("metadata", MARK) if name in asked}
        if not asked:
            thinking = (body.get("thinking") or {}).get("budget_tokens") or 0
            body["max_tokens"] = (body.get("max_tokens") or _MAX_TOKENS) + thinking
        if tools := body.get("tools"):
            same = tools == list(map(_chat_tool, asked.get("tools") or ()))
            body["tools"] = asked["tools"] if same else list(map(_own_tool, tools))
        _restore_marks(body["messages"], asked)
        if body["messages"] and body["messages"][0]["role"] == "system":
            body["system"] = body["messages"].pop(0)["content"]
        for turn in body["messages"]:
            turn["content"] = compact(turn["content"])
        return body | ({"system": compact(body["system"])} if "system" in body else {})

    def accumulator(self) -> Accumulator:
        return _Events()

    def completion(self, response: Object) -> Completion:
        with malformed("the reply is not a message"):
            message = reply_of(objects(response["content"], "content"))
            usage = None
            if used := response.get("usage"):
                prompt = sum(int(used.get(name) or 0) for name in _PROMPT_TOKENS)
                usage = Usage(prompt, int(used.get("output_tokens") or 0))
        reason = standard_reason(response.get("stop_reason") or "stop")
        return Completion(message, reason, usage, provider_fields(response, *_STANDARD))

    def response(self, answer: Completion, asked: Object, id: str) -> Object:
        reason = "stop_sequence" if answer.extras.get("stop_sequence") else "end_turn"
        return {
            "stop_sequence": None,
            **without(answer.extras, "choice"),
            "id": id,
            "type": "message",
            "role": "assistant",
            "model": asked["model"],
            "content": blocks_of(answer.message),
            "stop_reason": "tool_use" if answer.message.get("tool_calls") else reason,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def with_message(self, response: Object, message: Message) -> Object:
        return {**response, "content": blocks_of(message)}

    def events(self, response: Object, asked: Object) -> Iterator[Object]:
        ending = {name: response[name] for name in ("stop_reason", "stop_sequence")}
        yield {"type": "message_start", "message": {**response, **dict.fromkeys(ending), "content": []}}
        for index, block in enumerate(response["content"]):
            begun, deltas = _streamed(block)
            yield {"type": "content_block_start", "index": index, "content_block": begun}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": response["usage"]}
        yield {"type": "message_stop"}

    def stamped(self, event: Object, fields: Object) -> Object:
        return {**event, "message": event["message"] | fields} if event["type"] == "message_start" else event

    def error(self, status: int, code: str, message: str) -> Object:
        kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}


def _chat_tool(tool: Object) -> Object:
    if tool.get("type") not in (None, "custom"):
        return without(tool, MARK)
    function = without(tool, "type", "input_schema", MARK) | {"parameters": tool.get("input_schema")}
    return {"type": "function", "function": function}


def _own_tool(tool: Object) -> Object:
    if not (function := tool.get("function")):
        return tool
    return without(function, "parameters") | {
        "input_schema": function.get("parameters") or {"type": "object"}
    }


def _restore_marks(turns: list[Object], asked: Object) -> None:
    """Mark the blocks that the client marked, in a prompt that has been rebuilt around them."""
    sent = [{"role": "system", "content": asked.get("system") or []}, *asked.get("messages", ())]
    marked = [(turn["role"], block) for turn in sent for block in blocks_in(turn["content"]) if _mark(block)]
    places = [(turn["role"], block) for turn in turns for block in turn["content"]]
    for role, block in reversed(marked):
        for place in reversed(range(len(places))):
            if places[place][0] == role and _holds(places[place][1], block):
                # The same block may hold an earlier mark too. That one wins, as it has the longer life.
                places[place][1][MARK] = _mark(block)
                del places[place + 1 :]
                break


def _mark(block: Object) -> object:
    inner = block.get("content") if block.get("type") == "tool_result" else None
    parts = inner if isinstance(inner, list) else []
    return next((part[MARK] for part in (block, *parts) if part.get(MARK)), None)


def _holds(rebuilt: Object, sent: Object) -> bool:
    if rebuilt.get("type") != sent.get("type"):
        return False
    if sent.get("type") == "text":
        # Hafiza may have put other text around it, and takes its own tags out.
        lines = as_text(sent).replace("</personal>", "\n").replace("<personal>", "\n").split("\n")
        return all(line.strip() in as_text(rebuilt) for line in lines)
    names = ("id", "tool_use_id", "source")
    return digest([rebuilt.get(name) for name in names]) == digest([sent.get(name) for name in names])


def _streamed(block: Object) -> tuple[Object, list[Object]]:
    """A block as it starts, and the deltas that complete it."""
    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": one} for one in block.get("citations") or ()]
        text = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        return without(block, "citations") | {"text": ""}, cited + text
    if block["type"] == "thinking":
        deltas = [{"type": f"{name}_delta", name: block.get(name, "")} for name in ("thinking", "signature")]
        return {**block, "thinking": "", "signature": ""}, deltas
    if block["type"] == "tool_use":
        return {**block, "input": {}}, [
            {"type": "input_json_delta", "partial_json": encoded(block["input"]).decode()}
        ]
    return block, []


class _Events(Accumulator):
    def __init__(self) -> None:
        self._message: Object = {}
        self._blocks: dict[int, tuple[Object, Object]] = {}

    def _add(self, event: Object) -> Step:
        kind, delta = event["type"], event.get("delta") or {}
        if kind == "message_start":
            self._message = dict(event["message"])
        elif kind == "content_block_start":
            self._blocks[event["index"]] = dict(event["content_block"]), {}
        elif kind == "content_block_delta":
            cited = {"citations": [delta["citation"]]} if "citation" in delta else {}
            merge(self._blocks[event["index"]][1], without(delta, "type", "citation") | cited)
        elif kind == "message_delta":
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            self._message |= delta | {"usage": (self._message.get("usage") or {}) | counts}
        self.ended = kind == "message_stop"
        return Step(event, delta.get("text") or "", self.ended or bool(self._message.get("stop_reason")))

    def _response(self) -> Object | None:
        if not self._message.get("stop_reason"):
            return None
        content = []
        for begun, deltas in (self._blocks[index] for index in sorted(self._blocks)):
            added = settled(deltas)
            # The limit of tokens can cut a call's input short.
            with suppress(KeyError, ValueError):
                begun["input"] = loads(to_bytes(added.pop("partial_json")))
            content.append(
                begun
                | {name: begun[name] + more if begun.get(name) else more for name, more in added.items()}
            )
        return {**self._message, "content": content}


ANTHROPIC_MESSAGES = AnthropicMessages()
