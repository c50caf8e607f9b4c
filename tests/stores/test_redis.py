"""Redis as the store, beyond the shared contract: expiry, eviction, erasure, clusters and credentials."""

import logging
import os
import time
import traceback
from unittest.mock import Mock

import pytest

import hafiza
from hafiza.stores.protocols.sessions import Imported, SessionKey, Summary
from tests.fakes import assistant, user
from tests.servers import redis
from tests.servers.redis import eventually

MARKER = "zq7marker"
PASSWORD = "hunter2hunter2"


@pytest.fixture(params=[redis.Server, redis.Cluster], ids=["server", "cluster"])
def server(request):
    return redis.emptied(request.param)


def fill(memory, id, text, **options):
    """A session with every kind of thing that one can hold."""
    session = memory.session(id, **options)
    session.append(user(text), assistant(text), idempotency_key=text)
    store = memory.store.sessions
    info = store.find(session.tenant, id)
    assert store.save_summary(info, Summary(2, text, "default", 1.0), 0)
    store.save_index(info, "fake", [(1, text.encode())])
    return session


def ends(server):
    return {node.admin.pexpiretime(key) for node in server.nodes for key in redis.keys(node)}


def test_all_of_a_sessions_keys_expire_at_one_moment(open_memory, server):
    memory = open_memory(db=server.url)
    fill(memory, "s", "hello", ttl=1000)
    [first] = ends(server)
    assert first / 1000 == pytest.approx(time.time() + 1000, abs=60)
    memory.session("s", ttl=2000).append(user("later"))
    [second] = ends(server)
    assert second >= first + 1_000_000
    memory.session("s", ttl=0.02).append(user("last"))
    eventually(lambda: not redis.keys(server))


def test_short_lived_sessions_do_not_take_the_listing_of_a_lasting_one_with_them(open_memory, server):
    memory = open_memory(db=server.url)
    for n in range(60):
        memory.session(f"brief{n}", ttl=0.05).append(user("x"))
        if n == 30:
            memory.session("lasting").append(user("x"))
    eventually(lambda: memory.session("brief59").messages() == [])
    assert [session.id for session in memory.sessions.list()] == ["lasting"]


def test_no_other_client_can_see_an_append_without_its_ttl(open_memory):
    server = redis.emptied()
    session = open_memory(db=server.url).session("s", ttl=1000)
    with server.admin.monitor() as monitor:
        session.append(user("x"))
        server.admin.echo("done")
        seen = list(iter(lambda: (c := monitor.next_command())["command"] != "ECHO done" and c, False))
    commands = [(command["client_type"], command["command"].split()[0]) for command in seen]
    script = commands[commands.index(("lua", "HSET")) : commands.index(("lua", "PEXPIREAT"))]
    assert {origin for origin, _ in script} == {"lua"}
    assert [name for _, name in commands].count("HSET") == 1


def test_a_flushed_script_cache_goes_unnoticed(open_memory, server):
    memory = open_memory(db=server.url)
    session = memory.session("s")
    for text in "ab":
        session.append(user(text))
        for node in server.nodes:
            node.admin.script_flush()
    assert session.messages() == [user("a"), user("b")]
    assert [info.size for info in memory.sessions.list()] == [2]


def test_a_full_server_refuses_an_append_whole_and_still_reads_and_erases(open_memory):
    with redis.Server() as server:
        memory = open_memory(db=server.url)
        session = memory.session("s", user="sara")
        session.append(user("kept"))
        before = redis.contents(server)
        server.admin.config_set("maxmemory", 1)
        for target in (session, memory.session("new", ttl=100)):
            with pytest.raises(hafiza.StoreError, match="maxmemory"):
                target.append(user("a"), assistant("b"))
        assert redis.contents(server) == before
        assert session.messages() == [user("kept")]
        memory.erase(user="sara")
        assert redis.keys(server) == []


def test_eviction_takes_whole_sessions_and_leaves_listings_right(open_memory):
    with redis.Server("--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru") as server:
        memory = open_memory(db=server.url)
        messages = [user(f"{n} " * 2000) for n in range(10)]
        for n in range(200):
            memory.session(f"s{n}").append(*messages)
        server.admin.config_set("maxmemory", 0)
        assert {len(memory.session(f"s{n}").messages()) for n in range(200)} == {0, 10}
        assert {info.size for info in memory.sessions.list(limit=1000)} == {10}


def test_evicted_sessions_leave_no_gaps_in_a_page(open_memory):
    server = redis.emptied()
    memory = open_memory(db=server.url)
    for n in range(6):
        memory.session(f"s{n}", user="sara").append(user("x"))
    for key in server.admin.keys("*:session:*"):
        if server.admin.hget(key, "id") >= b"s3":
            server.admin.delete(key)
    memory.session("s5", user="omid").append(user("x"))
    assert [info.id for info in memory.sessions.list(user="sara", limit=2)] == ["s2", "s1"]
    assert [info.id for info in memory.sessions.list(limit=3)] == ["s5", "s2", "s1"]


@pytest.mark.parametrize("listing", ["written", "owners", "expiry"])
def test_the_next_append_mends_an_evicted_listing(open_memory, listing):
    server = redis.emptied()
    session = open_memory(db=server.url).session("s", user="sara")
    session.append(user("x"))
    whole = sorted(redis.keys(server))
    assert server.admin.delete(*server.admin.keys(f"*:{listing}")) == 1
    session.append(user("y"))
    assert sorted(redis.keys(server)) == whole


def test_erasure_leaves_no_trace_and_spares_the_others(open_memory, server):
    memory = open_memory(db=server.url)
    spared = fill(memory, "spared", "hello", tenant="acme", user="omid")
    before = sorted(redis.contents(server).split(b"\n"))
    for n in range(12):
        fill(memory, f"{MARKER}{n}", MARKER, tenant="acme", user=MARKER)
        fill(memory, f"s{n}", MARKER, tenant=MARKER, ttl=1000)
    memory.keys.create(tenant="acme", user=MARKER)
    memory.keys.create(tenant=MARKER)
    assert MARKER.encode() in redis.contents(server)
    memory.erase(tenant="acme", user=MARKER)
    memory.erase(tenant=MARKER, everything=True)
    assert sorted(redis.contents(server).split(b"\n")) == before
    assert len(spared.messages()) == 2


def test_a_removed_turn_leaves_no_trace(open_memory, server):
    fill(open_memory(db=server.url), "s", MARKER).remove_last_turn()
    assert MARKER.encode() not in redis.contents(server)


def test_chat_works_and_the_cache_and_documents_say_that_they_need_sql(open_memory, model):
    memory = open_memory(db=redis.emptied().url, model=model)
    assert [memory.session(id).chat("Hello?").source for id in "ab"] == ["model", "model"]
    assert "".join(memory.session("a").stream("Again?")) == "Answer 3."
    assert len(memory.session("a").messages()) == 4
    scope = hafiza.Scope(tenant="acme", model="m")
    for use in (lambda: memory.cache.lookup("q", scope), lambda: memory.documents.add("faq.md", "text")):
        with pytest.raises(hafiza.Unsupported, match="a SQL database"):
            use()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_do_not_share_the_parents_connections(open_memory, server):
    memory = open_memory(db=server.url)

    def converse(name):
        for n in range(30):
            memory.session(name).append(user(f"{name}{n}"))
            assert memory.session(name).messages(last=1) == [user(f"{name}{n}")]

    converse("before")
    if not (child := os.fork()):
        code = 1
        try:
            converse("child")
            memory.close()
            code = 0
        finally:
            os._exit(code)
    converse("parent")
    assert os.waitpid(child, 0)[1] == 0
    assert len(memory.session("child").messages()) == 30


def test_one_tenant_spreads_over_a_cluster(open_memory):
    cluster = redis.emptied(redis.Cluster)
    memory = open_memory(db=cluster.url)
    for n in range(60):
        memory.session(f"{{same tag}}{n}").append(user("x"))
    assert all(node.admin.dbsize() for node in cluster.nodes)


def test_a_session_is_followed_while_and_after_its_slot_moves(open_memory):
    with redis.Cluster() as cluster:
        memory, lister = open_memory(db=cluster.url), open_memory(db=cluster.url)
        session = memory.session("s")
        session.append(user("before"))
        source, target, _ = sorted(cluster.nodes, key=lambda node: -node.admin.dbsize())
        keys = source.admin.keys("*")
        slot = source.admin.execute_command("CLUSTER", "KEYSLOT", keys[0])
        source_id, target_id = (node.admin.execute_command("CLUSTER", "MYID") for node in (source, target))
        target.admin.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.admin.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        source.admin.migrate("127.0.0.1", target.port, keys, 0, 30_000)
        session.append(user("during"))
        assert [info.size for info in lister.sessions.list()] == [2]
        for node in (target, *cluster.nodes):
            node.admin.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        session.append(user("after"))
        assert session.messages() == [user("before"), user("during"), user("after")]
        assert [info.size for info in lister.sessions.list()] == [3]
        errors = source.admin.info("errorstats")
        assert {"errorstat_ASK", "errorstat_MOVED"} <= errors.keys()


def test_rediss_works_and_checks_the_certificate_and_its_name(open_memory):
    with redis.Server(tls=True, password=PASSWORD) as server:
        session = open_memory(db=server.url).session("s")
        session.append(user("سلام"))
        assert session.messages() == [user("سلام")]
        for url in (server.url.partition("?")[0], server.url.replace("127.0.0.1", "localhost")):
            with pytest.raises(hafiza.StoreError, match="certificate verify failed"):
                open_memory(db=url)


def test_an_acl_user_confined_to_hafizas_keys_is_enough(open_memory):
    with redis.Server(password=PASSWORD) as server:
        server.admin.execute_command(
            "ACL", "SETUSER", "app", "on", ">a/b", "~hafiza:*", "+@all", "-@dangerous"
        )
        memory = open_memory(db=f"redis://app:a%2Fb@127.0.0.1:{server.port}/3")
        fill(memory, "s", "hello", user="sara")
        assert memory.tenants() == ["default"]
        assert list(server.admin.info("keyspace")) == ["db3"]
        memory.erase(user="sara")
        assert server.admin.info("keyspace")["db3"]["keys"] == 1  # the format's mark


def told(error):
    """All that an error and those behind it can show, the suppressed ones included."""
    if error is None:
        return ""
    shown = "".join(traceback.format_exception_only(error))
    return shown + repr(error.args) + told(error.__cause__) + told(error.__context__)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{password}/x@127.0.0.1:{port}",
        "redis://app:{password}#x@127.0.0.1:{port}",
        "redis://app:{password}?x=1@127.0.0.1:{port}",
        "redis://:[{password}@127.0.0.1:{port}",
        "redis://:{password}@127.0.0.1:{port}/first",
        "redis://:{password}@127.0.0.1:{port}?no_such_option=1",
        "redis://127.0.0.1:{port}?password={password}&socket_timeout=soon",
        "reddis://:{password}@127.0.0.1:{port}",
    ],
)
@pytest.mark.parametrize("setting", ["db", "hot"])
def test_a_bad_url_is_refused_without_its_password(open_memory, url, setting):
    with pytest.raises(hafiza.SettingsError) as refused:
        open_memory(**{setting: url.format(password=PASSWORD, port=redis.emptied().port)})
    assert PASSWORD not in told(refused.value)


@pytest.mark.parametrize("trouble", ["down", "wrong password", "echoed password"])
def test_a_failed_connection_shows_no_password(open_memory, caplog, trouble):
    caplog.set_level(logging.DEBUG)
    options = ("--rename-command", "AUTH", "") if trouble == "echoed password" else ()
    with redis.Server(*options, password="other" if trouble == "wrong password" else None) as server:
        # So long that a server's echo cuts it short.
        url = f"redis://:{PASSWORD * 20}@127.0.0.1:{server.port}"
        if trouble == "down":
            server.kill()
        with pytest.raises(hafiza.StoreError, match=f"127.0.0.1:{server.port}") as failed:
            open_memory(db=url)
        open_memory(hot=url).session("s").append(user("x"))
    assert "without the hot tier" in caplog.text
    assert PASSWORD not in told(failed.value) + caplog.text


def test_an_import_keeps_a_sessions_times_and_adds_nothing_twice(open_memory, server):
    memory, expires = open_memory(db=server.url), round(time.time()) + 500.25
    body, key = b'{"role":"user","content":"x"}', SessionKey("default", "s", "sara")
    first = Imported(key, 0, [(1.0, body)] * 2, 10.5, 20.5, 1000.0, expires)
    for _ in range(2):
        memory.store.load([first])
    [info] = memory.sessions.list()
    assert (info.size, info.created, info.updated, info.ttl, info.expires) == (2, 10.5, 20.5, 1000, expires)
    assert ends(server) == {expires * 1000}
    memory.store.load([first._replace(after=2), first._replace(after=4), first._replace(after=2)])
    assert memory.session("s", user="sara").messages() == [user("x")] * 6
    with pytest.raises(hafiza.AccessDenied):
        memory.store.load([first._replace(key=key._replace(user="omid"))])


def test_an_interrupted_call_leaves_its_reply_to_no_one(open_memory, monkeypatch):
    memory = open_memory(db=redis.emptied().url)
    for name in ("sara", "omid"):
        memory.session(name, user=name).append(user(name))
        memory.session(name, user=name).messages()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("redis.Connection.read_response", Mock(side_effect=KeyboardInterrupt))
        memory.session("sara", user="sara").messages()
    assert memory.session("omid", user="omid").messages() == [user("omid")]


def test_a_newer_format_is_refused(open_memory):
    server = redis.emptied()
    open_memory(db=server.url)
    assert server.admin.incr(redis.FORMAT_KEY) == 3
    with pytest.raises(hafiza.SchemaError, match="format 3"):
        open_memory(db=server.url)


def test_erasing_a_user_visits_nobody_elses_sessions(open_memory):
    with redis.Server() as server:
        memory = open_memory(db=server.url)
        for number in range(300):
            memory.session(str(number), user=f"user {number % 100}").append(user("hello"))
        server.admin.config_resetstat()
        memory.erase(user="user 7")
        calls = {name: stats["calls"] for name, stats in server.admin.info("commandstats").items()}
        assert "cmdstat_scan" not in calls
        assert calls["cmdstat_hmget"] < 20
        assert len(memory.sessions.list()) == 297
