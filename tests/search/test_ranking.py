import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hafiza.embedding.embedders import open_embedder
from hafiza.search import pool
from hafiza.search.index import Index
from hafiza.search.indexer import Indexer, packed
from hafiza.search.ranking import Match
from tests import fakes

FACTS = np.dtype([("number", "<i4")])
indexer = Indexer(open_embedder(fakes.embed))
texts = st.lists(st.sampled_from(["red", "green", "blue", "cat", "dog", "the"]), min_size=1, max_size=6).map(
    " ".join
)


def built(*batches, by=indexer):
    index = Index.empty(by.dimension, FACTS)
    for batch in filter(None, batches):
        index = index.extended([packed(batch, by.vectors(batch, by.dimension), np.zeros(len(batch), FACTS))])
    return index


def scores(question, indexes, visible):
    match = Match(indexer.query(question), indexes, np.array(visible))
    return np.array([match.words(), match.words(np.arange(match.size) // 2), match.similarity])


@given(st.lists(st.lists(texts, min_size=1, max_size=12), min_size=1, max_size=6), texts)
def test_scores_do_not_depend_on_how_the_index_grew(batches, question):
    rows = [text for batch in batches for text in batch]
    visible = [True] * len(rows)
    whole, grown = built(rows), built(*batches)
    assert scores(question, [grown], visible) == pytest.approx(scores(question, [whole], visible), abs=1e-5)
    apart = scores(question, list(map(built, batches)), visible)
    assert apart == pytest.approx(scores(question, [whole], visible), abs=1e-5)
    assert [n for part in grown.segments for n in part.novelty] == list(whole.segments[0].novelty)


@given(st.lists(st.tuples(texts, st.booleans()), max_size=20), texts)
def test_hidden_rows_sway_no_score(rows, question):
    rows = [("cat", True), *rows]
    seen = [text for text, visible in rows if visible]
    filtered = scores(question, [built([text for text, _ in rows])], [visible for _, visible in rows])
    assert filtered == pytest.approx(scores(question, [built(seen)], [True] * len(seen)), abs=1e-5)


def test_a_rare_word_outweighs_a_common_one():
    rows = ["red cat", "blue dog", *["red dog"] * 20]
    assert scores("red blue", [built(rows)], [True] * len(rows))[0].argmax() == 1


def test_similarity_is_the_same_for_an_embedder_that_finds_everything_alike():
    def crowded(batch):
        rows = indexer.embedder.embed(batch)
        return np.hstack([rows, np.full((len(rows), 96), 0.15)])

    rows, other = ["the red cat sleeps", "invoices are due monthly"], Indexer(open_embedder(crowded))
    plain = scores("a red cat", [built(rows)], [True, True])[2]
    squeezed = Match(other.query("a red cat"), [built(rows, by=other)], np.ones(2, bool)).similarity
    assert squeezed == pytest.approx(plain, abs=0.03)


def test_the_pool_drops_the_least_recently_used_past_its_bound(monkeypatch):
    monkeypatch.setattr(pool, "MOST_BYTES", 20_000)
    kept, followed = pool.Pool(), pool.Followed(built(["red cat"]))
    keys = [pool.Key(f"tenant {number}", None, "session", number) for number in range(50)]
    for key in keys:
        kept.update(key, lambda _: followed)
        kept.get(keys[0])
    assert 0 < kept.nbytes <= 20_000
    assert [bool(kept.get(keys[number])) for number in (0, 1, 49)] == [True, False, True]


def test_an_index_that_was_being_made_during_an_erasure_is_not_kept():
    kept, key = pool.Pool(), pool.Key("acme", "sara", "session", 1)

    def follow(_):
        kept.erase("acme", "sara")
        return pool.Followed(built(["red cat"]))

    kept.update(key, follow)
    assert (kept.get(key), kept.nbytes) == (None, 0)
