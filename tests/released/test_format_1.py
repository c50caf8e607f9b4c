"""What the release of format 1 stored opens whole. `write.py` made the dumps, with that release's code."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

import hafiza
from tests import fakes
from tests.fakes import user
from tests.released.write import CHATS, FOLDER, LOG, SCOPE, STORED
from tests.servers import postgres, redis
from tests.stores.test_migrations import opened, schema

ON_SQL = pytest.mark.parametrize("released", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def released(request, tmp_path):
    """The URL of a database as the release left it, and the secrets of its keys."""
    secrets, dump = json.loads(gzip.decompress((FOLDER / f"{request.param}.json.gz").read_bytes()))
    if request.param == "sqlite":
        with closing(sqlite3.connect(url := str(tmp_path / "released.db"))) as connection:
            connection.executescript(dump)
    elif request.param == "postgres":
        postgres.shared().sql(dump, url=(url := postgres.shared().fresh_url()))
    else:
        url = (server := redis.emptied()).url
        for command in dump:
            server.admin.execute_command(*(word.encode("latin-1") for word in command))
    return url, secrets


@pytest.fixture(params=["same embedder", "another embedder"])
def memory(request, open_memory, released, model):
    other = {"embedder": lambda texts: fakes.embed(texts)[:, :64], "embedder_id": "other"}
    return open_memory(
        db=released[0], model=model, model_id="fake", **other if "another" in request.param else {}
    )


def test_sessions_summaries_recall_and_keys_remain(memory, released):
    session = memory.session("log", tenant="acme", user="sara")
    session.append(*LOG, idempotency_key="first")
    assert session.messages() == LOG
    assert LOG[0] in session.recall("locker code", budget=60)
    session.append(user("Later."))
    assert session.page(after=len(LOG))[0].message == user("Later.")
    long = memory.session("long", tenant="acme", user="sara")
    assert len(long.messages()) == 24
    assert long.summaries()[0].text == "The user asked several things."
    keys = {name: memory.keys.verify(secret) for name, secret in released[1].items()}
    assert {name: (key.tenant, key.role, key.user, key.security) for name, key in keys.items()} == {
        "plain": ("acme", "chat", None, None),
        "sara": ("acme", "chat", "sara", "hr"),
        "admin": ("library", "admin", None, None),
    }
    memory.erase(tenant="acme", user="sara")
    assert memory.sessions.list(tenant="acme", user="sara") == []


def test_a_session_counts_as_claimed_only_where_a_plain_chat_key_could_have_written_it(open_memory, released):
    memory = open_memory(db=released[0])
    assert [memory.sessions.get("log", tenant=tenant).claimed for tenant in ("acme", "library")] == [
        True,
        False,
    ]
    memory.session("new", tenant="acme", user="sara").append(user("Hello."))
    assert not open_memory(db=released[0]).sessions.get("new", tenant="acme").claimed


@ON_SQL
def test_the_tables_become_the_current_ones(released, tmp_path):
    new = postgres.shared().fresh_url() if "://" in released[0] else str(tmp_path / "new.db")
    assert schema(opened(released[0])) == schema(opened(new))


@ON_SQL
def test_documents_are_found(memory):
    assert [document.name for document in memory.documents.list(tenant="library")] == ["fees.md"]
    assert "25 SAR" in memory.documents.search("What does a transfer abroad cost?", tenant="library")[0].text


@ON_SQL
def test_stored_answers_are_exact_hits(memory):
    for question, scope, asker in STORED:
        hit = memory.cache.lookup(question, hafiza.Scope(**SCOPE, **scope), user=asker)
        assert hit, (question, hit)
        assert (hit.kind, hit.answer) == ("exact", f"Stored: {question}")
    assert not memory.cache.lookup("Where is the office?", hafiza.Scope(**SCOPE), user="omid")


@ON_SQL
@pytest.mark.parametrize("number", range(len(CHATS)))
def test_the_answers_of_chat_turns_are_exact_hits(memory, number):
    question, who, system = CHATS[number]
    reply = memory.session("again", **who).chat(question, system=system)
    assert (reply.source, reply.text) == ("exact", f"Answer {number + 1}.")
