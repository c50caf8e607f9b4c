"""The Responses and Messages sides of the mock upstream, as strict as their providers are said to be."""

import hashlib
import json
import re
from itertools import pairwise


def _words(text):
    return re.findall(r"\s*\S+|\s+", text)


def _blocks(turn):
    return (
        [{"type": "text", "text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
    )


def signature(body, turns):
    """Thinking is bound to all that came before it."""
    before = [{"role": "system", "content": body.get("system", "")}, *turns]
    said = [[block.get("text"), block.get("id")] for turn in before for block in _blocks(turn)]
    return hashlib.sha256(json.dumps(said).encode()).hexdigest()


class Messages:
    def fault(self, body, headers):
        turns = body["messages"]
        if not (headers["x-api-key"] and headers["anthropic-version"] and body.get("max_tokens")):
            return "x-api-key, anthropic-version and max_tokens are required"
        if turns[0]["role"] != "user" or any(one["role"] == two["role"] for one, two in pairwise(turns)):
            return "roles must alternate"
        if json.dumps(body).count('"cache_control"') > 4:
            return "A maximum of 4 blocks with cache_control may be provided"
        if any(turn.keys() != {"role", "content"} for turn in turns) or "stream_options" in body:
            return "Extra inputs are not permitted"
        for place, turn in enumerate(turns):
            for block in _blocks(turn):
                if block["type"] == "thinking" and block["signature"] != signature(body, turns[:place]):
                    return "Invalid `signature` in `thinking` block"
        return None

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def whole(self, reply, body, number):
        content = []
        if reply.thinking:
            signed = signature(body, body["messages"])
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signed})
        if reply.text:
            content.append({"type": "text", "text": reply.text, **reply.fields})
        for call in reply.tool_calls or ():
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            content.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "usage": {"input_tokens": 7, "output_tokens": 3},
            "stop_sequence": None,
            "stop_reason": reply.finish_reason or ("tool_use" if reply.tool_calls else "end_turn"),
        }

    def events(self, whole):
        yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
        yield {"type": "ping"}
        for index, block in enumerate(whole["content"]):
            kind = block["type"]
            if kind == "tool_use":
                begun = {**block, "input": {}}
                deltas = [
                    ("input_json", "partial_json", piece) for piece in _words(json.dumps(block["input"]))
                ]
            else:
                begun = {"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {})
                deltas = [("citations", "citation", one) for one in block.get("citations", ())]
                deltas += [(kind, kind, piece) for piece in _words(block[kind])]
                deltas += [("signature", "signature", block["signature"])] if kind == "thinking" else []
            yield {"type": "content_block_start", "index": index, "content_block": begun}
            for name, field, value in deltas:
                yield {
                    "type": "content_block_delta",
                    "index": index,
                    "delta": {"type": f"{name}_delta", field: value},
                }
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 3}}
        yield {"type": "message_stop"}


class Responses:
    """It keeps nothing, like most servers other than OpenAI's."""

    def fault(self, body, headers):
        items = [] if isinstance(body["input"], str) else body["input"]
        if body.keys() & {"previous_response_id", "max_tokens", "messages"}:
            return "Unknown parameter"
        for item in items:
            if item.get("type") == "item_reference" or not re.fullmatch(r"\w+_\d+", item.get("id", "msg_0")):
                return f"Item with id '{item['id']}' not found"
        calls = {item["call_id"] for item in items if item.get("type") == "function_call"}
        results = {item["call_id"] for item in items if item.get("type") == "function_call_output"}
        return "No tool call found for function call output" if calls != results else None

    def error(self, message):
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    def whole(self, reply, body, number):
        output = []
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            output.append(
                {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": "e"}
            )
        if reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": [], **reply.fields}
            said = {"role": "assistant", "status": "completed", "content": [part]}
            output.append({"type": "message", "id": f"msg_{number}", **said})
        for place, call in enumerate(reply.tool_calls or ()):
            ids = {"id": f"fc_{number}{place}", "call_id": call["id"]}
            output.append({"type": "function_call", **ids, **call["function"], "status": "completed"})
        cut = reply.finish_reason and {"reason": reply.finish_reason}
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1700000000,
            "model": body["model"],
            "status": "incomplete" if cut else "completed",
            "incomplete_details": cut,
            "error": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "user": body.get("user"),
            "usage": {
                "input_tokens": 7,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": 3,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 10,
            },
        }

    def events(self, whole):
        events = [("created", {"response": {**whole, "status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            events.append(("output_item.added", {"output_index": index, "item": item | empty}))
            for piece in _words(item.get("arguments", "")):
                events.append(("function_call_arguments.delta", {**at, "delta": piece}))
            for part in item.get("content", ()):
                at["content_index"] = 0
                events.append(("content_part.added", {**at, "part": {**part, "text": ""}}))
                events += [
                    ("output_text.delta", {**at, "delta": one, "logprobs": []})
                    for one in _words(part["text"])
                ]
                events.append(("content_part.done", {**at, "part": part}))
            events.append(("output_item.done", {"output_index": index, "item": item}))
        for number, (kind, fields) in enumerate([*events, (whole["status"], {"response": whole})]):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}


ROUTES = {"/messages": Messages(), "/responses": Responses()}
