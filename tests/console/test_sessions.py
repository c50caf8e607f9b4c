import base64
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hafiza.console.sessions import PLAYGROUND_USER
from tests import fakes
from tests.console.client import PAGES, SCOPE, link, words
from tests.fakes import assistant, user
from tests.gateway.running import until
from tests.upstream import tool_call


def long_talk(memory, turns=60, id="s"):
    session = memory.session(id)
    for turn in range(turns):
        session.append(user(f"Question {turn}: where is locker {turn}?"), assistant(f"On floor {turn}."))
    return session


def test_every_page_works_on_every_store_or_says_why_not(open_console, store_settings):
    console = open_console(**store_settings)
    for _ in range(2):
        reply = words(
            console.post("playground", chat="c", model="mock", question="Hi there?", standalone="on", nonce=_)
        )
    assert "Hi there?" in console.read("sessions") and "Hi there?" in console.read(
        "session", id="playground-c"
    )
    said = {page for page in PAGES if "This store keeps sessions only" in console.read(page)}
    if console.memory.has_cache:
        assert not said and "exact hit" in reply and "Exact hit" in console.read("cache", outcome="exact")
    else:
        assert said == {*PAGES} - {"users", "sessions", "playground"} and "The cache was not asked" in reply


def test_paging_reaches_each_message_once_in_both_directions(console):
    long_talk(console.memory)
    for path, rel in (("session?id=s", "prev"), ("session?id=s&after=0", "next")):
        seen = []
        while path:
            page = console.get(path)
            seen += map(int, re.findall(r'id="m(\d+)"', page.text))
            path = link(page, rel)
        assert sorted(seen) == list(range(1, 121))


def test_the_list_pages_within_its_filter(console):
    for number in range(60):
        console.memory.session(f"s{number}", user=f"u{number % 2}").append(user("Hello"))
    first = console.get("user", name="u1")
    second = console.get(link(first, "next"))
    assert set(re.findall(r"\bs(\d+)\b", words(first) + words(second))) == {str(n) for n in range(1, 60, 2)}
    assert link(second, "next") is None and link(second, "prev") == "user?name=u1"


def test_the_token_bar_and_summaries_are_those_of_the_real_prompt(open_console, model):
    console = open_console(model=model, budget=400)
    session = long_talk(console.memory)
    for _ in range(2):  # a context knows the room better than an append, and may start another summary
        console.memory.drain()
        context = session.context("Where is locker 3?")
    said = words(console.post("session", id="s", question="Where is locker 3?"))
    assert {"summary", "recalled"} <= {part.name for part in context.parts}
    assert all(f"{part.name.capitalize()}: {part.tokens}" in said for part in context.parts)
    assert f"{context.tokens} of 400 tokens" in said and session.summaries()[-1].text in said
    assert len(session.messages()) == 120
    refused = console.post("session", id="s", question="word " * 500)
    assert "do not fit the budget" in words(refused, 400) and "word word" in refused.text


@pytest.mark.parametrize(
    "key", [{"role": "app", "security": "hr"}, {"security": "hr"}], ids=["vouched", "claimed"]
)
def test_the_next_prompt_is_exactly_what_the_model_is_then_sent(open_console, upstream, key):
    console, question = open_console(recall="user"), "Which floor is my locker on?"
    memory, key = console.memory, console.memory.keys.create(**key)
    memory.documents.add("lockers", "A locker is on the floor of its owner's desk.", security="hr")
    earlier = (
        "My locker is on a floor. " + "Internationalisation notwithstanding. " * 110 + "It is the ninth."
    )
    memory.session("old", user="sara", security="hr").append(user(earlier), user("I am allergic to peanuts."))
    console.gateway.chat("We met at noon.", key=key, session="s", user="sara")
    shown = console.post("session", id="s", question=question, json="1").json()
    said = words(console.post("session", id="s", question=question))
    console.gateway.chat(question, key=key, session="s", user="sara")
    assert shown == upstream.chats[-1]["messages"] and "owner's desk" in said
    assert all(" ".join(message["content"].split()) in said for message in shown)
    assert ("peanuts" in said) == (memory.keys.verify(key).role == "app")


def test_a_prompt_is_shown_uncut_and_says_which_message_it_shortened(open_console):
    console = open_console(budget=2000, shorten=True)
    console.memory.session("s").append(user("Hello"), assistant("Hello"))
    said = words(console.post("session", id="s", question="Notwithstanding that. " * 2000 + "The end."))
    assert "1 message had to be shortened" in said and "User Shortened" in said
    assert said.count("Notwithstanding that.") > 250


def test_each_reply_says_where_it_came_from(console):
    console.memory.documents.add("faq", "Lockers are upstairs.")
    for session in "ab":
        console.gateway.chat("Where are the lockers?", session=session, user="sara")
    first, second = (console.read("session", id=session) for session in "ab")
    assert "Model mock" in first and "Cache: nothing similar stored Source faq" in first
    assert "Cached: exact hit" in second and "Source faq" in second


def test_every_summary_can_be_opened(open_console, model):
    model.summarise = lambda messages: f"Summary number {len(model.summary_prompts)}."
    console = open_console(model=model, budget=200)
    summaries = long_talk(console.memory).summaries
    console.memory.drain()
    assert len(summaries()) > 3 and f"All {len(summaries())} summaries" in console.read("session", id="s")
    said, path = "", "session/summaries?id=s"
    while path:
        said, path = said + console.read(path), link(console.get(path), "next")
    assert all(summary.text in said for summary in summaries())


def test_viewing_calls_no_model_embedder_or_advisor(open_console, open_memory, upstream):
    writer, calls = open_memory(), []
    long_talk(writer)
    writer.documents.add("faq", "Lockers are upstairs.")
    entry = writer.cache.store("Where are lockers?", "Upstairs.", SCOPE)

    class Advisor:
        before = staticmethod(calls.append)

    def embed(texts):
        calls.append(texts)
        return fakes.embed(texts)

    console = open_console(
        model="mock", base_url=upstream.url, embedder=embed, advisors=[Advisor()], budget=300
    )
    until(lambda: console.gateway.http.get("/ready").is_success)
    calls.clear()
    for page in [*PAGES, "session", "user", "document"]:
        id = "s" if page == "session" else ""
        console.read(page, id=id, name="faq", question="Where?", q="lockers", by="id", value=entry)
    console.memory.drain()
    assert (calls, upstream.requests) == ([], [])
    assert "Recalled" in words(console.post("session", id="s", question="Where is locker 3?"))
    console.memory.drain()
    assert calls and not upstream.requests


def test_tool_calls_media_and_replaced_messages_are_shown(console):
    def image(url):
        return {"type": "image_url", "image_url": {"url": url}}

    data = base64.b64encode(b"some bytes").decode()
    parts = [
        image(f"data:image/png;base64,{data}"),
        {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}},
        image(f"data:image/svg+xml;base64,{data}"),
        image("data:image/png;base64,A"),
        {"type": "file", "file": {"filename": "terms.pdf", "file_data": data}},
    ]
    console.memory.session("s").append(
        user(parts),
        assistant(
            None, tool_calls=[tool_call("find", {"near": "دمشق"})], reasoning_content="A search will do."
        ),
        {"role": "tool", "tool_call_id": "call_1", "content": "four docks"},
        assistant("Found it.", _replaced=[assistant("An earlier try.")]),
    )
    said = console.read("session", id="s")
    for text in (
        "Calls find · call_1",
        "دمشق",
        "four docks",
        "terms.pdf",
        "An earlier try.",
        "A search will",
    ):
        assert text in said
    assert data not in said
    media = [console.get("session/media", id="s", seq=1, part=part) for part in range(6)]
    assert [(one.headers["content-type"], one.content) for one in media[:2]] == [
        ("image/png", b"some bytes"),
        ("audio/wav", b"some bytes"),
    ]
    assert {one.status_code for one in media[2:]} == {404}


def test_a_long_message_is_shortened_and_can_be_read_whole(console):
    message = user("long \ud800\x00 " * 20_000)
    console.memory.session("s").append(message, at="0001-01-03")
    page = console.get("session", id="s")
    assert "Read the whole message" in words(page) and len(page.content) < 50_000
    assert json.loads(console.get("session/message", id="s", seq=1).text) == message


NAMES = [
    "type",
    "text",
    "url",
    "image_url",
    "data",
    "format",
    "function",
    "name",
    "content",
    "role",
    "arguments",
]
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from([*NAMES, "", "{", "wav", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
    max_leaves=8,
)
OBJECTS = st.lists(st.dictionaries(st.sampled_from(NAMES), JSON, max_size=4), max_size=3)
EXTRAS = ("name", "refusal", "function_call", "reasoning", "tool_call_id", "_playground", "_hafiza")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    message=st.fixed_dictionaries(
        {"role": st.sampled_from(["user", "assistant", "tool", "system"])},
        optional={"content": OBJECTS, "tool_calls": OBJECTS, "_replaced": OBJECTS | JSON}
        | dict.fromkeys(EXTRAS, JSON),
    )
)
def test_any_message_that_can_be_stored_can_be_shown(console, message):
    session = console.memory.session("playground-c", user=PLAYGROUND_USER)
    session.delete()
    session.append(message, message)
    assert "#2" in console.read("session", id=session.id) and "#2" in console.read("playground", chat="c")
    assert session.id in console.read("sessions")


@pytest.mark.parametrize(
    "path",
    [
        "sessions?offset=-1",
        "sessions?offset=" + "9" * 30,
        "session?id=s&before=²",
        "session?id=%00",
        "session",
    ],
)
def test_a_bad_query_gets_a_page_that_names_the_fault(console, path):
    console.memory.session("s").append(user("Hello"))
    assert re.search("must be|control character", words(console.get(path), 400))
