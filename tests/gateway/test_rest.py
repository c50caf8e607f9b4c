"""The REST API."""

import json
import subprocess
import sys
from functools import partial

import pytest

from tests.fakes import assistant, user
from tests.gateway.running import outcome

LOOKUP = {"question": "What are your fees?", "scope": {"model": "m"}}


@pytest.fixture
def client(gateway):
    return lambda role="manage", **scope: partial(
        gateway.call, gateway.memory.keys.create(role=role, **scope)
    )


def test_a_session_is_appended_read_recalled_undone_and_deleted(client):
    call, path = client(security="hr"), "/v1/sessions/team/گپ"
    messages = [user("My budget is 900 \x00\ud83d", novel=[1]), assistant("Noted."), user("Thanks")]
    assert call("POST", f"{path}/messages", {"messages": [*messages, {"role": "king"}]}).status_code == 400
    assert call("POST", f"{path}/messages", {"messages": messages, "at": "2024-01-01"}).status_code == 204
    assert [row["message"] for row in call("GET", f"{path}/messages").json()] == messages
    assert [row["seq"] for row in call("GET", f"{path}/messages", after=1, limit=1).json()] == [2]
    assert [(row["id"], row["size"]) for row in call("GET", "/v1/sessions").json()] == [("team/گپ", 3)]
    context = call(
        "POST", f"{path}/context", {"question": "And?", "system": "Be brief.", "budget": 99}
    ).json()
    assert context["messages"][1:] == [*messages[:2], user("Thanks\n\nAnd?")] and context["tokens"] <= 99
    assert messages[0] in call("POST", f"{path}/recall", {"question": "what was my budget?"}).json()
    assert call("GET", f"{path}/summaries").json() == []
    assert call("POST", f"{path}/undo").json() == messages[2:]
    assert [call("DELETE", path).status_code for _ in "12"] == [204, 404]


@pytest.mark.parametrize("stranger", [{"tenant": "acme"}, {"security": "public"}, {"user": "omid"}, {}])
def test_another_scope_can_neither_read_nor_change_anything(client, stranger):
    owner, other = client(security="hr"), client(**stranger)
    owner("POST", "/v1/sessions/s/messages", {"messages": [user("Secret"), user("Secret too")]})
    owner("POST", "/v1/sessions/s/undo")
    owner("PUT", "/v1/documents/pay", {"text": "Secret fees"})
    id = owner("POST", "/v1/cache/store", LOOKUP | {"answer": "Secret"}).json()["id"]
    asked = {"question": "What are the fees?"}
    seen = [
        *(other("GET", f"/v1/{path}") for path in ("sessions", "documents", "documents/pay")),
        *(other("GET", f"/v1/sessions/s/{part}") for part in ("messages", "summaries")),
        *(other("POST", f"/v1/sessions/s/{part}", asked) for part in ("context", "recall", "undo")),
        other("POST", "/v1/documents/search", asked),
        other("POST", "/v1/cache/lookup", LOOKUP),
        other("POST", "/v1/cache/lookup", LOOKUP | {"scope": {"model": "m", "security": "hr"}}),
        other("PUT", "/v1/documents/pay", {"text": "Mine"}),
        other("PUT", "/v1/documents/planted", {"text": "Mine", "security": "hr"}),
        *(other("DELETE", f"/v1/{path}") for path in ("sessions/s", "documents/pay")),
    ]
    if stranger:  # a key with no scope keeps the whole tenant's cache in order
        other("POST", "/v1/cache/feedback", {"id": id, "right": False})
        other("POST", "/v1/cache/invalidate", {"everything": True})
    assert seen[0].json() == seen[1].json() == [] and not any("Secret" in one.text for one in seen)
    assert (
        len(owner("GET", "/v1/sessions/s/messages").json()) == len(owner("GET", "/v1/documents").json()) == 1
    )
    assert owner("GET", "/v1/documents/pay").json()["text"] == "Secret fees"
    assert owner("POST", "/v1/cache/lookup", LOOKUP).json()["hit"]["id"] == id


def test_documents_ground_the_turns_of_a_session_and_never_a_stateless_request(gateway, upstream, client):
    call, text = client(), "Refunds take nine days."
    assert [call("PUT", "/v1/documents/a/faq.md", {"text": text}).json()["changed"] for _ in "12"] == [
        True,
        False,
    ]
    (passage,) = call("POST", "/v1/documents/search", {"question": "refunds"}).json()
    assert (passage["document"], passage["text"]) == ("a/faq.md", text)
    for session in ("s", None):
        gateway.chat("How many days do refunds take?", session=session)
    assert [text in json.dumps(chat) for chat in upstream.chats] == [True, False]
    assert [call("DELETE", "/v1/documents/a/faq.md").status_code for _ in "12"] == [204, 404]


def test_a_replaced_document_keeps_its_scope_unless_it_is_widened_by_a_key_that_may(client):
    def replaced(call, **fields):
        call("PUT", "/v1/documents/pay", {"text": f"Version {fields}"} | fields).raise_for_status()
        document = call("GET", "/v1/documents/pay").json()
        return document["security"], document["domain"]

    admin = client("admin")
    assert replaced(admin, security="hr", domain="pay") == replaced(admin, security=None) == ("hr", "pay")
    assert replaced(client(security="hr"), widen=True) == ("hr", None)
    assert client()("PUT", "/v1/documents/pay", {"text": "Mine", "widen": True}).status_code == 403
    assert replaced(admin, widen=True) == (None, None)


def test_a_file_becomes_a_document_within_the_keys_scope(gateway):
    def put(name, data, security, **query):
        headers = gateway.headers(gateway.memory.keys.create(role="manage", security=security))
        return gateway.http.put(f"/v1/document-files/{name}", content=data, params=query, headers=headers)

    assert put("pay/fees", "<p>رسوم".encode("utf-16"), "hr", filename="a.html").json()["changed"]
    assert put("pay/fees", b"Mine", "public").status_code == 403
    assert "empty.txt: " in put("empty.txt", b"", "hr").json()["error"]["message"]
    document = gateway.memory.documents.get("pay/fees")
    assert (document.text, document.security) == ("رسوم", "hr")


def test_an_answer_is_stored_found_and_invalidated_and_a_stale_one_is_not_kept(client):
    call = client()

    def store(ticket):
        return call(
            "POST", "/v1/cache/store", LOOKUP | {"answer": "None.", "sources": ["faq"], "ticket": ticket}
        )

    ticket = call("POST", "/v1/cache/lookup", LOOKUP).json()["miss"]["ticket"]
    id = store(ticket).json()["id"]
    hit = call("POST", "/v1/cache/lookup", LOOKUP).json()["hit"]
    assert (hit["id"], hit["answer"], hit["kind"]) == (id, "None.", "exact")
    assert call("POST", "/v1/cache/invalidate", {"source": None}).status_code == 400
    assert call("POST", "/v1/cache/invalidate", {"source": "faq"}).json() == {"invalidated": 1}
    assert store(ticket).json() == {"id": None}
    assert call("GET", "/v1/cache/stats").json()["exact_hits"] == 1


def test_a_chat_hit_that_is_marked_wrong_is_not_served_again(gateway, client):
    id = [gateway.chat("Why?") for _ in "12"][1].headers["x-hafiza-id"]
    assert client()("POST", "/v1/cache/feedback", {"id": id, "right": False}).status_code == 204
    assert outcome(gateway.chat("Why?")) == "miss"


def test_erasure_reaches_no_further_than_the_key(gateway, client):
    for name in ("sara", "omid"):
        gateway.memory.session(name, user=name).append(user("Hello"))
    for call, body in [
        (client(user="omid"), {"user": "sara"}),
        (client(security="hr"), {"user": "sara"}),
        (client(), {"everything": True}),
    ]:
        assert call("POST", "/v1/erase", body).status_code == 403
    assert client("admin")("POST", "/v1/erase", {}).status_code == 400
    assert client()("POST", "/v1/erase", {"user": "sara"}).status_code == 204
    assert [one.id for one in gateway.memory.sessions.list()] == ["omid"]
    assert client("admin")("POST", "/v1/erase", {"everything": True}).status_code == 204
    assert gateway.chat("Hello").status_code == 401


def test_schemathesis_finds_no_server_error_and_no_response_outside_the_schema(gateway, tmp_path):
    # Not an admin's, which a generated erasure of the tenant would revoke.
    key = gateway.memory.keys.create(role="manage")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/openapi.json"),
        *(
            "--header",
            f"Authorization: Bearer {key}",
            "--checks",
            checks,
            "--phases",
            "examples,fuzzing",
        ),
        *("--max-examples", "10", "--generation-deterministic"),
        *("--suppress-health-check", "all", "--exclude-path", "/ready"),
        # Its body goes upstream unread, and the mock there cannot take every body.
        *("--exclude-path", "/v1/embeddings"),
    ]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert finished.returncode == 0, finished.stdout[-6000:] + finished.stderr
    assert gateway.memory.cache.stats().requests > 0
