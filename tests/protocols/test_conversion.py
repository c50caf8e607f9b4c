import pytest

from hafiza.errors import InvalidInput
from hafiza.protocols.anthropic import ANTHROPIC_MESSAGES
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.items import as_items, as_message, items_of, messages_of
from hafiza.protocols.responses import RESPONSES

IMAGE = "data:image/png;base64,AAAA"
MARK = {"cache_control": {"type": "ephemeral"}}


def said(text, **fields):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "role": "assistant", "content": [part], **fields}


ITEMS = [
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": "هوا؟"},
            {"type": "input_image", "image_url": IMAGE, "detail": "auto"},
        ],
    },
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"},
    said("Looking.", id="msg_1", phase="commentary"),
    {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "weather", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "b", "name": "shell", "input": "date"},
    {"type": "function_call_output", "call_id": "a", "output": "sunny"},
    {"type": "custom_tool_call_output", "call_id": "b", "output": "Monday"},
]
TURNS = [
    {
        "role": "user",
        "content": [
            {"type": "text", "text": "الطقس؟"},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        ],
    },
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
            {"type": "text", "text": "Looking."},
            {"type": "redacted_thinking", "data": "xx"},
            {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "دبي"}},
            {"type": "tool_use", "id": "b", "name": "time", "input": {}},
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": "sunny"},
            {"type": "tool_result", "tool_use_id": "b", "content": "no clock", "is_error": True, **MARK},
        ],
    },
]


def test_a_response_is_one_message_and_comes_back_whole():
    messages = messages_of(ITEMS)
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "tool"]
    assert messages[1]["content"] == "Looking." and len(messages[1]["tool_calls"]) == 2
    assert items_of(messages) == ITEMS


def test_an_item_that_is_logged_alone_comes_back_as_it_was():
    assert [item for one in ITEMS for item in as_items(as_message(one))] == ITEMS


def test_an_anthropic_request_comes_back_whole_though_its_marks_are_not_logged():
    tools = [{"name": "weather", "input_schema": {"type": "object"}, **MARK}]
    system = [{"type": "text", "text": "Be brief.", **MARK}, {"type": "text", "text": "Be kind."}]
    body = {"model": "m", "max_tokens": 9, "system": system, "tools": tools, "messages": TURNS}
    body |= {"metadata": {"user_id": "sara"}}
    messages, parameters = ANTHROPIC_MESSAGES.parse(body)
    assert ANTHROPIC_MESSAGES.users(body) == ["sara"] and "cache_control" not in str((messages, parameters))
    assert ANTHROPIC_MESSAGES.render("m", messages, parameters, body) == body


@pytest.mark.parametrize(
    ("codec", "body"), [(RESPONSES, {"input": ITEMS}), (ANTHROPIC_MESSAGES, {"messages": TURNS})]
)
def test_what_one_protocol_said_can_be_said_in_the_others_without_its_reasoning(codec, body):
    messages = codec.parse(body).messages
    for other in {CHAT_COMPLETIONS, RESPONSES, ANTHROPIC_MESSAGES} - {codec}:
        rendered = other.render("m", messages, {}, {})
        again = other.parse(rendered).messages
        assert [one["content"] for one in again] == [one["content"] for one in messages]
        assert again[1]["tool_calls"] == messages[1]["tool_calls"]
        assert "secret" not in str(rendered) and "Hmm." not in str(rendered)


@pytest.mark.parametrize(
    ("codec", "body"), [(RESPONSES, {"input": ITEMS}), (ANTHROPIC_MESSAGES, {"messages": TURNS})]
)
def test_text_that_an_advisor_changed_is_nowhere_in_the_message_or_the_request(codec, body):
    messages = codec.parse(body).messages
    messages[1]["content"] = "[removed]"
    rendered = str(codec.render("m", messages, {}, body))
    assert "Looking" not in str(messages) + rendered and "[removed]" in rendered


def test_hosted_tools_are_told_from_functions_in_openai_format():
    function = {"name": "f", "parameters": {"type": "object"}}
    for codec, body in (
        (RESPONSES, {"input": "Hi", "tools": [{"type": "function", **function}, {"type": "web_search"}]}),
        (
            ANTHROPIC_MESSAGES,
            {
                "messages": TURNS,
                "tools": [{"name": "f", "input_schema": {"type": "object"}}, {"type": "web_search"}],
            },
        ),
    ):
        tools = codec.parse(body).parameters["tools"]
        assert tools == [{"type": "function", "function": function}, {"type": "web_search"}]


@pytest.mark.parametrize(
    ("codec", "body", "cause"),
    [
        (RESPONSES, {}, "input must be"),
        (RESPONSES, {"input": [1]}, "input, unless"),
        (RESPONSES, {"input": [{"role": "robot", "content": "x"}]}, "role"),
        (RESPONSES, {"input": [{"role": "user", "content": 7}]}, "content"),
        (RESPONSES, {"input": "x", "background": True}, "background"),
        (ANTHROPIC_MESSAGES, {"messages": "x"}, "messages must be"),
        (ANTHROPIC_MESSAGES, {"messages": [{"role": "tool", "content": "x"}]}, "role"),
        (ANTHROPIC_MESSAGES, {"messages": TURNS, "tools": {"a": 1}}, "tools"),
    ],
)
def test_a_request_of_the_wrong_shape_is_refused_with_its_cause(codec, body, cause):
    with pytest.raises(InvalidInput, match=cause):
        codec.parse(body)
