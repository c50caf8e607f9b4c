import sqlite3
import threading
from contextlib import closing

import pytest
from sqlalchemy import func, select

import hafiza
from hafiza.stores.sql import sqlite
from hafiza.stores.sql.tables import metadata
from tests import fakes
from tests.fakes import user
from tests.recall.chatter import chatter
from tests.servers import redis

MARKER = "zebrafinch"
SCOPE = hafiza.Scope(tenant="acme", model="m", security="public")


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.glob("hafiza.db*"))


def lively(memory, owner, word=MARKER):
    """Messages, a summary, an index, cached answers, evidence and audit rows, each of which has the word."""
    for number in range(3):
        session = memory.session(f"{word}{number}", tenant="acme", user=owner, security="public")
        session.chat(f"How do I feed a {word}{' at home' * (number // 2)}?")
    session.append(*[user(f"The {word} sings, part {number}.") for number in range(60)])
    session.chat(f"What does the {word} do?")
    memory.cache.store(f"Is a {word} loud?", f"A {word} is quiet.", SCOPE, user=owner)
    memory.cache.lookup(f"Is a {word} loud?", SCOPE, user=owner)
    return session


def echo(messages):
    return f"About the {MARKER}: {len(str(messages))} things."


def rows_by_table(memory):
    rows = memory.store.database.rows
    counts = {
        name: rows(select(func.count()).select_from(table))[0][0] for name, table in metadata.tables.items()
    }
    return {name.removeprefix("hafiza_") for name, count in counts.items() if count}


@pytest.mark.parametrize("whom", [{"user": MARKER}, {"everything": True}], ids=["user", "tenant"])
def test_nothing_of_what_was_erased_stays_in_the_file(open_memory, tmp_path, whom):
    memory = open_memory(model=echo, budget=400)
    memory.session("kept", tenant="other").append(user("A nightingale."))
    if "everything" in whom:
        memory.documents.add(f"{MARKER}.md", f"# {MARKER}\nThe {MARKER} eats seeds.", tenant="acme")
    lively(memory, MARKER)
    memory.drain()
    assert {"summaries", "message_index", "entries", "decision_log"} <= rows_by_table(memory)
    assert MARKER.encode() in bytes_in(tmp_path) and memory._services.pool.nbytes
    memory.erase(tenant="acme", **whom)
    assert MARKER.encode() not in bytes_in(tmp_path) and b"nightingale" in bytes_in(tmp_path)
    assert memory._services.pool.nbytes == 0


def test_erasing_a_tenant_leaves_only_rows_that_name_nobody(open_memory, sql_settings):
    memory = open_memory(**sql_settings, model=echo, budget=400)
    memory.documents.add("birds.md", f"The {MARKER} eats seeds.", tenant="acme")
    lively(memory, "sara")
    memory.drain()
    other = open_memory(**sql_settings)
    assert other.documents.search(MARKER, tenant="acme")
    memory.erase(tenant="acme", everything=True)
    assert other.documents.search(MARKER, tenant="acme") == []
    if "hot" not in sql_settings:
        assert rows_by_table(memory) == {"schema", "clocks", "withdrawals"}


def test_erasing_a_user_spares_the_others_and_reaches_other_processes(open_memory, store_settings):
    memory, other = open_memory(**store_settings), open_memory(**store_settings)
    for owner in ("sara", "omar"):
        memory.session(owner, user=owner).append(user(f"The {MARKER} of {owner}."))
    sara, omar = (other.session("new", user=owner, recall="user") for owner in ("sara", "omar"))
    assert sara.recall(MARKER) == [user(f"The {MARKER} of sara.")]
    memory.erase(user="sara")
    assert (sara.recall(MARKER), omar.recall(MARKER)) == ([], [user(f"The {MARKER} of omar.")])


def test_copies_go_even_when_a_reader_keeps_the_text_in_the_file(open_memory, tmp_path, monkeypatch):
    server = redis.emptied()
    memory = open_memory(model=echo, budget=400, hot=server.url)
    lively(memory, "sara")
    memory.drain()
    assert MARKER in repr(redis.contents(server))
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "hafiza.db", isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM hafiza_messages").fetchall()
        with pytest.raises(hafiza.StoreError, match="erase again"):
            memory.erase(tenant="acme", user="sara")
    assert MARKER not in repr(redis.contents(server))


class Held:
    """A function whose calls from background threads wait to be released."""

    def __init__(self, function):
        self.function = function
        self.entered, self.released = threading.Event(), threading.Event()

    def __call__(self, argument):
        if threading.current_thread() is not threading.main_thread() and MARKER in str(argument):
            self.entered.set()
            assert self.released.wait(60)
        return self.function(argument)


@pytest.mark.parametrize("whom", [{"user": "sara"}, {"everything": True}], ids=["user", "tenant"])
@pytest.mark.parametrize("by_another_process", [False, True])
def test_work_in_flight_brings_nothing_back(open_memory, tmp_path, whom, by_another_process):
    embedder, model = Held(fakes.embed), Held(lambda messages: f"They spoke of a {MARKER}.")
    memory = open_memory(embedder=embedder, model=model, budget=400)
    session = memory.session("long", tenant="acme", user="sara")
    session.append(user(MARKER), *chatter(60), user(f"My {MARKER} sings."))
    turn = session.prepare(f"Is the {MARKER} well?")
    for id in "ab":
        memory.session(id, tenant="acme", user="sara").chat(f"How do I feed a {MARKER}?")
    assert embedder.entered.wait(60) and model.entered.wait(60)
    (open_memory() if by_another_process else memory).erase(tenant="acme", **whom)
    embedder.released.set()
    model.released.set()
    with pytest.raises(hafiza.NotFound):
        memory.commit(turn, f"The {MARKER} is well.")
    memory.drain()
    assert MARKER.encode() not in bytes_in(tmp_path)
    assert not rows_by_table(memory) & {"sessions", "summaries", "message_index", "entries", "decision_log"}
    assert by_another_process or memory._services.pool.nbytes == 0


@pytest.mark.parametrize("arguments", [{}, {"user": "sara", "everything": True}, {"user": ""}])
def test_an_unclear_erasure_is_refused(memory, arguments):
    memory.session("s", user="sara").append(user(MARKER))
    with pytest.raises(hafiza.InvalidInput):
        memory.erase(**arguments)
    assert memory.session("s", user="sara").messages() == [user(MARKER)]
