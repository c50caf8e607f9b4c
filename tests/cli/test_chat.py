import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from hafiza.models.chat import DEFAULT_LOCAL_MODEL
from tests.fakes import user
from tests.upstream import Reply


def contents(request):
    return [message["content"] for message in request["messages"][1:]]


def test_a_restart_resumes_the_last_chat_and_never_an_applications_session(cli, upstream, memory):
    assert cli("chat", input="I am Sara\n\n").out == "Answer 1 to: I am Sara\n"
    memory.session("app").append(user("private"))
    second = cli("chat", input="Who am I?\n")
    assert "Resuming" in second.err
    assert contents(upstream.chats[-1]) == ["I am Sara", "Answer 1 to: I am Sara", "Who am I?"]
    cli("chat", "--user", "omid", input="Who am I?\n")
    assert contents(upstream.chats[-1]) == ["Who am I?"]


def test_a_new_session_is_answered_from_the_cache_and_marked(cli, upstream):
    result = cli("chat", input="What are your fees?\n/new\nWhat are your fees?\n/new\nwhat are your fees\n")
    assert result.out == "Answer 1 to: What are your fees?\n" * 3
    assert [line for line in result.err.splitlines() if "cached" in line] == [
        "[cached: exact hit]",
        "[cached: semantic hit]",
    ]
    assert "[cached" in cli("chat", "--new", input="What are your fees?").err
    assert len(upstream.chats) == 1


def test_context_shows_the_prompt_and_logs_nothing(cli, upstream):
    out = cli("chat", "--session", "s", "--system", "Be brief.", input="سلام\n/context and then?\n").out
    assert "system: Be brief.\n" in out and "user: سلام\n" in out and "user: and then?\n" in out
    assert out.splitlines()[-1].startswith("--- in all: ")
    assert len(cli("sessions", "show", "s", "--json").json) == 2


def test_a_failed_reply_leaves_no_half_turn_and_the_chat_goes_on(cli, upstream):
    upstream.script(Reply("no such model", status=404), Reply("cut short here", break_after=1))
    result = cli(
        "chat", "--session", "s", "--cache", "off", "--recall", "off", input="one\ntwo\n/oops\nthree\n"
    )
    assert result.code == 1
    assert result.err.count("hafiza: ") == 3 and "no such model" in result.err
    assert [one["content"] for one in cli("sessions", "show", "s", "--json").json] == [
        "three",
        "Answer 3 to: three",
    ]


def test_a_question_may_start_with_a_slash(cli, upstream):
    assert "/etc/hosts" in cli("chat", input="/etc/hosts is what?\n/exit\nunread\n").out
    assert len(upstream.chats) == 1


def test_a_reply_names_its_documents(cli, upstream, tmp_path):
    (tmp_path / "fees.md").write_text("# Fees\nA transfer fee is 3 dinars.")
    cli("docs", "add", "fees.md")
    assert "[sources: fees.md]" in cli("chat", input="What is the transfer fee?").err


def test_a_reply_cannot_steer_the_terminal(cli, upstream):
    upstream.answer = lambda body: "\x1b]0;title\x07 [bold]x\x9b2J\u202e"
    assert cli("chat", input="hi").out == "\\u001b]0;title\\u0007 [bold]x\\u009b2J\\u202e\n"


def test_another_users_session_is_refused(cli, upstream, memory):
    memory.session("s", user="sara").append(user("private"))
    assert "private" not in cli("chat", "--session", "s", "--user", "omid", input="hi").error


def test_with_no_endpoint_the_model_is_the_local_one(cli, monkeypatch):
    opened = []
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setattr("hafiza.services.open_chat_model", lambda spec, **options: opened.append(spec))
    assert cli("chat").code == 0
    assert opened == [DEFAULT_LOCAL_MODEL]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_sees_the_reply_as_it_comes_and_ctrl_c_stops_only_that(cli, upstream, tmp_path):
    upstream.script(Reply("First and never the rest", gate=threading.Event()))
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "hafiza", "chat", "--session", "s", "--cache", "off", "--recall", "off"]

    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 90)[0], seen
            seen += os.read(ours, 1000)

    def hear_interrupts():  # a test run in the background inherits deafness to them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, preexec_fn=hear_interrupts
    ) as chat:
        try:
            expect(b"> ")
            os.write(ours, b"one\n")
            expect(b"First")
            chat.send_signal(signal.SIGINT)
            expect(b"> ")
            os.write(ours, b"two\n/exit\n")
            assert chat.wait(90) == 0
        finally:
            chat.kill()
            os.close(ours)
            os.close(theirs)
    assert [one["content"] for one in cli("sessions", "show", "s", "--json").json] == [
        "two",
        "Answer 2 to: two",
    ]


def test_the_user_is_remembered_across_sessions_until_a_fact_is_forgotten(cli, upstream):
    upstream.answer = lambda body: "Noted."
    cli("chat", input="I am allergic to peanuts.\n")
    assert "1. I am allergic to peanuts." in cli("chat", "--new", input="/facts\nSuggest a dessert\n").out
    assert "peanuts" in str(upstream.chats[-1])
    result = cli("chat", "--new", input="/forget 1\n/facts\n/forget 1\nMay I eat peanuts?\n")
    assert "as /facts has listed it" in result.err and "Forgotten" in result.err
    assert "allergic" not in str(upstream.chats[-1])


def test_a_chat_that_has_no_user_is_resumed(cli, upstream, memory):
    memory.session("chat-20260101-abcdef").append(
        user("I am Sara"), {"role": "assistant", "content": "Hello."}
    )
    cli("chat", input="Who am I?\n")
    assert contents(upstream.chats[-1]) == ["I am Sara", "Hello.", "Who am I?"]
