import pytest
from langchain.agents import create_agent
from langchain_core.load import dumps
from langchain_core.outputs import Generation
from langchain_openai import ChatOpenAI
from langchain_tests.integration_tests import cache as suites
from pydantic import BaseModel

import hafiza
from hafiza.integrations.langchain import HafizaCache
from tests.fakes import assistant, user
from tests.upstream import Reply, tool_call

RESET = "How do I reset my password?"


class TestSyncSuite(suites.SyncCacheTestSuite):
    @pytest.fixture
    def cache(self, memory):
        return HafizaCache(memory)


class TestAsyncSuite(suites.AsyncCacheTestSuite):
    @pytest.fixture
    async def cache(self, memory):
        return HafizaCache(memory)


@pytest.fixture
def chat(memory, upstream):
    def make(cache=None, **options):
        return ChatOpenAI(
            model="mock", base_url=upstream.url, api_key="k", cache=cache or HafizaCache(memory), **options
        )

    return make


def picture(url):
    return user([{"type": "text", "text": RESET}, {"type": "image_url", "image_url": {"url": url}}])


async def test_the_last_question_is_compared_by_meaning(chat, memory, upstream):
    first = chat().invoke(RESET)
    again = await chat().ainvoke("how do i reset my password, please")
    assert (again.text, again.response_metadata["hafiza"]["source"]) == (first.text, "semantic")
    assert len(upstream.chats) == 1
    [entry] = memory.cache.entries()
    assert (entry.question, entry.answer, entry.scope.model) == (RESET, first.text, "mock")


def test_all_else_is_fingerprinted(chat, memory, upstream):
    def ask_all():
        model = chat()
        model.invoke(RESET)
        model.invoke([("system", "Be brief."), user(RESET)])
        model.invoke([user("Hi"), assistant("Hello"), user(RESET)])
        model.invoke([user(RESET, name="sara")])
        model.invoke([picture("https://example.com/a.png")])
        model.invoke([picture("https://example.com/b.png")])
        model.invoke(RESET, stop=["."])
        chat(temperature=0.5).invoke(RESET)
        chat(HafizaCache(memory, user="sara")).invoke(RESET)
        chat(HafizaCache(memory, tenant="acme")).invoke(RESET)

    ask_all()
    assert len(upstream.chats) == 10
    ask_all()
    assert len(upstream.chats) == 10


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Go to", finish_reason="length"),
        Reply("Looking.", tool_calls=[tool_call("find")], finish_reason="stop"),
        Reply("", fields={"refusal": "No."}),
        Reply(""),
    ],
)
def test_only_finished_text_is_kept(chat, memory, upstream, reply):
    upstream.script(reply)
    chat().invoke(RESET)
    assert memory.cache.entries() == []


def test_structured_output_is_parsed_every_time(chat, upstream):
    class City(BaseModel):
        name: str

    upstream.answer = lambda body: '{"name": "Doha"}'
    model = chat().with_structured_output(City)
    assert [model.invoke("Capital of Qatar?") for _ in range(2)] == [City(name="Doha")] * 2


def test_inside_an_agent_answers_belong_to_the_user_of_the_run(chat, upstream):
    agent = create_agent(chat())
    for name in ("sara", "omid", "sara"):
        agent.invoke({"messages": [user(RESET)]}, context={"user_id": name})
    assert len(upstream.chats) == 2


def test_a_bare_prompt_is_matched_exactly(memory):
    cache = HafizaCache(memory)
    cache.update(RESET, "llm", [Generation(text="So.")])
    assert cache.lookup(RESET.lower(), "llm") is None


def test_clear_withdraws_only_its_own_answers(memory):
    mine, other = HafizaCache(memory), HafizaCache(memory, application="shop")
    scope = hafiza.Scope(tenant="default", model="m")
    memory.cache.store(RESET, "Direct.", scope)
    for cache in (mine, other):
        cache.update(RESET, "llm", [Generation(text="So.")])
    mine.clear()
    assert mine.lookup(RESET, "llm") is None
    assert other.lookup(RESET, "llm") and memory.cache.lookup(RESET, scope)


@pytest.mark.parametrize(
    "text",
    [dumps(Generation(text="x")), 'generations:[["other", null]]', "[" * 5000, "a\0\ud800"],
    ids=range(4),
)
def test_text_that_looks_serialised_stays_text(memory, text):
    cache, generations = HafizaCache(memory), [Generation(text=text)]
    cache.update(text, "llm", generations)
    assert cache.lookup(text, "llm") == generations


def test_a_model_that_searches_the_web_is_not_cached(memory, upstream):
    settings = {"model": "mock", "base_url": upstream.url, "api_key": "k"}
    model = ChatOpenAI(**settings, model_kwargs={"web_search_options": {}}, cache=HafizaCache(memory))
    for _ in range(2):
        model.invoke("What are your fees?")
    assert len(upstream.chats) == 2


def test_runs_with_no_user_share_nothing_between_sessions(memory, upstream):
    agent = create_agent(
        ChatOpenAI(model="mock", base_url=upstream.url, api_key="k", cache=HafizaCache(memory))
    )
    for thread in "aab":
        agent.invoke({"messages": [("user", "What are your fees?")]}, {"configurable": {"thread_id": thread}})
    assert len(upstream.chats) == 2
