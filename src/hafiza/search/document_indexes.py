"""Keeping the index of each set of documents in step with the store, whichever process writes that.

Each embedder has stored indexes of its own. A document that has none is searched by words, and is embedded
in the background.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from hafiza.core.background import Background, log
from hafiza.core.forks import PerProcess
from hafiza.embedding.calibration import language_of
from hafiza.errors import ModelError
from hafiza.search.chunking import chunks
from hafiza.search.index import Floats, Index, Packed, pack, unpacked
from hafiza.search.indexer import Indexer, packed
from hafiza.search.pool import Followed, Key, Pool
from hafiza.stores.protocols.documents import DocumentSet, DocumentStore, Passage

_FACTS = np.dtype([("ordinal", "<i8"), ("place", "<i4"), ("continues", "?"), ("language", "u1")])
_EMBEDDED_AT_ONCE = 32


def indexed(pieces: Sequence[Passage], indexer: Indexer) -> Packed:
    """A whole document, embedded now."""
    starts = range(0, len(pieces), _EMBEDDED_AT_ONCE)
    batches = [_vectors(pieces[start : start + _EMBEDDED_AT_ONCE], indexer) for start in starts]
    return _packed(pieces, np.concatenate(batches))


def _vectors(pieces: Sequence[Passage], indexer: Indexer) -> Floats:
    """A table's row stays whole even if it is long, and an endpoint may refuse more than it can read."""
    fits = indexer.embedder.fits
    texts = [p.text if fits(p.text) else p.text[: next(chunks(p.text, fits)).end] for p in pieces]
    return indexer.embedder.embed_passages(texts)


def _packed(pieces: Sequence[Passage], vectors: Floats) -> Packed:
    """A document's name and headings count among the words of each passage."""
    facts = [(0, place, piece.continues, language_of(piece.text)) for place, piece in enumerate(pieces)]
    return packed([f"{p.document}\n{p.heading}\n{p.text}" for p in pieces], vectors, np.array(facts, _FACTS))


class DocumentIndexes:
    def __init__(self, store: DocumentStore, indexer: Indexer, pool: Pool, background: Background) -> None:
        self._store = store
        self._indexer = indexer
        self._pool = pool
        self._background = background
        self._unembedded: PerProcess[set[Key]] = PerProcess(set)

    def current(self, tenant: str, documents: DocumentSet, dimension: int) -> Index:
        """It never calls the embedder."""
        return self._pool.update(_key(tenant, documents), partial(self._follow, documents, dimension)).index

    def embed_later(self, tenant: str, sets: Sequence[DocumentSet]) -> None:
        self._unembedded.get().update(_key(tenant, documents) for documents in sets)
        self._background.submit("embed documents", self._embed_all)

    def _follow(self, documents: DocumentSet, dimension: int, known: Followed | None) -> Followed:
        if known is None or not known.index.serves(dimension):
            known = Followed(Index.empty(dimension, _FACTS), 0, documents.removed)
        index = known.index
        if documents.removed > known.removed:
            index = index.without(~np.isin(index.facts["ordinal"], self._store.ordinals(documents.uid)))
        if documents.added > known.through:
            added: dict[int, Packed] = {}
            for ordinal, item in self._stored(documents.uid, known.through, documents.added):
                if item:
                    added[ordinal] = item
                elif pieces := self._store.passages(documents.uid, ordinal):
                    added[ordinal] = _packed(pieces, np.empty((len(pieces), 0), np.float32))
            # Missing vectors are filled in where they belong, so the index need not be built again for them.
            index = replace(index.extended(list(added.values())), retry_at=math.inf)
            # A document is packed before the store gives it an ordinal.
            sizes = [len(item.facts) // _FACTS.itemsize for item in added.values()]
            index.facts["ordinal"][len(known.index.facts) :] = np.repeat(list(added), sizes)
        return Followed(index, max(documents.added, known.through), max(documents.removed, known.removed))

    def _stored(self, uid: int, after: int, through: int) -> list[tuple[int, Packed | None]]:
        rows = self._store.read_index(uid, self._indexer.identity, after, through)
        return [(ordinal, unpacked(body) if body else None) for ordinal, body in rows]

    def _embed_all(self) -> None:
        waiting = self._unembedded.get()
        while waiting:
            if not (known := self._pool.get(key := waiting.pop())):
                continue
            index = known.index
            for ordinal in np.unique(index.facts["ordinal"][index.live & ~index.has_vector]).tolist():
                try:
                    self._embed(key, ordinal, index.dimension)
                except ModelError as error:  # the next search asks again
                    log.warning("a document is searched by words alone: %s", error)
                if self._background.closed or self._indexer.embedder.problem():
                    return

    def _embed(self, key: Key, ordinal: int, dimension: int) -> None:
        item = dict(self._stored(key.uid, ordinal - 1, ordinal)).get(ordinal)  # another process may be ahead
        if not item or item.dimension != dimension:
            if not (item := self._embedded(key.uid, ordinal)):
                return
            if self._indexer.embedder.is_named:
                self._store.save_index(key.tenant, key.uid, ordinal, self._indexer.identity, pack(item))
        with self._pool.holding(key) as known:
            if known and known.index.dimension == item.dimension:
                ordinals = known.index.facts["ordinal"]
                if (row := bisect_left(ordinals, ordinal)) < len(ordinals) and ordinals[row] == ordinal:
                    known.index.fill(row, item)

    def _embedded(self, uid: int, ordinal: int) -> Packed | None:
        """Each batch is read just before it is sent, so a document that is deleted is sent no further."""
        batches = []
        for start in count(0, _EMBEDDED_AT_ONCE):
            if self._background.closed:
                return None
            if not (pieces := self._store.passages(uid, ordinal, start, start + _EMBEDDED_AT_ONCE)):
                break
            batches.append(_vectors(pieces, self._indexer))
        pieces = self._store.passages(uid, ordinal)
        return _packed(pieces, np.concatenate(batches)) if pieces else None


def _key(tenant: str, documents: DocumentSet) -> Key:
    return Key(tenant, None, "documents", documents.uid)
