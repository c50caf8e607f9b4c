"""One table of cases, with the same log and prompt from the library, the gateway and both adapters."""

import asyncio

import pytest
from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI

from hafiza.integrations.agents import HafizaSession
from hafiza.integrations.langchain import HafizaMiddleware
from tests.fakes import assistant, result, user
from tests.gateway.conftest import open_gateway, upstream  # noqa: F401
from tests.upstream import Reply, tool_call

# Capitals are questions, and small letters answers. The model answers T after a tool has given it t.
CASES = {
    "new turns alone": ("A, B, C", "A a B b C c"),
    "new turns with their history": ("A, A a B, A a B b C", "A a B b C c"),
    "the end of the history": ("A, B, B b C", "A a B b C c"),
    "the same words again": ("A, A", "A a A b"),
    "a history from elsewhere": ("X x A, X x A a B", "X x A a B b"),
    "regenerate": ("A, A a B, A a B", "A a B c"),
    "edit": ("A, A a B, A a X", "A a X c"),
    "edit far back": ("A, B, C, A a X", "A a X d"),
    "tool loop": ("A, T, B", "A a T - t b B c"),
    "tool loop after the history": ("A, A a T", "A a T - t b"),
    "the same question with a tool twice": ("T, T", "T - t a T - t b"),
}


def find() -> str:
    """Find it."""
    return "t"


def own_tool_loop(send):
    def ask(messages):
        while calls := (answer := send(messages)).get("tool_calls"):
            messages = [*messages, answer, result(calls[0]["id"], find())]

    return ask


def library(gateway, upstream):  # noqa: F811
    from hafiza.models.chat import complete, open_chat_model

    memory, model = gateway.memory, open_chat_model("mock", base_url=upstream.url)

    def send(messages):
        turn = memory.session("s").prepare(messages)
        return memory.commit(turn, complete(model, turn.context.messages, {})).message

    return own_tool_loop(send)


def relay(gateway, upstream):  # noqa: F811
    return own_tool_loop(lambda messages: gateway.chat(messages, session="s").json()["choices"][0]["message"])


def langchain(gateway, upstream):  # noqa: F811
    model = ChatOpenAI(model="mock", base_url=upstream.url, api_key="k")
    agent = create_agent(model, [find], middleware=[HafizaMiddleware(gateway.memory, "s")])
    return lambda messages: agent.invoke({"messages": messages})


def agents_sdk(gateway, upstream):  # noqa: F811
    async def ask(messages):
        async with AsyncOpenAI(base_url=upstream.url, api_key="k") as client:
            session = HafizaSession(gateway.memory, "s")
            config = RunConfig(model=session.model(OpenAIChatCompletionsModel("mock", client)))
            await Runner.run(
                Agent("a", tools=[function_tool(find)]), messages, session=session, run_config=config
            )

    return lambda messages: asyncio.run(ask(messages))


def said(messages):
    return " ".join(message["content"] or "-" for message in messages if message["role"] != "system")


@pytest.mark.parametrize("interface", [library, relay, langchain, agents_sdk])
@pytest.mark.parametrize("case", CASES)
def test_the_log_and_the_prompt_are_the_same(open_gateway, upstream, interface, case):  # noqa: F811
    (requests, log), answers = CASES[case], iter("abcd")

    def answer(body):
        if body["messages"][-1]["content"] == "T":
            return Reply(tool_calls=[tool_call("find", id=f"call_{len(upstream.chats)}")])
        return next(answers)

    upstream.answer = answer
    gateway = open_gateway(cache="off")
    ask = interface(gateway, upstream)
    for request in requests.split(", "):
        ask([user(word) if word.isupper() else assistant(word) for word in request.split()])
    assert said(gateway.memory.session("s").messages()) == log
    assert said(upstream.chats[-1]["messages"]) == log[:-2]
