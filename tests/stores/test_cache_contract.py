"""What every SQL store promises about cached answers."""

import time
from dataclasses import replace

import pytest

import hafiza
from tests import fakes

SCOPE = hafiza.Scope(tenant="acme", model="m", security="public", application="help", domain="billing")
QUESTION, POLITE = "How do I reset my password?", "how do i reset my password, please"
MISSPELT = "How do I reset my pasword?"
ANSWER = "Use the link on the sign-in page."


@pytest.fixture
def memory(open_memory, sql_settings, model):
    return open_memory(**sql_settings, model=model, model_id="m")


@pytest.fixture
def cache(memory):
    return memory.cache


def served(cache, scope=SCOPE, **options):
    """How the question and a polite form of it are answered."""
    return [
        hit.kind if (hit := cache.lookup(asked, scope, **options)) else None for asked in (QUESTION, POLITE)
    ]


BOTH, NEITHER = ["exact", "semantic"], [None, None]


def test_an_entry_records_its_scope_and_provenance(cache):
    answer = "نص \x00 \ud800" + "x" * 40_000
    id = cache.store(QUESTION, answer, SCOPE, ttl=50, sources=["faq.md"], tags=["t"], user="u1")
    hit = cache.lookup(POLITE, SCOPE)
    assert (hit.id, hit.answer, hit.sources) == (id, answer, ["faq.md"])
    assert hit.similarity == 1
    cache.feedback(id, tenant="acme", right=True)
    (entry,) = cache.entries(tenant="acme")
    assert (entry.scope, entry.question, entry.user, entry.tags) == (SCOPE, QUESTION, "u1", ["t"])
    assert (entry.hits, entry.marked_right, entry.expires - entry.created) == (1, 1, pytest.approx(50))


def test_changing_any_scope_field_or_the_context_is_a_miss(cache):
    cache.store(QUESTION, ANSWER, SCOPE)
    assert served(cache) == BOTH
    for field in SCOPE.__dataclass_fields__:
        assert served(cache, replace(SCOPE, **{field: "other"})) == NEITHER, field
    assert served(cache, context=[fakes.user("earlier")]) == NEITHER


def test_without_a_security_scope_each_user_has_their_own(cache):
    private = replace(SCOPE, security=None)
    cache.store(QUESTION, ANSWER, private, user="u1")
    assert served(cache, private, user="u1") == BOTH
    assert served(cache, private, user="u2") == served(cache, private) == NEITHER
    assert served(cache, replace(SCOPE, security="u1")) == NEITHER


def test_another_embedder_finds_answers_by_text_and_words_and_leaves_the_vectors_alone(
    cache, open_memory, sql_settings
):
    cache.store(QUESTION, ANSWER, SCOPE)
    other = open_memory(**sql_settings, embedder_id="other")
    assert served(other.cache) == BOTH
    assert not other.cache.lookup(MISSPELT, SCOPE)
    other.drain()
    assert cache.lookup(MISSPELT, SCOPE)
    narrower = open_memory(**sql_settings, embedder=lambda texts: fakes.embed(texts)[:, :48]).cache
    narrower.store("Where is my invoice?", "Under Billing.", SCOPE)
    assert narrower.lookup(MISSPELT, SCOPE).rule != "error"
    assert served(narrower) == BOTH
    assert served(cache) == BOTH


@pytest.mark.parametrize(
    "selector", [{"source": "faq.md"}, {"tag": "t"}, {"domain": "billing", "user": "u1"}, "id"]
)
def test_another_instance_stops_serving_what_is_invalidated(cache, open_memory, sql_settings, selector):
    other = open_memory(**sql_settings).cache
    id = cache.store(QUESTION, ANSWER, SCOPE, sources=["faq.md"], tags=["t"], user="u1")
    cache.store("Where is my invoice?", "Under Billing.", SCOPE, sources=["t"], tags=["faq.md"])
    selector = {"id": id} if selector == "id" else selector
    assert cache.invalidate(tenant="someone else", **selector) == 0
    assert served(other) == BOTH
    assert cache.invalidate(tenant="acme", reason="it changed", **selector) == 1
    assert served(other) == NEITHER
    assert other.lookup(QUESTION, SCOPE).rule == "invalidated"
    assert other.lookup("Where is my invoice?", SCOPE)
    assert cache.entries(tenant="acme", id=id)[0].invalidation_reason == "it changed"


def test_an_answer_that_was_under_way_when_its_source_changed_is_not_stored(cache, open_memory, sql_settings):
    miss = cache.lookup(QUESTION, SCOPE)
    open_memory(**sql_settings).cache.invalidate(tenant="acme", source="faq.md")
    assert cache.store(QUESTION, ANSWER, SCOPE, sources=["faq.md"]) is None
    assert cache.store(QUESTION, ANSWER, SCOPE, sources=["faq.md"], miss=miss) is None
    assert cache.store(QUESTION, ANSWER, SCOPE, sources=["other.md"], miss=miss)


def test_a_newer_answer_replaces_the_older(cache):
    cache.store(QUESTION, "Old.", SCOPE)
    assert served(cache) == BOTH
    cache.store(QUESTION, "New.", SCOPE)
    assert [cache.lookup(asked, SCOPE).answer for asked in (QUESTION, POLITE)] == ["New.", "New."]


def test_a_hit_does_not_renew_and_purge_removes_what_expired(memory, cache):
    cache.store("Where is my invoice?", "Under Billing.", SCOPE)
    before = cache.entries(tenant="acme")[0].expires
    assert cache.lookup("Where is my invoice?", SCOPE)
    cache.store(QUESTION, ANSWER, SCOPE, ttl=0.01)
    time.sleep(0.03)
    assert served(cache) == NEITHER
    assert cache.lookup(QUESTION, SCOPE).rule == "expired"
    assert memory.purge() == 1
    assert [entry.expires for entry in cache.entries(tenant="acme")] == [before]
    assert cache.stats(tenant="acme").expiries == 1


def test_dead_and_foreign_entries_cannot_crowd_out_a_live_one(open_memory, sql_settings):
    def embed(texts):
        return fakes.embed([MISSPELT if text.startswith("Filler") else text for text in texts])

    cache = open_memory(**sql_settings, embedder=embed).cache
    cache.store(QUESTION, ANSWER, SCOPE)
    for number in range(30):
        cache.store(f"Filler {number}", "x", SCOPE, tags=["filler"])
        cache.store(f"Filler {number}", "x", replace(SCOPE, tenant="other"))
    cache.lookup(MISSPELT, SCOPE)
    cache.invalidate(tenant="acme", tag="filler")
    assert cache.lookup(MISSPELT, SCOPE)


def test_each_tenant_keeps_its_newest_entries(open_memory, sql_settings):
    cache = open_memory(**sql_settings, max_entries=3).cache
    cache.store(QUESTION, ANSWER, replace(SCOPE, tenant="small"))
    for number in range(5):
        cache.store(f"What is plan {number}?", "A plan.", SCOPE)
    assert [entry.question for entry in cache.entries(tenant="acme")] == [
        f"What is plan {n}?" for n in (4, 3, 2)
    ]
    assert len(cache.entries(tenant="small")) == 1


def test_wrong_feedback_withdraws_the_answer_and_stays_in_its_tenant(cache):
    cache.store(QUESTION, ANSWER, SCOPE)
    hit = cache.lookup(POLITE, SCOPE)
    with pytest.raises(hafiza.NotFound):
        cache.feedback(hit.id, tenant="other", right=False)
    cache.feedback(hit.id, tenant="acme", right=False)
    assert not cache.lookup(POLITE, SCOPE)


@pytest.mark.parametrize("ending", ["delete", "remove_last_turn", "expire"])
def test_an_answer_ends_with_the_session_or_turn_that_it_came_from(memory, ending):
    origin = memory.session("origin", user="u1")
    origin.chat(QUESTION)
    assert memory.session("before", user="u1").chat(POLITE).source == "semantic"
    if ending == "expire":
        memory.session("origin", user="u1", ttl=0.01).append(fakes.user("bye"))
        time.sleep(0.03)
    else:
        getattr(origin, ending)()
    assert memory.session("after", user="u1").prepare(QUESTION).hit is None
    assert memory.session("after", user="u1").prepare(POLITE).hit is None


def test_counters_and_audit_rows_add_up_across_instances(cache, open_memory, sql_settings):
    other = open_memory(**sql_settings)
    cache.store(QUESTION, ANSWER, SCOPE, tokens=100)
    served(other.cache)
    other.drain()
    cache.lookup("How do I not reset my password?", SCOPE)
    stats = cache.stats(tenant="acme")
    assert (stats.requests, stats.exact_hits, stats.semantic_hits, stats.tokens_avoided) == (3, 1, 1, 200)
    assert stats.near_misses == {"negation": 1}
    assert stats.milliseconds["total"]["p99"] >= stats.milliseconds["database"]["p50"] > 0
    assert [row.outcome for row in cache.decisions(tenant="acme")] == ["miss", "semantic", "exact"]
    assert cache.stats(tenant="other").requests == 0


def test_erasure_reaches_shared_answers_and_work_under_way_elsewhere(
    memory, cache, open_memory, sql_settings
):
    elsewhere = open_memory(**sql_settings).cache
    cache.store(QUESTION, ANSWER, SCOPE, user="u1")
    cache.store("Where is my invoice?", "Under Billing.", SCOPE, user="u2")
    assert elsewhere.lookup("Where is my invoice?", SCOPE, user="u1")
    miss = elsewhere.lookup("What is my address?", SCOPE, user="u1")
    memory.erase(tenant="acme", user="u1")
    assert elsewhere.store("What is my address?", "Main Street.", SCOPE, user="u1", miss=miss) is None
    assert [entry.user for entry in cache.entries(tenant="acme")] == ["u2"]
    assert elsewhere.decisions(tenant="acme") == []
