import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

import hafiza
from hafiza.stores.protocols.sessions import SessionRights
from tests.fakes import Model, assistant, calls, result, user
from tests.recall.chatter import Embedder, chatter

ALLERGY, DUBAI, RIYADH = "I am allergic to peanuts.", "I live in Dubai.", "I moved to Riyadh."


@pytest.fixture
def memory(open_memory, model):
    return open_memory(model=model, model_id="fake", recall="user")


def say(memory, session, *texts, **options):
    memory.session(session, user="sara", **options).append(*map(user, texts))


def texts(memory, **options):
    return [fact.text for fact in memory.facts.list(user="sara", **options)]


def prompt(memory, question="What shall I cook?", session="new", **options):
    return str(memory.session(session, user="sara", **options).context(question).messages)


def profile(memory, question="What shall I cook?", **options):
    parts = memory.session("new", user="sara", **options).context(question).parts
    return "".join(part.messages[0]["content"] for part in parts if part.name == "facts")


def test_a_fact_is_the_users_sentence_with_its_place_on_every_store(open_memory, store_settings):
    memory = open_memory(**store_settings, recall="user")
    others = assistant("I live in the cloud. I am an assistant."), calls("a"), result("a", "I am a tool.")
    memory.session("s1", user="sara").append(*others, user(f"{DUBAI} Hello! {ALLERGY}"), at=86400)
    memory.drain()
    allergy, home = open_memory(**store_settings).facts.list(user="sara")
    assert (allergy.text, allergy.session, allergy.seq, allergy.at) == (ALLERGY, "s1", 4, 86400)
    assert home.text == DUBAI and memory.facts.list(user="omar") == []
    assert f"[1970-01-02] {ALLERGY}\n[1970-01-02] {DUBAI}" in profile(memory)


def test_a_turn_knows_what_an_earlier_session_said_though_nothing_asks_for_it(memory, model):
    memory.session("s1", user="sara").chat(ALLERGY)
    memory.session("s2", user="sara").chat("Good morning")
    quoted = next(message for message in model.prompts[-1] if ALLERGY in message["content"])
    assert quoted["role"] == "user" and quoted["content"].startswith("<<<")
    for other in (memory.session("s3", user="omar"), memory.session("s4", user="sara", recall="session")):
        other.chat("Good morning")
        assert ALLERGY not in str(model.prompts[-1])


def test_nothing_is_picked_until_it_is_wanted_and_then_nothing_is_missed(open_memory, store_settings):
    plain = open_memory(**store_settings)
    say(plain, "s1", *["Hello."] * 250, ALLERGY)
    plain.drain()
    assert texts(plain) == []
    assert ALLERGY in profile(open_memory(**store_settings, recall="user"))


def test_a_program_that_only_stores_messages_picks_facts_without_numpy(tmp_path, open_memory):
    program = (
        "import sys, hafiza\n"
        "with hafiza.Memory(sys.argv[1], recall='user') as memory:\n"
        f"    memory.session('s', user='sara').append({user(ALLERGY)})\n"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "hafiza.db"], check=True)
    assert texts(open_memory()) == [ALLERGY]


def test_in_a_group_chat_only_the_users_own_words_are_facts(memory):
    memory.session("s1", user="sara").append(user(DUBAI, name="Omar"), user(ALLERGY, name="Sara"))
    assert texts(memory) == [ALLERGY]


def test_a_role_play_gives_no_facts_until_it_ends(memory):
    for text in ("Let's role-play.", "I am a pirate.", "I live in Tortuga.", "Stop the role play.", DUBAI):
        say(memory, "s1", text)
        memory.drain()
    assert texts(memory) == [DUBAI]


@pytest.mark.parametrize("removal", ["turn", "session", "forget"])
def test_removing_the_newer_fact_restores_the_older(open_memory, store_settings, removal):
    memory, other = open_memory(**store_settings, recall="user"), open_memory(**store_settings)
    say(memory, "s1", DUBAI)
    say(memory, "s2", "Hello.", RIYADH)
    newer, older = memory.facts.list(user="sara", superseded=True)
    assert (older.text, older.superseded_by) == (DUBAI, newer.id) and texts(memory) == [RIYADH]
    assert DUBAI not in profile(memory)
    if removal == "forget":
        other.facts.forget(newer.id, user="sara")
    else:
        session = other.session("s2", user="sara")
        session.remove_last_turn() if removal == "turn" else session.delete()
    assert DUBAI in profile(memory) and "Riyadh" not in prompt(memory, "Where did I move?")


def test_an_expired_session_leaves_nothing(memory, monkeypatch):
    say(memory, "s1", ALLERGY, ttl=100)
    assert ALLERGY in profile(memory)
    monkeypatch.setattr(time, "time", (time.time() + 101).__float__)
    assert "peanuts" not in prompt(memory, "Peanut?") and texts(memory) == []


def test_erasure_leaves_nothing_in_the_file(memory, tmp_path):
    say(memory, "s1", ALLERGY)
    memory.facts.add(DUBAI, user="sara")
    memory.session("s2", user="sara").chat("Suggest a dinner.")
    memory.erase(user="sara")
    assert profile(memory) == ""
    memory.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"peanuts" not in stored and b"Dubai" not in stored


def test_a_fact_keeps_its_security_scope(memory):
    say(memory, "s1", DUBAI)
    say(memory, "s2", RIYADH, security="hr")
    secret = memory.facts.add(ALLERGY, user="sara", security="hr")
    assert "Dubai" not in (seen := profile(memory, security="hr")) and RIYADH in seen and ALLERGY in seen
    for security in (None, "public"):
        assert "Dubai" in profile(memory, security=security)
        assert (
            "Riyadh" not in (seen := prompt(memory, "Where did I move?", security=security))
            and ALLERGY not in seen
        )
    assert sorted(texts(memory)) == sorted([DUBAI, RIYADH, ALLERGY])
    assert texts(memory, rights=SessionRights("public", True)) == [DUBAI]
    assert texts(memory, rights=SessionRights("hr", False)) == []
    with pytest.raises(hafiza.NotFound):
        memory.facts.forget(secret.id, user="sara", rights=SessionRights("public", True))


def test_a_session_that_is_later_written_under_a_claim_loses_its_facts(memory):
    say(memory, "s1", ALLERGY)
    assert ALLERGY in profile(memory)
    memory.session_for("s1", hafiza.Caller(user="sara", claimed=True)).append(user("Hello."))
    assert profile(memory) == ""


def test_a_turn_that_is_made_again_knows_no_later_fact(memory):
    say(memory, "s1", "Hello there, one question.", ALLERGY)
    assert "peanuts" not in str(memory.session("s1", user="sara").context("Dinner?", before=2).messages)


def test_the_profile_is_small_and_stable_and_the_rest_come_when_they_bear_on_the_question(open_memory):
    embedder = Embedder()
    memory = open_memory(
        recall="user",
        embedder=lambda texts: embedder(
            ["My canary is called Figaro." if text == "Bird?" else text for text in texts]
        ),
        budget=3000,
    )
    memory.facts.add("My canary is called Figaro.", user="sara")
    say(memory, "s1", ALLERGY)
    for number in range(60):
        memory.facts.add(f"Shelf {number} holds box {number * 7}.", user="sara")
    context = memory.session("new", user="sara").context("What is my canary called?")
    part = next(part for part in context.parts if part.name == "facts")
    assert 250 < part.tokens < 310 and context.tokens <= 3000
    assert profile(memory) == profile(memory, "Anything else?") and ALLERGY in profile(memory).splitlines()[1]
    assert "Figaro" not in profile(memory) and "Figaro" in str(context.messages)
    memory.drain()
    assert embedder.texts.count("My canary is called Figaro.") == 1
    assert "Figaro" in prompt(memory, "Bird?") and "Figaro" not in prompt(memory, "Which shelf?")


@pytest.mark.parametrize(
    ("said", "echo", "word"),
    [
        (ALLERGY, "Noted. I will leave peanuts out.", "peanuts"),
        ("عندي حساسية من الفستق.", "حسنا، سأتجنب الفستق.", "فستق"),
        ("به گردو حساسیت دارم.", "باشد، گردو را حذف می‌کنم.", "گردو"),
    ],
)
def test_a_forgotten_fact_is_in_no_prompt_though_the_log_keeps_it(open_memory, said, echo, word):
    memory, other = open_memory(recall="user", embedder=(embedder := Embedder())), open_memory()
    saved = calls("a", arguments=f'{{"note": "{said}", "count": 1}}')
    log = [user(f"The oven is new. {said}"), saved, result("a", "saved"), assistant(echo)]
    memory.session("s1", user="sara").append(*log)
    memory.session("s2", user="sara").append(user("Dinner?"), assistant(f"Rice. {echo}"))
    assert word in prompt(memory, f"oven {word}")
    other.facts.forget(memory.facts.list(user="sara")[0].id, user="sara")
    embedder.texts.clear()
    for session, recall in (("new", "user"), ("s1", "user"), ("s1", "session"), ("s2", "off")):
        shown = prompt(memory, "What of the oven, the rice and the note?", session, recall=recall)
        assert word not in shown and ("The oven is new. […]" in shown or session == "s2")
    assert word not in str(memory.session("new", user="sara").recall(f"oven {word}"))
    assert "The oven is new. […]" in embedder.texts and said not in str(embedder.texts)
    assert memory.session("s1", user="sara").messages() == log


def test_a_forgotten_fact_is_not_picked_again_unless_it_is_added(open_memory, store_settings):
    memory = open_memory(**store_settings, recall="user")
    say(memory, "s1", ALLERGY)
    for _ in range(2):
        memory.facts.forget(id := memory.facts.add(ALLERGY, user="sara").id, user="sara")
    say(memory, "s2", "i'm allergic to peanuts")
    memory.session("imported", user="sara").append(user("I have a peanut allergy."), at="2020-01-01")
    assert texts(memory) == []
    assert "allergic to peanuts" in prompt(memory, session="s2", recall="session")
    assert memory.facts.add(ALLERGY, user="sara").id == id and texts(memory) == [ALLERGY]


def test_a_summary_is_made_again_without_a_forgotten_fact(open_memory):
    model = Model(lambda messages: "No nuts for her." if "peanuts" in str(messages) else "They chatted.")
    memory = open_memory(model=model, model_id="fake", recall="user", budget=3000)
    session = memory.session("s1", user="sara")
    session.append(*chatter(150), user(ALLERGY), *chatter(81)[1:])
    memory.drain()
    assert "No nuts" in prompt(memory, session="s1")
    memory.facts.forget(memory.facts.list(user="sara")[0].id, user="sara")
    assert "nuts" not in prompt(memory, session="s1")
    memory.drain()
    assert session.summaries()[-1].text == "They chatted."


def tables_with(word, path):
    with closing(sqlite3.connect(path)) as connection:
        names = [
            name for (name,) in connection.execute("select name from sqlite_master where type = 'table'")
        ]
        return [name for name in names if word in str(connection.execute(f"select * from {name}").fetchall())]


@pytest.mark.parametrize("removal", ["forget", "session"])
def test_nothing_of_a_removed_fact_stays_in_the_cache(open_memory, tmp_path, removal):
    def echo(messages):
        return "Try fruit, and avoid peanuts." if "peanuts" in str(messages) else "Try fruit."

    memory = open_memory(model=echo, model_id="echo", recall="user")
    for name, text in (
        ("s1", f"{ALLERGY} Which snacks suit such people?"),
        ("s2", "Which snacks are healthy?"),
    ):
        memory.session(name, user="sara", security="public").chat(text)
    memory.drain()
    assert "hafiza_entries" in tables_with("peanuts", tmp_path / "hafiza.db")
    if removal == "forget":
        memory.facts.forget(memory.facts.list(user="sara")[0].id, user="sara")
    else:
        memory.session("s1", user="sara").delete()
    assert tables_with("peanuts", tmp_path / "hafiza.db") == ["hafiza_messages"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (" ", hafiza.InvalidInput),
        (None, hafiza.InvalidInput),
        ("My password is hunter2.", hafiza.InvalidInput),
        ("word " * 200, hafiza.LimitExceeded),
    ],
    ids=["empty", "none", "secret", "long"],
)
def test_what_cannot_be_a_fact_is_refused(memory, text, error):
    with pytest.raises(error):
        memory.facts.add(text, user="sara")
    assert texts(memory) == []


def test_another_users_fact_cannot_be_forgotten(memory):
    fact = memory.facts.add("Odd \0 \ud800\ntext", user="sara")
    with pytest.raises(hafiza.NotFound):
        memory.facts.forget(fact.id, user="omar")
    assert memory.facts.list(user="sara") == [fact] and "Odd \0 \ud800 text" in profile(memory)


@pytest.mark.parametrize(
    ("first", "again", "word"),
    [
        (ALLERGY, "I have a peanut allergy.", "peanut"),
        ("عندي حساسية من الفستق", "أعاني من حساسية الفستق", "فستق"),
        ("به گردو حساسیت دارم", "من به گردو آلرژی دارم", "گردو"),
    ],
)
def test_forgetting_a_fact_does_not_bring_back_an_earlier_wording_of_it(memory, first, again, word):
    say(memory, "s1", first)
    say(memory, "s2", again)
    (fact,) = memory.facts.list(user="sara")
    memory.facts.forget(fact.id, user="sara")
    assert texts(memory, superseded=True) == [] and word not in prompt(memory)


def test_forgetting_a_denial_restores_what_it_denied(memory):
    say(memory, "s1", ALLERGY, "I am no longer allergic to peanuts.")
    memory.facts.forget(memory.facts.list(user="sara")[0].id, user="sara")
    assert texts(memory) == [ALLERGY]


def test_a_deleted_sessions_fact_is_hidden_where_other_replies_repeat_it(open_memory, store_settings):
    memory, other = open_memory(**store_settings, recall="user"), open_memory(**store_settings)
    memory.session("s0", user="sara").append(user("Snack?"), assistant("Roasted peanuts."))
    say(memory, "s1", ALLERGY)
    memory.session("s2", user="sara").append(
        user("Which dessert?"),
        assistant("Try sorbet. It has no peanuts, given your allergy."),
        user("Where do peanuts grow?"),
        assistant("Peanuts grow underground."),
    )
    question = "Which dessert was it, the sorbet?"
    assert "your allergy" in prompt(memory, question)
    other.session("s1", user="sara").delete()
    for session in ("new", "s2"):
        assert "allerg" not in (shown := prompt(memory, question, session)) and "Try sorbet. […]" in shown
    assert "Where do peanuts grow?" in shown and "Peanuts grow underground." in shown
    assert "Roasted peanuts." in prompt(memory, question, "s0")
    say(memory, "s3", ALLERGY)
    assert texts(memory) == [ALLERGY]


def test_deleting_a_session_hides_nothing_that_the_user_also_said_elsewhere(memory):
    say(memory, "s1", ALLERGY)
    say(memory, "s2", "I have a peanut allergy.")
    memory.session("s3", user="sara").append(user("Dessert?"), assistant("One without peanuts."))
    memory.session("s1", user="sara").delete()
    assert "One without peanuts." in prompt(memory, session="s3")
