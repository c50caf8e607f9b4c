"""Finding passages. Each shelf has an index of its own, so what a caller cannot see is never ranked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hafiza.core.background import log
from hafiza.errors import ModelError
from hafiza.search.index import Index, Packed, pack, unpack
from hafiza.search.indexer import Indexer, Query, packed
from hafiza.search.pool import Followed, Key, Pool
from hafiza.search.ranking import Match, best
from hafiza.stores.protocols.documents import DocumentSet, DocumentStore, Passage

_FACTS = np.dtype([("ordinal", "<i8"), ("place", "<i4"), ("continues", "?")])
_EMBEDDED_AT_ONCE = 256
# The rest of the weight of words goes to the passage's whole paragraph.
_OWN_WORDS = 0.15
_MEANING = 0.57
# Words rank well, but are a poor sign that anything is relevant: any short question shares some.
# Nearly all of them together are sign enough, though, as a part number or an error code is.
_WORDS_IN_BEARING, _WORDS_ALONE = 0.27, 0.35
_OF_BEST = 0.6


def indexed(pieces: Sequence[Passage], indexer: Indexer, dimension: int) -> Packed:
    """A whole document. Its name and headings count among the words of each passage."""
    vectors = np.concatenate(
        [
            indexer.vectors([piece.text for piece in pieces[start : start + _EMBEDDED_AT_ONCE]], dimension)
            for start in range(0, len(pieces), _EMBEDDED_AT_ONCE)
        ]
    )
    facts = np.array([(0, place, piece.continues) for place, piece in enumerate(pieces)], _FACTS)
    return packed([f"{p.document}\n{p.heading}\n{p.text}" for p in pieces], vectors, facts)


class DocumentSearch:
    def __init__(self, store: DocumentStore, indexer: Indexer, pool: Pool) -> None:
        self._store = store
        self._indexer = indexer
        self._pool = pool

    def best(
        self, tenant: str, shelves: Sequence[DocumentSet], query: Query, k: int, *, relevant: bool = False
    ) -> list[Passage]:
        """Best first. With `relevant`, only passages that bear on the question."""
        indexes = [
            self._pool.update(
                Key(tenant, None, "shelf", shelf.uid), partial(self._follow, shelf, query.dimension)
            ).index
            for shelf in shelves
        ]
        live = np.concatenate([index.live for index in indexes])
        if not live.any():
            return []
        match = Match(query, indexes, live)
        paragraphs = np.cumsum(~match.visible([index.facts["continues"] for index in indexes])) - 1
        words = _OWN_WORDS * match.words() + (1 - _OWN_WORDS) * match.words(paragraphs)
        scores = (1 - _MEANING) * words + _MEANING * match.similarity
        top = best(scores, k)
        if relevant:
            bearing = np.maximum(
                match.similarity[top] + _WORDS_IN_BEARING * words[top], words[top] - _WORDS_ALONE
            )
            top = top[(bearing >= _least_bearing(match.size)) & (scores[top] >= _OF_BEST * scores[top[0]])]
        rows = top if match.size == len(live) else np.flatnonzero(live)[top]
        return list(self._read(shelves, indexes, rows.tolist(), scores[top].tolist()))

    def _read(
        self, shelves: Sequence[DocumentSet], indexes: Sequence[Index], rows: list[int], scores: list[float]
    ) -> Iterator[Passage]:
        """The text comes from the store, so a passage that has just been deleted is not given out."""
        for row, score in zip(rows, scores, strict=True):
            which = 0
            while row >= len(indexes[which].facts):
                row, which = row - len(indexes[which].facts), which + 1
            ordinal, place, _ = indexes[which].facts[row].item()
            for passage in self._store.passages(shelves[which].uid, ordinal, place, place + 1):
                yield replace(passage, score=score)

    def _follow(self, shelf: DocumentSet, dimension: int, known: Followed | None) -> Followed:
        if known is None or not known.index.serves(dimension):
            known = Followed(Index.empty(dimension, _FACTS), 0, shelf.removed)
        index = known.index
        if shelf.removed > known.removed:
            index = index.without(~np.isin(index.facts["ordinal"], self._store.ordinals(shelf.uid)))
        if shelf.added > known.through:
            added = dict(self._added(shelf, known.through, dimension))
            index = index.extended(list(added.values()))
            # A document is packed before the store gives it an ordinal.
            sizes = [len(item.facts) // _FACTS.itemsize for item in added.values()]
            index.facts["ordinal"][len(known.index.facts) :] = np.repeat(list(added), sizes)
        return Followed(index, max(shelf.added, known.through), max(shelf.removed, known.removed))

    def _added(self, shelf: DocumentSet, after: int, dimension: int) -> Iterator[tuple[int, Packed]]:
        """A document that was indexed with another embedder is embedded again."""
        identity = self._indexer.identity
        for ordinal, body in self._store.read_index(shelf.uid, identity, after, shelf.added):
            if body and dimension in (0, (stored := unpack(body)).dimension):
                yield ordinal, stored
            elif pieces := self._store.passages(shelf.uid, ordinal):
                try:
                    fresh = indexed(pieces, self._indexer, dimension)
                except ModelError as error:
                    log.warning("some documents are searched by words alone: %s", error)
                    fresh = indexed(pieces, self._indexer, dimension := 0)
                if dimension:
                    self._store.save_index(shelf.uid, ordinal, identity, pack(fresh))
                yield ordinal, fresh


def _least_bearing(passages: int) -> float:
    """The more passages there are, the nearer the best of them comes to a question by chance."""
    return min(0.225 + 0.031 * math.log(passages), 0.46)
