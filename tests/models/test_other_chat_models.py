import asyncio
import subprocess
import sys
import threading

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI

from hafiza.errors import MissingExtra, ModelError, SettingsError
from hafiza.models.chat import DEFAULT_LOCAL_MODEL, complete, open_chat_model
from hafiza.protocols.completion import Completion, Usage
from tests.upstream import Reply, tool_call

HI = [{"role": "user", "content": "Hi"}]
SAID = Completion({"role": "assistant", "content": "ab"})


async def later(messages):
    await asyncio.sleep(0)
    return "ab"


async def pieces_later(messages):
    for piece in ("a", "", "b"):
        yield piece


@pytest.mark.parametrize(
    ("function", "pieces"),
    [
        (lambda messages: "ab", ["ab"]),
        (lambda messages: {"content": "ab"}, ["ab"]),
        (lambda messages: iter(["a", "", "b"]), ["a", "b"]),
        (later, ["ab"]),
        (lambda messages: later(messages), ["ab"]),
        (pieces_later, ["a", "b"]),
    ],
)
def test_every_kind_of_callable_gives_the_same_reply(run, function, pieces):
    model = open_chat_model(function)
    assert run(model) == [SAID]
    assert run(model, stream=True) == [*pieces, SAID]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda messages: 1 / 0, "ZeroDivisionError"),
        (lambda messages: next(iter(())), "StopIteration"),
        (lambda messages: None, "NoneType"),
        (lambda messages: iter(["a", 1]), "int"),
        (lambda messages: {"choices": []}, "not an assistant message"),
    ],
)
def test_a_failing_callable_is_a_model_error(run, function, cause):
    with pytest.raises(ModelError, match=cause):
        run(open_chat_model(function))


def test_a_callable_cannot_change_the_callers_messages(run):
    messages = [{"role": "user", "content": "Hi"}]
    run(open_chat_model(lambda given: given[0].pop("content")), messages)
    assert messages == HI


def test_callables_share_an_identity_only_by_name():
    assert open_chat_model(later).identity != open_chat_model(later).identity
    assert open_chat_model(later, identity="a").identity == open_chat_model(str, identity="a").identity


async def test_an_async_callable_runs_on_the_applications_loop_even_from_a_worker():
    loops = []

    async def function(messages):
        loops.append(asyncio.get_running_loop())
        return "ab"

    model = open_chat_model(function)
    assert [item async for item in model.agenerate(HI, {}, stream=False)] == [SAID]
    await asyncio.to_thread(complete, model, HI, {})
    assert loops == [asyncio.get_running_loop()] * 2
    assert complete(model, HI, {}) == SAID


async def test_cancelling_reaches_an_async_callable():
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def function(messages):
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    task = asyncio.ensure_future(anext(open_chat_model(function).agenerate(HI, {}, stream=False)))
    await started.wait()
    task.cancel()
    assert await asyncio.wait_for(cancelled.wait(), 30)


async def test_blocking_callables_do_not_queue_behind_each_other():
    together = threading.Barrier(50, timeout=30)
    model = open_chat_model(lambda messages: str(together.wait()))
    replies = await asyncio.gather(*(anext(model.agenerate(HI, {}, stream=False)) for _ in range(50)))
    assert len({reply.message["content"] for reply in replies}) == 50


def test_a_chat_model_is_used_as_it_is():
    model = open_chat_model(later)
    assert open_chat_model(model) is model


@pytest.mark.parametrize("spec", ["", "local:", 3, None])
def test_anything_else_is_refused(spec):
    with pytest.raises(SettingsError, match="the model must be"):
        open_chat_model(spec)


def chat_openai(server, **options):
    return ChatOpenAI(**{"model": "mock", "base_url": server.url, "api_key": "sk-secret", **options})


def test_a_langchain_model_streams_with_parameters_and_usage(server, run):
    server.script(Reply("a b", finish_reason="length"))
    reply = run(open_chat_model(chat_openai(server, stream_usage=True)), stream=True, temperature=0.5)
    assert reply == ["a", " b", Completion({"role": "assistant", "content": "a b"}, "length", Usage(1, 2))]
    assert server.chats[0]["temperature"] == 0.5


@pytest.mark.parametrize("stream", [False, True])
def test_a_langchain_model_calls_tools(server, stream):
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    server.script(Reply(tool_calls=[tool_call("find", {"city": "Doha"})]))
    [reply] = open_chat_model(chat_openai(server)).generate(HI, {"tools": tools}, stream=stream)
    assert reply.message["tool_calls"] == [tool_call("find", {"city": "Doha"})]
    assert server.chats[0]["tools"] == tools


@pytest.mark.parametrize("reply", [Reply(status=400), Reply("a b c", end_after=2)])
def test_a_failed_langchain_reply_is_a_model_error(server, reply):
    server.script(reply)
    with pytest.raises(ModelError):
        list(open_chat_model(chat_openai(server)).generate(HI, {}, stream=True))


def test_a_langchain_identity_follows_whatever_shapes_the_answer(server):
    base = chat_openai(server)
    others = [
        base,
        base.bind(seed=1),
        chat_openai(server, model="other"),
        chat_openai(server, temperature=0.1),
        chat_openai(server, base_url=server.url + "2"),
        FakeListChatModel(responses=["a"]),
        FakeListChatModel(responses=["a"]),
    ]
    assert len({open_chat_model(model).identity for model in others}) == len(others)
    assert open_chat_model(base).identity == open_chat_model(chat_openai(server, api_key="new")).identity


def test_the_real_local_model_streams_quietly(capfd):
    model = open_chat_model(DEFAULT_LOCAL_MODEL)
    question = [{"role": "user", "content": [{"type": "text", "text": "What is the capital of France?"}]}]
    *pieces, reply = model.generate(question, {"temperature": 0, "max_tokens": 12}, stream=True)
    assert len(pieces) > 1
    assert "Paris" in reply.message["content"] == "".join(pieces)
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens > 0
    assert capfd.readouterr().out == ""


def test_a_local_model_names_the_parameters_that_it_cannot_take():
    with pytest.raises(ModelError, match="does not take tools"):
        complete(open_chat_model(DEFAULT_LOCAL_MODEL), HI, {"tools": [{}]})


def test_a_local_model_names_its_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(MissingExtra, match=r"\[local\]"):
        open_chat_model(DEFAULT_LOCAL_MODEL)


def test_opening_models_imports_nothing_heavy():
    program = """
import sys
from hafiza.models.chat import DEFAULT_LOCAL_MODEL, open_chat_model
from hafiza.embedding.embedders import open_embedder
chats = map(open_chat_model, ("a", DEFAULT_LOCAL_MODEL, str))
for model in [*chats, *map(open_embedder, (None, "openai:a", str))]:
    model.identity, model.close()
print(sys.modules.keys() & {"numpy", "httpx", "onnxruntime", "tokenizers", "mistralrs", "huggingface_hub"})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_langchain_reply_keeps_its_citations_and_shows_that_a_hosted_tool_ran():
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda

    from hafiza.protocols.completion import is_whole_answer

    text = {
        "type": "text",
        "text": "Sunny.",
        "annotations": [{"type": "citation", "url": "https://example.com"}],
    }
    search = {"type": "server_tool_call", "id": "1", "name": "web_search", "args": {}}
    for blocks, whole in (([text], True), ([search, text], False)):
        model = open_chat_model(RunnableLambda(lambda _, blocks=blocks: AIMessage(content_blocks=blocks)))
        reply = complete(model, [{"role": "user", "content": "Weather?"}], {})
        assert (reply.extras, is_whole_answer(reply)) == ({"citations": text["annotations"]}, whole)
