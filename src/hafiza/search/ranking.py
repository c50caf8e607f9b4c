"""How well each piece matches a question, by meaning and by words. Recall and documents both rank by it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hafiza.core.int8 import dots, quantised
from hafiza.search.index import COUNT_MASK, ROW_MASK, ROW_SHIFT, Floats, Index, Rows, bounds
from hafiza.search.indexer import SearchQuery

_FAINT = 0.15
_SATURATION, _LENGTH_WEIGHT = 0.9, 0.6
# Among a few texts, a word that they all have is not thereby a common word.
_IMAGINED_TEXTS = 20


class Match:
    """Every array has one value for each visible row of the indexes, in order. No other row sways a score."""

    def __init__(self, query: SearchQuery, indexes: Sequence[Index], visible: NDArray[np.bool_]) -> None:
        self.query = query
        self._segments = [segment for index in indexes for segment in index.segments]
        self._visible = visible
        self._lengths = self.visible([segment.lengths for segment in self._segments])
        self.size = len(self._lengths)
        self._scales = self.visible([segment.scales for segment in self._segments]).copy()
        self.has_vector = self._scales > 0
        self._similarity: Floats | None = None
        self._term, self._row, self._count = self._postings()
        if self.size < len(visible):
            kept = visible[self._row]
            self._term, self._count = self._term[kept], self._count[kept]
            self._row = (np.cumsum(visible) - 1)[self._row[kept]]

    def visible(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return chosen(parts, self._visible)

    @property
    def novelty(self) -> NDArray[np.uint16]:
        return self.visible([segment.novelty for segment in self._segments])

    @property
    def similarity(self) -> Floats:
        """`Calibration.relevance`, whatever the embedder. A piece without a vector has the mean."""
        if self._similarity is None:  # not a cached_property, whose lock a fork could copy
            self._similarity = self._relevance()
        return self._similarity

    def _relevance(self) -> Floats:
        calibration = self.query.calibration
        if not (calibration and self.has_vector.any()):
            return np.zeros(self.size, np.float32)
        code, scale = quantised(self.query.vector[None])
        cosines = self.visible([dots(code, segment.codes)[0] for segment in self._segments])
        cosines = cosines * self._scales * scale
        if not self.has_vector.all():
            cosines[~self.has_vector] = cosines[self.has_vector].mean()
        return np.asarray(calibration.relevance(cosines), np.float32)

    def rows(self, places: Rows) -> Rows:
        """Where visible rows are among all the rows of the indexes."""
        return places if self.size == len(self._visible) else np.flatnonzero(self._visible)[places]

    def vectors(self, places: Rows) -> Floats:
        """Of a few visible rows."""
        ends = np.cumsum([len(segment.scales) for segment in self._segments])
        rows = self.rows(places)
        homes = ends.searchsorted(rows, "right")
        codes = [self._segments[home].codes[row - ends[home]] for home, row in zip(homes, rows, strict=True)]
        return np.asarray(np.array(codes) * self._scales[places, None], np.float32)

    def words(self, groups: Rows | None = None) -> Floats:
        """BM25, as a share of the weight of all the question's terms: about 1 for a piece that has them all.

        `groups` numbers runs of rows from 0. Each run is scored as one text.
        """
        term, row, count, lengths = self._term, self._row, self._count, self._lengths
        if not len(row):
            return np.zeros(self.size, np.float32)
        if groups is not None:
            row, lengths = groups[row], np.bincount(groups, lengths)
            firsts = np.flatnonzero(starts(term, row))
            term, row, count = term[firsts], row[firsts], np.add.reduceat(count, firsts)
        holders = np.diff(np.searchsorted(term, np.arange(len(self.query.terms) + 1)))
        rarity = np.log1p((len(lengths) + _IMAGINED_TEXTS - holders + 0.5) / (holders + 0.5))
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths[row] / lengths.mean())
        weights = (rarity * (1 + _SATURATION) / rarity.sum())[term] * count / (count + damping)
        scores = np.bincount(row, weights, len(lengths)).astype(np.float32)
        return scores if groups is None else scores[groups]

    @property
    def is_unrelated(self) -> bool:
        """Whether no piece has a word of the question, or comes near its meaning."""
        return not len(self._row) and bool(self.similarity.max() < _FAINT)

    def _postings(self) -> tuple[Rows, Rows, Floats]:
        """Each use of a term of the question, sorted by term and then by row."""
        edges = bounds(self.query.terms)
        runs, offset = [], 0
        for segment in self._segments:
            for term, (start, stop) in enumerate(segment.postings.searchsorted(edges).T.tolist()):
                if start < stop:
                    runs.append((term, offset, segment.postings[start:stop]))
            offset += len(segment.scales)
        runs.sort(key=lambda run: run[:2])
        sizes = np.array([len(run[2]) for run in runs], np.intp)
        terms, offsets = (np.repeat(np.array([run[i] for run in runs], np.intp), sizes) for i in (0, 1))
        postings = np.concatenate([edges[0, :0], *(run[2] for run in runs)]).view(np.int64)
        rows = offsets + ((postings >> ROW_SHIFT) & ROW_MASK)
        return terms, rows, (postings & COUNT_MASK).astype(np.float32)


def chosen(parts: Sequence[NDArray[Any]], rows: NDArray[np.bool_]) -> NDArray[Any]:
    """Join arrays, and keep some of the rows."""
    # As plain bytes, since numpy copies records field by field.
    plain = [part.view(f"V{part.itemsize}") if part.dtype.names else part for part in parts]
    joined = plain[0] if len(plain) == 1 else np.concatenate(plain)
    return (joined if rows.all() else joined[rows]).view(parts[0].dtype)


def starts(*columns: NDArray[Any]) -> NDArray[np.bool_]:
    """Where a run of equal rows begins."""
    changed = np.ones(len(columns[0]), np.bool_)
    changed[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return changed


def standard(scores: NDArray[Any]) -> Floats:
    """Z-scores."""
    return np.asarray((scores - scores.mean()) / (scores.std() + 1e-6), np.float32)


def best(scores: NDArray[Any], count: int) -> Rows:
    """The places of the highest scores, best first."""
    top = scores.argpartition(-count)[-count:] if count < len(scores) else np.arange(len(scores))
    return top[np.lexsort((top, -scores[top]))]
