"""Finding passages. Each set of documents has its own index, so what a caller cannot see is never ranked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hafiza.core.background import Background
from hafiza.search.document_indexes import DocumentIndexes
from hafiza.search.index import Floats, Index, Rows
from hafiza.search.indexer import Indexer, SearchQuery
from hafiza.search.pool import Pool
from hafiza.search.ranking import Match, best
from hafiza.stores.protocols.documents import DocumentSet, DocumentStore, Passage

# The rest of the weight of words goes to the passage's whole paragraph.
_OWN_WORDS = 0.15
_MEANING = 0.57
# Words rank well, but are a poor sign that anything is relevant: any short question shares some.
# Nearly all of them together are sign enough, though, as a part number or an error code is.
_WORDS_IN_BEARING, _WORDS_ALONE = 0.59, 0.2
_USUAL_TERMS, _MOST_TERMS = 5, 8
# What stands in for the words that two languages do not share, and for a vector that is not there yet.
_OTHER_LANGUAGE, _UNKNOWN_MEANING = 0.203, 0.2
_OF_BEST = 0.5


class DocumentSearch:
    def __init__(self, store: DocumentStore, indexer: Indexer, pool: Pool, background: Background) -> None:
        self._store = store
        self._indexes = DocumentIndexes(store, indexer, pool, background)

    def best(
        self, tenant: str, sets: Sequence[DocumentSet], query: SearchQuery, k: int, *, relevant: bool = False
    ) -> list[Passage]:
        """Best first. With `relevant`, only passages that bear on the question.

        The best of those then comes with the text on either side of it in its paragraph.
        """
        indexes = [self._indexes.current(tenant, one, query.dimension) for one in sets]
        live = np.concatenate([index.live for index in indexes])
        if not live.any():
            return []
        match = Match(query, indexes, live)
        if query.dimension and not match.has_vector.all():
            self._indexes.embed_later(tenant, sets)
        paragraphs = np.cumsum(~match.visible([index.facts["continues"] for index in indexes])) - 1
        words = _OWN_WORDS * match.words() + (1 - _OWN_WORDS) * match.words(paragraphs)
        scores = (1 - _MEANING) * words + _MEANING * match.similarity
        top = best(scores, k)
        spans = [(row, row + 1) for row in top.tolist()]
        if relevant:
            languages = match.visible([index.facts["language"] for index in indexes])[top]
            bears = _bearing(match, top, languages, words[top]) >= _least_bearing(match.size)
            highest = scores[top[0]]
            top = top[bears & (scores[top] >= min(highest, _OF_BEST * highest))]
            if not len(top):
                return []
            around = np.arange(max(top[0] - 1, 0), min(top[0] + 2, match.size))
            around = around[paragraphs[around] == paragraphs[top[0]]]
            top = np.concatenate([top[:1], top[~np.isin(top, around)]])
            spans = [(int(around[0]), int(around[-1]) + 1), *((row, row + 1) for row in top[1:].tolist())]
        rows = match.rows(np.array([start for start, _ in spans])).tolist()
        return [
            replace(passage, score=score)
            for row, (start, stop), score in zip(rows, spans, scores[top].tolist(), strict=True)
            for passage in self._read(sets, indexes, row, stop - start)
        ]

    def _read(
        self, sets: Sequence[DocumentSet], indexes: Sequence[Index], row: int, count: int
    ) -> Iterator[Passage]:
        """The text comes from the store, so a passage that has just been deleted is not given out."""
        which = 0
        while row >= len(indexes[which].facts):
            row, which = row - len(indexes[which].facts), which + 1
        ordinal, place, *_ = indexes[which].facts[row].item()
        if pieces := self._store.passages(sets[which].uid, ordinal, place, place + count):
            yield replace(pieces[0], text="\n".join(piece.text for piece in pieces))


def _bearing(match: Match, rows: Rows, languages: Rows, words: Floats) -> Floats:
    query, meaning = match.query, np.full(len(rows), _UNKNOWN_MEANING, np.float32)
    if query.calibration:
        known = query.calibration.affinity(query.vector, query.language, match.vectors(rows), languages)
        known += _OTHER_LANGUAGE * (languages != query.language)
        meaning = np.where(match.has_vector[rows], known, meaning)
    # The same share of a longer question's words is less likely to be chance. Each word gives two terms.
    weight = _WORDS_IN_BEARING * math.sqrt(min(len(query.terms) / 2, _MOST_TERMS) / _USUAL_TERMS)
    return np.asarray(np.maximum(meaning + weight * words, words - _WORDS_ALONE), np.float32)


def _least_bearing(passages: int) -> float:
    """The more passages there are, the nearer the best of them comes to a question by chance."""
    return min(0.373 + 0.031 * math.log(passages), 0.61)
