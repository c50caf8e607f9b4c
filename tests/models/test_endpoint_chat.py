import asyncio
import json
import traceback
from email.utils import formatdate

import pytest

from hafiza.errors import ModelError, SettingsError
from hafiza.models import endpoint
from hafiza.models.chat import complete, open_chat_model
from hafiza.models.protocols import EndpointError
from hafiza.protocols.completion import Completion, Usage
from tests.upstream import Reply, Upstream, tool_call

HI = [{"role": "user", "content": "Hi"}]
KEY = "sk-very-secret"
either_way = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def model(server, monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_PAUSE", 0)
    model = open_chat_model("mock", base_url=server.url, api_key=KEY)
    yield model
    model.close()


def test_a_reply_carries_the_message_reason_and_usage(server, model, run):
    server.script(Reply("Hello there", finish_reason="length"))
    assert run(model, temperature=0) == [
        Completion({"role": "assistant", "content": "Hello there"}, "length", Usage(1, 2))
    ]
    assert server.chats == [{"model": "mock", "messages": HI, "temperature": 0}]
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_stream_gives_pieces_and_then_the_same_completion(server, model, run):
    server.script("سلام بر شما", "سلام بر شما")
    assert run(model, stream=True) == ["سلام", " بر", " شما", *run(model)]


@either_way
def test_tool_calls_arrive_whole(server, model, run, stream):
    calls = [tool_call("find", {"city": "Tehran"}, "a"), tool_call("book", {"seats": 2}, "b")]
    server.script(Reply(tool_calls=calls))
    [reply] = run(model, stream=stream)
    assert reply.message == {"role": "assistant", "content": None, "tool_calls": calls}
    assert reply.finish_reason == "tool_calls"


def test_a_server_that_ignores_stream_still_streams(server, model, run):
    server.script(Reply(body=json.dumps({"choices": [{"message": {"content": "Whole"}}]}).encode()))
    assert run(model, stream=True) == ["Whole", Completion({"role": "assistant", "content": "Whole"})]


@pytest.mark.parametrize("fault", ["break_after", "end_after", "error_after"])
def test_a_stream_that_breaks_off_raises_and_is_not_retried(server, model, run, fault):
    server.script(Reply("one two three", **{fault: 2}))
    with pytest.raises(ModelError):
        run(model, stream=True)
    assert run.seen == ["one", " two"]
    assert len(server.requests) == 1


@either_way
@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"[]", b'{"choices": []}', b'{"choices": [{}]}', b'{"error": "busy"}']
)
def test_a_200_that_is_no_completion_raises(server, model, run, body, stream):
    server.script(Reply(body=body))
    with pytest.raises(ModelError, match=server.url):
        run(model, stream=stream)


def test_passing_failures_are_retried_twice(server, model, run):
    server.script(Reply(status=503), Reply(status=429), "At last", *[Reply("down", status=500)] * 3)
    assert run(model)[0].message["content"] == "At last"
    with pytest.raises(ModelError, match="HTTP 500: down"):
        run(model)
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=400),
        Reply(status=503, headers={"x-should-retry": "false"}),
        Reply(status=429, headers={"Retry-After": "3600"}),
    ],
)
def test_hopeless_failures_are_not_retried(server, model, run, reply):
    server.script(reply)
    with pytest.raises(ModelError, match=f"HTTP {reply.status}"):
        run(model)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": formatdate(1_700_000_030, usegmt=True)}, 30),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_retry_after_sets_the_pause(server, model, monkeypatch, headers, pause):
    class Clock:
        time = staticmethod(lambda: 1_700_000_000)
        sleep = staticmethod(lambda seconds: pauses.append(seconds))

    pauses = []
    monkeypatch.setattr(endpoint, "time", Clock)
    server.script(Reply(status=429, headers=headers))
    complete(model, HI, {})
    assert pauses == [pause]


def test_a_silent_server_times_out(server, run):
    server.script(Reply("late", delay=60))
    with pytest.raises(ModelError, match=r"timed out after 0\.1 s"):
        run(open_chat_model("mock", base_url=server.url, timeout=0.1))


def test_a_server_that_went_away_is_a_model_error(monkeypatch):
    monkeypatch.setattr(endpoint, "_FIRST_PAUSE", 0)
    with Upstream() as server:
        model = open_chat_model("mock", base_url=server.url)
        complete(model, HI, {})
    with pytest.raises(ModelError, match=server.url):
        complete(model, HI, {})


def test_secrets_stay_out_of_errors_and_the_identity(server, run):
    url = server.url.replace("//", "//me:hunter22@") + "/?key=querysecret"
    model = open_chat_model("mock", base_url=url, api_key=KEY)
    server.script(Reply(f"bad {KEY} hunter22 querysecret \x1b[2J", status=401))
    with pytest.raises(ModelError, match="HTTP 401") as caught:
        run(model)
    shown = "".join(traceback.format_exception(caught.value)) + model.identity
    assert not [secret for secret in (KEY, "hunter22", "querysecret", "\x1b") if secret in shown]
    assert server.requests[0].path == "/v1/chat/completions?key=querysecret"


def test_the_identity_follows_the_name_and_endpoint_but_not_the_key(server):
    def identity(name="a", url=server.url, key=None):
        return open_chat_model(name, base_url=url, api_key=key).identity

    assert identity() == identity(url=server.url + "/", key="other")
    assert (
        len({identity(), identity("b"), identity(url=server.url + "2"), identity(url=server.url + "?v=2")})
        == 4
    )


def test_without_a_key_nothing_is_sent_to_the_default_endpoint(server, monkeypatch, run):
    monkeypatch.setattr(endpoint, "OPENAI", server.url)
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        run(open_chat_model("mock"))
    assert not server.requests


@pytest.mark.parametrize(
    "options", [{"base_url": "localhost:80"}, {"base_url": "http://x:port"}, {"api_key": "a\nb"}]
)
def test_unusable_settings_are_refused_on_opening(options):
    with pytest.raises(SettingsError):
        open_chat_model("mock", **options)


def test_any_text_can_be_sent(server, model, run):
    messages = [{"role": "user", "content": "\ud800 \0 مرحبا"}]
    run(model, messages)
    assert server.chats[0]["messages"] == messages


def test_calls_share_a_connection(server, model):
    for stream in (True, False, True):
        list(model.generate(HI, {}, stream=stream))
    assert len({request.port for request in server.requests}) == 1


def test_closing_a_stream_hangs_up(server, model):
    server.script(Reply("word " * 5000, chunk_delay=0.01))
    reply = model.generate(HI, {}, stream=True)
    next(reply)
    reply.close()
    assert server.abandoned.wait(30)


async def test_cancelling_an_async_stream_hangs_up(server, model):
    server.script(Reply("word " * 5000, chunk_delay=0.01))
    reply = model.agenerate(HI, {}, stream=True)
    await anext(reply)
    await reply.aclose()
    assert await asyncio.to_thread(server.abandoned.wait, 30)


def test_azure_gets_the_key_in_its_own_header_and_nobody_else_does(server, model):
    deployed = open_chat_model("m", base_url=f"{server.url}/openai/deployments/m?api-version=1", api_key=KEY)
    for one in (deployed, model):
        complete(one, HI, {})
        one.close()
    assert [request.headers.get("api-key") for request in server.requests] == [KEY, None]


def test_a_provider_that_refuses_reasoning_is_asked_once_more_without_it(server, model):
    calling = {
        "role": "assistant",
        "content": None,
        "tool_calls": [tool_call("f")],
        "reasoning_content": "Hmm.",
    }
    refusal = Reply("property 'reasoning_content' is unsupported", status=400)
    server.script(refusal, "Fine.", refusal, refusal)
    assert complete(model, [*HI, calling], {}).message["content"] == "Fine."
    assert ["reasoning_content" in body["messages"][1] for body in server.chats] == [True, False]
    with pytest.raises(EndpointError) as raised:
        complete(model, [*HI, calling], {})
    assert (raised.value.kind, raised.value.status, len(server.chats)) == ("status", 400, 4)
