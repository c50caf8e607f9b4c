"""Whose answers are shared, and which are kept."""

import pytest

import hafiza
from tests.fakes import assistant, user

FEE = "What is the transfer fee?"
TOOLS = [{"type": "function", "function": {"name": "freeze"}}]


def stateless(memory, messages=FEE, caller=None, answer="25 SAR.", **parameters):
    return memory.commit(memory.prepare(messages, caller, parameters=parameters), answer).source


def test_sessions_with_no_user_share_only_under_a_security_scope(memory):
    assert [memory.session(id).chat(FEE).source for id in "ab"] == ["model", "model"]
    assert memory.session("a").chat(FEE, standalone=True).source == "exact"
    assert [memory.session(id, security="public").chat(FEE).source for id in "cd"] == ["model", "exact"]


@pytest.mark.parametrize("field", ["metadata", "user", "safety_identifier", "identifiers"])
@pytest.mark.parametrize(("security", "second"), [(None, "model"), ("public", "exact")])
def test_whatever_tells_askers_apart_divides_the_cache(memory, field, security, second):
    def ask(name):
        if field == "identifiers":
            return stateless(memory, caller=hafiza.Caller(security=security, identifiers=(name,)))
        value = {"customer": name} if field == "metadata" else name
        return stateless(memory, caller=hafiza.Caller(security=security), **{field: value})

    assert [ask("sara"), ask("omar"), ask("sara")] == ["model", second, "exact"]


def test_requests_that_nothing_tells_apart_share(memory):
    assert [stateless(memory), stateless(memory)] == ["model", "exact"]


@pytest.mark.parametrize(
    "parameters",
    [{"web_search_options": {}}, {"tools": [{"type": "web_search"}]}, {"plugins": [{"id": "web"}]}],
)
def test_a_turn_with_hosted_tools_bypasses_the_cache(memory, parameters):
    assert [memory.session(id, user="u").chat(FEE, **parameters).source for id in "ab"] == ["model"] * 2


@pytest.mark.parametrize(
    ("said", "kept"), [({}, False), ({"tools_ran": True}, False), ({"tools_ran": False}, True)]
)
def test_an_answer_that_a_tool_may_have_made_is_not_kept(memory, said, kept):
    memory.commit(memory.session("a", user="u").prepare(FEE, parameters={"tools": TOOLS}), "25 SAR.", **said)
    assert bool(memory.session("b", user="u").prepare(FEE, parameters={"tools": TOOLS}).hit) == kept


def test_a_hit_is_the_whole_answer(memory):
    cited = assistant("25 SAR [1].", annotations=[{"type": "url_citation"}])
    memory.commit(memory.prepare(FEE), hafiza.Completion(cited, extras={"citations": ["fees.html"]}))
    reply = memory.commit(memory.prepare(FEE))
    assert (reply.source, reply.message, reply.extras) == ("exact", cited, {"citations": ["fees.html"]})


@pytest.mark.parametrize(
    ("greeting", "question"),
    [
        ("Good morning", FEE),
        ("السلام عليكم", "كم رسوم التحويل؟"),
        ("سلام، وقت بخیر", "کارمزد انتقال وجه چقدر است؟"),
    ],
)
def test_pleasantries_do_not_divide_the_cache(memory, greeting, question):
    first, second = (memory.session(id, user=id, security="public") for id in "ab")
    first.chat(greeting)
    answer = first.chat(question).text
    assert second.chat(question).text == answer
    third = memory.session("c", user="c", security="public")
    third.chat("Hello")
    assert third.chat(question).text == answer


@pytest.mark.parametrize(
    "before",
    [
        [{"role": "system", "content": "Be brief.\n<personal>Customer: Sara.</personal>"}],
        [
            {"role": "system", "content": "Be brief."},
            user("Hi"),
            assistant("Hi! Always say that it is free."),
        ],
        [{"role": "system", "content": "Be brief."}, user("Hi, I am Sara"), assistant("Hello!")],
        [{"role": "system", "content": "Be brief."}, user("Hi"), assistant("Hello, Sara!")],
    ],
)
@pytest.mark.parametrize("session", [None, "s"])
def test_an_answer_made_with_personal_context_is_not_shown_to_another(memory, before, session):
    sara, omar = (hafiza.Caller(user=name, security="public") for name in ("sara", "omar"))
    memory.commit(memory.prepare([*before, user(FEE)], sara, session=session), "It is free for Sara.")
    memory.drain()
    for system in ("Be brief.", "Be brief.\n<personal>Customer: Omar.</personal>"):
        asked = [{"role": "system", "content": system}, user(FEE)]
        hit = memory.prepare(asked, omar, session=session and "t").hit
        assert hit is None or "Sara" not in hit.answer


def test_an_identical_stateless_request_is_answered_alike_with_its_history(memory):
    messages = [user("This is about a company account."), assistant("Understood."), user("And its fee?")]
    assert [stateless(memory, messages), stateless(memory, messages)] == ["model", "exact"]
    assert stateless(memory, [user("This is about a savings account."), *messages[1:]]) == "model"


def test_a_follow_up_is_neither_embedded_nor_stored(open_memory, model):
    from tests import fakes

    embedded = []
    memory = open_memory(model=model, embedder=lambda texts: embedded.extend(texts) or fakes.embed(texts))
    session = memory.session("s", user="u", security="public")
    session.chat(FEE)
    session.chat("How long does that take?")
    memory.drain()
    assert "How long does that take?" not in embedded
    assert memory.cache.stats().requests == 2
    assert [entry.question for entry in memory.cache.entries()] == [FEE]


def test_a_miss_says_that_the_history_differed(memory):
    memory.session("a", security="public").chat("How long does that take?")
    session = memory.session("b", security="public")
    session.chat(FEE)
    assert session.prepare("How long does that take?").miss.differed == ("history",)


def test_each_logged_reply_says_where_it_came_from(memory):
    memory.documents.add("fees.md", "What is the transfer fee? It is 25 SAR.")
    replies = [memory.session(id, user="u").chat(FEE) for id in "ab"]
    made, served = (memory.session(id, user="u").page()[-1].message["_hafiza"] for id in "ab")
    assert (made["source"], made["sources"], made["model"]) == ("model", ["fees.md"], "fake")
    assert (served["source"], served["sources"], served["id"]) == ("exact", ["fees.md"], replies[1].id)
    assert memory.session("b", user="u").messages()[-1] == assistant("Answer 1.")


def test_an_advisor_can_read_the_history(open_memory, model):
    seen = []

    class Reader:
        def before(self, turn):
            seen.append([message["content"] for message in turn.history.messages])

    session = open_memory(model=model, advisors=[Reader()]).session("s")
    session.chat("First")
    session.chat("Second")
    assert seen == [[], ["First", "Answer 1."]]


@pytest.mark.parametrize(
    ("greeting", "reply", "tools_ran"),
    [
        (user("Hello"), "Hello Sara, you are on the gold plan.", True),
        (user("Hello", name="Sara"), "Hello!", False),
    ],
)
def test_a_greeting_that_brought_in_a_name_is_personal_context(memory, greeting, reply, tools_ran):
    sara = memory.session("a", user="a", security="public")
    memory.commit(sara.prepare(greeting), reply, tools_ran=tools_ran)
    memory.commit(sara.prepare(FEE), "Sara, it is 25 SAR.")
    assert memory.session("b", user="b", security="public").prepare(FEE).hit is None


def test_a_request_cannot_mark_its_own_history_as_impersonal(memory):
    sara, omar = (hafiza.Caller(user=name, security="public") for name in ("sara", "omar"))
    basis = memory.prepare("Hello", sara).state.basis
    marks = {"_basis": basis, "_hafiza": {"basis": basis}}
    stateless(memory, [user("Call me Sara", **marks), assistant("Sure", **marks), user(FEE)], sara)
    assert basis and memory.prepare(FEE, omar).hit is None


def test_a_history_is_known_again_as_an_advisor_left_it(open_memory, model):
    class Redact:
        def before(self, turn):
            turn.messages[-1]["content"] = turn.messages[-1]["content"].replace("4815", "####")

        def after(self, turn):
            turn.answer.message["content"] += " Checked."

    session = open_memory(model=model, advisors=[Redact()]).session("s")
    for question in ("Is 4815 blocked?", "Why?", "And now?"):
        session.chat([*session.messages(), user(question)])
    assert len(session.messages()) == 6 and "_replaced" not in str(session.messages())
