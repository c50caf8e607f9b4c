"""What every store promises of facts."""

import time

import pytest

from hafiza.stores import open_store
from hafiza.stores.protocols.facts import FactRow, Forgotten, Progress, StoredFact, Topic
from hafiza.stores.protocols.sessions import SessionKey, SessionScope, Summary

KEY = SessionKey("acme", "s", "sara")


@pytest.fixture
def store(store_settings):
    opened = open_store(store_settings["db"], hot=store_settings.get("hot"))
    yield opened
    opened.close()


def fact(id, seq=None):
    return StoredFact(id, "5 \n\0 \ud800 نباتية", 1.5, "constraint", 0, (Topic("diet", "x"),), ("old",), seq)


def written(store, count=3, key=KEY, **options):
    store.sessions.append(key, [(1.0, b'{"role":"user","content":"x"}')] * count, **options)
    return store.sessions.head(key)[0]


def ids(store):
    return sorted(row.fact.id for row in store.facts.read("acme", "sara"))


def test_a_picked_fact_has_its_sessions_scope_and_goes_with_its_message(store):
    session = written(store)
    assert store.facts.save(session, "picked", 0, 3, [fact("a", 1), fact("b", 3)])
    session = written(store, scope=SessionScope("hr", True, True))
    assert FactRow(fact("a", 1), "s", SessionScope("hr", True, True)) in store.facts.read("acme", "sara")
    store.sessions.truncate(session, 3)
    assert ids(store) == ["a"]
    assert store.facts.save(session, "picked", 3, 6, [fact("removed meanwhile", 5)]) and ids(store) == ["a"]
    store.sessions.delete(KEY)
    assert not store.facts.save(session, "reviewed", 0, 3, [fact("a", 1)]) and ids(store) == []


def test_an_expired_session_has_no_facts(store):
    store.facts.save(written(store, ttl=0.3), "picked", 0, 3, [fact("a", 1)])
    time.sleep(0.35)
    assert ids(store) == [] and store.sessions.tally("acme", "sara").sessions == 0


def test_a_stage_advances_once_and_replaces_the_facts_of_its_messages(store):
    session = written(store)
    written(store, key=KEY._replace(id="claimed"), scope=SessionScope(claimed=True))
    assert store.facts.behind("acme", "sara", "picked") == ["s"]
    assert store.facts.save(session, "picked", 0, 3, [fact("a", 1), fact("b", 3)])
    assert not store.facts.save(session, "picked", 0, 3, [fact("c", 2)])
    assert store.facts.save(session, "reviewed", 0, 2, [fact("d", 2)])
    assert ids(store) == ["b", "d"] and store.facts.progress(session) == Progress(3, 2)
    assert [store.facts.behind("acme", "sara", stage) for stage in Progress._fields] == [[], ["s"]]


def test_forgetting_removes_every_copy_until_it_is_added_again(store):
    store.facts.save(written(store), "picked", 0, 3, [fact("a", 1), fact("a", 2), fact("b", 2)])
    for security in ("hr", None, None):
        store.facts.add("acme", "sara", fact("a"), security)
    assert ids(store) == ["a"] * 4 + ["b"]
    store.facts.forget("acme", "sara", mark := Forgotten("a", 2.0, frozenset([1]), frozenset([1, 2])))
    assert ids(store) == ["b"] and store.facts.forgotten("acme", "sara") == [mark]
    store.facts.add("acme", "sara", fact("a"), "hr")
    assert FactRow(fact("a"), None, SessionScope("hr")) in store.facts.read("acme", "sara")
    assert store.facts.forgotten("acme", "sara") == []


def test_erasure_takes_one_user_or_the_tenant(store):
    for user in ("sara", "omar"):
        store.facts.add("acme", user, fact("a"), None)
        store.facts.forget("acme", user, Forgotten("b", 2.0, frozenset(), frozenset()))
    assert store.tenants() == ["acme"]
    store.erase("acme", "sara")
    assert ids(store) == store.facts.forgotten("acme", "sara") == [] and store.facts.users("acme") == ["omar"]
    store.erase("acme", None)
    assert store.facts.users("acme") == store.tenants() == []


def test_the_views_of_a_message_can_be_dropped_and_a_users_sessions_tallied(store):
    session = written(store)
    store.sessions.save_index(session, "e", [(1, b"a"), (2, b"b"), (3, b"c")])
    for through in (1, 3):
        store.sessions.save_summary(session, Summary(through, "text", "t", 1.0), through // 3)
    store.sessions.drop_views(session, [2])
    assert [seq for seq, _ in store.sessions.read_index(session, "e", 0)] == [1, 3]
    assert [summary.through for summary in store.sessions.summaries(KEY)] == [1]
    assert store.sessions.tally("acme", "sara") in [(1, session.updated, size) for size in (3, None)]
