import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hafiza
from hafiza.context.recall.dates import dates_in
from hafiza.text.tokens import REPLY_OVERHEAD, tokenizer_for
from tests.fakes import Model, assistant, user
from tests.recall.chatter import chatter, recalled

FACT = user("My budget is 4,500 euros.", _id=7)


def call(id):
    function = {"name": "lookup", "arguments": json.dumps({"id": id})}
    return assistant(None, tool_calls=[{"id": id, "type": "function", "function": function}])


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def test_an_old_message_comes_back_as_it_was_on_every_store_with_no_model(open_memory, store_settings):
    session = open_memory(**store_settings, budget=400).session("s")
    session.append(*chatter(10), FACT, at="2024-03-05T10:00")
    session.append(*chatter(60))
    assert FACT in session.recall("What was my budget?", budget=60)
    context = session.context("What was my budget?")
    assert [part.name for part in context.parts] == ["system", "recent", "recalled", "question"]
    assert "[2024-03-05]\n" in recalled(context) and f"user: {FACT['content']}\n" in recalled(context)


def test_recalled_text_is_quoted_in_order_and_repeats_nothing_that_is_shown(open_memory):
    session = open_memory(budget=500).session("s")
    session.append(*[user(f"Invoice {number} is paid.") for number in range(100)])
    context = session.context("Which invoice is paid?")
    quotation = context.messages[-3]
    assert quotation["role"] == "user" and quotation["content"].startswith("<<<earlier messages")
    text = "\n".join(message["content"] for message in context.messages)
    assert all(text.count(f"Invoice {number} ") <= 1 for number in range(100))
    numbers = [int(line.split()[2]) for line in recalled(context).splitlines() if line.startswith("user:")]
    assert len(numbers) > 5 and numbers == sorted(numbers)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.integers(0, 700), st.sampled_from(["gpt-4o", "gpt-4"]))
def test_the_budget_holds_and_tool_calls_keep_their_results(open_memory, budget, model):
    session = open_memory(model=Model(), model_id=model).session("s")
    if not session.messages(last=1):
        for number in range(15):
            rows = f"رحلة رقم {number} إلى الدوحة flight " * (1 + number % 5 * 4)
            a, b = f"a{number}", f"b{number}"
            session.append(user(f"flight {number}?"), call(a), call(b), result(a, rows), result(b, "ok"))
    messages, tokenizer = session.recall("flight إلى الدوحة", budget), tokenizer_for(model)
    assert tokenizer.messages(messages) <= budget
    assert messages or budget < 200
    calls = [made["id"] for message in messages for made in message.get("tool_calls", ())]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    context = session.context("flight إلى الدوحة", budget=budget + 100)
    assert tokenizer.messages(context.messages) + REPLY_OVERHEAD == context.tokens <= budget + 100


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("الْمِيزَانِيَّةُ خمسة آلاف", "ميزانيه"),
        ("سافرت بالطائرة", "طائرة"),
        ("أحمد وصل", "احمد"),
        ("الرقم ٤٥٧١", "4571"),
        ("کد ۹۸۱۲ است", "٩٨١٢"),
        ("کتاب‌هایم گم شد", "كتاب"),
        ("او را نمی‌شناسم", "نمیشناسم"),
        ("ثبت‌نام کردم", "ثبت نام"),
    ],
)
def test_arabic_and_persian_match_however_they_are_typed(open_memory, said, asked):
    session = open_memory(embedder=lambda texts: [[1.0]] * len(texts)).session("s")
    others = [user("الجو جميل هنا"), assistant("هوا خیلی خوب بود")] * 15
    session.append(*others, user(said), *others)
    assert user(said) in session.recall(asked, budget=20)


@pytest.mark.parametrize("age", [0, 60])
def test_a_fact_deep_in_a_message_too_long_for_the_prompt_is_quoted(open_memory, age):
    session = open_memory(budget=1200).session("s")
    padding = "This clause repeats the usual terms of the lease. " * 400
    session.append(user(f"{padding}The door code is 7391. {padding}"), *chatter(1 + age))
    quotation = recalled(session.context("What is the door code?"))
    assert "The door code is 7391." in quotation and "[…]" in quotation


@pytest.mark.parametrize(
    ("question", "takes_more"),
    [("Which invoices were paid in cash?", True), ("Was that invoice paid?", False)],
)
def test_recall_takes_more_room_only_for_a_question_that_stands_alone(memory, question, takes_more):
    memory.session("s").append(*[(assistant if n % 2 else user)(f"Invoice {n} is paid.") for n in range(200)])
    context = memory.session("s").context(question, budget=1000)
    tokens = {part.name: part.tokens for part in context.parts}
    assert (tokens["recalled"] > 2 * tokens["recent"]) == takes_more and context.tokens <= 1000
    assert all(str(context.messages).count(f"Invoice {number} ") <= 1 for number in range(200))


def test_a_long_best_match_is_not_crowded_out_by_short_messages(memory):
    session, long = (
        memory.session("s"),
        assistant("The itinerary starts in Shiraz. " + "Then we walk on. " * 40),
    )
    session.append(*chatter(40), long, *chatter(40))
    assert long in session.recall("Where does the itinerary start?", budget=260)


@pytest.mark.parametrize("style", ["name", "label", "address"])
def test_a_question_that_names_a_speaker_finds_what_they_said(memory, style):
    def said(role, name, text):
        return {"name": role(text, name=name), "label": role(f"{name}: {text}"), "address": role(text)}[style]

    log = [said(user, "Mina", "Thanks, Omar!"), said(assistant, "Omar", "Any time, Mina.")] * 4
    hers, his = said(user, "Mina", "I adopted a parrot."), said(assistant, "Omar", "I adopted a rabbit.")
    session = memory.session("s")
    session.append(*log, hers, his, *log)
    assert session.recall("What did Mina adopt?", budget=15) == [hers]
    assert session.recall("What did Omar adopt?", budget=15) == [his]


@pytest.mark.parametrize("when", ["in March 2024", "on 2024-03-04", "في مارس", "در ۴ مارس ۲۰۲۴"])
def test_a_question_that_names_a_date_finds_what_was_said_then(memory, when):
    session = memory.session("s")
    for month, city in enumerate(["Oslo", "Rome", "Doha", "Lima", "Bern"], 1):
        session.append(user(f"I flew to {city}."), at=f"2024-{month:02}-05")
    assert session.recall(f"Where did I fly {when}?", budget=11) == [user("I flew to Doha.")]


def test_may_is_a_month_only_where_it_is_no_verb():
    asked = ["May I ask?", "It may rain", "What happened in May?", "on May 3rd", "31 February 2024"]
    assert [dates_in(question, 2024).months for question in asked] == [[], [], [5], [5], [2]]


def test_other_sessions_are_searched_only_on_request_and_only_the_users_own(open_memory, store_settings):
    memory = open_memory(**store_settings)
    owners = [("acme", "sara"), ("acme", "omar"), ("acme", None), ("other", "sara")]
    for number, (tenant, owner) in enumerate(owners):
        prompt = {"role": "system", "content": "Guard the locker code."}
        memory.session(f"old{number}", tenant=tenant, user=owner).append(
            prompt, user(f"My locker code is {number}.")
        )
    session = memory.session("new", tenant="acme", user="sara", recall="user")
    assert session.recall("locker code") == [user("My locker code is 0.")]
    assert recalled(session.context("locker code")).count("locker") == 1
    assert memory.session("new", tenant="acme", user="sara").recall("locker code") == []
    assert memory.session("new", tenant="acme", recall="user").recall("locker code") == []
    with pytest.raises(hafiza.AccessDenied):
        memory.session("old0", tenant="acme", user="omar", recall="user").recall("locker code")


def test_a_turn_recalls_nothing_if_told_not_to_or_from_after_its_place(memory):
    session, question = memory.session("s"), "What was my budget?"
    session.append(*chatter(50), FACT, *chatter(50))
    assert "4,500" in recalled(session.prepare(question, budget=300).context)
    assert "4,500" not in str(session.prepare(question, budget=300, before=51).context.messages)
    assert recalled(session.prepare(question, budget=300, standalone=True).context) == ""
    assert recalled(memory.session("s", recall="off").context(question, budget=300)) == ""


def test_odd_messages_and_questions_are_only_text(memory):
    session, odd = memory.session("s"), user('NUL \0 \ud800 "budget" OR * (')
    image = user([{"type": "image_url", "image_url": {"url": "data:,"}}])
    session.append(user(""), image, result("orphan", "budget"), user("x", name=5), odd, at="0001-01-03")
    assert odd in session.recall('"budget" OR * ( \0 \ud800')
    assert odd in session.recall("padding " * 10**5 + "budget")
    assert isinstance(session.recall("?"), list)


@pytest.mark.parametrize("arguments", [("",), (None,), ("budget", -1), ("budget", "many")])
def test_a_bad_argument_is_refused(memory, arguments):
    with pytest.raises(hafiza.InvalidInput):
        memory.session("s").recall(*arguments)


def test_a_users_other_session_is_recalled_only_within_its_security_scope(open_memory):
    memory, said = open_memory(recall="user"), user("My salary is 91000 dinars.")
    memory.session("old", user="u1", security="hr").append(said)
    for security, found in (("hr", [said]), ("public", []), (None, [])):
        session = memory.session("new", user="u1", security=security)
        assert session.recall("my salary") == found
        assert ("91000" in str(session.context("my salary").messages)) == bool(found)
