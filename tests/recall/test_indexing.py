import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hafiza.context.recall import following
from tests import fakes
from tests.fakes import user
from tests.recall.chatter import Embedder, chatter, recalled

FACT = user("My budget is 4,500 euros.")


@pytest.fixture
def embedder():
    return Embedder()


def test_a_message_is_embedded_once_and_never_by_appending(open_memory, store_settings, embedder):
    first = open_memory(**store_settings, embedder=embedder)
    first.session("s").append(FACT, *chatter(5))
    first.drain()
    assert embedder.texts == []
    assert FACT in first.session("s").recall("budget")
    assert FACT in open_memory(**store_settings, embedder=embedder).session("s").recall("budget")
    assert embedder.texts.count(FACT["content"]) == 1


def backlog(memory, **options):
    """More than a question waits for, in many sessions."""
    for number in range(40):
        memory.session(f"old{number}", user="sara", **options).append(user(f"Note {number}."), *chatter(5))
    memory.session("last", user="sara", **options).append(FACT)
    return memory.session("new", user="sara", recall="user")


def test_a_backlog_is_searched_by_words_while_the_background_embeds_it(open_memory, store_settings):
    asked, embedded = threading.Event(), []

    def slow(texts):
        if threading.current_thread() is not threading.main_thread():
            asked.wait()
        embedded.extend(texts)
        return fakes.embed(texts)

    session = backlog(memory := open_memory(**store_settings, embedder=slow))
    try:
        assert "4,500" in recalled(session.context("What was my budget?"))
        assert FACT["content"] not in embedded
    finally:
        asked.set()
    memory.drain()
    assert session.recall("mybudgetis4,500euros", 14) == [FACT]
    again = open_memory(**store_settings, embedder=slow).session("new", user="sara", recall="user")
    assert again.recall("mybudgetis4,500euros", 14) == [FACT] and embedded.count(FACT["content"]) == 1


def test_indexing_that_was_cut_off_goes_on_where_it_stopped(open_memory, embedder):
    def dies(texts):
        if "Note 39." in texts:
            raise ConnectionError("the embedder is away")
        return fakes.embed(texts)

    backlog(first := open_memory(embedder=dies)).recall("budget")
    first.close()
    second = open_memory(embedder=embedder)
    assert FACT in second.session("new", user="sara", recall="user").recall("budget")
    second.drain()
    assert "Note 39." in embedder.texts and "Note 0." not in embedder.texts


def test_what_there_is_no_time_to_read_is_read_in_the_background(memory, monkeypatch):
    monkeypatch.setattr(following, "_FIRST_SECONDS", 0)
    session = backlog(memory)
    assert user("Note 3.") not in session.recall("Note 3")
    memory.drain()
    assert user("Note 3.") in session.recall("Note 3")


def test_an_erased_user_is_sent_to_the_embedder_no_more(open_memory):
    erased, later = threading.Event(), []

    def erasing(texts):
        if erased.is_set():
            later.extend(texts)
        elif "Note 0." in texts:
            memory.erase(user="sara")
            erased.set()
        return fakes.embed(texts)

    backlog(memory := open_memory(embedder=erasing)).recall("budget")
    memory.drain()
    assert erased.is_set() and later == [] and memory._services.pool.nbytes == 0


def test_a_growing_session_is_indexed_before_a_turn_needs_it(open_memory, embedder):
    memory = open_memory(embedder=embedder, budget=1000)
    memory.session("s").append(*chatter(50), FACT)
    assert recalled(memory.session("s").context("budget")) == ""
    memory.drain()
    assert FACT["content"] in embedder.texts


def test_what_another_process_removes_is_not_recalled(open_memory, store_settings):
    ours, theirs = (open_memory(**store_settings).session("s", user="sara") for _ in range(2))
    theirs.append(*chatter(4), FACT)
    assert ours.recall("budget", 14) == [FACT]
    theirs.remove_last_turn()
    theirs.append(lower := user("The budget is much lower."))
    assert ours.recall("My budget is 4,500 euros.", 14) == [lower]
    theirs.delete()
    assert ours.recall("budget") == []
    theirs.append(fresh := user("No budget yet."))
    assert ours.recall("budget") == [fresh]


def test_an_expired_session_is_not_recalled_from_another(memory, monkeypatch):
    memory.session("old", user="sara", ttl=100).append(FACT)
    session = memory.session("new", user="sara", recall="user")
    assert session.recall("budget") == [FACT]
    later = time.time() + 101
    monkeypatch.setattr(time, "time", lambda: later)
    assert session.recall("budget") == []


@pytest.mark.parametrize("indexed_before", [False, True])
def test_chat_goes_on_by_words_while_the_embedder_fails(open_memory, embedder, model, indexed_before):
    memory = open_memory(embedder=embedder, model=model, budget=400)
    memory.documents.add("limits.md", "A budget can be raised once a year.")
    session = memory.session("s")
    session.append(*chatter(4))
    if indexed_before:
        session.recall("soup")
    embedder.broken = True
    session.append(FACT, *chatter(60))
    assert session.chat("What was my budget?").sources == ["limits.md"]
    assert "4,500" in str(model.prompts[-1])
    memory.drain()
    embedder.broken = False
    session.recall("soup")
    memory.drain()
    assert FACT["content"] in embedder.texts


@pytest.mark.parametrize("name", ["fake", "other"])
def test_another_embedder_indexes_afresh_and_overwrites_nothing(open_memory, embedder, name):
    memory = open_memory()
    memory.session("s").append(FACT, *chatter(5))
    memory.session("s").recall("budget")
    narrower = open_memory(embedder=lambda texts: fakes.embed(texts)[:, :48], embedder_id=name)
    assert narrower.session("s").recall("budget", 14) == [FACT]
    assert FACT in open_memory(embedder=embedder).session("s").recall("budget")
    assert FACT["content"] not in embedder.texts


def test_threads_that_append_and_recall_at_once_each_find_their_own(open_memory, embedder):
    session = open_memory(embedder=embedder).session("s")

    def work(number):
        session.append(message := user(f"Ticket {1000 + number} is open."))
        return message in session.recall(str(1000 + number), 40)

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(work, range(30)))
    assert sum(text.startswith("Ticket") for text in embedder.texts) == 30
