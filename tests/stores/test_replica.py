"""Reads from a real streaming standby."""

import pytest

import hafiza
from hafiza.stores.sql import replica
from hafiza.stores.sql.postgres import Postgres
from tests.servers import postgres
from tests.servers.programs import free_port
from tests.stores.crowd import Crowd, topical

SCOPE = hafiza.Scope(tenant="acme", model="m", security="public")
# A typo is found by its vector, while a plain rewording is found by its words.
QUESTION, MISSPELT = "How do I reset my password?", "How do I reset my pasword?"

pytestmark = pytest.mark.usefixtures("suits_oracle")


@pytest.fixture(scope="module")
def servers():
    with postgres.Postgres() as primary, postgres.Postgres(primary=primary) as standby:
        yield primary, standby


@pytest.fixture
def standby(servers):
    return servers[1]


@pytest.fixture
def memory(servers, open_memory):
    """Its one answer has reached the standby."""
    primary, standby = servers
    url = primary.fresh_url()
    memory = open_memory(db=url, replica=standby.same_url(url) + "&timeout=30")
    memory.cache.store(QUESTION, "Old.", SCOPE, sources=["faq.md"], user="sara")
    memory.drain()
    standby.catch_up(primary)
    return memory


@pytest.fixture
def searches(monkeypatch):
    """For each vector search, the server's port and whether it was confined to the replica's proposals."""
    made, ranked = [], Postgres.ranked

    def noted(server, query, approximate, /, **binds):
        made.append((int(server.shown.rpartition(":")[2].partition("/")[0]), "received" in binds))
        return ranked(server, query, approximate, **binds)

    monkeypatch.setattr(Postgres, "ranked", noted)
    return made


def answers(memory):
    return [
        hit.answer if (hit := memory.cache.lookup(asked, SCOPE)) else None for asked in (QUESTION, MISSPELT)
    ]


def test_the_standby_ranks_and_the_primary_confirms_and_takes_the_writes(memory, servers, searches, caplog):
    primary, standby = servers
    assert answers(memory) == ["Old.", "Old."]
    assert searches == [(standby.port, False), (primary.port, True)]
    assert memory.cache.stats(tenant="acme").semantic_hits == 1
    assert caplog.text == ""


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda memory: memory.cache.invalidate(tenant="acme", source="faq.md"),
        lambda memory: memory.cache.feedback(
            memory.cache.lookup(QUESTION, SCOPE).id, tenant="acme", right=False
        ),
        lambda memory: memory.erase(tenant="acme", user="sara"),
    ],
    ids=["invalidated", "marked wrong", "erased"],
)
def test_a_lagging_standby_never_serves_a_withdrawn_answer(memory, standby, open_memory, withdraw):
    with standby.replay_paused():
        withdraw(open_memory(db=memory.settings.db))
        live = "SELECT count(*) FROM hafiza_entries WHERE invalidated IS NULL"
        assert standby.sql(live, url=standby.same_url(memory.settings.db)) == [(1,)]
        assert answers(memory) == [None, None]


def test_an_answer_that_the_standby_has_not_received_is_found(memory, standby):
    with standby.replay_paused():
        memory.cache.store(QUESTION, "New.", SCOPE)
        assert answers(memory) == ["New.", "New."]


def test_withdrawn_proposals_do_not_keep_live_entries_out(memory, servers):
    primary, standby = servers
    crowd, (vector,) = Crowd(memory, "crowd", topical(100, 32, 1)), topical(1, 32, 2)
    standby.catch_up(primary)
    ranking = crowd.truly_nearest(vector, 13)
    assert crowd.nearest(memory, vector) == ranking[:10]
    with standby.replay_paused():
        for id in ranking[:3]:
            memory.cache.invalidate(tenant="crowd", id=id)
        assert crowd.nearest(memory, vector) == ranking[3:]


def test_a_frozen_standby_costs_one_timeout_and_is_used_again_later(
    memory, servers, open_memory, searches, monkeypatch
):
    primary, standby = servers
    memory = open_memory(db=memory.settings.db, replica=standby.same_url(memory.settings.db) + "&timeout=1")
    assert answers(memory) == ["Old.", "Old."]
    searches.clear()
    clock = [0]
    monkeypatch.setattr(replica, "monotonic", lambda: clock[0])
    with standby.frozen():
        assert [answers(memory) for _ in range(2)] == [["Old.", "Old."]] * 2
    assert [port for port, _ in searches].count(standby.port) == 1

    def used_again():
        clock[0] += 1000
        found = memory.cache.explain(MISSPELT, SCOPE).candidates
        return found and searches[-1] == (primary.port, True)

    postgres.wait_until(used_again)


def test_a_standby_that_is_down_from_the_start_is_reported_once(memory, open_memory, caplog):
    memory = open_memory(db=memory.settings.db, replica=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db")
    assert [answers(memory) for _ in range(3)] == [["Old.", "Old."]] * 3
    assert caplog.text.count("the replica is left alone") == 1
    assert "hunter2" not in caplog.text


def test_a_replica_must_be_of_the_databases_kind(servers, open_memory):
    for db, other in [(":memory:", servers[1].url), (servers[0].url, "oracle://u:p@127.0.0.1/db")]:
        with pytest.raises(hafiza.SettingsError, match="must both be"):
            open_memory(db=db, replica=other)
