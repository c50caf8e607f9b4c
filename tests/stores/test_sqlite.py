import random
import re
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import hafiza
from hafiza.stores.sql import sqlite
from tests.fakes import user


def test_commits_are_synced_to_a_write_ahead_log(memory):
    def pragmas(connection):
        return [
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")
        ]

    assert memory.store.database.write(pragmas) == ["wal", 2]


def test_a_newer_format_is_refused_and_left_alone(memory):
    memory.session("s").append(user("x"))
    with closing(sqlite3.connect(memory.settings.db)) as connection, connection:
        connection.execute("INSERT INTO hafiza_schema VALUES (99, 0)")
    with pytest.raises(hafiza.SchemaError, match="format 99"):
        hafiza.Memory(memory.settings.db)
    assert memory.session("s").messages() == [user("x")]


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a database " * 100)
    with pytest.raises(hafiza.StoreError, match=r"notes\.txt.*not a database"):
        hafiza.Memory(path)
    assert path.read_text() == "not a database " * 100


def test_a_url_and_a_path_with_odd_characters_name_the_same_file(tmp_path):
    path = tmp_path / "حافظه #1?.db"
    with hafiza.Memory(path) as by_path, hafiza.Memory(f"sqlite:///{path}") as by_url:
        by_path.session("s").append(user("x"))
        assert by_url.session("s").messages() == [user("x")]


def test_memory_databases_are_separate_and_make_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with hafiza.Memory(":memory:") as one, hafiza.Memory(":memory:") as other:
        one.session("s").append(user("x"))
        assert (one.session("s").messages(), other.session("s").messages()) == ([user("x")], [])
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_raises_and_loses_nothing(memory):
    session = memory.session("s")
    session.append(user("kept"))
    memory.store.database.write(lambda connection: connection.execute("PRAGMA max_page_count=1").fetchall())
    with pytest.raises(hafiza.StoreError, match="full"):
        session.append(user("small"), user("x" * 500_000))
    assert session.messages() == [user("kept")]


def test_a_closed_memory_says_so(memory):
    memory.close()
    with pytest.raises(hafiza.StoreError, match="closed"):
        memory.session("s").messages()


@pytest.mark.parametrize("whom", [{"user": "zqmarker-user"}, {"everything": True}])
def test_erased_text_is_gone_from_the_bytes_on_disk(open_memory, tmp_path, whom):
    memory = open_memory(
        model=lambda messages: f"About {re.findall('zqmarker', str(messages))[:1]}.", budget=300
    )
    tenant = "zqmarker-tenant" if "everything" in whom else "acme"
    erased = memory.session("zqmarker-chat", tenant=tenant, user="zqmarker-user", security="public")
    for number in range(25):
        erased.chat(f"Tell me about zqmarker item {number}", standalone=number % 2 == 0)
        memory.session("other", tenant="kept").append(user("stays " * 40))
    erased.recall("zqmarker")
    if "everything" in whom:
        memory.documents.add("zqmarker.md", "All about zqmarker.", tenant=tenant)
    memory.drain()
    assert erased.summaries()
    erased.chat("Tell me about zqmarker item 0 please", standalone=True)

    def on_disk():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir())

    memory.erase(tenant=tenant, **whom)
    memory.drain()
    assert b"zqmarker" not in on_disk()
    assert b"stays stays" in on_disk()


WRITER = """
import hafiza, itertools, select, sys
memory = hafiza.Memory(sys.argv[1])
for number in itertools.count():
    message = {"role": "user", "content": "y" * (number % 900)}
    memory.session(f"other {number % 50}", user="other").append(message)
    if number == 0:
        print("started", flush=True)
    if select.select([sys.stdin], [], [], 0.002)[0]:
        break
print(number + 1)
"""


def test_copies_that_moving_rows_left_behind_go_too_while_another_process_writes(memory, tmp_path):
    chance, names = random.Random(1), [f"zq{number:03}x" for number in range(40)]
    for _ in range(500):
        name = chance.choice(names)
        text = f"{name} " * chance.choice([3, 30, 150, 900])
        memory.session(f"{name} {chance.randrange(9)}", user=name).append(user(text))
    kept = {one.key: memory.session(one.id, user=one.user).messages() for one in memory.sessions.list()}
    # Another process reads the bytes, since closing the file here would drop SQLite's locks.
    on_disk = ["sh", "-c", 'cat "$0" "$0-wal"', memory.settings.db]
    command = [sys.executable, "-c", WRITER, memory.settings.db]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        for name in names[:30]:
            memory.erase(user=name)
            assert name.encode() not in subprocess.run(on_disk, capture_output=True).stdout
        written = int(writer.communicate()[0])
    assert sum(one.size for one in memory.sessions.list(user="other")) == written
    for key, messages in kept.items():
        assert memory.session(key.id, user=key.user).messages() == (
            messages if key.user in names[30:] else []
        )
    with closing(sqlite3.connect(memory.settings.db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_erasure_waits_for_an_open_backup_without_holding_up_writers(memory):
    memory.session("s", user="sara").append(user("private"))
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(memory.settings.db)) as backup:
        backup.executescript("BEGIN; SELECT * FROM hafiza_messages")
        erasure = pool.submit(memory.erase, user="sara")
        while memory.sessions.list(user="sara"):
            time.sleep(0.005)
        for number in range(10):
            memory.session("other").append(user(str(number)))
            time.sleep(0.01)
        assert not erasure.done()
    erasure.result()


@pytest.mark.parametrize("size", [300, 1100, 5000])
def test_a_message_takes_little_more_than_its_size(memory, size):
    [(pages,)] = memory.store.database.write(lambda tx: tx.execute("PRAGMA page_count").fetchall())
    for number in range(20):
        memory.session(str(number)).append(*[user("x" * size)] * 200)
    memory.close()
    assert Path(memory.settings.db).stat().st_size - pages * 4096 < 1.6 * 4000 * size


def test_a_sqlite_without_returning_or_memdb_works(open_memory, model, monkeypatch):
    monkeypatch.setattr(sqlite, "_HAS_RETURNING", False)
    monkeypatch.setattr(sqlite, "_HAS_MEMDB", False)
    memory = open_memory(db=":memory:", model=model)
    memory.documents.add("fees.md", "There are no fees.")
    for name in ("a", "a", "b"):
        memory.session(name, user="sara").chat("What are your fees?")
    assert [(one.id, one.last_seq) for one in memory.sessions.list()] == [("b", 2), ("a", 4)]


def test_an_older_sqlite_is_refused_by_its_version(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(hafiza.Unsupported, match=r"SQLite 3\.34 or later"):
        hafiza.Memory(":memory:")
