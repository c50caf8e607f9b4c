"""Instances that share only the database. Each has its own connections, as a process on another host has."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import hafiza
from hafiza.stores.protocols.sessions import Summary
from hafiza.stores.sql.postgres import Postgres
from tests.fakes import user
from tests.servers import postgres

SCOPE = hafiza.Scope(tenant="acme", model="m", security="public")


@pytest.fixture
def hosts(open_memory, model):
    url = postgres.shared().fresh_url()
    return [open_memory(db=url, model=model, model_id="m") for _ in range(4)]


def at_once(*calls):
    start = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: (start.wait(), call())[1], calls))


def test_racing_first_appends_with_one_key_make_one_session_and_one_message(hosts):
    for name in map(str, range(10)):
        sessions = [host.session(name) for host in hosts]
        at_once(*(lambda one=one: one.append(user("hello"), idempotency_key="k") for one in sessions))
        assert sessions[0].messages() == [user("hello")]


def test_of_racing_summaries_one_is_saved(hosts):
    hosts[0].session("s").append(*[user("hello")] * 4)
    stores = [host.store.sessions for host in hosts]
    info = stores[0].find("default", "s")
    saved = at_once(
        *(
            lambda store=store, through=through: store.save_summary(info, Summary(through, "text", "t", 0), 0)
            for through, store in enumerate(stores, 1)
        )
    )
    assert sorted(saved) == [False, False, False, True]
    assert len(stores[0].summaries(info.key)) == 1


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda host: host.cache.invalidate(tenant="acme", source="faq.md"),
        lambda host: host.erase(tenant="acme", user="sara"),
    ],
    ids=["invalidation", "erasure"],
)
def test_an_answer_that_races_its_withdrawal_is_never_served(hosts, withdraw):
    for question in (f"What is plan {number}?" for number in range(15)):
        miss = hosts[0].cache.lookup(question, SCOPE, user="sara")
        at_once(
            lambda question=question, miss=miss: hosts[0].cache.store(
                question, "Old.", SCOPE, sources=["faq.md"], user="sara", miss=miss
            ),
            lambda: withdraw(hosts[1]),
        )
        assert not hosts[2].cache.lookup(question, SCOPE)


def test_mixed_work_on_the_same_rows_never_deadlocks(hosts, monkeypatch, caplog):
    codes, explain = [], Postgres._explain
    monkeypatch.setattr(
        Postgres,
        "_explain",
        lambda self, error, to: (codes.append(error.sqlstate), explain(self, error, to))[1],
    )

    def work(host, seed):
        chance = random.Random(seed)
        for _ in range(40):
            session = host.session(
                chance.choice("ab"), tenant="acme", user="sara", ttl=chance.choice([0.02, 60])
            )
            actions = [
                *[
                    lambda session=session: session.chat(
                        f"What is plan {chance.randrange(9)}?", standalone=True
                    )
                ]
                * 4,
                session.remove_last_turn,
                session.delete,
                host.purge,
                lambda: host.documents.add("faq.md", f"Plan {chance.random()}.", tenant="acme"),
                lambda: host.cache.invalidate(tenant="acme"),
                lambda: host.erase(tenant="acme", user="sara"),
            ]
            with suppress(hafiza.NotFound):
                chance.choice(actions)()
        host.drain()

    at_once(*(lambda host=host, seed=seed: work(host, seed) for seed, host in enumerate(hosts)))
    assert "40P01" not in codes
    assert caplog.text == ""
    hosts[0].erase(tenant="acme", everything=True)
    assert hosts[1].tenants() == []
