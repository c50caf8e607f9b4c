"""PostgreSQL's own behaviour: connections, failures and secrets. The contract tests cover the rest."""

import itertools
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

import hafiza
from hafiza.stores.sql.migrations import FORMAT
from tests.fakes import assistant, user
from tests.servers import postgres
from tests.servers.programs import free_port
from tests.servers.relay import Relay

SCOPE = hafiza.Scope(tenant="acme", model="m")


@pytest.fixture
def server():
    return postgres.shared()


def texts(session):
    return [message["content"] for message in session.messages()]


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg", "PostgreSQL+asyncpg"])
def test_the_usual_spellings_of_a_url_work(server, open_memory, scheme):
    url = server.fresh_url()
    open_memory(db=url).session("s").append(user("hello"))
    assert texts(open_memory(db=url.replace("postgresql", scheme)).session("s")) == ["hello"]


def test_instances_that_start_together_migrate_once(server, open_memory):
    url = server.fresh_url()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: open_memory(db=url).session("s").append(user(str(n))), range(6)))
    assert server.sql("SELECT version FROM hafiza_schema", url=url) == [(FORMAT,)]
    assert sorted(texts(open_memory(db=url).session("s"))) == list("012345")


def test_a_database_without_pgvector_says_what_to_run(server, open_memory):
    for statement in ("CREATE ROLE plain LOGIN PASSWORD 'word'", "CREATE DATABASE bare OWNER plain"):
        server.sql(statement)
    with pytest.raises(hafiza.SchemaError, match="CREATE EXTENSION vector"):
        open_memory(db=f"postgresql://plain:word@127.0.0.1:{server.port}/bare")
    server.sql("CREATE EXTENSION vector", url=server.url.removesuffix("postgres") + "bare")
    assert open_memory(db=f"postgresql://plain:word@127.0.0.1:{server.port}/bare").tenants() == []


def test_an_account_that_cannot_change_tables_can_do_everything_else(server, open_memory, model):
    url = server.fresh_url()
    open_memory(db=url)
    [(schema,)] = server.sql("SELECT current_schema()", url=url)
    server.sql(
        f"CREATE ROLE modest LOGIN PASSWORD 'word'; GRANT USAGE ON SCHEMA {schema} TO modest;"
        f" GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO modest"
    )
    memory = open_memory(db=url.replace(f"postgres:{server.password}", "modest:word"), model=model)
    replies = [
        memory.session(name, user="sara").chat(name)
        for name in ("What are your fees?", "what are your fees, please")
    ]
    assert [reply.source for reply in replies] == ["model", "semantic"]
    memory.erase(everything=True)
    assert memory.sessions.list() == []


def test_of_several_hosts_the_one_that_answers_is_used(server, open_memory):
    url = server.fresh_url().replace("@", f"@127.0.0.1:{free_port()},")
    assert open_memory(db=url + "&target_session_attrs=read-write").tenants() == []


def test_many_threads_share_a_bounded_pool_which_close_empties(server, open_memory):
    memory = open_memory(db=server.fresh_url() + "&pool_size=3&application_name=bounded")
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: memory.session("s").append(user(str(n))), range(60)))
    connections = "SELECT pid FROM pg_stat_activity WHERE application_name = 'bounded'"
    assert len(texts(memory.session("s"))) == 60
    assert 1 <= len(server.sql(connections)) <= 3
    memory.close()
    postgres.wait_until(lambda: not server.sql(connections))


def test_connections_that_died_while_idle_are_replaced_unnoticed(server, open_memory):
    session = open_memory(db=server.fresh_url() + "&application_name=dropped").session("s")
    for call in (lambda: session.append(user("hello")), session.messages):
        assert server.sql(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = 'dropped'"
        )
        call()
    assert texts(session) == ["hello"]


def test_an_append_whose_commit_is_cut_off_is_neither_doubled_nor_acknowledged(server, open_memory):
    url = server.fresh_url()
    direct = open_memory(db=url).session("s")
    with Relay(server.port) as relay:
        session = open_memory(db=relay.routed(url)).session("s")
        session.append(user("first"))
        relay.lose_reply_to(b"second", meanwhile=lambda: postgres.wait_until(lambda: len(texts(direct)) == 2))
        with pytest.raises(hafiza.StoreError, match="may or may not have been committed"):
            session.append(user("second"), idempotency_key="k")
        assert texts(session) == ["first", "second"]
        session.append(user("second"), idempotency_key="k")
        assert texts(session) == ["first", "second"]


def test_an_append_that_is_cut_off_before_its_commit_runs_again(server, open_memory):
    with Relay(server.port) as relay:
        session = open_memory(db=relay.routed(server.fresh_url())).session("this-session")
        relay.lose_reply_to(b"this-session")
        session.append(user("once"))
        assert (relay.replies_lost, texts(session)) == (1, ["once"])


def test_a_write_that_waits_past_the_timeout_fails_and_leaves_nothing(server, open_memory):
    url = server.fresh_url()
    session = open_memory(db=url).session("s")
    session.append(user("first"))
    hasty = open_memory(db=url + "&timeout=1").session("s")
    with psycopg.connect(url) as blocker:
        blocker.execute("SELECT * FROM hafiza_sessions FOR UPDATE")
        with pytest.raises(hafiza.StoreError, match="timeout"):
            hasty.append(user("late"))
    session.append(user("second"))
    assert texts(session) == ["first", "second"]


def test_a_frozen_server_is_an_error_or_a_miss_and_never_a_hang(server, open_memory):
    url = server.fresh_url()
    open_memory(db=url).cache.store("Hello", "Hi.", SCOPE)
    one, other = open_memory(db=url + "&timeout=1"), open_memory(db=url + "&timeout=1")
    with server.frozen(), ThreadPoolExecutor() as pool:
        lookup = pool.submit(one.cache.lookup, "Hello", SCOPE)
        with pytest.raises(hafiza.StoreError, match="no answer within the timeout"):
            other.session("s").append(user("lost"))
        assert lookup.result().rule == "error"
    postgres.wait_until(lambda: one.cache.lookup("Hello", SCOPE))
    assert texts(open_memory(db=url).session("s")) == []


def test_a_crash_and_a_restart_under_load_lose_nothing_and_need_no_help(open_memory):
    acknowledged, done = [], threading.Event()

    def write(name):
        for number in itertools.takewhile(lambda _: not done.wait(0.002), itertools.count()):
            with suppress(hafiza.StoreError):
                session.append(user(f"{name}-{number}"), assistant(f"{name}-{number}"))
                acknowledged.append(f"{name}-{number}")

    def make_progress():
        goal = len(acknowledged) + 30
        postgres.wait_until(lambda: len(acknowledged) >= goal)

    with postgres.Postgres() as server, ThreadPoolExecutor() as pool:
        session = open_memory(db=server.url).session("s")
        writers = [pool.submit(write, name) for name in "abcd"]
        try:
            for crash in (True, False):
                make_progress()
                server.stop(crash=crash)
                server.start()
            make_progress()
        finally:
            done.set()
        assert [writer.exception() for writer in writers] == [None] * 4
        kept = texts(session)
    assert kept[::2] == kept[1::2]
    assert len(set(kept)) == len(kept) // 2
    assert set(acknowledged) <= set(kept)


def test_a_deadlock_with_another_program_is_retried(server, open_memory):
    def wait_for_waiters(count):
        postgres.wait_until(lambda: len(server.sql("SELECT 1 FROM pg_locks WHERE NOT granted")) == count)

    url = server.fresh_url()
    memory = open_memory(db=url)
    memory.session("s").append(user("hello"))
    memory.cache.invalidate()
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as other, psycopg.connect(url) as gate:
        # The gate makes the deletion the last to wait, so that it is the one that is rolled back.
        gate.execute("LOCK hafiza_withdrawals")
        other.execute("SET deadlock_timeout = '1h'; SELECT * FROM hafiza_messages FOR UPDATE")
        deletion = pool.submit(memory.session("s").delete)
        wait_for_waiters(1)
        crossing = pool.submit(other.execute, "SELECT * FROM hafiza_clocks FOR UPDATE")
        wait_for_waiters(2)
        gate.rollback()
        crossing.result()
    assert deletion.result()
    assert memory.sessions.list() == []


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://postgres:hunter2@127.0.0.1:{open}/postgres",
        "postgresql://postgres:hunter2@127.0.0.1:{closed}/postgres",
        "postgresql://postgres@127.0.0.1:{open}/postgres?password=hunter2",
        "postgresql://postgres:hunter2@127.0.0.1:{open}/postgres?nonsense=1",
        "postgresql://postgres:hunter2@127.0.0.1:{open}/postgres?timeout=soon",
        "postgresql://postgres:hunter2%zz@127.0.0.1:{open}/postgres",
        "postgresql://postgres:a@hunter2@127.0.0.1:{open}/postgres",
        "postgresql://postgres:a/hunter2@127.0.0.1:{open}/postgres",
        "postgresql://postgres:hunter2/postgres",
        "postgresql:/postgres:hunter2@127.0.0.1:{open}/postgres",
        "jdbc:postgresql://127.0.0.1:{open}/postgres?password=hunter2",
        " postgresql://postgres:hunter2@127.0.0.1:{open}/postgres",
        "host=127.0.0.1 port={open} password=hunter2",
        "mysql://root:hunter2@127.0.0.1:{closed}/db",
        "oracle://hafiza:hunter2@127.0.0.1:{closed}/FREEPDB1",
        "oracle://hafiza/hunter2@127.0.0.1:{closed}/FREEPDB1",
        "oracle://hafiza:hunter2@127.0.0.1:{closed}/FREEPDB1?hunter2=1",
    ],
)
def test_a_failure_to_connect_shows_no_password(server, url, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    with pytest.raises((hafiza.SettingsError, hafiza.StoreError)) as caught:
        hafiza.Memory(url.format(open=server.port, closed=free_port()))
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)
    assert "hunter2" not in repr(caught.value) + caplog.text
    assert list(tmp_path.iterdir()) == []


def test_a_failed_statement_shows_neither_the_password_nor_the_message(server, open_memory, caplog):
    caplog.set_level(logging.DEBUG)
    memory = open_memory(db=server.fresh_url())
    server.sql("ALTER TABLE hafiza_messages ADD CHECK (seq < 0)", url=memory.settings.db)
    with pytest.raises(hafiza.StoreError, match="check constraint") as caught:
        memory.session("s").append(user("private"))
    shown = repr([caught.value, vars(memory)]) + caplog.text
    assert caught.value.__context__ is None
    assert not any(secret in shown for secret in (server.password, "private", b"private".hex()))
    assert memory.sessions.list() == []


def test_the_longest_names_fit_an_index(server, open_memory):
    memory = open_memory(db=server.fresh_url())
    longest = "".join(chr(0x20000 + number * 97) for number in range(256))
    memory.session(longest, tenant=longest, user=longest).append(user("hello"))
    assert memory.tenants() == [longest]


def test_writes_that_wait_for_one_tenant_leave_connections_for_the_others(server, open_memory):
    url = server.fresh_url()
    memory = open_memory(db=url + "&pool_size=3&timeout=10")
    memory.cache.invalidate(tenant="acme")
    with ThreadPoolExecutor(8) as pool, psycopg.connect(url) as long_invalidation:
        long_invalidation.execute("SELECT * FROM hafiza_clocks FOR UPDATE")
        waiting = [pool.submit(memory.cache.invalidate, tenant="acme") for _ in range(8)]
        postgres.wait_until(lambda: server.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        for number in range(20):
            memory.session("s", tenant="other").append(user(str(number)))
        assert len(server.sql("SELECT 1 FROM pg_locks WHERE NOT granted")) == 1
        assert not any(one.done() for one in waiting)
    assert [one.exception() for one in waiting] == [None] * 8
