"""Stored answers, approved answers and learned groups."""

from dataclasses import replace

import pytest

from tests.cache import traffic
from tests.console.client import SCOPE, field, words

PUBLIC = replace(SCOPE, security="public")


def test_a_changed_price_is_found_in_every_answer_and_invalidated_at_once(open_console, sql_settings):
    console = open_console(**sql_settings)
    cache = console.memory.cache
    answers = [*["The plan is $49."] * 27, "Read on. " * 600 + "It is $49 in the end.", "سعر الباقة $٤٩"]
    for number, answer in enumerate([*answers, "The plan is $59."]):
        assert cache.store(f"What does plan {number} cost?", answer, SCOPE)
    said = console.read("cache/entries", value="$49")
    assert "Invalidate 29 answers?" in said and "It is $49 in the end." in said and "$59" not in said
    assert console.post("cache/entries").status_code == 400
    console.post("cache/entries?value=%2449", back="cache/entries")
    assert [entry.answer for entry in cache.entries(live=True)] == ["The plan is $59."]
    assert "invalidated in the console" in console.read("cache/entries")


def test_search_finds_the_same_rows_however_a_word_is_spaced(console):
    spellings = ["میتوانم", "می‌توانم", "مي توانم"]
    for number, spelling in enumerate(spellings):
        console.memory.cache.store(f"چطور {spelling} کارت {number} را ببندم؟", "از تنظیمات.", SCOPE)
    assert [console.read("cache/entries", value=one).count("از تنظیمات") for one in spellings] == [3, 3, 3]


def test_stored_answers_are_found_by_a_field_and_invalidated_one_by_one(console):
    cache = console.memory.cache
    cache.store("What is the price?", "Two euros.", SCOPE, sources=["prices.md"])
    entry = cache.store("What are the terms?", "Term. " * 900 + "The end.", SCOPE, user="u1")
    assert "terms" not in console.read("cache/entries", by="source", value="prices.md")
    assert "Two euros" not in console.read("cache/entries", by="user", value="u1")
    assert "The end." in console.read("cache/entries", by="id", value=entry)
    assert console.get("cache/entries", by="tenant", value="other").status_code == 400
    console.post("cache/entries?value=What", entry=entry)
    assert [one.answer for one in cache.entries(live=True)] == ["Two euros."]


def test_an_answer_is_approved_edited_and_withdrawn(console):
    cache, questions = console.memory.cache, ["What is the transfer fee?", "كم رسوم التحويل؟"]

    def served():
        return [hit.answer if (hit := cache.lookup(question, PUBLIC)) else None for question in questions]

    entry = cache.store(questions[0], "About 20 SAR.", PUBLIC)
    prefilled = console.get("cache/approve", entry=entry)
    assert "About 20 SAR." in words(prefilled) and field(prefilled, "security") == "public"
    console.post(
        "cache/approve", questions="\r\n".join([*questions, ""]), answer="25 SAR.", security="public"
    )
    assert served() == ["25 SAR."] * 2 and not cache.lookup(questions[1], SCOPE)
    (approved,) = cache.approved()
    assert questions[1] in console.read("cache/approve", id=approved.id)
    console.post(f"cache/approve?id={approved.id}", questions=questions[1], answer="30 SAR.")
    assert served()[1] == "30 SAR." != served()[0] and "30 SAR." in console.read("cache/approved", q="رسوم")
    withdrawn = console.post(
        "cache/entries", entry=field(console.get("cache/approved"), "entry"), back="cache/approved"
    )
    assert "No approved answers" in words(withdrawn) and served()[1] is None


@pytest.mark.parametrize("fields", [{"questions": " \n"}, {"security": "\x00"}])
def test_an_approval_that_is_refused_keeps_what_was_typed(console, fields):
    refused = console.post("cache/approve", **{"questions": "Why?", "answer": "A long answer."} | fields)
    assert "A long answer." in words(refused, 400) and console.memory.cache.approved() == []


def test_a_learned_group_is_shown_with_its_questions_and_answer(open_console):
    console = open_console(traffic.SCOPE.tenant, judge=traffic.same_text)
    assert "No groups yet" in console.read("cache/groups")
    questions = [f"How do I download an invoice {place}?" for place in ("online", "in the app", "on a phone")]
    for question in questions:
        console.memory.cache.store(question, "Billing lists every statement.", traffic.SCOPE)
        console.memory.drain()
    said = console.read("cache/groups")
    assert all(text in said for text in ("3 questions", *questions, "Billing lists every statement."))
