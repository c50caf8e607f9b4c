"""What holds in every protocol, and between them."""

import json

import pytest

from tests.fakes import user
from tests.gateway.running import PROTOCOLS, UPSTREAM_KEY, events, outcome
from tests.upstream import Reply, tool_call

QUESTION = "How do I reset my password?"
MARK = {"cache_control": {"type": "ephemeral"}}
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@every_protocol
@pytest.mark.parametrize("stream", [False, True])
def test_a_repeat_is_a_hit_and_a_session_logs_its_turn(gateway, upstream, protocol, stream):
    upstream.script("Use the link.", "مرحبا")
    first, again = (gateway.ask(protocol, QUESTION, stream=stream) for _ in range(2))
    assert (outcome(first), outcome(again)) == ("miss", "exact") and "link" in again.text
    assert outcome(gateway.ask(protocol, "My name is Sara.", session="s", stream=stream)) != "exact"
    assert gateway.log() == ["My name is Sara.", "مرحبا"]
    assert all(
        one.path == f"/v1/{protocol}" and gateway.key not in str(one.headers) for one in upstream.requests
    )


def test_a_session_goes_on_in_another_protocol_even_within_a_tool_loop(gateway, upstream):
    call = tool_call("weather", {"city": "دبي"}, id="call:1")
    upstream.script(
        Reply("One.", thinking="Private."), Reply(tool_calls=[call], thinking="Hmm."), "Hot.", "Bye."
    )
    gateway.ask("messages", "First", session="s")
    gateway.ask("responses", "Weather?", session="s")
    gateway.chat([{"role": "tool", "tool_call_id": "call:1", "content": "45"}], session="s")
    assert outcome(gateway.ask("messages", "Thanks", session="s"))
    assert gateway.log() == ["First", "One.", "Weather?", None, "45", "Hot.", "Thanks", "Bye."]
    assert "One." in str(upstream.prompts[1]) and not any("Private" in str(one) for one in upstream.prompts)
    assert upstream.chats[0]["messages"][-2].keys() == {"role", "content", "tool_calls"}
    assert upstream.prompts[-1]["messages"][3]["content"][0]["input"] == {"city": "دبي"}


@every_protocol
def test_a_stateless_request_goes_as_it_came(gateway, upstream, protocol):
    parts = [{"type": "input_text" if protocol == "responses" else "text", "text": "Hi", **MARK}]
    sent = gateway.ask(protocol, [user(parts)], unknown={"a": 1}).request
    assert upstream.prompts == [json.loads(sent.content)]


@every_protocol
def test_a_reply_names_its_documents_and_a_stateless_request_can_ask_for_them(gateway, upstream, protocol):
    gateway.memory.documents.add("سياسة, refunds.md", "Refunds are paid within nine days of the return.")
    question, asking = "When are refunds paid?", {"X-Hafiza-Passages": "true"}
    assert "x-hafiza-sources" not in gateway.ask(protocol, question).headers
    assert "nine days" not in str(upstream.prompts)
    replies = [gateway.ask(protocol, question, headers=asking) for _ in range(2)]
    replies.append(gateway.ask(protocol, question, session="s", stream=True))
    assert list(map(outcome, replies[:2])) == ["miss", "exact"] and "nine days" in str(upstream.prompts[1])
    assert {one.headers["x-hafiza-sources"] for one in replies} == {
        "%D8%B3%D9%8A%D8%A7%D8%B3%D8%A9%2C%20refunds.md"
    }


@every_protocol
def test_an_answer_that_a_hosted_tool_may_have_made_is_not_kept(gateway, upstream, protocol):
    for _ in range(2):
        assert outcome(gateway.ask(protocol, QUESTION, tools=[{"type": "web_search"}])) != "exact"
    shapes = {"responses": {"type": "function", "name": "f"}, "messages": {"name": "f", "input_schema": {}}}
    tools = [shapes.get(protocol, {"type": "function", "function": {"name": "f"}})]
    assert [outcome(gateway.ask(protocol, QUESTION, tools=tools)) for _ in range(2)] == ["miss", "exact"]


@pytest.mark.parametrize(
    ("protocol", "reason"), [("responses", "max_output_tokens"), ("messages", "max_tokens")]
)
@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_was_cut_off_is_not_kept(gateway, upstream, protocol, reason, stream):
    upstream.script(Reply("Use the", finish_reason=reason))
    assert [outcome(gateway.ask(protocol, QUESTION, stream=stream)) for _ in range(2)] == ["miss", "miss"]


@pytest.mark.parametrize("protocol", PROTOCOLS[1:])
@pytest.mark.parametrize("fault", ["end_after", "error_after"])
def test_a_stream_that_fails_ends_in_an_error_and_is_not_logged(gateway, upstream, protocol, fault):
    upstream.script(Reply("one two three", **{fault: 4}))
    response = gateway.ask(protocol, QUESTION, session="s", stream=True)
    assert events(response)[-1]["error"]["message"] and gateway.log() == []
    assert protocol == "responses" or "event: error\n" in response.text


def test_errors_have_the_shape_of_their_protocol(gateway, upstream):
    for status, kind, response in (
        (401, "authentication_error", gateway.ask("messages", "Hi", key="wrong")),
        (400, "invalid_request_error", gateway.ask("messages", [])),
        (404, "not_found_error", gateway.call(None, "POST", "/v1/messages/batches", {})),
    ):
        body = response.json()
        assert (response.status_code, body["type"], body["error"]["type"]) == (status, "error", kind)
    assert gateway.ask("responses", []).json()["error"].keys() == {"message", "type", "param", "code"}
    upstream.script(Reply(f"{UPSTREAM_KEY} is too busy", status=529))
    busy = gateway.ask("messages", "Hi")
    assert (busy.status_code, busy.json()["error"]["message"]) == (529, "*** is too busy")


def test_an_unknown_route_lists_those_that_exist(gateway):
    for path in ("/v1/completions", "/chat/completions"):
        response = gateway.call(None, "POST", path, {})
        assert response.status_code == 404
        assert all(route in response.text for route in ("/v1/responses", "/v1/messages", "/v1/sessions"))
    assert gateway.call(None, "GET", "/v1/responses").status_code == 405


def test_embeddings_are_relayed(gateway, upstream):
    body = {"model": "e", "input": ["سلام", "b"], "dimensions": 64}
    assert len(gateway.call(None, "POST", "/v1/embeddings", body).json()["data"]) == 2
    assert upstream.requests[0].body == body


def test_tokens_are_counted_for_the_prompt_that_would_be_sent_and_nothing_is_logged(gateway, upstream):
    gateway.ask("messages", "My name is Sara.", session="s")
    body = {"model": "mock", "messages": [user("Who am I?")]}
    alone, remembering = (
        gateway.http.post("/v1/messages/count_tokens", json=body, headers=gateway.headers(session=session))
        for session in (None, "s")
    )
    assert alone.json()["input_tokens"] < remembering.json()["input_tokens"]
    assert len(gateway.log()) == 2 and "max_tokens" not in upstream.requests[-1].body


def test_betas_go_upstream_and_divide_the_cache(gateway, upstream):
    beta = {"anthropic-beta": "long-context"}
    asked = [gateway.ask("messages", QUESTION, headers=headers) for headers in ({}, beta, beta)]
    assert list(map(outcome, asked)) == ["miss", "miss", "exact"]
    assert upstream.requests[-1].headers["anthropic-beta"] == "long-context"


def test_cache_marks_stay_where_the_latest_request_put_them(gateway, upstream):
    system = [{"type": "text", "text": "Be brief.", **MARK}]
    gateway.memory.documents.add("faq", "Question number five is about parcels.")
    upstream.answer = lambda body: "Fine."
    for number in range(6):
        question = [user([{"type": "text", "text": f"Question number {number}?", **MARK}])]
        assert outcome(gateway.ask("messages", question, session="s", system=system))
        sent = upstream.prompts[-1]
        assert sent["system"][-1]["cache_control"] and sent["messages"][-1]["content"][-1]["cache_control"]
        assert json.dumps(sent).count("cache_control") == 2


def test_signed_thinking_goes_back_in_its_tool_loop_unless_the_prompt_before_it_has_changed(
    gateway, upstream
):
    result = [user([{"type": "tool_result", "tool_use_id": "call_1", "content": "45"}])]
    for session, system in (("same", "Be brief."), ("changed", "Be kind.")):
        upstream.script(Reply(tool_calls=[tool_call("weather")], thinking="Look it up."), "Hot.")
        gateway.ask("messages", "Weather?", session=session, system="Be brief.", stream=True)
        assert outcome(gateway.ask("messages", result, session=session, system=system))
        assert gateway.log(session)[-1] == "Hot."
    assert ["Look it up." in str(one) for one in upstream.prompts] == [False, True, False, True, False]


@pytest.mark.parametrize("protocol", PROTOCOLS[1:])
def test_summaries_are_asked_for_in_the_protocol_of_the_turn(open_gateway, upstream, protocol):
    gateway = open_gateway(budget=400)
    upstream.answer = lambda body: "A summary." if "stream" not in body else "The courier calls first. " * 20
    for number in range(6):
        assert outcome(gateway.ask(protocol, f"Where is parcel {number}?", session="s", stream=False))
        gateway.memory.drain()
    assert gateway.memory.session("s").summaries()[0].text == "A summary." and not upstream.chats


@pytest.mark.parametrize("stream", [False, True])
def test_a_hit_has_the_citations_and_other_fields_of_the_answer(gateway, upstream, stream):
    notes = [{"type": "url_citation", "url_citation": {"url": "https://example.com"}}]
    choice = {
        "index": 0,
        "message": {"content": "Use the link [1].", "annotations": notes},
        "finish_reason": "eos",
    }
    body = {"id": "x", "choices": [choice], "citations": ["https://example.com"], "timings": {"ms": 1}}
    upstream.script(Reply(body=json.dumps(body).encode()))
    gateway.chat(QUESTION)
    hit = gateway.chat(QUESTION, stream=stream)
    first = events(hit)[0] if stream else hit.json()
    assert outcome(hit) == "exact" and first["citations"] == body["citations"] and "timings" not in first
    assert first["choices"][0]["delta" if stream else "message"]["annotations"] == notes
    assert outcome(gateway.ask("responses", QUESTION)) == "miss", (
        "that protocol could not show the annotations"
    )


def test_one_cache_serves_every_protocol(gateway, upstream):
    upstream.script("Use the link.")
    gateway.chat(QUESTION, user="sara")
    hit = gateway.ask("responses", QUESTION, user="sara")
    assert outcome(hit) == "exact" and hit.json()["output"][0]["content"][0]["text"] == "Use the link."


def test_parallel_calls_with_one_index_reach_the_client_and_the_log_apart(gateway, upstream):
    calls = [tool_call("weather", {"city": "Tehran"}, id="a"), tool_call("time", id="b")]
    choices = [{"delta": {"tool_calls": [{**call, "index": 0}]}} for call in calls] + [
        {"finish_reason": "stop"}
    ]
    body = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    upstream.script(Reply(body=body.encode(), headers={"Content-Type": "text/event-stream"}))
    chunks = events(gateway.chat("Go", session="s", stream=True))
    assert [chunk["choices"][0]["delta"]["tool_calls"][0]["index"] for chunk in chunks[:2]] == [0, 1]
    assert gateway.memory.session("s").messages()[-1]["tool_calls"] == calls


@pytest.mark.parametrize("options", [{"session": "s"}, {"headers": {"X-Hafiza-Passages": "true"}}])
def test_words_beside_a_tool_result_stay_with_it_and_keep_signed_thinking(gateway, upstream, options):
    gateway.memory.documents.add("weather.md", "The weather in Tehran comes from the airport.")
    gateway.memory.documents.add("units.md", "Celsius degrees are the unit.")
    upstream.script(Reply(tool_calls=[tool_call("weather")], thinking="Look it up."))
    chat = [user("What is the weather in Tehran?")]
    called = gateway.ask("messages", chat, **options).json()["content"]
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "45"}
    words = {"type": "text", "text": "Use Celsius degrees as the unit."}
    chat += [{"role": "assistant", "content": called}, user([result, words])]
    assert outcome(gateway.ask("messages", chat, **options))
    first, second = (prompt["messages"] for prompt in upstream.prompts)
    assert "airport" in str(first) and second == [*first, *chat[1:]]
