"""What tells askers apart, and what front ends send."""

import pytest

from tests.fakes import user
from tests.gateway.running import outcome

QUESTION = "How do I reset my password?"
TASKS = [
    [user("### Task:\nGenerate a concise, 3-5 word title with an emoji summarizing the chat history.")],
    [user("### Task:\nGenerate 1-3 broad tags categorizing the main themes of the chat history")],
    [
        {
            "role": "system",
            "content": "Available Tools: []\n\nYour task is to choose and return the correct tool",
        },
        user("Query: Hi"),
    ],
    [user("Provide a concise, 5-word-or-less title for the conversation, using title case conventions.")],
]


def header(name):
    return lambda who: {"headers": {name: who}}


@pytest.mark.parametrize(
    ("protocol", "naming"),
    [
        ("chat/completions", header("X-OpenWebUI-User-Id")),
        ("chat/completions", header("X-OpenWebUI-User-Jwt")),
        ("chat/completions", header("X-LibreChat-User-Email")),
        ("chat/completions", header("X-OpenWebUI-Chat-Id")),
        ("chat/completions", lambda who: {"user": "app", "safety_identifier": who}),
        ("chat/completions", lambda who: {"metadata": {"customer": who}}),
        ("responses", header("X-Forwarded-User")),
        ("responses", lambda who: {"user": who}),
        ("responses", lambda who: {"metadata": {"customer": who}}),
        ("messages", header("X-User-Id")),
        ("messages", lambda who: {"metadata": {"user_id": who}}),
        ("messages", lambda who: {"metadata": {"user_id": who * 100}}),
    ],
)
def test_askers_get_only_their_own_answers_unless_a_scope_joins_them(gateway, protocol, naming):
    def outcomes(key):
        return [
            outcome(gateway.ask(protocol, QUESTION, key=key, **naming(who)))
            for who in ("sara", "omid", "sara")
        ]

    assert outcomes(None) == ["miss", "miss", "exact"]
    assert outcomes(gateway.memory.keys.create(security="public")) == ["miss", "exact", "exact"]


def test_other_headers_and_a_users_chats_do_not_divide_the_cache(gateway):
    for number, expected in enumerate(["miss", "exact"]):
        names = ("User-Agent", "X-User-Agent", "X-Request-Id", "X-OpenWebUI-Chat-Id")
        headers = dict.fromkeys(names, str(number)) | {"X-OpenWebUI-User-Id": "sara"}
        assert outcome(gateway.chat(QUESTION, headers=headers)) == expected


def test_a_front_end_gets_memory_from_its_own_headers_and_its_tasks_are_not_logged(open_gateway, upstream):
    gateway = open_gateway(user_header="X-OpenWebUI-User-Id", session_header="X-OpenWebUI-Chat-Id")
    headers = {"X-OpenWebUI-User-Id": "sara", "X-OpenWebUI-Chat-Id": "c1"}
    upstream.answer = lambda body: "Fine."
    gateway.chat("I am Sara.", headers=headers)
    tasks = [gateway.chat(task, headers=headers) for task in TASKS]
    tasks.append(gateway.chat("Name this chat.", headers=headers | {"X-Hafiza-Task": "title_generation"}))
    assert {one.headers["x-hafiza-reason"] for one in tasks} == {"task"}
    assert [body["messages"] for body in upstream.chats[1:-1]] == TASKS
    with_files = "### Task:\nRespond to the user query using the provided context"
    gateway.chat(with_files, headers=headers | {"X-Hafiza-Task": ""})
    assert gateway.log("c1", user="sara") == ["I am Sara.", "Fine.", with_files, "Fine."]


def test_a_chat_without_an_id_is_no_session_and_a_placeholder_is_no_user(open_gateway):
    gateway = open_gateway(user_header="X-User", session_header="X-Chat")
    for chat in ("new", "", "local:abc", "{{LIBRECHAT_BODY_CONVERSATIONID}}"):
        assert outcome(gateway.chat(QUESTION, headers={"X-User": "sara", "X-Chat": chat}))
    assert gateway.memory.sessions.list() == []
    assert gateway.chat(QUESTION, headers={"X-User": "{{LIBRECHAT_USER_ID}}"}).status_code == 400


def test_a_caller_is_told_when_recall_was_withheld(open_gateway):
    gateway = open_gateway(recall="user")
    for role, told in (("chat", "withheld"), ("app", None)):
        response = gateway.chat("Hi", key=gateway.memory.keys.create(role=role), session=role, user="sara")
        assert response.headers.get("x-hafiza-recall") == told
    stateless = gateway.chat("Hi", key=gateway.memory.keys.create(role="app"), user="sara")
    assert stateless.headers["x-hafiza-recall"] == "withheld"
