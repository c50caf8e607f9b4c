"""How an answer is found, and when a question is embedded."""

import sqlite3
import threading
from contextlib import closing

import pytest

import hafiza
from tests import fakes

SCOPE = hafiza.Scope(tenant="t", model="m", security="public")
QUESTION, POLITE = "How do I reset my password?", "how do i reset my password, please"
MISSPELT, ANSWER = "How do I reset my pasword?", "Use the link."


@pytest.fixture
def embedded():
    return []


@pytest.fixture
def watched(open_memory, embedded):
    def embed(texts):
        embedded.extend((text, threading.current_thread() is threading.main_thread()) for text in texts)
        return fakes.embed(texts)

    return open_memory(embedder=embed, model=fakes.Model())


def test_a_rewording_is_found_by_its_words_with_no_embedding(watched, embedded):
    watched.cache.store(QUESTION, ANSWER, SCOPE)
    assert watched.cache.lookup(POLITE, SCOPE).kind == "semantic"
    assert POLITE not in dict(embedded)


def test_the_same_words_in_other_roles_are_refused(memory):
    memory.cache.store("How do I move money from savings to checking?", ANSWER, SCOPE)
    assert memory.cache.lookup("How do I move money from checking to savings?", SCOPE).rule == "order"


@pytest.mark.parametrize("already_stored", [0, 1])
def test_a_sure_miss_is_embedded_off_the_request_path(watched, embedded, already_stored):
    for _ in range(already_stored):
        watched.cache.store("Where is my invoice?", "Under Billing.", SCOPE)
    watched.cache.store(QUESTION, ANSWER, SCOPE, miss=watched.cache.lookup(QUESTION, SCOPE, hurry=True))
    watched.drain()
    # The hourly renewal of vectors may get to it too, also in the background.
    assert {on_path for text, on_path in embedded if text == QUESTION} == {False}
    assert watched.cache.lookup(MISSPELT, SCOPE, hurry=True)


def test_with_the_embedder_down_answers_are_kept_and_found_by_words_and_embedded_later(open_memory):
    down = open_memory(embedder=lambda texts: 1 / 0).cache
    down.store(QUESTION, ANSWER, SCOPE, miss=down.lookup(QUESTION, SCOPE))
    assert down.lookup(POLITE, SCOPE)
    up = open_memory()
    up.cache.lookup(MISSPELT, SCOPE)
    up.drain()
    assert up.cache.lookup(MISSPELT, SCOPE)


def test_questions_are_embedded_again_once_their_embedder_is_out_of_use(open_memory, sql_settings, clock):
    old = open_memory(**sql_settings)
    old.cache.store(QUESTION, ANSWER, SCOPE, ttl=10**7)
    old.drain()
    found = []
    for seconds in (3600, 2 * 86400):
        clock(seconds)
        new = open_memory(**sql_settings, embedder_id="new")
        new.cache.lookup(MISSPELT, SCOPE)
        new.drain()
        found.append(bool(new.cache.lookup(MISSPELT, SCOPE)))
    assert found == [False, True]


def test_askers_are_kept_apart_unless_a_security_scope_joins_them(memory):
    for scope, shared in ((SCOPE, True), (hafiza.Scope(tenant="t", model="m"), False)):
        memory.cache.store(QUESTION, ANSWER, scope, asker="one")
        assert memory.cache.lookup(POLITE, scope, asker="one")
        assert bool(memory.cache.lookup(POLITE, scope, asker="two")) is shared
        assert bool(memory.cache.lookup(QUESTION, scope)) is shared


def test_a_hit_is_the_whole_answer_and_no_older_than_asked(open_memory, sql_settings, clock):
    cache, fields = open_memory(**sql_settings).cache, {"citations": ["https://example.com/a"]}
    cache.store(QUESTION, ANSWER, SCOPE, fields=fields)
    clock(100)
    for question in (QUESTION, QUESTION, POLITE, MISSPELT):
        assert cache.lookup(question, SCOPE, max_age=200).fields == fields
        assert cache.lookup(question, SCOPE, max_age=50).rule == "age"


@pytest.mark.parametrize(("text", "count"), [("$49", 2), ("میتوانم", 3), ("مي توانم", 3), ("%", 0)])
def test_search_and_invalidation_agree_across_spellings(open_memory, sql_settings, text, count):
    cache = open_memory(**sql_settings).cache
    texts = ["Some words. " * 80 + "It is $49.", "It is $۴۹.", "میتوانم", "می\u200cتوانم", "مي توانم"]
    for number, answer in enumerate(texts):
        assert cache.store(f"What is plan {number}?", answer, SCOPE)
    assert len(cache.entries(tenant="t", text=text)) == count
    assert len(cache.entries(tenant="t", text=text, offset=1, limit=1)) == min(count, 1)
    assert cache.invalidate(tenant="t", text=text) == count
    assert len(cache.entries(tenant="t", live=True)) == len(texts) - count


def test_people_who_are_described_alike_do_not_get_each_others_answers(memory):
    def source(session, user):
        system = "Be kind. <personal>Plan: gold.</personal>"
        return memory.session(session, user=user, security="public").chat(QUESTION, system=system).source

    assert [source("a", "u1"), source("b", "u2"), source("c", "u1")] == ["model", "model", "exact"]


def test_an_answer_that_an_earlier_version_kept_is_served_only_if_it_may_be_kept_now(open_memory, tmp_path):
    cache = open_memory().cache
    for question in ("Freeze my card", "How do I reset my password?"):
        cache.store(question, "Open the app, and choose Settings.", SCOPE)
    with closing(sqlite3.connect(tmp_path / "hafiza.db")) as db, db:
        db.execute("UPDATE hafiza_entries SET words_hash = NULL, answer_hash = NULL, output_tokens = 0")
        db.execute("UPDATE hafiza_entries SET answer = ? WHERE ordinal = 1", [b"Done, your card is frozen."])
    assert not cache.lookup("Freeze my card", SCOPE)
    assert cache.lookup("How do I reset my password?", SCOPE)


def test_a_turn_that_nobody_else_could_reuse_is_not_embedded(watched, embedded):
    session = watched.session("s", user="u1", recall="off")
    for question in ("Where is my invoice?", QUESTION):
        watched.commit(session.prepare(question), ANSWER)
    watched.drain()
    assert "Where is my invoice?" in dict(embedded) and QUESTION not in dict(embedded)
