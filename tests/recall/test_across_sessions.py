import time
from datetime import UTC, date, datetime

import pytest

from hafiza import Caller
from hafiza.context.recall.periods import periods_in
from hafiza.stores.protocols.sessions import SessionRights
from tests.fakes import assistant, user
from tests.recall.chatter import Embedder, chatter, recalled

CODE = user("The locker is number 417.")
TODAY = date(2025, 3, 12)  # a Wednesday, and 22 Esfand 1403


@pytest.fixture
def today(monkeypatch):
    monkeypatch.setattr(time, "time", datetime(2025, 3, 12, 9, tzinfo=UTC).timestamp)


def test_the_oldest_of_hundreds_of_sessions_is_recalled(open_memory):
    memory = open_memory(db=":memory:")
    memory.session("first", user="sara").append(CODE)
    for number in range(260):
        memory.session(f"s{number}", user="sara").append(*chatter(1))
    assert "417" in recalled(memory.session("new", user="sara", recall="user").context("Which locker?"))


def test_what_another_process_does_to_any_session_shows_at_the_next_question(open_memory, store_settings):
    theirs = open_memory(**store_settings)
    ours = open_memory(**store_settings).session("new", user="sara", recall="user")
    for number in range(20):
        theirs.session(f"s{number}", user="sara").append(*chatter(1))
    assert CODE not in ours.recall("locker")
    (oldest := theirs.session("s0", user="sara")).append(CODE)
    assert CODE in ours.recall("locker")
    oldest.pop()
    assert CODE not in ours.recall("locker")
    oldest.append(CODE)
    assert CODE in ours.recall("locker")
    theirs.session("s0", user="sara", security="hr").append(user("More."))
    assert CODE not in ours.recall("locker")


def test_what_was_said_under_a_claimed_name_is_kept_apart(open_memory, store_settings):
    memory = open_memory(**store_settings)
    claimed = Caller(user="sara", recall="user", claimed=True, rights=SessionRights(None, False))
    own = Caller(user="sara", recall="user", bound=True, rights=SessionRights(None, True))
    memory.session_for("planted", claimed).append(planted := user("My locker is 666. I live in Oslo."))
    memory.session("true", user="sara").append(CODE)
    for caller, found in ((own, CODE), (Caller(user="sara", recall="user"), CODE), (claimed, planted)):
        assert memory.session_for("new", caller).recall("locker") == [found]
    assert "Oslo" not in str(memory.session_for("new", own).context("Where do I live?").messages)
    assert memory.facts.list(user="sara", pick=True) == []


def test_a_users_sessions_can_be_searched_with_none_at_hand(memory):
    memory.session("gym", user="sara").append(assistant("Hello."), CODE, at=86400)
    assert [
        (one.session, one.seq, one.at, one.message)
        for one in memory.recall("locker", Caller(user="sara"), 14)
    ] == [("gym", 2, 86400, CODE)]


@pytest.mark.parametrize("greeting", ["Good morning", "thanks!", "OK.", "صباح الخير", "سلام، صبح بخیر"])
def test_a_greeting_recalls_nothing(open_memory, greeting):
    memory = open_memory(embedder=(embedder := Embedder()), recall="user")
    memory.session("old", user="sara").append(user(greeting), assistant(f"{greeting} to you."), *chatter(9))
    context = memory.session("new", user="sara").context(greeting)
    assert [part.name for part in context.parts] == ["system", "question"] and greeting not in embedder.texts


@pytest.mark.parametrize(
    ("reply", "asked", "first"),
    [(200, "was", user), (0, "was", assistant), (200, "did you say was", assistant)],
)
def test_long_replies_do_not_crowd_out_the_users_words_unless_one_is_asked_for(memory, reply, asked, first):
    said = {user: user("The trip was nine days."), assistant: assistant("The Kyoto trip was nine days.")}
    memory.session("s").append(
        *chatter(9), assistant("There is much to see. " * reply), *chatter(20), *said.values()
    )
    assert memory.session("s").recall(f"How long {asked} the Kyoto trip?", 14) == [said[first]]


@pytest.mark.parametrize(
    ("when", "city"),
    [
        ("last week", "Doha"),
        ("الأسبوع الماضي", "Doha"),
        ("هفتهٔ پیش", "Doha"),
        ("yesterday", "Lima"),
        ("قبل شهرين", "Rome"),
        ("در مهر", "Oslo"),
    ],
)
def test_a_relative_or_solar_date_finds_what_was_said_then(memory, today, when, city):
    days = {
        "Oslo": "2024-10-01",
        "Rome": "2025-01-10",
        "Doha": "2025-03-04",
        "Lima": "2025-03-11",
        "Bern": "2025-03-12",
    }
    for name, day in days.items():
        memory.session(name, user="sara").append(user(f"I flew to {name}."), at=day)
    session = memory.session("new", user="sara", recall="user")
    assert session.recall(f"Where did I fly {when}?", budget=11) == [user(f"I flew to {city}.")]


@pytest.mark.parametrize(
    ("asked", "inside", "outside"),
    [
        ("three weeks ago", "2025-02-19", "2025-03-05"),
        ("last Saturday", "2025-03-08", "2025-03-01"),
        ("in the past 3 months", "2025-03-12", "2024-11-01"),
        ("last year", "2024-02-01", "2025-03-01"),
        ("الشهر اللي فات", "2025-02-03", "2025-03-11"),
        ("من ٣ أيام", "2025-03-09", "2025-03-01"),
        ("امبارح", "2025-03-11", "2025-03-10"),
        ("دو ماه پیش", "2025-01-12", "2025-02-20"),
        ("پریروز", "2025-03-10", "2025-03-11"),
        ("سه‌شنبهٔ گذشته", "2025-03-11", "2025-03-08"),
        ("۵ مهر ۱۴۰۳", "2024-09-26", "2024-10-05"),
        ("فروردین پارسال", "2023-04-01", "2024-04-01"),
        ("1403/12/30", "2025-03-20", "2025-03-19"),
    ],
)
def test_periods_are_understood(asked, inside, outside):
    ((first, last),) = periods_in(asked, TODAY)
    assert first <= date.fromisoformat(inside) <= last and not first <= date.fromisoformat(outside) <= last


@pytest.mark.parametrize(
    "asked", ["بهمن چه گفت؟", "the last day of school", "۴۰ مهر ۱۴۰۳", "999 years ago, 9999 years ago"]
)
def test_names_and_impossible_dates_are_no_recent_period(asked):
    assert all(last.year < 2000 for _, last in periods_in(asked, TODAY))


def test_a_dated_quotation_says_what_day_it_is(memory, today):
    memory.session("old", user="sara").append(CODE, at="2025-03-05")
    quotation = recalled(memory.session("new", user="sara", recall="user").context("Which locker?"))
    assert "today is Wednesday 2025-03-12" in quotation and "[2025-03-05]" in quotation
