"""PostgreSQL behind a real PgBouncer in transaction mode, with nothing in the URL to say so."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

import hafiza
from hafiza.stores.sql.postgres import Postgres
from tests.fakes import assistant, user
from tests.servers import postgres

SCOPE = hafiza.Scope(tenant="acme", model="m", security="public")


@pytest.fixture
def server():
    return postgres.shared()


@pytest.fixture(params=["no options", "options refused", "options dropped"])
def urls(request, server):
    """One empty database: through the pooler, and directly."""
    if request.param == "no options":
        server.sql(f"CREATE DATABASE {(name := f'pooled_{secrets.token_hex(4)}')}")
        direct = server.url.removesuffix("postgres") + name
    else:
        direct = server.fresh_url()
    settings = {"ignore_startup_parameters": "options"} if request.param == "options dropped" else {}
    with postgres.PgBouncer(server, **settings) as pooler:
        yield pooler.routed(direct), direct


def test_clients_that_share_server_connections_each_get_their_own_log_in_order(open_memory, urls):
    def converse(name):
        session, said = open_memory(db=urls[0]).session(name), []
        for number in range(12):
            session.append(*(turn := [user(f"{name} {number}"), assistant(str(number))]))
            said += turn
            assert (session.messages(), session.messages(last=3)) == (said, said[-3:])
        return said

    with ThreadPoolExecutor(5) as pool:
        logs = list(pool.map(converse, "abcde"))
    direct = open_memory(db=urls[1])
    assert [direct.session(name).messages() for name in "abcde"] == logs


def test_the_cache_its_index_and_erasure_work_and_leave_nothing_on_the_server(open_memory, server, urls):
    memory = open_memory(db=urls[0])
    memory.cache.store("How do I reset my password?", "Use the link.", SCOPE, user="sara")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: open_memory(db=urls[0]).migrate(index="hnsw"), range(2)))
    indexes = "SELECT 1 FROM pg_indexes WHERE schemaname = current_schema() AND indexname LIKE '%hnsw%'"
    assert server.sql(indexes, url=urls[1])
    assert memory.cache.lookup("how do I reset my password, please", SCOPE).answer == "Use the link."
    memory.erase(tenant="acme", user="sara")
    assert not memory.cache.lookup("How do I reset my password?", SCOPE)
    memory.migrate(index="none")
    memory.close()
    assert not server.sql(indexes, url=urls[1])
    assert not server.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")
    left = (
        "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE source = 'session'"
    )
    for _ in range(3):
        assert set(server.sql(left, url=urls[0].partition("?")[0])) <= {
            ("application_name",),
            ("client_encoding",),
        }


def test_each_way_to_write_an_option_reaches_the_server(server, monkeypatch):
    asked = text(
        "SELECT current_setting('work_mem'), current_setting('lock_timeout'), current_setting('my.note')"
    )
    with postgres.PgBouncer(server) as pooler:
        monkeypatch.setenv("PGOPTIONS", r"-c work_mem=7MB --lock-timeout=9s -cmy.note=it's\ 100%")
        database = Postgres(pooler.routed(server.url))
        assert (
            database.rows(asked) == database.write(lambda tx: tx.rows(asked)) == [("7MB", "9s", "it's 100%")]
        )
        database.close()


def test_a_direct_connection_still_prepares_its_statements(server):
    database, prepared = Postgres(server.url), text("SELECT count(*) FROM pg_prepared_statements")
    assert [database.rows(prepared) for _ in range(10)][-1] == [(1,)]
    database.close()
