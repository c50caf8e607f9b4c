"""Logs of model calls: LiteLLM's payloads and spend logs, and Langfuse's traces and observations.

A record's names are bare, since each maker spells them in several ways: `sessionId`, `session_id`.
"""

import re
from collections.abc import Iterator
from typing import Any

from hafiza.core.messages import Message, text_of
from hafiza.errors import InvalidInput
from hafiza.protocols import blocks, items
from hafiza.protocols.completion import standard_reason
from hafiza.protocols.parts import as_text
from hafiza.sessions.notes import with_notes
from hafiza.transfer.formats import langchain
from hafiza.transfer.formats.conversation import FAILED, Call, Conversation, Omission, unpacked
from hafiza.transfer.names import by_bare_name, fields_of, is_langfuse, is_litellm, role_of

NO_CHAT = Omission("record", "not a chat, or its text was not logged")
COVERED = Omission("record", "its trace's model calls stand for it")
CUT = Omission("message part", "LiteLLM cut it from its log")
BESIDE = Omission("output field", "only the answer is kept")

_Record = dict[str, Any]
_WRAPPERS = ("data", "session", "trace", "traces", "observations")
_REDACTED = "redacted-by-litellm"
_TRUNCATED = "litellm_truncated"
_MEDIA = {"inline_data", "inlineData", "file_data", "fileData"}
_MESSAGES = re.compile(r"""\s*(\[\s*\{\s*["'](role|content|type)|\{\s*"(messages|role|choices)")""")
_NO_OWNER = "default_user_id"  # LiteLLM's name for its master key
_SHAPING = ("tools", "functions", "tool_choice", "response_format", "web_search_options")


def is_record(value: _Record) -> bool:
    names = tuple(value)
    return is_litellm(names) or is_langfuse(names) or _has_json_input_or_output(value)


def records_in(value: _Record, depth: int = 3) -> Iterator[_Record]:
    """The record itself, and those inside it, as in a page of an API or a downloaded trace."""
    if is_record(value):
        yield value
    for name in _WRAPPERS if depth else ():
        held = value.get(name)
        for item in held if isinstance(held, list) else [held]:
            if isinstance(item, dict):
                yield from records_in(item, depth - 1)


def conversation(value: _Record) -> Conversation:
    record = by_bare_name(value)
    return _litellm(record) if is_litellm(tuple(value)) else _langfuse(record)


def _has_json_input_or_output(value: _Record) -> bool:
    fields = fields_of(tuple(value))
    names = [fields.get("question", ""), fields.get("answer", "")]
    if [name.strip().lower() for name in names] != ["input", "output"] or "messages" in value:
        return False
    given, answered = (value[name] for name in names)
    return isinstance(answered, list | dict) or isinstance(given, dict) or bool(_MESSAGES.match(str(given)))


def _litellm(record: _Record) -> Conversation:
    request, about = _object(record.get("proxyserverrequest")), _object(record.get("metadata"))
    request = _object(request.get("body")) or request
    parameters = request or _object(record.get("modelparameters"))
    owners = (
        record.get("enduser"),
        about.get("user_api_key_end_user_id"),
        parameters.get("user"),
        record.get("user"),
        about.get("user_api_key_user_id"),
    )
    found = Conversation(
        session=record.get("sessionid") or record.get("traceid"),
        user=next((name for name in owners if name and name != _NO_OWNER), None),
        at=record.get("starttime"),
        call=Call(shaping(parameters), session_may_be_minted=True),
    )
    kind = str(record.get("calltype") or "completion").lower()
    if "failure" in (record.get("status"), about.get("status")):
        found.left_out[FAILED] += 1
    elif not any(word in kind for word in ("completion", "responses", "messages", "generate_content")):
        found.left_out[NO_CHAT] += 1
    else:
        _fill(found, unpacked(record.get("messages")) or request, record.get("response"), record.get("model"))
    return found


def _langfuse(record: _Record) -> Conversation:
    is_generation = str(record.get("type")).upper() == "GENERATION"
    given = unpacked(record.get("input"))
    found = Conversation(
        session=record.get("sessionid") or record.get("session"),
        user=record.get("userid") or record.get("user"),
        at=record.get("starttime") or record.get("timestamp") or record.get("createdat"),
        call=Call(
            shaping(given) if isinstance(given, dict) else {},
            trace=str(record.get("traceid") or record.get("id") or "") or None,
            is_outline=not is_generation,
        ),
    )
    if record.get("level") == "ERROR":
        found.left_out[FAILED] += 1
    elif not is_generation and (record.get("parentobservationid") or record.get("type") == "EMBEDDING"):
        found.left_out[NO_CHAT] += 1
    else:
        _fill(found, given, record.get("output"), record.get("providedmodelname") or record.get("model"))
    return found


def _object(value: object) -> _Record:
    return held if isinstance(held := unpacked(value), dict) else {}


def shaping(parameters: _Record) -> _Record:
    return {name: parameters[name] for name in _SHAPING if parameters.get(name)}


def _fill(found: Conversation, given: object, answered: object, model: object) -> None:
    answered = unpacked(answered)
    if any(isinstance(text, str) and _MESSAGES.match(text) for text in (given, answered)):
        raise InvalidInput("its messages are not valid JSON; a spreadsheet cuts a cell at 32,767 characters")
    # An output of no known shape is the application's own, such as a structured answer.
    sent, reply = _sent(given), _reply(answered) or _reply(as_text(answered or None))
    if not sent or _REDACTED in (text_of(sent[-1]), reply and text_of(reply)):
        found.left_out[NO_CHAT] += 1
        return
    reply = reply or {"role": "assistant"}
    said = text_of(reply)
    found.left_out[CUT] += sum(_TRUNCATED in text_of(message) for message in (sent[-1], reply))
    if isinstance(answered, dict) and said in answered.values() and not answered.keys() & {"role", "type"}:
        found.left_out[BESIDE] += len(answered) - 1
    reply = with_notes(reply, model=model, finish_reason=_TRUNCATED in said and "length")
    found.messages = [(None, message) for message in (*sent, reply)]


def _sent(given: Any, depth: int = 3) -> list[Message]:
    """The messages in a request's body, or among the arguments of a function that was traced."""
    match given:
        case str():
            return [{"role": "user", "content": given}] if given.strip() else []
        case [*held] if all(isinstance(one, dict) and one.keys() & {"role", "type"} for one in held):
            return _messages(held)
        case {"role": _, "content": _}:
            return _messages([given])
        case [[*held]] if depth:  # LangChain's batch of one
            return _sent(held, depth - 1)
        case {"args": [*positional], "kwargs": dict(named)} if depth:
            texts = [one for one in positional if isinstance(one, str | list)]
            return _sent(named, depth - 1) or (_sent(texts[0], depth - 1) if len(texts) == 1 else [])
        case dict() if depth:
            fields = fields_of(tuple(given))
            name = fields.get("question") or fields.get("content") or "contents"
            sent = _sent(given.get("messages") or given.get(name), depth - 1)
            system = given.get("system") or given.get("instructions")
            return [{"role": "system", "content": as_text(system)}, *sent] if system and sent else sent
    return []


def _reply(answered: Any, depth: int = 3) -> Message | None:
    match answered:
        case str():
            return {"role": "assistant", "content": answered} if answered.strip() else None
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return _ended(_plain({**message, "role": "assistant"}), choice.get("finish_reason"))
        case {"type": "message", "stop_reason": reason, "content": content}:
            return _ended(blocks.reply_of(blocks.blocks_in(content)), reason)
        case {"choices": [{"text": str(text)}, *_]}:
            return _reply(text)
        case {"role": _} | {"type": "ai"} | [*_, {"role": _} | {"type": _}]:
            # Of a list, which may be the whole conversation, the end is the reply.
            last = _sent(answered)[-1:] if isinstance(answered, list) else _messages([answered])
            return next((one for one in last if one["role"] == "assistant"), None)
        case dict() if depth:
            fields = fields_of(tuple(answered))
            name = fields.get("answer") or fields.get("content") or "result"
            return _reply(answered.get(name) or answered.get("messages"), depth - 1)
    return None


def _ended(reply: Message, reason: object) -> Message:
    return with_notes(
        reply, finish_reason=reason and standard_reason(reason) != "stop" and standard_reason(reason)
    )


def _messages(held: list[_Record]) -> list[Message]:
    """Messages of any of the three protocols, or of LangChain."""
    held = [langchain.message(one) or one for one in held]
    kinds = {
        str(part.get("type"))
        for one in held
        if isinstance(content := one.get("content"), list)
        for part in content
        if isinstance(part, dict)
    }
    if kinds & {"input_text", "output_text"} or any(
        "role" not in one and "content" not in one for one in held
    ):
        return items.messages_of(held)
    if kinds & {"tool_use", "tool_result"}:
        return [message for one in held for message in blocks.messages_of(one)]
    return [_plain(one) for one in held if not _is_offered_tool(one)]


def _is_offered_tool(message: _Record) -> bool:
    """Langfuse's handler for LangChain lists those among the messages. A result would name its call."""
    is_object = isinstance(message.get("content"), dict)
    return is_object and message.get("role") == "tool" and not message.get("tool_call_id")


def _words_of(part: object) -> object:
    if not isinstance(part, dict):
        return part
    part = {name: value for name, value in part.items() if value is not None}
    if part.keys() & _MEDIA or part.get("type") == "blob":
        return "[file]"
    return part.get("content", part.get("text", part))


def _plain(message: _Record) -> Message:
    """Without the empty fields that SDKs write, and with OpenTelemetry's or Gemini's `parts` as text."""
    content = message.get("content")
    if content is None and isinstance(parts := message.get("parts"), list):
        content = as_text(list(map(_words_of, parts)))
    elif isinstance(content, list):
        content = [
            part if isinstance(part, dict) else {"type": "text", "text": str(part)} for part in content
        ]
    elif content is not None:
        content = as_text(content)
    dropped = ("type", "parts", "provider_specific_fields", "additional_kwargs", "finish_reason")
    fields = {name: value for name, value in message.items() if value and name not in dropped}
    return {**fields, "role": role_of(message.get("role") or message.get("type")), "content": content}
