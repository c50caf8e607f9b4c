import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    after_model,
    before_model,
    dynamic_prompt,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from openai import BadRequestError
from pydantic import BaseModel

import hafiza
from hafiza.integrations.langchain import HafizaMiddleware, from_langchain, to_langchain
from hafiza.text.tokens import tokenizer_for
from tests import fakes
from tests.upstream import Reply, tool_call

RESET = "How do I reset my password?"
BOTH_CITIES = Reply(
    tool_calls=[tool_call("weather", {"city": "Doha"}, "a"), tool_call("weather", {"city": "تهران"}, "b")]
)


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


@tool(return_direct=True)
def receipt() -> str:
    """The last receipt."""
    return "Receipt 7"


@tool
def manual() -> str:
    """The whole manual."""
    return "Turn the dial. " * 2000


class City(BaseModel):
    name: str


@pytest.fixture
def agent(memory, upstream):
    def make(*, memory=memory, before=(), behind=(), options=None, model=None, **arguments):
        model = model or ChatOpenAI(model="mock", base_url=upstream.url, api_key="k", max_retries=0)
        middleware = [*before, HafizaMiddleware(memory, **options or {}), *behind]
        return create_agent(model, [weather, receipt, manual], middleware=middleware, **arguments)

    return make


@pytest.fixture(params=[False, True], ids=["no checkpointer", "checkpointer"])
def checkpointer(request):
    return InMemorySaver() if request.param else None


def config(thread="s", **more):
    return {"configurable": {"thread_id": thread, **more}}


def ask(agent, question, thread="s", **more):
    messages = [fakes.user(question)] if isinstance(question, str) else question
    return agent.invoke({"messages": messages}, config(thread, **more))


def said(messages):
    return [message["content"] for message in messages if message["role"] != "system"]


def logged(memory, thread="s", **owner):
    return said(memory.session(thread, **owner).messages())


@pytest.mark.parametrize("awaited", [False, True])
async def test_a_tool_loop_is_logged_once_and_remembered(agent, memory, upstream, checkpointer, awaited):
    upstream.script(BOTH_CITIES, "Both sunny.", "Yes.")
    bot = agent(checkpointer=checkpointer, system_prompt="Be brief.")
    for question in ("Weather?", "Sure?"):
        arguments = {"messages": [fakes.user(question)]}, config()
        await bot.ainvoke(*arguments) if awaited else bot.invoke(*arguments)
    assert logged(memory) == [
        "Weather?",
        "",
        "Sunny in Doha",
        "Sunny in تهران",
        "Both sunny.",
        "Sure?",
        "Yes.",
    ]
    sent = upstream.chats[-1]["messages"]
    assert [one["role"] for one in sent] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
    ]
    assert sent[:5] == upstream.chats[-2]["messages"]
    assert sent[0]["content"] == "Be brief."
    assert "Both sunny." not in [entry.answer for entry in memory.cache.entries()]


@pytest.mark.parametrize("form", ["objects", "dicts"])
def test_a_history_that_is_sent_again_is_not_doubled(agent, memory, upstream, checkpointer, form):
    upstream.script(BOTH_CITIES, "Sunny.", "Yes.", "Yes.")
    bot, history = agent(checkpointer=checkpointer), []
    for question in ("Weather?", "Sure?", "Sure?"):
        result = ask(bot, [*history, fakes.user(question)])["messages"]
        history = (
            result
            if form == "objects"
            else [*history, fakes.user(question), fakes.assistant(result[-1].text)]
        )
    assert logged(memory)[4:] == ["Sunny.", "Sure?", "Yes.", "Sure?", "Yes."]
    assert said(upstream.chats[-1]["messages"])[4:] == ["Sunny.", "Sure?", "Yes.", "Sure?"]


def test_the_caller_may_run_the_tools_itself(memory, upstream, checkpointer):
    upstream.script(Reply(tool_calls=[tool_call("locate")]), "In Doha.")
    model = ChatOpenAI(model="mock", base_url=upstream.url, api_key="k")
    tools = [{"type": "function", "function": {"name": "locate", "parameters": {"type": "object"}}}]
    bot = create_agent(model, tools, middleware=[HafizaMiddleware(memory)], checkpointer=checkpointer)
    history = ask(bot, "Where am I?")["messages"]
    ask(bot, [*history, ToolMessage("Doha", tool_call_id="call_1")])
    assert logged(memory) == ["Where am I?", "", "Doha", "In Doha."]
    assert [one["role"] for one in upstream.chats[-1]["messages"]] == ["system", "user", "assistant", "tool"]


def test_a_history_that_the_log_lacks_is_taken_in(agent, memory, upstream):
    upstream.script("Sara.")
    ask(agent(), [fakes.user("I am Sara."), fakes.assistant("Hello."), fakes.user("Who am I?")])
    assert logged(memory) == ["I am Sara.", "Hello.", "Who am I?", "Sara."]


@pytest.mark.parametrize("question", [fakes.user("Weather?"), HumanMessage("Weather?", id="q")])
def test_a_failed_run_leaves_no_half_turn(agent, memory, upstream, checkpointer, question):
    upstream.script("Hello.", BOTH_CITIES, Reply(status=400), "Sunny.")
    bot = agent(checkpointer=checkpointer)
    ask(bot, "Hi")
    with pytest.raises(BadRequestError):
        ask(bot, [question])
    assert logged(memory) == ["Hi", "Hello."]
    ask(bot, [question])
    assert logged(memory).count("Weather?") == said(upstream.chats[-1]["messages"]).count("Weather?") == 1
    assert logged(memory)[-1] == "Sunny."


def test_an_interrupted_run_is_logged_when_another_agent_resumes_it(agent, memory, upstream):
    upstream.script(Reply(tool_calls=[tool_call("weather", {"city": "Doha"})]), "Sunny.")
    setup = {"checkpointer": InMemorySaver(), "before": [HumanInTheLoopMiddleware({"weather": True})]}
    assert ask(agent(**setup), "Weather?")["__interrupt__"]
    assert logged(memory) == []
    agent(**setup).invoke(Command(resume={"decisions": [{"type": "approve"}]}), config())
    assert logged(memory) == ["Weather?", "", "Sunny in Doha", "Sunny."]


def test_a_replay_of_the_last_step_logs_nothing_again(agent, memory):
    bot = agent(checkpointer=InMemorySaver())
    ask(bot, "Hi")
    bot.invoke(None, list(bot.get_state_history(config()))[1].config)
    assert len(logged(memory)) == 2


def test_a_checkpointer_does_not_bring_back_a_deleted_session(agent, memory, upstream):
    bot = agent(checkpointer=InMemorySaver())
    ask(bot, "My secret is 42.")
    memory.session("s").delete()
    ask(bot, "Hello?")
    assert "secret" not in str([logged(memory), upstream.chats[-1]])


def test_a_run_may_end_on_a_tool_or_on_another_middleware(agent, memory, upstream):
    @before_model(can_jump_to=["end"])
    def guard(state, runtime):
        if state["messages"][-1].text == "Forbidden":
            return {"messages": [AIMessage("No.")], "jump_to": "end"}
        return None

    upstream.script(Reply(tool_calls=[tool_call("receipt")]))
    bot = agent(before=[guard])
    ask(bot, "Receipt?")
    ask(bot, "Forbidden")
    assert logged(memory) == ["Receipt?", "", "Receipt 7", "Forbidden", "No."]


@pytest.mark.parametrize(
    ("strategy", "reply"),
    [
        (ToolStrategy, Reply(tool_calls=[tool_call("City", {"name": "Doha"})])),
        (ProviderStrategy, '{"name": "Doha"}'),
    ],
)
def test_structured_output_is_given_every_time(agent, memory, upstream, strategy, reply):
    upstream.script(reply, reply)
    model = ChatOpenAI(model="mock", base_url=upstream.url, api_key="k")
    bot = create_agent(model, response_format=strategy(City), middleware=[HafizaMiddleware(memory)])
    assert [ask(bot, "Capital of Qatar?", name)["structured_response"] for name in "st"] == [
        City(name="Doha")
    ] * 2
    assert "Doha" in logged(memory)[-1]


def test_a_hit_skips_the_model_and_is_logged_and_streamed(agent, memory, upstream):
    bot = agent(options={"security": "public"})
    answer = ask(bot, RESET, "t")["messages"][-1].text
    [(message, _)] = bot.stream({"messages": [fakes.user(RESET.lower())]}, config(), stream_mode="messages")
    assert (message.text, message.response_metadata["hafiza"]["source"]) == (answer, "semantic")
    assert (len(upstream.chats), logged(memory)) == (1, [RESET.lower(), answer])


def test_a_streamed_run_is_logged_whole(agent, memory, upstream):
    upstream.script(BOTH_CITIES, "Both are sunny.")
    assert (
        len(list(agent().stream({"messages": [fakes.user("Weather?")]}, config(), stream_mode="messages")))
        > 5
    )
    assert logged(memory)[2:] == ["Sunny in Doha", "Sunny in تهران", "Both are sunny."]


@pytest.mark.parametrize(
    "reply", [Reply("Go to", finish_reason="length"), Reply("", fields={"refusal": "No."})]
)
def test_an_unfinished_answer_is_not_reused(agent, upstream, reply):
    upstream.script(reply)
    ask(agent(), RESET, "t", user="sara")
    ask(agent(), RESET, user="sara")
    assert len(upstream.chats) == 2


def test_langchain_still_gives_its_own_model_call_the_names_that_allow_caching(agent, upstream):
    """The middleware knows by these private names that it is listed last. A rename would end all hits."""
    bot = agent()
    ask(bot, RESET, "a", user="sara")
    ask(bot, RESET, "b", user="sara")
    asyncio.run(bot.ainvoke({"messages": [fakes.user(RESET)]}, config("c", user="sara")))
    assert len(upstream.chats) == 1


def test_an_unnamed_model_shares_answers_only_with_itself(agent):
    class Fake(FakeListChatModel):
        def bind_tools(self, tools, **options):
            return self

    first, second = (
        agent(model=Fake(responses=list(texts)), options={"security": "public"}) for texts in ("ab", "cd")
    )
    runs = [(first, "s"), (first, "t"), (second, "u")]
    assert [ask(bot, RESET, name)["messages"][-1].text for bot, name in runs] == ["a", "a", "c"]


@pytest.mark.parametrize(("options", "calls"), [({}, 3), ({"security": "public"}, 2)])
def test_users_share_answers_only_by_choice_and_tenants_never(agent, upstream, options, calls):
    bot = agent(options=options)
    for name, (tenant, user) in enumerate([("a", "sara"), ("a", "sara"), ("a", "omid"), ("b", "sara")]):
        ask(bot, RESET, name, tenant_id=tenant, user_id=user)
    assert len(upstream.chats) == calls


@pytest.mark.parametrize("place", ["before", "behind"])
def test_a_prompt_made_for_one_user_is_never_answered_for_another(agent, upstream, place):
    @dynamic_prompt
    def personal(request):
        return f"You speak to {request.runtime.context['user_id']}."

    bot = agent(options={"security": "public"}, **{place: [personal]})
    for user in ("sara", "omid"):
        bot.invoke({"messages": [fakes.user(RESET)]}, context={"session_id": user, "user_id": user})
    assert [chat["messages"][0]["content"] for chat in upstream.chats] == [
        "You speak to sara.",
        "You speak to omid.",
    ]


async def test_one_agent_serves_many_users_at_once(agent, tmp_path, upstream):
    @dataclass
    class Visitor:
        session_id: str
        user_id: int

    upstream.answer = lambda body: f"To {body['messages'][-1]['content']}"
    async with hafiza.AsyncMemory(tmp_path / "a.db", embedder=fakes.embed) as memory:
        bot = agent(memory=memory, context_schema=Visitor)
        await asyncio.gather(
            *(bot.ainvoke({"messages": [fakes.user(f"q{n}")]}, context=Visitor(f"s{n}", n)) for n in range(8))
        )
        assert [logged(memory.sync, f"s{n}", user=str(n)) for n in range(8)] == [
            [f"q{n}", f"To q{n}"] for n in range(8)
        ]
        with pytest.raises(hafiza.AccessDenied):
            await bot.ainvoke({"messages": [fakes.user("Hi")]}, context=Visitor("s1", 2))


def test_the_application_can_name_the_session_itself(agent, memory):
    bot = agent(options={"identify": lambda runtime: {"session_id": "x", "user": runtime.context["who"]}})
    bot.invoke({"messages": [fakes.user("Hi")]}, context={"who": "sara"})
    assert len(logged(memory, "x", user="sara")) == 2


@pytest.mark.parametrize(
    ("configurable", "error"),
    [
        ({}, "names no session"),
        ({"thread_id": "s", "user": object()}, "must be a string"),
        ({"thread_id": "s", "tenant": "b"}, "made for another"),
    ],
)
def test_a_run_whose_owner_is_unclear_is_refused(agent, upstream, configurable, error):
    with pytest.raises(hafiza.InvalidInput, match=error):
        agent(options={"tenant": "a"}).invoke(
            {"messages": [fakes.user("Hi")]}, {"configurable": configurable}
        )
    assert upstream.chats == []


def test_system_messages_instruct_once_and_stay_out_of_the_log(agent, memory, upstream, checkpointer):
    bot = agent(checkpointer=checkpointer)
    for question in ("One", "Two"):
        ask(bot, [SystemMessage("Be brief."), HumanMessage(question)])
    assert [one["role"] for one in upstream.chats[-1]["messages"]] == ["system", "user", "assistant", "user"]
    assert len(memory.session("s").messages()) == 4


def test_what_is_redacted_or_rewritten_reaches_neither_log_nor_cache(agent, open_memory, upstream):
    class HideCards:
        def before(self, turn):
            for message in turn.messages:
                message["content"] = message["content"].replace("4111", "[card]")

    @after_model
    def censor(state, runtime):
        return {"messages": [AIMessage("Withheld.", id=state["messages"][-1].id)]}

    memory = open_memory(advisors=[HideCards()])
    ask(agent(memory=memory, before=[PIIMiddleware("email"), censor]), "4111 of sara@example.com")
    assert logged(memory) == ["[card] of [REDACTED_EMAIL]", "Withheld."]
    assert "4111" not in str([memory.session("s").messages(), upstream.chats])
    assert memory.cache.entries() == []


def test_a_long_conversation_and_a_huge_result_stay_within_the_budget(agent, open_memory, upstream):
    memory = open_memory(budget=700, shorten=True)
    upstream.answer = lambda body: (
        "The gist." if fakes.is_summary_request(body["messages"]) else "Noted. " * 40
    )
    bot = agent(memory=memory)
    for number in range(8):
        ask(bot, f"Fact number {number}.")
        memory.drain()
    upstream.script(Reply(tool_calls=[tool_call("manual")]))
    ask(bot, "The manual?")
    memory.drain()
    count, chats = tokenizer_for(), [chat for chat in upstream.chats if "tools" in chat]
    assert max(count.messages(chat["messages"]) + count.definitions(chat) for chat in chats) <= 700
    assert "The gist." in chats[-2]["messages"][1]["content"]
    assert logged(memory)[-2] == manual.invoke({})


def test_messages_come_back_from_the_log_and_a_context_is_a_prompt(memory):
    messages = [
        HumanMessage(
            [{"type": "text", "text": "این چیست؟"}, {"type": "image", "url": "https://example.com/a.png"}],
            id="1",
        ),
        AIMessage(
            "",
            id="2",
            name="bot",
            tool_calls=[{"name": "look", "args": {"at": "آن"}, "id": "a"}],
            invalid_tool_calls=[{"name": "look", "args": "{oops", "id": "b", "error": None}],
        ),
        ToolMessage("A cat", tool_call_id="a"),
        ToolMessage("Bad arguments", tool_call_id="b", status="error"),
    ]
    session = memory.session("s")
    session.append(*from_langchain(messages))
    assert to_langchain(session.messages()) == messages
    prompt = to_langchain(session.context("And now?", system="Be brief."))
    assert [message.type for message in prompt] == ["system", "human", "ai", "tool", "tool", "ai", "human"]


THINKING = [{"type": "thinking", "thinking": "Hm.", "signature": "sig"}, {"type": "text", "text": "Wait."}]


def thinker(prompts, name, arguments):
    """A model that thinks and calls that tool once."""
    replies = [AIMessage(THINKING, tool_calls=[{"name": name, "args": arguments, "id": "a"}])]

    class Thinker(FakeListChatModel):
        def bind_tools(self, tools, **options):
            return self

        def invoke(self, messages):
            prompts.append(messages)
            return replies.pop() if replies else AIMessage("Done.")

    return Thinker(responses=[])


def test_thinking_goes_back_within_its_run_and_not_after(agent, memory):
    prompts = []
    bot = agent(model=thinker(prompts, "weather", {"city": "Doha"}))
    ask(bot, "Weather?")
    ask(bot, "Thanks")
    assert [prompt[2].content for prompt in prompts[1:]] == [THINKING, "Wait."]
    assert memory.session("s").messages()[1]["_langchain"]["blocks"] == THINKING[:1]


def test_thinking_is_left_out_once_the_prompt_before_it_has_changed(agent, memory):
    prompts = []
    memory.session("s").append(*[fakes.user("Hello there."), fakes.assistant("Hello.")] * 60)
    ask(agent(model=thinker(prompts, "weather", {"city": "Doha " * 60}), options={"budget": 700}), "Weather?")
    assert prompts[1][:-2] != prompts[0]
    assert (prompts[1][-2].content, prompts[1][-2].tool_calls[0]["id"]) == (THINKING[1:], "a")


@pytest.mark.parametrize("earlier", [[], [fakes.user("Hi"), fakes.assistant("Hello.")]])
def test_a_run_cannot_bring_back_a_user_who_is_erased_while_its_tool_runs(memory, upstream, earlier):
    @tool
    def salary() -> str:
        """The user's salary."""
        memory.erase(user="sara")
        return "9000"

    memory.session("s", user="sara").append(*earlier)
    upstream.script(Reply(tool_calls=[tool_call("salary")]), "It is 9000.")
    model = ChatOpenAI(model="mock", base_url=upstream.url, api_key="k")
    with pytest.raises(hafiza.NotFound):
        ask(create_agent(model, [salary], middleware=[HafizaMiddleware(memory)]), "My salary?", user="sara")
    assert memory.sessions.list() == []
