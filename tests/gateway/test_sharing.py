"""Identical requests in flight."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.running import events, text, until
from tests.upstream import Reply, tool_call

QUESTION = "How do I reset my password?"


@pytest.fixture
def gate(upstream):
    gate = threading.Event()
    upstream.answer = lambda body: Reply(f"Answer number {len(upstream.chats)}", gate=gate)
    yield gate
    gate.set()


def at_once(gateway, gate, requests, question=QUESTION):
    """The responses to requests that have all been looked up before the upstream answers any."""
    memory = gateway.memory
    with ThreadPoolExecutor(len(requests)) as pool:
        asked = [pool.submit(gateway.chat, question, **request) for request in requests]
        until(
            lambda: sum(memory.cache.stats(tenant=one).requests for one in memory.tenants()) == len(requests)
        )
        gate.set()
    return [one.result() for one in asked]


@pytest.mark.parametrize("stream", [False, True])
def test_they_make_one_call_and_one_entry_and_each_has_its_own_id(gateway, upstream, gate, stream):
    responses = at_once(gateway, gate, [{"stream": stream}] * 8)
    assert set(map(text, responses)) == {"Answer number 1"}
    assert len({(events(one)[0] if stream else one.json())["id"] for one in responses}) == 8
    assert [one.headers["x-hafiza-reason"] for one in responses].count("shared") == 7
    assert (len(upstream.chats), len(gateway.memory.cache.entries())) == (1, 1)
    gateway.memory.drain()
    assert gateway.memory.cache.stats().shared_calls == 7


def test_each_session_logs_the_shared_answer_once(gateway, upstream, gate):
    at_once(gateway, gate, [{"session": id, "user": "sara"} for id in "aab"])
    assert gateway.log("a", user="sara") == gateway.log("b", user="sara") == [QUESTION, "Answer number 1"]
    assert len(upstream.chats) == 1


def test_no_call_is_shared_between_scopes_or_with_a_request_for_a_fresh_answer(gateway, upstream, gate):
    scopes = [{}, {"tenant": "acme"}, {"security": "hr"}, {"user": "sara"}, {"user": "omid"}]
    requests = [{"key": gateway.memory.keys.create(**scope)} for scope in scopes]
    headers = [{"X-Hafiza-User": "sara"}, {"X-Hafiza-Application": "a"}, *[{"Cache-Control": "no-cache"}] * 2]
    headers += [{"X-OpenWebUI-User-Id": name} for name in "ab"]
    requests += [{"session": name} for name in "ab"] + [{"metadata": {"customer": name}} for name in "ab"]
    at_once(gateway, gate, requests + [{"headers": one} for one in headers])
    assert len(upstream.chats) == 15


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("question", "answer", "calls"),
    [
        (QUESTION, "Use the link.", 1),
        (QUESTION, "I have opened a ticket for you. Your reference is TK-48213.", 3),
        ("Freeze my card", "Certainly.", 3),
    ],
)
def test_users_of_one_scope_share_only_an_answer_that_could_be_kept(
    gateway, upstream, gate, stream, question, answer, calls
):
    upstream.answer = lambda body: Reply(answer, gate=gate)
    requests = [
        {"key": gateway.memory.keys.create(security="public", user=name), "stream": stream} for name in "abc"
    ]
    assert set(map(text, at_once(gateway, gate, requests, question))) == {answer}
    assert len(upstream.chats) == calls


@pytest.mark.parametrize("reply", [{"status": 429}, {"tool_calls": [tool_call("look")]}])
def test_what_cannot_be_cached_is_shared_only_while_it_is_in_flight(gateway, upstream, gate, reply):
    upstream.script(Reply(**reply, gate=gate))
    assert {one.status_code for one in at_once(gateway, gate, [{}] * 3)} == {reply.get("status", 200)}
    assert text(gateway.chat(QUESTION)) == "Answer number 2"


def test_the_call_outlives_the_client_that_began_it(gateway, upstream, gate):
    first, second = (gateway.open_stream(QUESTION, session=id, user="sara") for id in "ab")
    first.close()
    manager = gateway.memory.keys.create(role="manage")
    until(lambda: 'status="499"' in gateway.call(manager, "GET", "/metrics").text)
    gate.set()
    second.read()
    assert (gateway.log("a", user="sara"), gateway.log("b", user="sara")) == ([], [QUESTION, text(second)])
    assert (len(upstream.chats), len(gateway.memory.cache.entries())) == (1, 1)


def test_a_request_after_an_invalidation_does_not_join_a_call_from_before_it(gateway, upstream, gate):
    first = gateway.open_stream(QUESTION)
    gateway.memory.cache.invalidate()
    second = gateway.open_stream(QUESTION)
    gate.set()
    first.read(), second.read()
    assert [entry.answer for entry in gateway.memory.cache.entries()] == [text(second)] != [text(first)]


def test_a_tenant_whose_requests_are_stalled_leaves_threads_for_the_hits_of_another(open_gateway):
    class Stalls:
        def before(self, turn):
            if turn.caller.tenant == "slow":
                stalled.append(turn)
                released.wait()

    stalled, released = [], threading.Event()
    gateway = open_gateway(advisors=[Stalls()])
    slow = gateway.memory.keys.create(tenant="slow")
    gateway.chat("Why?")
    with ThreadPoolExecutor(50) as pool:
        try:
            asked = [pool.submit(gateway.chat, "Why?", key=slow) for _ in range(50)]
            until(lambda: len(stalled) >= 32)
            assert gateway.chat("Why?").headers["x-hafiza-cache"] == "exact"
        finally:
            released.set()
    assert {one.result().status_code for one in asked} == {200}
