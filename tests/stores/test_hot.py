"""The hot tier is used, is never stale, and is never needed."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pkgutil import resolve_name

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hafiza
from hafiza.stores.redis import hot_sessions, tier
from hafiza.stores.redis.client import Client, Script
from tests.fakes import assistant, user
from tests.servers import postgres, redis
from tests.servers.redis import eventually

MARKER = "zq7marker"
SCOPE = hafiza.Scope(tenant="default", model="m")


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """So that a busy machine is not taken for an outage."""
    monkeypatch.setattr(tier, "_TIMEOUT_SECONDS", 30)
    monkeypatch.setattr(tier, "_PROBE_EVERY_SECONDS", 0.02)


@pytest.fixture
def server():
    return redis.emptied()


def texts(session, last=None):
    return [message["content"] for message in session.messages(last=last)]


def warm(memory, text=MARKER, id="s", owner="sara"):
    """A session and an answer, both copied to the tier."""
    session = memory.session(id, user=owner)
    session.append(user(text), assistant(text))
    memory.cache.store("Why?", text, SCOPE, user=owner)
    assert (texts(session), answer(memory, owner)) == ([text, text], text)
    return session


def answer(memory, owner="sara"):
    hit = memory.cache.lookup("Why?", SCOPE, user=owner, cache="exact")
    return hit.answer if hit else None


def snapshot(server):
    """Returns a function that puts back what the server holds now."""
    dumps = {key: server.admin.dump(key) for key in server.admin.keys("*")}
    assert dumps

    def restore():
        server.admin.flushall()
        for key, dump in dumps.items():
            server.admin.restore(key, 0, dump)

    return restore


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "cluster"])
def test_an_active_session_reads_no_messages_from_sql(open_memory, model, monkeypatch, kind):
    db = {"db": postgres.shared().fresh_url()} if kind == "postgres" else {}
    hot = redis.emptied(redis.Cluster if kind == "cluster" else redis.Server).url
    session = open_memory(**db, hot=hot, model=model, recall="off").session("s")
    session.append({"role": "system", "content": "Be brief."}, *[user("earlier")] * 100)
    session.context("Ready?")
    monkeypatch.delattr("hafiza.stores.sql.sessions.SqlSessions.read")
    session.chat("One?")
    session.append(user("aside"))
    session.chat("Two?")
    assert texts(session, 5) == ["One?", "Answer 1.", "aside", "Two?", "Answer 2."]
    assert str(model.prompts[-1]).count("earlier") == 100


def test_an_exact_answer_is_read_from_its_copy(open_memory, server, monkeypatch):
    memory = open_memory(hot=server.url)
    warm(memory)
    monkeypatch.delattr("hafiza.stores.sql.cache.SqlCache.exact")
    assert answer(memory) == MARKER


def test_every_copy_expires(open_memory, server):
    memory = open_memory(hot=server.url)
    warm(memory).append(user("more"))
    memory.session("brief", ttl=100).append(user("x"))
    memory.session("brief").messages()
    brief, *others = sorted(server.admin.ttl(key) for key in server.admin.keys("*"))
    assert 0 < brief <= 100 < others[0] <= others[1] <= 900


STEPS = ["append", "append", "read", "read", "pop", "delete", "flush", "save", "restore"]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 2), st.integers(1, 6)), min_size=15))
def test_reads_equal_the_log_whoever_writes_and_whatever_redis_holds(writers, server, steps):
    sessions = [memory.session("s") for memory in writers]
    sessions[0].delete()
    log, restore = [], server.admin.flushall
    for number, (step, who, count) in enumerate(steps):
        session = sessions[who]
        if step == "append":
            log += (added := [f"{number}.{n}" for n in range(count)])
            session.append(*map(user, added))
        elif step == "pop":
            assert session.pop() == (user(log.pop()) if log else None)
        elif step == "delete":
            session.delete()
            log = []
        elif step == "flush":
            server.admin.flushall()
        elif step == "save" and server.admin.dbsize():
            restore = snapshot(server)
        elif step == "restore":
            restore()
        else:
            assert (texts(session, count), texts(session)) == (log[-count:], log)
            assert " ".join(message["content"] for message in session.context().messages[1:]).split() == log
    assert [texts(session) for session in sessions] == [log] * 3


@pytest.fixture
def writers(open_memory, server, monkeypatch):
    """Two with the tier, and one whose writes never reach it. The window is small, so that it slides."""
    monkeypatch.setattr(hot_sessions, "_WINDOW", 4)
    return [open_memory(hot=hot, recall="off") for hot in (server.url, server.url, None)]


def test_a_long_session_reads_right_at_the_edge_of_its_copy(open_memory, server):
    session, log = open_memory(hot=server.url).session("s"), []
    for count in (250, 5, 1, 1, 200, 300, 1):
        log += (added := [str(len(log) + n) for n in range(count)])
        session.append(*map(user, added))
        for last in (1, 255, 256, 257, 258, 1000):
            assert texts(session, last) == log[-last:]
    assert [server.admin.zcard(key) for key in server.admin.keys("*")] == [258]


def test_a_message_too_large_to_copy_is_read_from_sql(open_memory, server):
    session = open_memory(hot=server.url).session("s")
    log = ["small", "x" * 2**20, "after"]
    for size, text in enumerate(log, 1):
        session.append(user(text))
        assert (texts(session, 1), texts(session)) == ([text], log[:size])
    assert len(redis.contents(server)) < 1000


CHANGES = {
    "append": ("session.append({'role': 'user', 'content': 'new'})", [MARKER, MARKER, "new"], MARKER),
    "pop": ("session.pop()", [MARKER], MARKER),
    "erase": ("memory.erase(user='sara')", [], None),
}
DIES_BEFORE_REDIS = """
import os, sys, hafiza
from hafiza.stores.redis.tier import Tier
memory = hafiza.Memory(sys.argv[1], hot=sys.argv[2])
session = memory.session("s", user="sara")
Tier.remove = Tier.erase = lambda *arguments: os._exit(9)
if "append" in sys.argv[3]:
    session.messages()
    Tier.run = Tier.remove
exec(sys.argv[3])
"""


@pytest.mark.parametrize("change", CHANGES)
def test_a_process_that_dies_between_sql_and_redis_leaves_nothing_stale(open_memory, server, change):
    code, messages, cached = CHANGES[change]
    memory = open_memory(hot=server.url)
    session, before = warm(memory), redis.contents(server)
    command = [sys.executable, "-c", DIES_BEFORE_REDIS, memory.settings.db, server.url, code]
    assert subprocess.run(command).returncode == 9
    assert redis.contents(server) == before
    assert (texts(session), answer(memory)) == (messages, cached)


@pytest.mark.parametrize(
    ("withdraw", "expected"),
    [
        (lambda memory: memory.cache.invalidate(), None),
        (lambda memory: memory.cache.feedback(memory.cache.entries()[0].id, right=False), None),
        (lambda memory: memory.cache.store("Why?", "Newer.", SCOPE, user="sara"), "Newer."),
        (lambda memory: memory.erase(user="sara"), None),
        (lambda memory: memory.erase(everything=True), None),
    ],
)
def test_a_withdrawn_answer_is_not_served_even_if_redis_comes_back_with_it(
    open_memory, server, withdraw, expected
):
    reader, writer = open_memory(hot=server.url), open_memory(hot=server.url)
    warm(reader)
    restore = snapshot(server)
    withdraw(writer)
    assert answer(reader) == expected
    restore()
    assert answer(reader) == expected


@pytest.mark.parametrize("kind", [redis.Server, redis.Cluster], ids=["server", "cluster"])
@pytest.mark.parametrize("whom", [{"user": "sara"}, {"everything": True}], ids=["user", "tenant"])
def test_erasure_leaves_no_trace_in_redis(open_memory, kind, whom):
    server = redis.emptied(kind)
    memory = open_memory(hot=server.url)
    for n in range(5):
        warm(memory, id=f"s{n}")
    assert MARKER.encode() in redis.contents(server)
    open_memory(hot=server.url).erase(**whom)
    assert redis.keys(server) == []


def test_deleting_a_session_removes_its_copy_and_those_of_its_answers(open_memory, server):
    memory = open_memory(hot=server.url, model=lambda messages: MARKER, model_id="m")
    session = memory.session("s", user="sara")
    session.chat("Why?")
    assert memory.session("other", user="sara").prepare("Why?").hit
    assert texts(session) == ["Why?", MARKER]
    session.delete()
    assert redis.keys(server) == []


@pytest.mark.parametrize("method", ["sessions.SqlSessions.read", "cache.SqlCache.exact"])
def test_a_read_in_flight_does_not_copy_back_what_is_erased(open_memory, server, monkeypatch, method):
    memory = open_memory(hot=server.url)
    session, real = warm(memory), resolve_name(f"hafiza.stores.sql.{method}")
    server.admin.flushall()

    def overtaken(*arguments, **options):
        found = real(*arguments, **options)
        memory.erase(user="sara")
        return found

    monkeypatch.setattr(f"hafiza.stores.sql.{method}", overtaken)
    texts(session) if "read" in method else answer(memory)
    assert redis.keys(server) == []


def test_two_databases_can_share_one_redis(open_memory, server, tmp_path):
    memories = {name: open_memory(db=tmp_path / f"{name}.db", hot=server.url) for name in ("one", "two")}
    sessions = {name: warm(memory, name) for name, memory in memories.items()}
    for name, session in sessions.items():
        session.append(user(name))
    for name, memory in memories.items():
        assert (texts(sessions[name]), answer(memory)) == ([name] * 3, name)


def test_a_database_and_its_clone_can_share_one_redis(open_memory, server, tmp_path):
    live = warm(open_memory(hot=server.url), "shared")
    copy_database(tmp_path / "hafiza.db", tmp_path / "clone.db")
    clone = open_memory(db=tmp_path / "clone.db", hot=server.url).session("s", user="sara")
    live.append(user("live"))
    clone.append(user("clone"))
    assert [texts(live, 1), texts(clone, 1)] == [["live"], ["clone"]]
    live.append(user("next"))
    assert texts(live, 2) == ["live", "next"]


def test_a_database_restored_from_a_backup_is_not_given_its_lost_future(open_memory, server, tmp_path):
    session = warm(open_memory(hot=server.url), "kept")
    copy_database(tmp_path / "hafiza.db", tmp_path / "backup.db")
    session.append(user("lost"))
    restore = snapshot(server)
    copy_database(tmp_path / "backup.db", tmp_path / "hafiza.db")
    session.append(user("new"))
    restore()
    assert texts(session) == ["kept", "kept", "new"]


@pytest.mark.parametrize(("fail", "recover"), [("kill", "start"), ("freeze", "thaw")])
def test_while_redis_is_away_only_one_request_tries_it(
    open_memory, model, monkeypatch, caplog, fail, recover
):
    with redis.Server() as server:
        memory = open_memory(hot=f"{server.url}?socket_timeout=0.5", model=model)
        session, real, callers = warm(memory), Client.call, []

        def counted(*arguments):
            callers.append(threading.current_thread().name)
            return real(*arguments)

        memory.drain()
        monkeypatch.setattr(Client, "call", counted)
        getattr(server, fail)()
        for n in range(1, 6):
            assert session.chat("And then?").text == texts(session)[-1] == f"Answer {n}."
            assert answer(memory) == MARKER
        session.pop()
        assert callers.count("MainThread") <= 1
        assert "without the hot tier" in caplog.text
        getattr(server, recover)()
        session.append(user("back again"))
        eventually(lambda: texts(session, 1) == ["back again"] and b"back again" in redis.contents(server))


def test_an_erasure_that_redis_missed_is_made_up_when_it_returns(open_memory, caplog):
    with redis.Server(*redis.DURABLE) as server:
        memory = open_memory(hot=server.url)
        session = warm(memory)
        server.kill()
        memory.erase(user="sara")
        assert "did not reach the hot tier" in caplog.text
        server.start()
        assert MARKER.encode() in redis.contents(server)
        eventually(lambda: texts(session) == [] and not redis.keys(server))


def test_a_full_redis_fails_no_request(open_memory):
    with redis.Server("--maxmemory", "1") as server:
        warm(open_memory(hot=server.url))
        assert redis.keys(server) == []


@pytest.mark.parametrize("trouble", ["writes are paused", "one node hangs"])
def test_a_redis_that_only_partly_works_is_not_taken_to_be_back(trouble):
    server = redis.emptied(redis.Cluster if trouble == "one node hangs" else redis.Server)
    with closing(tier.Tier(f"{server.url}?socket_timeout=0.2")) as link:
        node, reads = server.nodes[1 % len(server.nodes)], Script("return redis.call('EXISTS', KEYS[1])")
        eventually(lambda: link.run(reads, "any") == 0)
        node.freeze() if trouble == "one node hangs" else node.admin.client_pause(60_000, all=False)
        try:
            link.erase("default", None)
            link._owed.clear()
            link._recover()
            assert not link.is_up()
        finally:
            node.thaw()
            node.admin.client_unpause()
        eventually(link.is_up)
