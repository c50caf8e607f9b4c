import asyncio
import inspect

import pytest

import hafiza
from tests import fakes
from tests.fakes import assistant, user

QUESTION = "How do I reset my password?"


def test_a_turn_is_logged_and_the_next_one_sees_it(memory, model):
    session = memory.session("s")
    reply = session.chat("first")
    assert (reply.text, reply.source) == ("Answer 1.", "model")
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens > 0
    session.chat("second")
    assert model.prompts[1][1:] == [user("first"), assistant("Answer 1."), user("second")]


def test_chat_runs_on_every_store(open_memory, store_settings, model):
    memory = open_memory(**store_settings, model=model, budget=300)
    session = memory.session("s", user="u1")
    session.chat("My locker code is 4815, keep it")
    for number in range(25):
        session.chat(f"Something else, part {number}")
        memory.drain()
    session.chat("What is my locker code?")
    assert session.summaries()
    assert "My locker code is 4815, keep it" in str(model.prompts[-1])


def test_an_opening_question_is_reused_and_the_hit_is_logged(memory, model):
    memory.session("a", user="u").chat(QUESTION)
    replies = [
        memory.session(id, user="u").chat(asked)
        for id, asked in [("b", QUESTION), ("c", "Please, how do I reset my password")]
    ]
    assert [(reply.text, reply.source, reply.usage.total_tokens) for reply in replies] == [
        ("Answer 1.", "exact", 0),
        ("Answer 1.", "semantic", 0),
    ]
    assert memory.session("b", user="u").messages() == [user(QUESTION), assistant("Answer 1.")]
    assert len(model.prompts) == 1


@pytest.mark.parametrize("asked", [QUESTION, "Please, how do I reset my password"])
def test_whatever_shapes_an_answer_turns_a_hit_into_a_miss(memory, asked):
    memory.session("first", user="u").chat(QUESTION)
    memory.session("history", user="u").append(user("I mean my bank"), assistant("Fine."))
    memory.session("persona", user="u").append({"role": "system", "content": "You are a pirate."})
    fields = ["tenant", "user", "security", "application", "domain", "source_version"]
    turns = [memory.session("new", **{"user": "u", field: "other"}).prepare(asked) for field in fields]
    turns += [memory.session(id, user="u").prepare(asked) for id in ("history", "persona")]
    turns += [memory.session("new", user="u").prepare(asked, system="Be rude.")]
    turns += [
        memory.session("new", user="u").prepare(asked, parameters={name: 1})
        for name in ("temperature", "unheard_of")
    ]
    turns += [memory.session("new", user="u").prepare(user(asked, name="someone"))]
    assert [turn.hit for turn in turns] == [None] * len(turns)
    assert memory.session("new", user="u").prepare(asked, parameters={"user": "u", "stream": True}).hit


def test_equal_requests_are_equal_however_they_are_written(memory):
    memory.session("a", user="u").chat(QUESTION, temperature=0, top_p=1)
    assert memory.session("b", user="u").chat(QUESTION, top_p=1.0, temperature=0.0).source == "exact"


def test_an_unnamed_callable_shares_nothing_and_a_named_one_does(open_memory):
    def source(session, **settings):
        return open_memory(model=fakes.Model(), **settings).session(session, user="u").chat(QUESTION).source

    assert [source("a"), source("b"), source("c", model_id="m"), source("d", model_id="m")] == [
        "model"
    ] * 3 + ["exact"]


def test_the_same_name_at_another_endpoint_is_another_model(open_memory):
    here, there = (open_memory(model="m", base_url=f"http://127.0.0.1:9/{path}") for path in "ab")
    here.commit(here.session("a", user="u").prepare(QUESTION), "Use the link.")
    assert here.session("b", user="u").prepare(QUESTION).hit
    assert not there.session("b", user="u").prepare(QUESTION).hit
    assert here.cache.invalidate(model="m") == 1


def test_a_standalone_turn_is_logged_but_answered_without_history(memory, model):
    session = memory.session("s", user="u1", security="public")
    session.chat("My card ends in 4815")
    session.chat("What are your fees?", standalone=True)
    assert "4815" not in str(model.prompts[-1])
    assert len(session.messages()) == 4
    assert memory.session("t", user="u2", security="public").chat("What are your fees?").source == "exact"


def test_images_are_part_of_the_key(memory):
    def look(url):
        return user(
            [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]
        )

    sources = [
        memory.session(id, user="u").chat(look(url)).source
        for id, url in zip("abc", ["one", "two", "one"], strict=True)
    ]
    assert sources == ["model", "model", "exact"]


@pytest.mark.parametrize(
    "answer",
    [
        hafiza.Completion(assistant("Use the"), "length"),
        hafiza.Completion(assistant("  ")),
        hafiza.Completion(assistant("No.", refusal="No.")),
        hafiza.Completion(assistant("I'm sorry, but I can't help with that request.")),
        hafiza.Completion(assistant("Looking.", tool_calls=[{"id": "c"}])),
    ],
    ids=["cut off", "empty", "refusal field", "refusal text", "tool call"],
)
def test_only_complete_answers_are_kept(memory, answer):
    assert memory.commit(memory.session("a").prepare(QUESTION), answer).id is None
    assert memory.session("a").messages()[-1] == answer.message
    assert memory.cache.entries() == []


def test_regenerating_a_cached_reply_asks_the_model(memory):
    memory.session("a", user="u").chat(QUESTION)
    session = memory.session("b", user="u")
    assert session.chat(QUESTION).source == "exact"
    question, _ = session.remove_last_turn()
    assert session.chat(question).text == "Answer 2."


def test_a_failed_or_abandoned_reply_leaves_no_half_turn(open_memory):
    def model(messages):
        yield "Half "
        if "fail" in messages[-1]["content"]:
            raise OSError("connection lost")
        yield "and whole."

    memory = open_memory(model=model)
    session = memory.session("s")
    with pytest.raises(hafiza.ModelError, match="connection lost"):
        list(session.stream("fail"))
    abandoned = session.stream("leave")
    assert next(abandoned) == "Half "
    abandoned.close()
    assert (session.messages(), memory.cache.entries()) == ([], [])
    finished = session.stream("stay")
    assert list(finished) == ["Half ", "and whole."]
    assert finished.reply.message == session.messages()[-1] == assistant("Half and whole.")


def test_a_turn_cannot_bring_back_an_erased_session(memory):
    session = memory.session("s", user="u1")
    session.chat("My address is a secret")
    turn = session.prepare("Repeat it")
    memory.erase(user="u1")
    with pytest.raises(hafiza.NotFound):
        memory.commit(turn, "It is a secret")
    assert (session.messages(), memory.cache.entries()) == ([], [])


def test_a_turn_commits_once(memory):
    turn = memory.session("s").prepare(QUESTION)
    memory.commit(turn, "Use the link.")
    with pytest.raises(hafiza.InvalidInput, match="committed"):
        memory.commit(turn, "Use the link.")


def test_a_broken_embedder_costs_only_the_semantic_cache(open_memory, model):
    memory = open_memory(model=model, embedder=lambda texts: 1 / 0)
    assert [memory.session(id, user="u").chat(QUESTION).source for id in "ab"] == ["model", "exact"]
    assert sum(memory.cache.stats().misses.values()) == 1


def test_advisors_can_redact_both_sides_before_anything_is_kept(open_memory, model):
    class Redact:
        def before(self, turn):
            turn.messages[-1]["content"] = turn.messages[-1]["content"].replace("4815", "####")

        def after(self, turn):
            turn.answer.message["content"] = "[checked]"

    memory, mine = open_memory(model=model, advisors=[Redact()]), user("My PIN is 4815")
    assert memory.session("s").chat(mine).text == "[checked]"
    assert memory.session("s").messages() == [user("My PIN is ####"), assistant("[checked]")]
    assert "4815" not in str([model.prompts, memory.cache.entries()])
    assert mine == user("My PIN is 4815")


def test_chatting_without_a_model_names_the_setting(open_memory):
    with pytest.raises(hafiza.SettingsError, match="model="):
        open_memory().session("s").chat("hello")


async def test_async_turns_wait_for_their_models_together(tmp_path):
    everyone = asyncio.Barrier(40)

    async def model(messages):
        await asyncio.wait_for(everyone.wait(), 60)
        return "Use the link."

    async with hafiza.AsyncMemory(tmp_path / "a.db", model=model, embedder=fakes.embed) as memory:
        await asyncio.gather(
            *(memory.session(f"s{n}", user="u").chat(f"What is plan {n}?") for n in range(40))
        )
        stream = memory.session("again", user="u").stream("What is plan 7?")
        assert [piece async for piece in stream] == ["Use the link."]
        assert stream.reply.source == "exact"
        assert len(await memory.sessions.list()) == 41


async def test_a_cancelled_async_turn_logs_nothing(tmp_path):
    called = asyncio.Event()

    async def model(messages):
        called.set()
        await asyncio.Event().wait()

    async with hafiza.AsyncMemory(tmp_path / "a.db", model=model, cache="off") as memory:
        turn = asyncio.create_task(memory.session("s").chat("hello"))
        await called.wait()
        turn.cancel()
        await asyncio.wait([turn])
        assert await memory.session("s").messages() == []


async def test_the_async_api_has_every_name_of_the_sync_one(tmp_path):
    def names(thing):
        return {name for name, member in inspect.getmembers(type(thing)) if not name.startswith("_")}

    async with hafiza.AsyncMemory(tmp_path / "a.db") as memory:
        for twin in (memory, memory.session("s"), memory.sessions, memory.cache, memory.documents):
            assert names(twin.sync) - names(twin) <= {"forget", "count_shared", "hider", "responses", "store"}


def test_a_standalone_turn_keeps_the_sessions_system_prompt(memory, model):
    for language in ("French", "German"):
        opening = {"role": "system", "content": f"Answer in {language}."}
        memory.session(language).append(opening, {"role": "user", "content": "Hello"})
        assert memory.session(language).chat("What are your fees?", standalone=True).source == "model"
        assert model.prompts[-1] == [opening, {"role": "user", "content": "What are your fees?"}]


@pytest.mark.parametrize("whom", [{"user": "u1"}, {"everything": True}])
def test_a_first_turn_under_way_goes_with_an_erasure(open_memory, store_settings, whom):
    memory = open_memory(**store_settings)
    erased = memory.session("a", user="u1").prepare("My card is 4000")
    other = memory.session("b", user="u2", tenant="default" if "user" in whom else "other").prepare("Hello")
    open_memory(**store_settings).erase(**whom)
    with pytest.raises(hafiza.NotFound):
        memory.commit(erased, "Noted.")
    memory.commit(other, "Hello.")
    assert memory.session("a", user="u1").messages() == []
    memory.commit(memory.session("a", user="u1").prepare("I am back"), "Welcome.")


def test_an_argument_of_the_wrong_kind_is_named(memory, open_memory):
    for name, call in {
        "since": lambda: memory.cache.stats(since="today"),
        "template": lambda: open_memory(template="support"),
        "opened chat model": lambda: memory.session("s").prepare("Why?", model="gpt-4o"),
        "choose its model": lambda: memory.session("s").chat("Why?", model="gpt-4o"),
    }.items():
        with pytest.raises(hafiza.HafizaError, match=name):
            call()
