import pytest

from hafiza.protocols.completion import Completion, is_whole_answer, kept_fields, restored
from hafiza.protocols.reasoning import answer_text, as_sent

CALLS = [{"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}]


def said(content, **fields):
    return {"role": "assistant", "content": content, **fields}


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<think>Let me see.</think>\n\nپاریس", "پاریس"),
        ("They agree.\n</think>\n\nyes", "yes"),
        ("[THINK]Hmm.[/THINK]Paris", "Paris"),
        ("<think>Cut off while", ""),
        ([{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Paris"}], "Paris"),
        ("Close it with </think> at the end.", "Close it with </think> at the end."),
        ("Like so:\n```\n</think>\n```", "Like so:\n```\n</think>\n```"),
    ],
)
def test_thinking_is_no_part_of_the_answer(content, text):
    assert answer_text(said(content)) == text


def test_reasoning_goes_back_only_beside_tool_calls():
    signed = [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}]
    calling = said(None, tool_calls=CALLS, reasoning_content="", anthropic_blocks=signed)
    assert as_sent(calling, current=True) == calling
    assert as_sent(calling, current=False) == said(None, tool_calls=CALLS, reasoning_content="")
    assert as_sent(said("Done.", reasoning_content="Easy."), current=False) == said("Done.")


def test_a_reply_cut_off_while_reasoning_is_not_sent_back():
    assert as_sent(said(None, reasoning_content="Hmm, let me"), current=False) is None


@pytest.mark.parametrize("content", [None, "", " ", []])
def test_an_empty_message_of_the_user_is_not_sent_again(content):
    assert as_sent({"role": "user", "content": content}, current=False) is None


def test_a_kept_answer_comes_back_whole_but_a_rewording_gets_no_reasoning():
    answer = Completion(said("Paris [1]", reasoning_content="Hmm."), "eos", extras={"citations": ["a"]})
    assert is_whole_answer(answer)
    exact, reworded = (restored("Paris [1]", kept_fields(answer), exact=exact) for exact in (True, False))
    assert (exact.message, exact.extras) == (answer.message, answer.extras)
    assert (reworded.message, reworded.extras) == (said("Paris [1]"), answer.extras)
    assert kept_fields(Completion(said("Paris"))) == {}


def test_an_answer_that_a_hosted_tool_took_part_in_is_not_whole():
    assert not is_whole_answer(Completion(said("Sunny", responses_items=[{"type": "web_search_call"}])))
