import pytest

from hafiza.errors import ModelError
from hafiza.protocols.anthropic import ANTHROPIC_MESSAGES
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.completion import Completion
from hafiza.protocols.responses import RESPONSES


def joined(*deltas):
    whole = CHAT_COMPLETIONS.accumulator()
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": "stop"}]
    text = "".join(whole.add({"choices": [choice]}).text for choice in choices)
    return text, CHAT_COMPLETIONS.completion(whole.response()).message


def thought(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def call(name=None, arguments="", **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def test_lists_of_parts_between_strings_stay_parts():
    contents = ["", [thought("The user asks")], [thought(" this.")], [{"type": "text", "text": "پا"}], "ریس"]
    text, message = joined(*({"content": content} for content in contents))
    assert (text, message["content"]) == (
        "پاریس",
        [thought("The user asks this."), {"type": "text", "text": "پاریس"}],
    )


def test_any_other_field_that_changes_kind_is_an_error_and_not_garbled():
    with pytest.raises(ModelError, match="malformed"):
        joined({"reasoning": "Hmm"}, {"reasoning": [thought("x")]})


@pytest.mark.parametrize(
    "deltas",
    [
        [
            call("f", '{"a":1}', index=0, id="a"),
            call("f", '{"a":', index=0, id="b"),
            call(None, "2}", index=0),
        ],
        [call("f", '{"a":1}', index=0, id=""), call("f", '{"a":2}', index=0, id="")],
        [
            call("f", '{"a":', id="a"),
            call("f", '{"a":', id="b"),
            call(None, "1}", id="a"),
            call(None, "2}", id="b"),
        ],
        [
            call("f", '{"a":', index=0, id="a"),
            call("f", '{"a":2}', index=1, id="b"),
            call("f", "1}", index=0, id="a"),
        ],
    ],
)
def test_parallel_calls_stay_apart_however_they_are_marked(deltas):
    calls = joined(*deltas)[1]["tool_calls"]
    assert [one["function"] for one in calls] == [{"name": "f", "arguments": f'{{"a":{n}}}'} for n in (1, 2)]


def test_empty_reasoning_is_kept_beside_a_tool_call():
    assert joined({"reasoning_content": ""}, call("f", "{}", index=0))[1]["reasoning_content"] == ""


@pytest.mark.parametrize("codec", [CHAT_COMPLETIONS, RESPONSES, ANTHROPIC_MESSAGES])
def test_a_stored_answer_is_the_same_streamed_or_whole(codec):
    calls = [{"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"a":"ب"}'}}]
    answer = Completion(
        {"role": "assistant", "content": "سلام " * 30, "tool_calls": calls}, extras={"citations": [1]}
    )
    response, whole = codec.response(answer, {"model": "m"}, "id"), codec.accumulator()
    steps = [whole.add(event) for event in codec.events(response, {})]
    assert "".join(step.text for step in steps) == answer.message["content"]
    assert steps[-1].closing and not steps[0].closing
    for one in map(codec.completion, (response, whole.response())):
        assert (one.message, one.extras, one.finish_reason) == (answer.message, answer.extras, "tool_calls")
