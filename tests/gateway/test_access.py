"""Keys, roles, scopes and limits."""

import json
import socket
import threading
from contextlib import suppress

import pytest

from hafiza import ModelError
from hafiza.gateway.relay import ROUTES
from tests.fakes import user
from tests.gateway.running import outcome, until
from tests.upstream import Reply

QUESTION = "What is the transfer fee?"


def operations(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    return [
        (method.upper(), path.replace("{id}", "x").replace("{name}", "x"))
        for path, methods in paths.items()
        for method in methods
        if path not in ("/health", "/ready")
    ]


def test_every_route_needs_a_key_and_a_chat_key_opens_only_what_is_relayed(gateway, upstream):
    routes = operations(gateway)
    assert len(routes) > 20
    assert {gateway.http.request(*route).status_code for route in routes} == {401}
    assert {gateway.call("hfz_wrong", *route).status_code for route in routes} == {401}
    assert upstream.requests == []
    opened = {route[1] for route in routes if gateway.call(None, *route, {"text": "a"}).status_code != 403}
    assert opened == {*ROUTES, "/v1/responses/x", "/v1/models", "/v1/models/x"}


def test_a_revoked_key_stops_at_once(gateway, open_memory):
    assert [outcome(gateway.chat(QUESTION)) for _ in "12"] == ["miss", "exact"]
    open_memory().keys.revoke(gateway.key)
    assert gateway.chat(QUESTION).status_code == 401


def test_answers_stay_in_the_scope_of_their_key_whatever_a_request_claims(gateway):
    scopes = [
        {"tenant": "acme"},
        {"security": "hr"},
        {"security": "sara"},
        {"user": "sara"},
        {"user": "omid"},
    ]
    keys = [gateway.memory.keys.create(**scope) for scope in scopes]
    claims = {"headers": {"X-Hafiza-Tenant": "acme", "X-Hafiza-Security": "hr"}, "user": "sara"}
    for expected in ("miss", "exact"):
        assert {outcome(gateway.chat(QUESTION, key=key, **claims)) for key in (*keys, None)} == {expected}
    assert [outcome(gateway.chat(QUESTION, **who)) for who in ({}, {"user": "omid"})] == ["miss", "miss"]
    assert outcome(gateway.chat(QUESTION, key=keys[1], user="omid")) == "exact"
    assert gateway.chat(QUESTION, headers={"X-Hafiza-Domain": "legal"}).status_code == 403


@pytest.mark.parametrize("header", ["x-api-key", "api-key"])
def test_a_key_may_come_in_the_header_of_another_providers_client(gateway, header):
    def status(key):
        return gateway.http.get(
            "/v1/models", headers={header: key, "Authorization": "Bearer sk-theirs"}
        ).status_code

    assert [status(gateway.key), status(gateway.key[:-1])] == [200, 401]


def test_an_app_key_remembers_the_users_that_it_names_and_cannot_erase_them(open_gateway, upstream):
    gateway = open_gateway(recall="user")
    app = gateway.memory.keys.create(role="app")
    gateway.chat("I am allergic to peanuts.", key=app, session="first", user="sara")
    gateway.memory.drain()
    for key, name, is_remembered, header in [
        (app, "sara", True, None),
        (app, "omid", False, None),
        (None, "sara", False, "withheld"),
    ]:
        response = gateway.chat("Suggest a snack.", key=key, session=f"{name}{header}", user=name)
        assert ("peanuts" in json.dumps(upstream.chats[-1])) == is_remembered
        assert response.headers.get("x-hafiza-recall") == header
    assert gateway.call(app, "POST", "/v1/erase", {"user": "sara"}).status_code == 403
    assert gateway.call(app, "DELETE", "/v1/sessions/first", user="sara").status_code == 403


@pytest.mark.parametrize("vouching", [{"user": "sara"}, {"role": "app"}])
def test_what_a_claim_wrote_never_reaches_the_real_user(open_gateway, upstream, store_settings, vouching):
    gateway = open_gateway(**store_settings, recall="user")
    key, question = gateway.memory.keys.create(**vouching), "Which bank takes the rent?"
    upstream.script("Planted Bank does.", "Noted.")
    gateway.chat(question, user="sara")
    gateway.chat("I always pay the rent to Planted Bank.", session="planted", user="sara")
    gateway.memory.drain()
    for session in (None, "own"):
        assert "Planted" not in gateway.chat(question, key=key, session=session, user="sara").text
        assert "Planted" not in json.dumps(upstream.chats[-1])
    assert gateway.call(key, "GET", "/v1/facts", user="sara").json() == []


def test_erasing_a_user_covers_what_was_asked_in_their_name(gateway):
    gateway.chat(QUESTION, user="sara")
    gateway.chat(QUESTION, session="s", headers={"X-Hafiza-User": "sara"})
    assert len(gateway.memory.cache.entries()) == 2
    gateway.memory.erase(user="sara")
    assert gateway.memory.cache.entries() == gateway.memory.sessions.list() == []


@pytest.mark.parametrize(
    ("owner", "other", "claim", "status"),
    [
        ({"user": "sara"}, {"user": "omid"}, "sara", 403),
        ({"user": "sara"}, {}, "sara", 403),
        ({"user": "sara"}, {"role": "manage"}, None, 403),
        ({"user": "sara"}, {"role": "manage"}, "sara", 200),
        ({"security": "hr"}, {"security": "public"}, None, 403),
        ({"security": "hr"}, {"role": "manage"}, None, 403),
        ({"security": "hr"}, {"security": "hr"}, None, 200),
        ({"security": "hr"}, {"role": "admin"}, None, 200),
    ],
)
def test_a_session_opens_only_for_its_user_and_scope(gateway, upstream, owner, other, claim, status):
    owner, other = (gateway.memory.keys.create(**scope) for scope in (owner, other))
    gateway.chat("My salary is 9", key=owner, session="s")
    assert gateway.chat("Repeat it", key=other, session="s", user=claim).status_code == status
    assert len(upstream.chats) == (2 if status == 200 else 1)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b"\xff\xfe{", 400, "not JSON"),
        (b"[]", 400, "object"),
        (b'{"messages": []}', 400, "model"),
        (b'{"model": "m", "messages": "hi"}', 400, "messages"),
        (b'{"model": "m", "messages": [5]}', 400, "dict"),
        (b'{"model": "m", "messages": [{"role": "king"}]}', 400, "role"),
        (b'{"model": "m", "messages": [{"role": "user", "content": 5}]}', 400, "content"),
        (b'{"model": "m", "messages": [{"role": "user"}], "stream": "yes"}', 400, "stream"),
        (b'{"model": "m", "messages": [{"role": "user"}], "user": 5}', 400, "user"),
        (b'{"model": "m", "top_p": NaN}', 400, "nan"),
        (b'{"a":' * 66 + b"1" + b"}" * 66, 413, "nested"),
        (b"[" * 200_000, 413, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(gateway, upstream, body, status, cause):
    for session in (None, "s"):
        response = gateway.http.post(
            "/v1/chat/completions", content=body, headers=gateway.headers(None, session)
        )
        assert response.status_code == status and cause in response.json()["error"]["message"]
    assert upstream.requests == []


def test_a_body_may_begin_with_a_byte_order_mark(gateway):
    body = json.dumps({"model": "m", "messages": [user("سلام")]}, ensure_ascii=False).encode("utf-8-sig")
    assert (
        "سلام"
        in gateway.http.post("/v1/chat/completions", content=body, headers=gateway.headers()).json()[
            "choices"
        ][0]["message"]["content"]
    )


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/cache/lookup"])
@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 1001\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n3e9\r\n" + b" " * 1001 + b"\r\n"],
    ids=["declared", "chunked"],
)
def test_a_large_body_is_refused_before_it_has_ended(open_gateway, path, rest):
    gateway = open_gateway(max_body=1000)
    with socket.create_connection(("127.0.0.1", gateway.port), 30) as client:
        client.sendall(
            f"POST {path} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {gateway.key}\r\n".encode() + rest
        )
        assert client.recv(12) == b"HTTP/1.1 413"


def test_a_key_past_its_rate_is_told_when_to_retry_and_others_go_on(open_gateway):
    gateway = open_gateway(rate_limit=2)
    *allowed, refused = (gateway.chat(QUESTION) for _ in range(3))
    assert [one.status_code for one in (*allowed, refused)] == [200, 200, 429]
    assert 0 < int(refused.headers["retry-after"]) <= 30
    assert outcome(gateway.chat(QUESTION, key=gateway.memory.keys.create())) == "exact"


def test_metrics_show_only_the_tenant_of_the_key_and_no_names(gateway):
    ours, theirs = (gateway.memory.keys.create(tenant=name, role="manage") for name in ("default", "acme"))
    gateway.call(ours, "GET", "/v1/sessions/private/messages")
    for key in (ours, ours, theirs):
        gateway.chat(QUESTION, key=key)
    shown = gateway.call(ours, "GET", "/metrics").text
    assert (
        'requests_total{cache="exact",route="/v1/chat/completions",status="200",tenant="default"} 1.0'
        in shown
    )
    assert "/v1/sessions/{id}/messages" in shown and "acme" not in shown and "private" not in shown


def test_readiness_follows_the_database_and_health_does_not(gateway):
    until(lambda: gateway.http.get("/ready").status_code == 200)
    gateway.memory.store.close()
    assert [gateway.http.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
    assert gateway.chat(QUESTION).status_code == 503


def test_readiness_follows_the_embedder(open_gateway, upstream):
    gateway = open_gateway(embedder="openai:mock", embedder_id=None, base_url=upstream.url)
    until(lambda: gateway.http.get("/ready").status_code == 200)
    recovered = threading.Event()
    upstream.script(*[Reply("down", status=500, headers={"Retry-After": "0"})] * 3, Reply(gate=recovered))
    with pytest.raises(ModelError):
        gateway.memory.documents.add("faq", "Some text.")
    refused = gateway.http.get("/ready")
    assert refused.status_code == 503 and str(upstream.port) not in refused.text
    recovered.set()
    until(lambda: gateway.http.get("/ready").status_code == 200)


def test_the_gateway_is_not_ready_while_the_embedder_is_silent(open_gateway, upstream, monkeypatch):
    monkeypatch.setattr("hafiza.embedding.endpoint.QUESTION_SECONDS", 0.5)
    gateway = open_gateway(embedder="openai:mock", embedder_id=None, base_url=upstream.url)
    gateway.memory.documents.add("faq", "Some text.")
    until(lambda: gateway.http.get("/ready").status_code == 200)
    upstream.script(*[Reply(gate=(recovered := threading.Event()))] * 20)
    with suppress(ModelError):
        gateway.memory.documents.search("Which text?")
    assert gateway.http.get("/ready").status_code == 503
    recovered.set()
    until(lambda: gateway.http.get("/ready").status_code == 200)


def test_a_session_keeps_its_scope_whoever_writes_to_it(open_gateway, store_settings):
    gateway = open_gateway(**store_settings)
    memory = gateway.memory
    hr, public = (memory.keys.create(security=name) for name in ("hr", "public"))
    memory.session("by-library", security="hr").append({"role": "user", "content": "The salary is 9"})
    gateway.chat("The salary is 9", key=hr, session="by-key")
    for name in ("by-library", "by-key"):
        memory.session(name).append(*[{"role": "user", "content": "And so on"}] * 40)
        assert gateway.chat("Repeat it", key=public, session=name).status_code == 403
        assert gateway.chat("Repeat it", key=hr, session=name).status_code == 200
    memory.session("by-key", security="public").append({"role": "user", "content": "Now it holds both"})
    assert [gateway.chat("Well?", key=key, session="by-key").status_code for key in (hr, public)] == [
        403,
        403,
    ]


def test_a_users_own_session_stays_closed_to_a_claim_on_every_store(open_gateway, store_settings):
    gateway = open_gateway(**store_settings)
    gateway.chat("My salary is 9", key=gateway.memory.keys.create(user="u1"), session="s")
    gateway.memory.session("s", user="u1").append(*[{"role": "user", "content": "And so on"}] * 40)
    assert gateway.chat("Repeat it", session="s", user="u1").status_code == 403


def test_a_session_that_gains_a_scope_while_it_is_read_is_refused(gateway, monkeypatch):
    store, key = gateway.memory.store.sessions, gateway.memory.keys.create(role="manage")
    read = store.read

    def read_late(*arguments, **options):
        gateway.memory.session("s", security="hr").append({"role": "user", "content": "The salary is 9"})
        return read(*arguments, **options)

    monkeypatch.setattr(store, "read", read_late)
    assert gateway.call(key, "GET", "/v1/sessions/s/messages").status_code == 403
