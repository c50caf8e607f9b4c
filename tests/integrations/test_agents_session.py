import asyncio
import json
import threading

import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    function_tool,
    handoff,
)
from agents.memory import Session
from hypothesis import given
from hypothesis import strategies as st
from openai import AsyncOpenAI, BadRequestError

import hafiza
from hafiza.integrations.agents import HafizaSession
from hafiza.integrations.agents.turns import fit
from hafiza.protocols.items import as_message
from hafiza.text.tokens import tokenizer_for
from tests.fakes import assistant, user
from tests.upstream import Reply, tool_call

IMAGE = "data:image/png;base64," + "QUJD" * 5000


def reasoning(id):
    return {
        "type": "reasoning",
        "id": id,
        "summary": [{"type": "summary_text", "text": "Hm."}],
        "encrypted_content": "e" * 900,
    }


def call(id, name="weather"):
    return {
        "type": "function_call",
        "id": f"fc_{id}",
        "call_id": id,
        "name": name,
        "arguments": '{"city": "Doha"}',
    }


def output(id, text="Sunny"):
    return {"type": "function_call_output", "call_id": id, "output": text}


def answer(text, id="msg_1"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content}


EVERY_KIND = [
    user("سلام\0\ud800"),
    user([{"type": "input_text", "text": "Look"}, {"type": "input_image", "image_url": IMAGE}]),
    reasoning("rs_1"),
    call("a"),
    output("a"),
    {
        "type": "web_search_call",
        "id": "ws",
        "status": "completed",
        "action": {"type": "search", "query": "Doha"},
    },
    {"type": "computer_call", "id": "cu", "call_id": "c", "action": {"type": "screenshot"}},
    {
        "type": "computer_call_output",
        "call_id": "c",
        "output": {"type": "computer_screenshot", "image_url": IMAGE},
    },
    {"type": "image_generation_call", "id": "ig", "result": IMAGE},
    {"type": "mcp_approval_request", "id": "r", "name": "pay", "arguments": "{}", "server_label": "bank"},
    {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
    {"type": "not_invented_yet", "role": ["critic"], "content": 3, "_item": None, "call_id": 7},
    {"id": "reference"},
    {},
    answer("It is sunny."),
]


@function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


@function_tool
def manual() -> str:
    """The whole manual."""
    return "Turn the dial. " * 2000


@pytest.fixture
async def client(upstream):
    async with AsyncOpenAI(base_url=upstream.url, api_key="k", max_retries=0) as client:
        yield client


@pytest.fixture
def agent(client):
    model = OpenAIChatCompletionsModel("mock", client)
    return Agent("helper", instructions="Be brief.", model=model, tools=[weather, manual])


async def run(agent, question, session, streamed=False):
    options = {"session": session, "run_config": RunConfig(call_model_input_filter=session.input_filter)}
    if not streamed:
        return await Runner.run(agent, question, **options)
    result = Runner.run_streamed(agent, question, **options)
    async for _ in result.stream_events():
        pass
    return result


async def long_session(memory, **options):
    session = HafizaSession(memory, "s", **options)
    await session.add_items([user("My locker code is 8812."), answer("Noted.")])
    for n in range(20):
        steps = [reasoning(f"rs_{n}"), call(f"a{n}"), call(f"b{n}"), output(f"a{n}"), output(f"b{n}")]
        await session.add_items(
            [user(f"Weather on day {n}?"), *steps, answer("Warm and dry. " * 5, f"msg_d{n}")]
        )
    memory.drain()
    return session


async def test_items_of_every_kind_come_back_exactly(open_memory, store_settings):
    session = HafizaSession(open_memory(**store_settings), "s")
    assert isinstance(session, Session)
    await session.add_items(EVERY_KIND)
    assert json.dumps(await session.get_items()) == json.dumps(EVERY_KIND)
    assert [await session.pop_item() for _ in range(len(EVERY_KIND) + 1)] == [*EVERY_KIND[::-1], None]


async def test_the_log_reads_as_a_conversation(memory):
    await HafizaSession(memory, "s").add_items(EVERY_KIND)
    messages = memory.session("s").messages()
    assert messages[1]["content"] == "Look\n[input_image]"
    assert messages[3]["tool_calls"] == [tool_call("weather", {"city": "Doha"}, "a")]
    assert (messages[4]["role"], messages[4]["content"]) == ("tool", "Sunny")
    assert "Doha" in messages[5]["content"]
    prompt = str(memory.session("s").context("Next?").messages)
    assert "It is sunny." in prompt and "QUJD" not in prompt and "eeee" not in prompt


async def test_limits_and_clearing(tmp_path):
    async with hafiza.AsyncMemory(tmp_path / "a.db") as memory:
        session, other = HafizaSession(memory, "s", session_settings={"limit": 2}), HafizaSession(memory, "t")
        for one in (session, other):
            await one.add_items(EVERY_KIND)
        await session.add_items([])
        found = [await session.get_items(limit) for limit in (None, 3, 99, 0, -1)]
        assert found == [EVERY_KIND[-2:], EVERY_KIND[-3:], EVERY_KIND, [], []]
        await session.clear_session()
        assert (await session.get_items(), await other.get_items()) == ([], EVERY_KIND)


async def test_racing_pops_give_each_item_once(memory):
    session, items = HafizaSession(memory, "s"), [output(f"{n:02}") for n in range(12)]
    await session.add_items(items)
    popped = await asyncio.gather(*(session.pop_item() for _ in items))
    assert sorted(popped, key=lambda item: item["call_id"]) == items


@pytest.mark.parametrize("bad", ["text", output("a", b"bytes")])
async def test_a_bad_item_stops_its_whole_batch(memory, bad):
    session = HafizaSession(memory, "s")
    with pytest.raises(hafiza.InvalidInput):
        await session.add_items([user("Hi"), bad])
    assert await session.get_items() == []


async def test_a_session_opens_only_for_its_user(memory):
    await HafizaSession(memory, "s", user="sara").add_items([user("Hi")])
    with pytest.raises(hafiza.AccessDenied):
        await HafizaSession(memory, "s", user="omid").get_items()


async def test_a_session_that_began_elsewhere_goes_on(memory, agent, upstream):
    calls = [tool_call("weather", id="a"), tool_call("weather", id="b")]
    history = [
        user(
            [
                {"type": "text", "text": "Here?"},
                {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            ]
        ),
        assistant(None, tool_calls=calls),
        *({"role": "tool", "tool_call_id": id, "content": "Sunny"} for id in "ab"),
    ]
    memory.session("s").append(*history)
    session = HafizaSession(memory, "s")
    await run(agent, "Sure?", session)
    assert upstream.chats[0]["messages"][2:5] == history[1:]
    assert "a.png" in str(upstream.chats[0]["messages"][1])
    items = await session.get_items()
    assert [await session.pop_item() for _ in items] == items[::-1]


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_run_with_tools_and_a_handoff_is_remembered(memory, agent, upstream, streamed):
    both = [tool_call("weather", {"city": city}, city) for city in ("Doha", "Shiraz")]
    upstream.script(Reply(tool_calls=[tool_call("transfer_to_helper")]), Reply(tool_calls=both), "Sunny.")
    session = HafizaSession(memory, "s")
    result = await run(Agent("desk", model=agent.model, handoffs=[agent]), "Weather?", session, streamed)
    assert await session.get_items() == result.to_input_list()
    await run(agent, "Sure?", session, streamed)
    assert upstream.chats[-1]["messages"] == [
        *upstream.chats[-2]["messages"],
        assistant("Sunny."),
        user("Sure?"),
    ]


@pytest.mark.parametrize(("limit", "streamed"), [(None, False), (None, True), (10, False)])
async def test_the_filter_applies_budget_and_summary_and_stores_neither(
    open_memory, model, agent, upstream, limit, streamed
):
    memory = open_memory(model=model, budget=900, shorten=True)
    session = await long_session(memory, session_settings={"limit": limit})
    input_filter = session.input_filter

    def once_summaries_are_done(data):
        memory.drain()
        return input_filter(data)

    session.input_filter = once_summaries_are_done
    upstream.script(Reply(tool_calls=[tool_call("manual")]), "Turn it.")
    await run(agent, "What does the manual say?", session, streamed)
    count = tokenizer_for()
    for chat in upstream.chats:
        assert count.messages(chat["messages"]) + count.definitions(chat) <= 900
        assert "The user asked several things." in chat["messages"][1]["content"]
    assert "day 19" in str(upstream.chats[0])
    assert upstream.chats[1]["messages"][-1]["content"].endswith("shortened]")
    stored = await session.get_items(1000)
    assert (len(stored), stored[-2]["output"]) == (146, "Turn the dial. " * 2000)
    assert "locker code is 8812" in str(model.summary_prompts)


async def test_a_run_that_waits_for_approval_is_resumed_with_its_summary(open_memory, model, agent, upstream):
    @function_tool(needs_approval=True)
    def pay() -> str:
        return "Paid"

    session, agent = await long_session(open_memory(model=model, budget=900)), agent.clone(tools=[pay])
    upstream.script(Reply(tool_calls=[tool_call("pay")]), "Done.")
    paused = await run(agent, "Pay it.", session)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await run(agent, state, session)
    sent = upstream.chats[-1]["messages"]
    assert "several things" in sent[1]["content"]
    assert [one["content"] for one in sent[-3:]] == ["Pay it.", None, "Paid"]
    assert [item.get("type") for item in await session.get_items(4)] == [
        None,
        "function_call",
        "function_call_output",
        "message",
    ]


async def test_the_filter_recalls_an_old_turn(open_memory, agent, upstream):
    await run(agent, "What is my locker code?", await long_session(open_memory(), budget=900))
    *_, recalled, _, question = upstream.chats[0]["messages"]
    assert "8812" in recalled["content"] and question == user("What is my locker code?")


async def test_reasoning_goes_back_to_the_responses_api_with_its_calls(open_memory, client, upstream):
    session = await long_session(open_memory(), budget=900, recall="off")
    with pytest.raises(BadRequestError):  # the mock never made these items, and has only to record them
        await run(Agent("helper", model=OpenAIResponsesModel("mock", client)), "And now?", session)
    sent = upstream.requests[-1].body["input"]
    assert reasoning("rs_19") in sent and len(sent) < 100
    assert sent[1:] == (await session.get_items())[1 - len(sent) :]


async def test_an_agent_that_is_not_given_the_history_gets_no_summary(open_memory, model, agent, upstream):
    session = await long_session(open_memory(model=model, budget=900))
    only_the_question = handoff(
        agent,
        input_filter=lambda data: data.clone(
            input_history=data.input_history[-1:], pre_handoff_items=(), new_items=()
        ),
    )
    desk = Agent(
        "desk", model=agent.model, tools=[agent.as_tool("consult", "Ask.")], handoffs=[only_the_question]
    )
    upstream.script(
        Reply(tool_calls=[tool_call("consult", {"input": "Locker?"})]),
        "Unknown.",
        Reply(tool_calls=[tool_call("transfer_to_helper", id="h")]),
    )
    await run(desk, "My code?", session)
    assert [upstream.chats[n]["messages"][1:] for n in (1, 3)] == [[user("Locker?")], [user("My code?")]]


async def test_instructions_that_open_the_session_are_always_sent(open_memory, model, agent, upstream):
    memory, rule = (
        open_memory(model=model, budget=900),
        {"role": "developer", "content": "Answer in Persian."},
    )
    await HafizaSession(memory, "s").add_items([rule])
    await run(agent, "And now?", await long_session(memory))
    assert upstream.chats[0]["messages"][1] == rule


async def test_a_question_past_the_budget_is_refused_before_the_model(memory, agent, upstream):
    with pytest.raises(hafiza.OverBudget):
        await run(agent, "word " * 500, HafizaSession(memory, "s", budget=400))
    assert upstream.chats == []


async def cached_run(memory, agent, id, question, streamed=False):
    session = HafizaSession(memory, id, user=id, security="public")
    options = {"session": session, "run_config": RunConfig(model=session.model(agent.model))}
    if not streamed:
        return await Runner.run(agent, question, **options)
    result = Runner.run_streamed(agent, question, **options)
    async for _ in result.stream_events():
        pass
    return result


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_run_is_answered_from_the_cache_and_logged(memory, agent, upstream, streamed):
    upstream.script("Use the link.", "Ask again.")
    for id in "ab":
        result = await cached_run(memory, agent, id, "How do I reset my password?", streamed)
        assert result.final_output == "Use the link."
    log = memory.session("b", user="b").page()
    assert [one.message["content"] for one in log] == ["How do I reset my password?", "Use the link."]
    assert (len(upstream.chats), log[1].message["_hafiza"]["source"]) == (1, "exact")
    await cached_run(memory, agent, "b", "And then?", streamed)
    assert [one["role"] for one in upstream.chats[1]["messages"]] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(
    "replies",
    [[Reply(tool_calls=[tool_call("manual")]), "Turn it."], [Reply("Turn the", finish_reason="length")]],
)
async def test_what_a_tool_gave_or_was_cut_off_is_not_reused(memory, agent, upstream, replies):
    upstream.script(*replies, "Fresh.")
    await cached_run(memory, agent, "a", "How do I use the dial?")
    assert (await cached_run(memory, agent, "b", "How do I use the dial?")).final_output == "Fresh."


@pytest.mark.parametrize("cached", [False, True])
async def test_advisors_redact_a_run_before_the_model_and_the_log(open_memory, agent, upstream, cached):
    class Redact:
        def before(self, turn):
            for message in turn.messages:
                message["content"] = message["content"] and message["content"].replace("4111", "[card]")

        def after(self, turn):
            turn.answer.message["content"] = turn.answer.message["content"].replace("Doha", "[city]")

    memory = open_memory(advisors=[Redact()])
    upstream.script(Reply(tool_calls=[tool_call("weather", {"city": "Shiraz"})]), "Doha is fine.", "Yes.")
    for question in ([user([{"type": "input_text", "text": "Is 4111 blocked?"}])], "Sure?"):
        if cached:
            await cached_run(memory, agent, "s", question)
        else:
            await run(agent, question, HafizaSession(memory, "s", user="s"))
    log = memory.session("s", user="s").messages()
    said = ["Is [card] blocked?", None, "Sunny in Shiraz", "[city] is fine.", "Sure?", "Yes."]
    assert [one["content"] for one in log] == said
    assert [one["content"] for one in upstream.chats[-1]["messages"][1:]] == said[:-1]
    assert "4111" not in str([log, upstream.chats]) and "Doha" not in str(log)


async def test_with_no_budget_a_large_result_reaches_the_model_whole(memory, agent, upstream):
    upstream.script(Reply(tool_calls=[tool_call("manual")]), "Turn it.")
    await run(agent, "What does the manual say?", HafizaSession(memory, "s"))
    assert upstream.chats[-1]["messages"][-1]["content"] == "Turn the dial. " * 2000


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 3), st.integers(1, 400)), max_size=12),
    st.integers(300, 1500),
)
def test_no_cut_parts_a_response_or_a_call_from_its_output(responses, room):
    units = [[user("Begin", id="u")]]
    for n, (thinks, speaks, calls, size) in enumerate(responses):
        ids = [f"{n}-{k}" for k in range(calls)]
        units.append(
            [
                *[reasoning(f"rs{n}")] * thinks,
                *[answer("word " * size, f"m{n}")] * (speaks or not calls),
                *map(call, ids),
                *({**output(id, "word " * size), "id": f"o{id}"} for id in ids),
            ]
        )
        units += [[user("More", id=f"u{n}")]] * (not calls)
    items = [item for unit in units for item in unit]
    items.append(user("And now?", id="last"))
    with hafiza.Memory(":memory:", budget=room, recall="off", cache="off") as memory:
        memory.session("s").append(*map(as_message, items))
        fitted = fit(memory.session("s"), items, None)
    sent = fitted.items
    # What is shortened goes as new items, with no id and so with no need of its reasoning.
    kept = [item["id"] for item in sent if "id" in item]
    units = [unit for unit in units if unit[0].get("role") != "user"]
    calls, outputs = (
        {one["call_id"] for one in sent if one.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    assert calls == outputs
    assert kept == [item["id"] for item in items if item["id"] in kept]
    assert all(len({item["id"] in kept for item in unit}) == 1 for unit in units)
    assert kept[-1] == items[-1]["id"]
    assert str(sent).count("word") <= room


async def test_a_run_that_is_tried_again_sends_no_more_than_the_sdk_has_logged(memory, agent, upstream):
    upstream.script(Reply(status=400))
    session = HafizaSession(memory, "s")
    with pytest.raises(BadRequestError):
        await run(agent, "Weather?", session)
    await run(agent, "Weather?", session)
    assert str(upstream.chats[-1]["messages"]).count("Weather?") == 2


async def test_a_sessions_model_tells_another_sessions_run_nothing(memory, agent, upstream):
    sara, omar = (HafizaSession(memory, name, user=name) for name in ("sara", "omar"))
    await sara.add_items([user("Hello"), answer("Hi."), user("My salary is 9000"), answer("Noted.")])
    await Runner.run(agent.clone(model=sara.model(agent.model)), "Hello", session=omar)
    assert "9000" not in str(upstream.chats)


async def test_a_run_cannot_bring_back_a_user_who_is_erased_while_its_tool_runs(memory, agent, upstream):
    @function_tool
    def salary() -> str:
        memory.erase(user="sara")
        return "9000"

    upstream.script(Reply(tool_calls=[tool_call("salary")]), "It is 9000.")
    with pytest.raises(hafiza.NotFound):
        await run(agent.clone(tools=[salary]), "My salary?", HafizaSession(memory, "s", user="sara"))
    assert memory.sessions.list() == []


async def test_a_cancelled_write_has_settled_when_its_caller_is_told(memory, monkeypatch):
    session, begun, go = HafizaSession(memory, "s"), threading.Event(), threading.Event()
    add = session._add
    monkeypatch.setattr(session, "_add", lambda messages: (begun.set(), go.wait(60), add(messages)))
    task = asyncio.create_task(session.add_items([user("Hi")]))
    await asyncio.to_thread(begun.wait)
    task.cancel()
    await asyncio.sleep(0.01)
    assert not task.done()
    go.set()
    await asyncio.wait([task])
    assert task.cancelled() and await session.get_items() == [user("Hi")]
