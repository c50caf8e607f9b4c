import time

import pytest

from hafiza.stores.protocols.cache import Activity
from tests.console.client import SCOPE, field, link, words


def click(console, verdict, **query):
    page = console.get("cache", **query)
    form = {name: field(page, name) for name in ("entry", "back", "row", "question")}
    return console.post("cache", verdict=verdict, **form)


@pytest.fixture
def cache(console):
    cache = console.memory.cache
    cache.store("How much is a 30 minute ride?", "Two euros.", SCOPE, tokens=50, sources=["prices.md"])
    return cache


def test_the_overview_shows_the_caches_own_figures(console, cache):
    assert "No lookups in the last 24 hours" in console.read()
    for question in (
        "How much is a 30 minute ride?",
        "how much is a 30 minute ride",
        "How much is a 90 minute ride?",
    ):
        cache.lookup(question, SCOPE)
    said = console.read()
    for text in (
        "66.7% 2 of 3 lookups",
        "100 and 2 model calls",
        "Different number 1",
        "no learned hits yet",
    ):
        assert text in said


def test_each_period_charts_its_own_hours_and_gives_the_interval(console, monkeypatch):
    now, store = time.time(), console.memory.services.store.cache
    audited = {"audited": 100, "audited_wrong": 2, "audited_squares": 100, "judge_tokens": 900}
    for hours_ago, counts in ((0, {"exact": 1}), (7, {"exact": 3} | audited), (72, {}), (480, {})):
        activity = Activity()
        activity.counters.update({"requests": 4} | counts)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda at=now - hours_ago * 3600: at)
            store.record("default", activity)
    for period, steps in (("day", 2), ("week", 3)):
        said = console.read(period=period)
        assert f"4 of {4 * steps} lookups" in said and said.count("All hits, ") == steps
    said = console.read(period="month")
    assert "4 of 16 lookups" in said and "95% interval 0.6% to 7%" in said and "-900" in said


@pytest.mark.parametrize("question", ["How much is a 30 minute ride?", "how much is a\r\n30 minute ride"])
def test_a_hit_marked_wrong_is_not_served_again(console, cache, question):
    assert cache.lookup(question, SCOPE)
    assert "Marked right ×1" in words(click(console, "right"))
    assert cache.lookup(question, SCOPE)
    assert "Marked wrong ×1 Invalidated" in words(click(console, "wrong"))
    assert not cache.lookup(question, SCOPE)


def test_an_exact_hit_is_withdrawn_though_its_audit_row_holds_only_part_of_the_question(console, cache):
    question = "Summarise this. " + "\x00\ud800 Words and more words. " * 200 + "In French."
    cache.store(question, "Des mots.", SCOPE)
    assert cache.lookup(question, SCOPE)
    click(console, "wrong")
    assert not cache.lookup(question, SCOPE)


def test_a_near_miss_marked_wrong_leaves_the_answer_for_its_own_question_until_it_is_invalidated(
    console, cache
):
    cache.lookup("How much is a 90 minute ride?", SCOPE)
    response = click(console, "wrong", outcome="miss")
    assert "has the number" in words(response) and response.url.params["outcome"] == "miss"
    assert cache.lookup("How much is a 30 minute ride?", SCOPE)
    click(console, "invalidate", outcome="miss")
    assert not cache.lookup("How much is a 30 minute ride?", SCOPE)
    assert "invalidated in the console" in console.read("cache/entries")


def test_pairs_are_found_by_outcome_rule_and_words_beyond_the_first_page(console, cache):
    cache.store("كيف أغير كلمة المرور؟", "من الإعدادات.", SCOPE)
    cache.lookup("كيف أغير كلمة المرور؟", SCOPE)
    for minutes in range(40, 70):
        cache.lookup(f"How much is a {minutes} minute ride?", SCOPE)
    for query in ({"outcome": "exact"}, {"q": "كلمه اغير"}):
        said = console.read("cache", **query)
        assert "من الإعدادات" in said and "Two euros" not in said
    assert console.read(link(console.get("cache", rule="number"), "next")).count("Two euros") == 5
    assert "Nothing matches" in console.read("cache", outcome="semantic")


def test_stored_answers_are_found_by_a_field_and_shown_whole_by_id(console, cache):
    entry = cache.store("What are the terms?", "Term. " * 500 + "The end.", SCOPE, user="u1")
    assert "terms" not in console.read("cache/entries", by="source", value="prices.md")
    said = console.read("cache/entries", by="user", value="u1")
    assert "terms" in said and "The end." not in said and "Two euros" not in said
    assert "The end." in console.read("cache/entries", by="id", value=entry)
    assert console.get("cache/entries", by="tenant", value="other").status_code == 400


@pytest.mark.parametrize("fields", [{"verdict": "maybe"}, {"entry": ""}, {"question": "%ff"}, {"row": "x"}])
def test_a_bad_verdict_changes_nothing(console, cache, fields):
    form = {"entry": cache.entries()[0].id, "verdict": "wrong"} | fields
    assert console.post("cache", **form).status_code == 400
    assert cache.lookup("How much is a 30 minute ride?", SCOPE)
