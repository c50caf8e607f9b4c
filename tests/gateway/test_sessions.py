"""With `X-Hafiza-Session`: whatever a client resends, nothing is doubled and nothing is lost."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hafiza
from hafiza.sessions.alignment import align
from hafiza.sessions.groups import Logged
from tests.fakes import assistant, is_summary_request, user
from tests.gateway.running import events, outcome, text, until
from tests.upstream import Reply, tool_call

SYSTEM = {"role": "system", "content": "Be brief."}


def talk(script):
    """Capital letters are questions, and small ones are answers."""
    return [user(word) if word.isupper() else assistant(word) for word in script.split()]


def prompt(upstream):
    return " ".join(message["content"] for message in upstream.chats[-1]["messages"][1:])


@pytest.mark.parametrize(
    ("requests", "log", "replaced"),
    [
        pytest.param("A, B, C", "A a B b C c", "", id="only new"),
        pytest.param("A, A a B, A a B b C", "A a B b C c", "", id="whole history"),
        pytest.param("A, B, B b C, c D", "A a B b C c D d", "", id="the end of the history"),
        pytest.param("A, A, A", "A a A b A c", "", id="the same words"),
        pytest.param("A, A a A, A a A b A", "A a A b A c", "", id="the same words with history"),
        pytest.param("X x A, X x A a B", "X x A a B b", "", id="a history from elsewhere"),
        pytest.param("X x A, X x B, X x C", "X x A a B b C c", "", id="examples with each question"),
        pytest.param("hi A, hi B, hi B b C", "hi A a B b C c", "", id="a greeting with each question"),
        pytest.param("A, A a B x C", "A a B x C b", "", id="an answer that was stopped"),
        pytest.param("A, A a B, A a B, A a B", "A a B d", "b c", id="regenerate"),
        pytest.param("A, A a B, A a B, A a B c C", "A a B c C d", "b", id="regenerate and go on"),
        pytest.param("A, A a B, A a B, A a B b C", "A a B b C d", "b c", id="back to the first answer"),
        pytest.param("A, B, C, A a X", "A a X d", "B b C c", id="edit a question"),
        pytest.param("X x Y y A, X x Z", "X x Z b", "Y y A a", id="edit a history from elsewhere"),
        pytest.param("A, A x B", "A x B b", "a", id="edit the last answer"),
        pytest.param("A, B, A x B b C", "A x B b C c", "a", id="edit an earlier answer"),
        pytest.param("A, B, S B b C, S C c D", "A a B b S C c D d", "", id="a summary of the client's"),
    ],
)
@pytest.mark.parametrize("system", [[], [SYSTEM]], ids=["plain", "system"])
def test_the_log_and_the_prompt_follow_the_client(open_gateway, upstream, requests, log, replaced, system):
    gateway = open_gateway(cache="off")
    upstream.script(*"abcd")
    for number, request in enumerate(requests.split(", ")):
        text(gateway.chat(system + talk(request), session="s", stream=number % 2 == 1))
    messages = gateway.memory.session("s").messages()
    aside = [old["content"] for message in messages for old in message.pop("_replaced", ())]
    assert (messages, sorted(aside)) == (system + talk(log), sorted(replaced.split()))
    # A prompt starts with the user, and neighbours of one role are joined.
    assert prompt(upstream).removeprefix("… ").replace("\n\n", " ") == log[:-2]
    assert [message["role"] for message in upstream.chats[-1]["messages"]].count("system") == 1


@given(st.lists(st.tuples(st.sampled_from("AB"), st.sampled_from("ab"), st.integers(0, 9)), max_size=8))
def test_a_client_that_only_goes_forward_is_never_doubled_however_it_repeats_itself(turns):
    log = []
    for question, answer, window in turns:
        shown = log[-2 * window :] if window else []
        rows = [Logged(seq, seq // 2, message) for seq, message in enumerate(log)]
        assert align([*shown, user(question)], rows)[:2] == ([user(question)], None)
        log += [user(question), assistant(answer)]


@settings(max_examples=500)
@given(st.text("ABab", max_size=7), st.text("ABab", min_size=1, max_size=7))
def test_whatever_is_sent_the_log_ends_with_it_and_holds_all_of_its_messages(stored, sent):
    rows = [Logged(seq, seq // 2, message) for seq, message in enumerate(talk(" ".join(stored)))]
    new, replaces, *_ = align(talk(" ".join(sent)), rows)
    log = stored[:replaces] + "".join(message["content"] for message in new)
    assert new and log[-1] == sent[-1] and set(sent) <= set(log)
    assert len(new) <= len(sent)


def test_echoes_are_known_through_nulls_spaces_parts_and_reformatted_arguments(gateway, upstream):
    call = tool_call("weather", {"city": "تهران"})
    upstream.script(Reply(tool_calls=[call], fields={"reasoning_content": "Hm."}), " Sunny.\n", "Yes.")
    asked, result = user("Weather?"), {"role": "tool", "tool_call_id": "call_1", "content": "sun"}
    gateway.chat([asked], session="s", stream=True)
    compact = {**call, "function": {"name": "weather", "arguments": '{"city":"تهران"}'}}
    history = [asked, assistant("", tool_calls=[compact], refusal=None, audio=None), result]
    gateway.chat(history, session="s")
    echoed = assistant([{"type": "text", "text": "Sunny."}], tool_calls=None, annotations=[])
    gateway.chat([*history, echoed, user("Sure?")], session="s")
    assert gateway.log() == ["Weather?", None, "sun", " Sunny.\n", "Sure?", "Yes."]
    assert upstream.chats[-1]["messages"][2] == assistant(None, tool_calls=[call], reasoning_content="Hm.")


def test_tool_results_may_come_alone_and_again(gateway, upstream):
    result = {"role": "tool", "tool_call_id": "call_1", "content": "sun"}
    upstream.script(*[Reply(tool_calls=[tool_call("weather")]), "Sunny."] * 2, "Bright.")
    for messages in ("Weather?", [result], "And now?", [result], [result]):
        assert gateway.chat(messages, session="s").status_code == 200
    assert gateway.log() == ["Weather?", None, "sun", "Sunny.", "And now?", None, "sun", "Bright."]


def test_the_opening_system_prompt_stays_and_another_applies_to_its_turn(gateway, upstream):
    other = [{"role": "developer", "content": "It is noon."}, SYSTEM]
    for messages in ([SYSTEM, user("A")], [*other, user("B")], [user("C")]):
        gateway.chat(messages, session="s")
    systems = [[m["content"] for m in chat["messages"] if m["role"] == "system"] for chat in upstream.chats]
    assert systems == [["Be brief."], ["It is noon.\n\nBe brief."], ["Be brief."]]
    assert len(gateway.log()) == 7


def test_a_failed_regeneration_changes_nothing_and_a_good_one_asks_the_model(gateway, upstream):
    upstream.script("a", "b", Reply(status=500), "c")
    for request in ("A", "A a B", "A a B"):
        gateway.chat(talk(request), session="s")
    assert gateway.log() == list("AaBb")
    assert text(gateway.chat(talk("A a B"), session="s")) == "c"


def test_what_an_edit_would_replace_stays_if_the_turn_cannot_be_logged(gateway, upstream):
    upstream.script(*"abc")
    for request, key in (("A", "1"), ("A a B", "2"), ("A a X", "1")):
        response = gateway.chat(talk(request), session="s", headers={"Idempotency-Key": key})
    assert (response.status_code, gateway.log()) == (400, list("AaBb"))


def test_an_edit_far_back_leaves_no_summary_of_what_was_replaced(open_gateway, upstream):
    gateway = open_gateway(budget=400, cache="off")
    upstream.answer = lambda body: "Of the old." if is_summary_request(body["messages"]) else "ok"
    history = []
    for number in range(20):
        history.append(user(f"Old question {number} " + "word " * 10))
        history.append(assistant(text(gateway.chat(history, session="s"))))
    gateway.memory.drain()
    session = gateway.memory.session("s")
    assert session.summaries() and session.messages() == history
    gateway.chat([*history[:2], user("New")], session="s")
    assert prompt(upstream) == f"{history[0]['content']} ok New"
    assert (session.summaries(), session.messages()[2]["_replaced"]) == ([], history[2:])


@pytest.mark.parametrize("stream", [False, True])
def test_a_retry_with_an_idempotency_key_gets_the_logged_answer(gateway, upstream, stream):
    def ask(key):
        return gateway.chat("Yes", session="s", headers={"Idempotency-Key": key}, stream=stream)

    upstream.script("a", "b")
    assert [text(ask(key)) for key in "1121"] == list("aaba")
    assert gateway.log() == ["Yes", "a", "Yes", "b"]


def test_a_history_is_known_again_after_an_advisor_has_redacted_it(open_gateway, upstream):
    class Redact:
        def after(self, turn):
            for message in (*turn.messages, turn.answer.message):
                message["content"] = message["content"].replace("secret", "#")

    gateway, history = open_gateway(advisors=[Redact()]), []
    for question in ("A secret", "B", "C"):
        history.append(user(question))
        history.append(assistant(text(gateway.chat(history, session="s", stream=True))))
    assert len(gateway.log()) == 6
    assert "secret" not in json.dumps(gateway.memory.session("s").messages())


def test_a_hit_is_logged_and_a_standalone_turn_can_hit(gateway):
    question, alone = "What are your fees?", {"X-Hafiza-Standalone": "true"}
    asked = [("one", None), ("two", None), ("two", None), ("two", alone)]
    outcomes = [
        outcome(gateway.chat(question, session=id, user="u", headers=headers)) for id, headers in asked
    ]
    assert [one == "exact" for one in outcomes] == [False, True, False, True]
    assert gateway.log("two", user="u")[1::4] == [gateway.log("one", user="u")[1]] * 2


@pytest.mark.parametrize("stream", [False, True])
def test_nothing_is_acknowledged_unless_it_is_logged(gateway, monkeypatch, stream):
    def fail(*_, **__):
        raise hafiza.StoreError("/private/path is full")

    monkeypatch.setattr(gateway.memory.store.sessions, "append", fail)
    response = gateway.chat("Hello", session="s", stream=stream)
    *chunks, last = events(response) if stream else [response.json()]
    assert (response.status_code, last["error"]["code"]) == (200 if stream else 503, "unavailable")
    assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)
    assert "private" not in response.text


def test_turns_made_at_once_are_all_logged_and_their_shared_history_once(gateway, upstream):
    gate = threading.Event()
    upstream.answer = lambda body: Reply(body["messages"][-1]["content"].lower(), gate=gate)
    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(gateway.chat, [SYSTEM, *talk(f"X x {q}")], session="s") for q in "ABCD"]
        until(lambda: len(upstream.chats) == 4)
        gate.set()
    assert [text(one.result()) for one in asked] == list("abcd")
    log = "".join(gateway.log()[1:])
    assert sorted(log[start : start + 2] for start in range(0, len(log), 2)) == ["Aa", "Bb", "Cc", "Dd", "Xx"]


def test_a_session_name_may_be_persian_and_the_session_may_expire(gateway):
    gateway.chat("A", session="%DA%AF%D9%BE", headers={"X-Hafiza-TTL": "60"})
    gateway.chat("B", session="گپ".encode())
    info = gateway.memory.sessions.get("گپ")
    assert (info.size, info.ttl) == (4, 60)


def test_a_question_past_the_budget_is_refused_before_the_model_is_paid(open_gateway, upstream):
    response = open_gateway(budget=100).chat("word " * 200, session="s")
    assert (response.status_code, response.json()["error"]["code"]) == (400, "context_length_exceeded")
    assert upstream.chats == []
