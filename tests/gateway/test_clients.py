"""Real clients, and the examples."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path

import openai
import pytest

from tests.fakes import user
from tests.upstream import Reply, tool_call

EXAMPLES = Path(__file__).parents[2] / "examples"
SESSION = {"X-Hafiza-Session": "s"}
CONVERSATION = ["My name is Sara.", "Hello.", "What is my name?", "Sara."]

needs_node = pytest.mark.skipif(
    not os.environ.get("CI") and not (shutil.which("node") and (EXAMPLES / "node_modules" / "ai").exists()),
    reason="needs Node and `make clients`",
)


@pytest.fixture
def options(gateway):
    return {"base_url": f"{gateway.url}/v1", "api_key": gateway.key}


@pytest.fixture
def environment(gateway, monkeypatch):
    monkeypatch.setenv("HAFIZA_URL", gateway.url)
    monkeypatch.setenv("HAFIZA_KEY", gateway.key)


@pytest.fixture
def example(environment, upstream):
    upstream.script("Use the link.", *CONVERSATION[1::2])


def test_the_python_example(example, gateway, upstream, capsys):
    runpy.run_path(EXAMPLES / "gateway_client.py")["client"].close()
    assert capsys.readouterr().out == "miss Use the link.\nexact Use the link.\nHello.\nSara.\n"
    assert gateway.log("example") == CONVERSATION
    assert [message["content"] for message in upstream.chats[-1]["messages"][1:]] == CONVERSATION[:3]


@needs_node
def test_the_node_example(example, gateway):
    printed = subprocess.check_output(["node", EXAMPLES / "gateway_client.js"], text=True, timeout=120)
    assert printed == "miss Use the link.\nagain Use the link.\nHello.\nSara.\n"
    assert gateway.log("example") == CONVERSATION


def test_the_rest_example(example, gateway, upstream, monkeypatch, capsys):
    monkeypatch.setenv("HAFIZA_KEY", gateway.memory.keys.create(role="manage"))
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    runpy.run_path(EXAMPLES / "gateway_rest.py")["hafiza"].close()
    assert capsys.readouterr().out == "miss Use the link.\nhit Use the link.\n"
    assert "nine days" in str(upstream.chats) and len(gateway.log("second")) == 2


def test_the_python_client_joins_tool_calls_retries_and_raises(gateway, upstream, options):
    calls = [tool_call("weather", {"city": "Tehran"}), tool_call("time", id="call_2")]
    upstream.script(
        Reply(status=429, headers={"retry-after-ms": "1"}),
        Reply(tool_calls=calls),
        Reply("a b", error_after=1),
    )
    asked = {"model": "mock", "messages": [user("Go")]}
    with openai.OpenAI(**options, default_headers=SESSION) as client:
        with client.chat.completions.stream(**asked) as stream:
            message = stream.get_final_completion().choices[0].message
        assert [call.function.arguments for call in message.tool_calls] == ['{"city": "Tehran"}', "{}"]
        with pytest.raises(openai.APIError, match="scripted failure"):
            list(client.chat.completions.create(**asked, stream=True))
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
        assert [model.id for model in client.models.list()] == ["mock"]
    assert [message.get("tool_calls") for message in gateway.memory.session("s").messages()] == [None, calls]


def test_langchain_invokes_streams_and_calls_tools(gateway, upstream, options):
    from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
    from langchain_openai import ChatOpenAI

    def weather(city: str) -> str:
        """The weather in a city."""

    plain = ChatOpenAI(model="mock", **options)
    first, again = plain.invoke("Why?"), list(plain.stream("Why?"))
    assert first.content == "".join(chunk.content for chunk in again) and len(upstream.chats) == 1
    upstream.script(Reply(tool_calls=[tool_call("weather", {"city": "دبي"})]), "Hot.", "Yes.")
    model = ChatOpenAI(model="mock", default_headers=SESSION, **options).bind_tools([weather])
    history = [SystemMessage("Be brief.")]
    for message in (HumanMessage("Dubai?"), ToolMessage("45", tool_call_id="call_1"), HumanMessage("Sure?")):
        history += [message, model.invoke([*history, message])]
    assert gateway.log() == ["Be brief.", "Dubai?", None, "45", "Hot.", "Sure?", "Yes."]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("default_model", [False, True])
async def test_an_agent_runs_its_tools_and_each_step_is_logged_once(
    gateway, upstream, options, stream, default_model
):
    from agents import Agent, OpenAIChatCompletionsModel, OpenAIProvider, RunConfig, Runner, function_tool

    @function_tool
    def double(number: int) -> int:
        return 2 * number

    async def run(input):
        if not stream:
            return await Runner.run(agent, input, run_config=config)
        result = Runner.run_streamed(agent, input, run_config=config)
        assert [event async for event in result.stream_events()]
        return result

    calls = [tool_call("double", {"number": number}, id=f"call_{number}") for number in (2, 3, 4)]
    upstream.script(Reply("Let me see.", calls[:2]), Reply(tool_calls=calls[2:]), "4, 6, 8.", "Welcome.")
    async with openai.AsyncOpenAI(**options, default_headers=SESSION) as client:
        agent = Agent(
            "doubler",
            instructions="Double.",
            tools=[double],
            model=None if default_model else OpenAIChatCompletionsModel("mock", client),
        )
        config = RunConfig(model_provider=OpenAIProvider(openai_client=client))
        first = await run("2, 3, 4")
        second = await run([*first.to_input_list(), user("Thanks")])
    assert (first.final_output, second.final_output) == ("4, 6, 8.", "Welcome.")
    steps = ["Double.", "2, 3, 4", "Let me see.", "4", "6", None, "8", "4, 6, 8.", "Thanks", "Welcome."]
    assert gateway.log() == steps and bool(upstream.chats) != default_model
    assert not any("_replaced" in message for message in gateway.memory.session("s").messages())


@needs_node
def test_the_vercel_ai_sdk(environment, gateway, upstream):
    calling = Reply("Let me see.", [tool_call("weather", {"city": "Dubai"})], thinking="Look it up.")
    upstream.script(*["Use the link.", calling, "Yes.", "In summer."] * 2)
    printed = subprocess.check_output(["node", EXAMPLES / "gateway_vercel.js"], text=True, timeout=120)
    assert printed == "Use the link.\nUse the link. exact\nYes.\nIn summer.\n" * 2
    steps = ["Is it hot in Dubai?", "Let me see.", "45 degrees", "Yes.", "Is that usual?", "In summer."]
    assert gateway.log("responses") == gateway.log("anthropic") == steps
    assert ["Look it up." in str(body) for body in upstream.prompts] == [False, False, True, False] * 2


def test_the_anthropic_example(example, gateway, upstream, capsys):
    gateway.chat("How do I reset my password?")
    runpy.run_path(EXAMPLES / "gateway_anthropic.py")["client"].close()
    assert capsys.readouterr().out == "Hello.\nSara.\n" and gateway.log("example") == CONVERSATION


def test_the_anthropic_client_gets_thinking_and_citations_from_a_hit_too_and_raises(gateway, upstream):
    import anthropic

    citation = {"type": "char_location", "cited_text": "link", "document_index": 0, "document_title": None}
    citation |= {"start_char_index": 0, "end_char_index": 4}
    upstream.script(
        Reply("Use the link.", thinking="Easy.", fields={"citations": [citation]}),
        Reply("a b", error_after=3),
    )
    asked = {"model": "mock", "max_tokens": 99, "messages": [user("How do I reset my password?")]}
    with anthropic.Anthropic(base_url=gateway.url, api_key=gateway.key) as client:
        replies = []
        for _ in range(2):
            with client.messages.stream(**asked) as stream:
                replies.append(stream.get_final_message())
        replies.append(client.messages.create(**asked))
        for thinking, text in (reply.content for reply in replies):
            assert (thinking.thinking, thinking.signature) == ("Easy.", replies[0].content[0].signature)
            assert (text.text, text.citations[0].cited_text) == ("Use the link.", "link")
        assert len(upstream.prompts) == 1 and len({reply.id for reply in replies}) == 3
        with pytest.raises(anthropic.APIStatusError, match="scripted failure"):
            list(client.messages.create(**asked | {"max_tokens": 9}, stream=True))
        with pytest.raises(anthropic.AuthenticationError):
            client.with_options(api_key="wrong").messages.create(**asked)


def test_the_python_client_reads_responses_from_the_cache_and_raises(gateway, upstream, options):
    upstream.script(Reply("Use the link.", thinking="Easy."), Reply("a b", end_after=3))
    with openai.OpenAI(**options) as client:
        first = client.responses.create(model="mock", input="How do I reset my password?")
        with client.responses.stream(model="mock", input="How do I reset my password?") as stream:
            again = stream.get_final_response()
        assert (again.output_text, again.output[0].summary[0].text) == (first.output_text, "Easy.")
        openai.types.responses.Response.model_validate(client.responses.retrieve(again.id).to_dict())
        with pytest.raises(openai.APIError, match="broke off"):
            list(
                client.responses.create(
                    model="mock", input=[user("Hi"), *again.output, user("So?")], stream=True
                )
            )


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_pydantic_ai_gets_hits_and_a_session_logs_its_steps_once(
    gateway, upstream, monkeypatch, provider
):
    from pydantic_ai import Agent

    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", gateway.url + ("/v1" if provider == "openai" else ""))
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", gateway.key)
    calling = Reply(tool_calls=[tool_call("double", {"number": 2})], thinking="Call it.")
    upstream.script("Use the link.", calling, "4.", "Welcome.")
    name = {"openai": "openai:gpt-6.1-terra", "anthropic": "anthropic:claude-haiku-4-5"}[provider]
    async with Agent(name, instructions="Help.") as agent:

        @agent.tool_plain
        def double(number: int) -> int:
            return 2 * number

        await agent.run("How do I reset my password?")
        async with agent.run_stream("How do I reset my password?") as hit:
            assert await hit.get_output() == "Use the link." and len(upstream.prompts) == 1
        settings = {"model_settings": {"extra_headers": SESSION}}
        first = await agent.run("Double 2", **settings)
        async with agent.run_stream("Thanks", message_history=first.all_messages(), **settings) as second:
            assert await second.get_output() == "Welcome."
    assert gateway.log() == ["Help.", "Double 2", None, "4", "4.", "Thanks", "Welcome."]
    assert "Call it." in str(upstream.prompts[2]) and not upstream.chats
