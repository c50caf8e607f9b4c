"""Documents outlast their embedder."""

import threading

import numpy as np
import pytest

import hafiza
from hafiza.search import index
from hafiza.stores.blobs import BlobFormat
from tests import fakes

RESET, CARDS = "The reset link lasts one hour.", "Cards arrive within a week."


class Thesaurus:
    """It finds "plastic" to mean cards, which no search by words can."""

    def __init__(self, identity="thesaurus"):
        self.identity, self.passages = identity, []
        self.entered, self.released = threading.Event(), threading.Event()
        self.released.set()

    def embed(self, texts):
        return np.tile(fakes.embed([text.replace("plastic", CARDS) for text in texts]), 2)

    def embed_passages(self, texts):
        if {RESET, CARDS} & set(texts) or "Line" in texts[0]:
            self.passages += texts
            self.entered.set()
            assert self.released.wait(10)
        return self.embed(texts)


@pytest.fixture
def filled(open_memory):
    def open_(embedder, **settings):
        documents = open_memory(**settings).documents
        documents.add("reset", RESET)
        documents.add("cards", CARDS)
        return open_memory(**settings, embedder=embedder, embedder_id=None)

    return open_


def first(memory, question):
    return memory.documents.search(question, k=1)[0].document


def test_search_and_turns_go_by_words_until_a_new_embedder_has_caught_up(filled, sql_settings):
    embedder = Thesaurus()
    embedder.released.clear()
    memory = filled(embedder, **sql_settings)
    assert first(memory, "When do cards arrive?") == "cards"
    assert embedder.entered.wait(10)
    assert memory.session("s").context("How long does the reset link last?").sources == ["reset"]
    assert memory.documents.search("plastic")[0].score == 0
    embedder.released.set()
    memory.drain()
    assert first(memory, "plastic") == "cards"
    assert embedder.passages == [RESET, CARDS]


def test_two_embedders_keep_their_own_vectors(filled, open_memory, sql_settings):
    filled(Thesaurus(), **sql_settings)
    for name, embeds in (("a", True), ("b", True), ("a", False), ("b", False)):
        memory = open_memory(**sql_settings, embedder=(embedder := Thesaurus(name)), embedder_id=None)
        first(memory, "reset")
        memory.drain()
        assert (first(memory, "plastic"), bool(embedder.passages)) == ("cards", embeds)


def test_a_function_without_a_name_catches_up_too(filled):
    memory = filled(Thesaurus().embed)
    first(memory, "reset")
    memory.drain()
    assert first(memory, "plastic") == "cards"


def test_an_index_of_another_format_is_made_again(filled, open_memory, monkeypatch):
    memory = filled(Thesaurus())
    first(memory, "reset")
    memory.drain()
    monkeypatch.setattr(index, "FORMAT", BlobFormat(99))
    memory = open_memory(embedder=(embedder := Thesaurus()), embedder_id=None)
    assert first(memory, "cards") == "cards"
    memory.drain()
    assert embedder.passages == [RESET, CARDS]


def test_a_document_that_the_embedder_refuses_does_not_hold_up_the_others(filled):
    class Choosy(Thesaurus):
        def embed_passages(self, texts):
            if RESET in texts:
                raise hafiza.ModelError("refused")
            return self.embed(texts)

    memory = filled(Choosy())
    first(memory, "reset")
    memory.drain()
    assert memory.documents.search("plastic", k=2)[0].score > 0.3


def test_a_document_that_is_deleted_is_sent_to_the_embedder_no_further(open_memory):
    open_memory().documents.add("long", "".join(f"# Line {number}\nText.\n" for number in range(100)))
    embedder = Thesaurus()
    embedder.released.clear()
    memory = open_memory(embedder=embedder, embedder_id=None)
    first(memory, "line")
    assert embedder.entered.wait(10)
    memory.documents.delete("long")
    embedder.released.set()
    memory.drain()
    assert len(embedder.passages) == 32
