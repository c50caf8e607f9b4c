"""The overview, and the pages of lookups."""

import html
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from hafiza.cache.results import MissRule
from hafiza.display.labels import rule_label
from hafiza.stores.protocols.cache import Activity
from tests.console.client import SCOPE, field, link, words
from tests.gateway.running import until
from tests.upstream import Reply

RIDE = "How much is a 30 minute ride?"
REWORDED = "How much is a 30 minute trip?"


def click(console, verdict, **query):
    page = console.get("cache", **query)
    assert f'value="{verdict}"' in page.text
    form = {name: field(page, name) for name in ("entry", "back", "row", "question")}
    return console.post("cache", verdict=verdict, **form)


@pytest.fixture
def cache(console):
    console.memory.cache.store(RIDE, "Two euros.", SCOPE, tokens=50, sources=["prices.md"])
    return console.memory.cache


def test_the_overview_shows_the_caches_own_figures(console, cache):
    assert "No lookups in the last 24 hours" in console.read()
    for question in (RIDE, "how much is a 30 minute ride", "How much is a 90 minute ride?"):
        cache.lookup(question, SCOPE)
    said = console.read()
    assert "66.7% 2 of 3 lookups" in said and "100 tokens and 2 model calls" in said
    assert "Different number 1" in said and "no learned hits yet" in said


def test_requests_that_shared_a_call_save_tokens_and_money(open_console, upstream):
    console, gate = open_console(prices={"mock": {"input": 1e6, "output": 1e6}}), threading.Event()
    upstream.script(Reply("Two euros.", gate=gate))
    with ThreadPoolExecutor() as pool:
        asked = [pool.submit(console.gateway.chat, RIDE) for _ in range(3)]
        until(lambda: console.memory.cache.stats().requests == 3)
        gate.set()
    tokens = 2 * max(one.result().json()["usage"]["total_tokens"] for one in asked)
    said = console.read()
    assert (
        "2 of 3 lookups" in said and f"{tokens}.00 at your prices: {tokens} tokens and 2 model calls" in said
    )


def test_a_chart_keeps_the_hours_without_traffic_and_the_interval_is_given(console, monkeypatch):
    now, store = time.time(), console.memory.store.cache
    audited = {"audited": 100, "audited_wrong": 2, "audited_squares": 100, "judge_tokens": 900}
    for hours_ago, counts in ((0, {"exact": 1}), (1, {}), (23, {"exact": 3} | audited), (72, {}), (480, {})):
        activity = Activity()
        activity.counters.update({"requests": 4} | counts)
        monkeypatch.setattr(time, "time", lambda at=now - hours_ago * 3600: at)
        store.record("default", activity)
    monkeypatch.setattr(time, "time", lambda: now)
    places = re.findall(r'cx="([\d.]+)%"[^>]*><title>All hits', console.get().text)
    assert [round(float(place) * 0.23) for place in places] == [0, 22, 23]
    assert "4 of 16 lookups" in console.read(period="week")
    said = console.read(period="month")
    assert "4 of 20 lookups" in said and "95% interval 0.6% to 7%" in said and "-900" in said


def test_each_reason_opens_as_many_rows_as_it_counts_while_days_pass(open_console, sql_settings, monkeypatch):
    console, began = open_console(**sql_settings), time.time()
    cache = console.memory.cache
    for day in range(3):
        monkeypatch.setattr(time, "time", lambda day=day: began + day * 2 * 86400)
        for question in (RIDE, RIDE, f"How much is a {40 + day} minute ride?", "Do you ship to Oman?"):
            if not cache.lookup(question, SCOPE) and question == RIDE:
                cache.store(RIDE, "Two euros.", SCOPE)
        console.memory.drain()
    monkeypatch.setattr(time, "time", lambda: began + 6 * 86400)
    cache.lookup(RIDE, SCOPE)
    assert console.memory.purge()
    console.sign_in(console.key)
    for period, expected in (("day", {"expired": 1}), ("week", {"expired": 3, "number": 3, "absent": 4})):
        counted = re.findall(
            r'href="/console/(cache\?[^"]*rule=(\w+)[^"]*)".*?"amount">(\d+)',
            html.unescape(console.get(period=period).text),
            re.S,
        )
        assert {rule: int(count) for _, rule, count in counted} == expected
        for path, rule, _ in counted:
            assert console.get(path).text.count("<article") == expected[rule]
    near = console.read("cache", outcome="near")
    assert near.count("Two euros.") == near.count("No longer served") == 3 and "Oman" not in near


@pytest.mark.parametrize("question", [RIDE, "how much is a\r\n30 minute ride"])
def test_a_hit_marked_wrong_is_not_served_again(console, cache, question):
    assert cache.lookup(question, SCOPE)
    assert "Marked right Asked" in words(click(console, "right"))
    assert "Marked wrong No longer served" in words(click(console, "wrong"))
    assert not cache.lookup(question, SCOPE)


def test_an_exact_hit_is_withdrawn_though_its_row_holds_only_part_of_the_question(console, cache):
    question = "Summarise this. " + "\x00\ud800 Words and more words. " * 200 + "In French."
    cache.store(question, "Des mots.", SCOPE)
    assert cache.lookup(question, SCOPE)
    click(console, "wrong")
    assert not cache.lookup(question, SCOPE)


def test_a_verdict_on_a_near_miss_takes_effect_shows_on_its_pair_counts_once_and_can_change(console, cache):
    assert cache.lookup(RIDE, SCOPE) and not cache.lookup(REWORDED, SCOPE)
    form = {name: field(console.get("cache"), name) for name in ("entry", "question")}
    for _ in "12":
        console.post("cache", verdict="right", **form)
    assert console.read("cache").count("Marked right") == 1
    assert "Marked right for 1 question" in console.read("cache/entries")
    assert cache.lookup(REWORDED, SCOPE).answer == "Two euros."
    served = console.read("cache", outcome="semantic")
    assert "marked right for this question" in served and "Similarity" not in served
    assert click(console, "wrong", outcome="near").url.params["outcome"] == "near"
    assert not cache.lookup(REWORDED, SCOPE) and cache.lookup(RIDE, SCOPE)
    assert "Marked right" not in console.read("cache") + console.read("cache/entries")


def test_right_is_not_offered_where_a_hard_guard_refused(console, cache):
    cache.lookup("How much is a 90 minute ride?", SCOPE)
    said = console.read("cache")
    assert "Wrong answer" in said and "Right answer" not in said


def test_pairs_are_found_by_outcome_rule_and_text_beyond_the_first_page(console, cache):
    cache.store("كيف أغير كلمة المرور؟", "من الإعدادات.", SCOPE)
    cache.lookup("كيف أغير كلمة المرور؟", SCOPE)
    for minutes in range(40, 70):
        cache.lookup(f"How much is a {minutes} minute ride?", SCOPE)
    for query in ({"outcome": "exact"}, {"q": "اغير كلمه"}):
        said = console.read("cache", **query)
        assert "من الإعدادات" in said and "Two euros" not in said
    assert console.read(link(console.get("cache", rule="number"), "next")).count("Two euros") == 5
    assert "Nothing matches" in console.read("cache", outcome="semantic")


@pytest.mark.parametrize("fields", [{"verdict": "maybe"}, {"entry": ""}, {"question": "%ff"}, {"row": "x"}])
def test_a_bad_verdict_changes_nothing(console, cache, fields):
    form = {"entry": cache.entries()[0].id, "verdict": "wrong"} | fields
    assert console.post("cache", **form).status_code == 400
    assert cache.lookup(RIDE, SCOPE)


def test_shadow_mode_shows_what_would_have_been_served_beside_the_fresh_answer(open_console, upstream):
    console = open_console(cache="shadow")
    upstream.script("It costs 2 euros.", "It costs 2 euros.", "It costs 3 euros.")
    for _ in range(3):
        console.gateway.chat(RIDE)
    console.memory.drain()
    assert "Shadow mode held back 2 answers" in console.read()
    said = console.read("cache/shadow")
    assert "1 agreed, 1 differed" in said
    assert "Stored answer It costs 2 euros. The model's fresh answer It costs 3 euros." in said


def test_every_rule_has_a_label_of_its_own():
    assert [rule for rule in get_args(MissRule) if rule_label(rule) == rule.capitalize()] == []
