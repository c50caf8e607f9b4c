"""Beside SQLite, a large index is saved, and a restart reads only the rows that came after."""

import shutil
import threading

import numpy as np
import pytest

import hafiza
from hafiza.core.int8 import quantised
from hafiza.embedding.embedders import open_embedder
from hafiza.stores import vectors
from hafiza.stores.sql import sqlite_neighbours
from hafiza.stores.vectors_files import IndexFiles
from tests import fakes

SCOPE = hafiza.Scope(tenant="acme", model="m", security="public")
SECRET = "Where is the nearest quokka sanctuary?"


def nearest(memory, question):
    found = memory.cache.explain(f"{question} hm", SCOPE).candidates
    for thread in threading.enumerate():
        if thread.name == "hafiza-save-index":
            thread.join()
    return found[0].question if found else None


def store(memory, *questions, user="omar"):
    for question in questions:
        memory.cache.store(question, "See the help page.", SCOPE, user=user)


@pytest.fixture
def added(monkeypatch):
    """The keys that indexes have been given from the database's rows."""
    keys, add = [], vectors.VectorIndex.add
    monkeypatch.setattr(vectors, "_SCANNED_WHOLE", 30)
    monkeypatch.setattr(sqlite_neighbours, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(
        vectors.VectorIndex, "add", lambda i, new, rows: keys.extend(new) or add(i, new, rows)
    )
    return keys


@pytest.fixture
def saved(open_memory, added, tmp_path):
    memory = open_memory()
    store(memory, SECRET, user="sara")
    store(memory, *(f"What is plan {number}?" for number in range(40)))
    assert nearest(memory, SECRET) == SECRET
    added.clear()
    return memory, lambda: b"".join(file.read_bytes() for file in (tmp_path / "hafiza.db-vectors").iterdir())


def test_a_restart_reads_only_the_entries_that_came_after_the_save(saved, open_memory, added):
    store(saved[0], "How do zebras sleep?")
    restarted = open_memory()
    assert nearest(restarted, SECRET) == SECRET
    assert nearest(restarted, "How do zebras sleep?") == "How do zebras sleep?"
    assert len(set(added)) == 1


def test_an_erased_users_vector_leaves_the_files_and_is_not_saved_again(saved, open_memory):
    running, content = saved
    code = quantised(open_embedder(fakes.embed).embed([SECRET]))[0].tobytes()
    assert code in content()
    open_memory().erase(tenant="acme", user="sara")
    assert content() == b""
    nearest(running, "What is plan 7?")
    assert content() and code not in content()
    assert nearest(open_memory(), SECRET) != SECRET


def test_a_save_that_an_erasure_overtakes_leaves_no_file(tmp_path):
    files = IndexFiles(tmp_path / "a.db")
    files.draft(files.path("acme", "space", 4))(lambda file: files.erase("acme"))
    assert list((tmp_path / "a.db-vectors").iterdir()) == []


def test_a_saved_entry_that_was_withdrawn_is_not_served(saved, open_memory):
    saved[0].cache.invalidate(tenant="acme", user="sara")
    assert nearest(open_memory(), SECRET) != SECRET


def test_a_damaged_file_is_built_again(saved, open_memory, tmp_path):
    (file,) = (tmp_path / "hafiza.db-vectors").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    assert nearest(open_memory(), SECRET) == SECRET
    assert len(file.read_bytes()) == len(whole)


def test_the_index_of_another_database_is_not_used(saved, open_memory, tmp_path):
    other = open_memory(db=tmp_path / "other.db")
    store(other, *(f"Who owns shop {number}?" for number in range(45)))
    shutil.copytree(tmp_path / "hafiza.db-vectors", tmp_path / "other.db-vectors", dirs_exist_ok=True)
    assert nearest(open_memory(db=tmp_path / "other.db"), "Who owns shop 17?") == "Who owns shop 17?"


def test_a_loaded_index_finds_what_the_saved_one_did_and_goes_on_changing(added, tmp_path):
    rows = np.random.default_rng(0).standard_normal((400, 32), np.float32)
    index = vectors.VectorIndex(32)
    index.add(range(300), rows[:300])
    with (tmp_path / "index").open("w+b") as file:
        index.save(file, np.arange(1, 300))
        file.seek(0)
        loaded = vectors.VectorIndex.load(file)
    loaded.add(range(300, 400), rows[300:])
    loaded.remove([2])
    assert [key for key in range(400) if loaded.search(rows[key], 1)[0][0] != key] == [0, 2]
