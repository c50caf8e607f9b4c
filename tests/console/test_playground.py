import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hafiza.console.sessions import PLAYGROUND_USER
from tests.console.client import field, words
from tests.gateway.running import UPSTREAM_KEY, until
from tests.upstream import Reply


def send(console, question, **fields):
    return console.post("playground", **{"chat": "c", "model": "mock", "question": question} | fields)


def test_a_chat_remembers_its_history_and_its_choices_and_sends_no_notes(console, upstream):
    send(console, "My locker is 12.", model="other")
    page = send(console, "Which is my locker?", model="other", domain="help")
    assert (field(page, "model"), upstream.chats[-1]["model"]) == ("other", "other")
    assert 'value="help"' in page.text
    assert upstream.chats[-1]["messages"][1] == {"role": "user", "content": "My locker is 12."}


def test_the_memorys_own_model_is_the_default(open_console, model, upstream):
    console = open_console(model=model, model_id="mine")
    assert "Answer 1." in words(send(console, "Hello?", model=field(console.get("playground"), "model")))
    assert not upstream.chats


@pytest.mark.parametrize(
    ("reply", "status", "problem"),
    [
        (Reply("no such model", status=404), 502, "HTTP 404: no such model"),
        (Reply(f"bad key sk-***{UPSTREAM_KEY[-4:]}", status=401), 502, "refused the gateway's key"),
        (Reply("half an answer", break_after=1), 502, "dropped before the reply was finished"),
        (Reply("half an answer", end_after=1), 502, "the reply broke off"),
        (Reply("half an answer", error_after=1), 502, "The upstream failed: "),
        (Reply("too late", delay=60), 504, "silent for too long"),
    ],
)
def test_an_upstream_failure_keeps_the_typed_text_and_logs_nothing(
    open_console, upstream, reply, status, problem
):
    console = open_console(timeout=0.3 if reply.delay else 60)
    upstream.script(*[reply] * 3)
    said = words(send(console, "چطور قفل را باز کنم؟"), status)
    assert problem in said and "چطور قفل را باز کنم؟" in said
    assert str(upstream.port) not in said and f"*{UPSTREAM_KEY[-4:]}" not in said
    assert console.memory.sessions.list() == []


def test_a_second_click_on_send_calls_the_model_once_and_logs_one_turn(console, upstream):
    gate = threading.Event()
    upstream.script(Reply("One", gate=gate), Reply("Two", gate=gate))
    with ThreadPoolExecutor() as pool:
        clicks = [pool.submit(send, console, "Hello?", nonce="n") for _ in range(2)]
        until(lambda: upstream.chats)
        gate.set()
    assert [click.result().status_code for click in clicks] == [200, 200]
    send(console, "Hello?", nonce="n")
    assert len(console.gateway.log("playground-c", user=PLAYGROUND_USER)) == 2 and len(upstream.chats) == 1


@pytest.mark.parametrize(
    ("reply", "mark"),
    [
        (Reply("The first half", finish_reason="length"), "Cut off at the token limit"),
        (Reply("", finish_reason="content_filter"), "Stopped by a content filter"),
        (Reply(""), "Empty"),
    ],
)
def test_an_answer_that_is_not_whole_is_marked(console, upstream, reply, mark):
    upstream.script(reply)
    assert mark in words(send(console, "Hello?")) and mark in console.read("session", id="playground-c")


def test_a_chat_that_may_quote_any_scope_is_closed_to_other_keys(console):
    console.memory.documents.add("pay", "Salaries are paid monthly.", security="staff")
    assert "Source pay" in words(send(console, "When are salaries paid?", security="staff"))
    manager = console.memory.keys.create(role="manage")
    assert (
        console.gateway.call(
            manager, "GET", "/v1/sessions/playground-c/messages", user=PLAYGROUND_USER
        ).status_code
        == 403
    )
    assert console.gateway.chat("And then?", session="playground-c", user=PLAYGROUND_USER).status_code == 403
