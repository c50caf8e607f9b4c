"""Vector indexes, and what they must not cost a small tenant."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import hafiza
from hafiza.stores.sql import server_neighbours
from tests import fakes
from tests.servers import postgres
from tests.stores.crowd import Crowd, topical

SCOPE = hafiza.Scope(tenant="acme", model="m")
QUESTION, MISSPELT = "How do I reset my password?", "How do I reset my pasword?"
QUERIES = topical(20, 32, seed=9)


@pytest.fixture
def memory(open_memory):
    return open_memory(db=postgres.shared().fresh_url())


@pytest.fixture
def always_indexed(monkeypatch):
    monkeypatch.setattr(server_neighbours, "SCANNED_UP_TO", {"hnsw": 1, "ivf": 1})


def index_scans(memory):
    """By the index's name. A backend reports its counts when it ends, at the latest."""
    query = (
        "SELECT indexrelname, idx_scan FROM pg_stat_user_indexes"
        " WHERE schemaname = current_schema() AND starts_with(indexrelname, 'hafiza_vectors')"
    )
    return dict(postgres.shared().sql(query, url=memory.settings.db))


@pytest.mark.parametrize("kind", ["hnsw", "ivf"])
def test_a_large_tenant_uses_the_index_and_a_small_one_loses_nothing(memory, kind, monkeypatch):
    monkeypatch.setitem(server_neighbours.SCANNED_UP_TO, kind, 500)
    large, small = Crowd(memory, "large", topical(1500, 32, 1)), Crowd(memory, "small", topical(30, 32, 2))
    assert all(large.nearest(memory, one) == large.truly_nearest(one) for one in QUERIES)
    assert index_scans(memory) == {}
    memory.migrate(index=kind)
    assert large.recall(memory, QUERIES) >= 0.99
    assert small.recall(memory, QUERIES) == 1
    memory.close()
    postgres.wait_until(lambda: index_scans(memory)[f"hafiza_vectors_{kind}_32"])
    assert index_scans(memory) == {f"hafiza_vectors_{kind}_32": len(QUERIES)}


def test_an_index_serves_no_withdrawn_entry_and_hides_no_live_one(memory, always_indexed):
    crowd = Crowd(memory, "acme", topical(300, 32, 1))
    memory.migrate(index="hnsw")
    best, *others = crowd.truly_nearest(QUERIES[0], 11)
    memory.cache.invalidate(tenant="acme", id=best)
    assert crowd.nearest(memory, QUERIES[0]) == others
    memory.cache.invalidate(tenant="acme")
    assert crowd.nearest(memory, QUERIES[0]) == []


def test_each_dimension_gets_an_index_and_a_new_one_works_without(memory, open_memory, always_indexed):
    def cache(width):
        return open_memory(
            db=memory.settings.db, embedder=lambda texts: fakes.embed(texts).repeat(width // 96, 1)
        ).cache

    for width in (96, 3072, 4800):
        cache(width).store(QUESTION, str(width), SCOPE)
        cache(width).store(f"Where is invoice {width}?", "Here.", SCOPE)
    memory.migrate(index="hnsw")
    assert index_scans(memory).keys() == {"hafiza_vectors_hnsw_96", "hafiza_vectors_hnsw_3072"}
    cache(192).store(QUESTION, "192", SCOPE)
    assert cache(192).lookup(MISSPELT, SCOPE).answer == "192"
    for width in (96, 3072, 4800):
        assert cache(width).lookup(f"Where is invoise {width}?", SCOPE).kind == "semantic"


def test_one_kind_replaces_another_even_when_hosts_ask_at_once(memory, open_memory):
    with pytest.raises(hafiza.Unsupported, match="use hnsw"):
        memory.migrate(index="ivf")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: open_memory(db=memory.settings.db).migrate(index="hnsw"), range(3)))
    assert list(index_scans(memory)) == ["hafiza_vectors_hnsw_96"]
    memory.cache.store(QUESTION, "Use the link.", SCOPE)
    memory.migrate(index="ivf")
    memory.migrate()
    assert list(index_scans(memory)) == ["hafiza_vectors_ivf_96"]
    memory.migrate(index="none")
    assert index_scans(memory) == {}
    assert memory.cache.lookup(MISSPELT, SCOPE)


def test_an_index_is_refused_where_it_has_no_meaning(open_memory):
    with pytest.raises(hafiza.Unsupported, match="PostgreSQL or Oracle"):
        open_memory().migrate(index="hnsw")
    with pytest.raises(hafiza.InvalidInput, match="hnsw, ivf or none"):
        open_memory().migrate(index="btree")
