"""An in-process index of vectors, for stores that cannot rank them.

Vectors are kept as int8. A small index is one cell, scanned whole. A large one is split by k-means into
about 2√n cells. A search scans them nearest centre first, until more cells stop improving the result.
"""

import math
import threading
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hafiza.core.int8 import dots, nearest_rows, quantised

_SCANNED_WHOLE = 16384
# How many cells have been scanned at the end of each step of a search.
_STEPS = (0, 24, 56, 112, 224)
# A search goes on while it still finds vectors among this many best, however few were asked for.
_WATCHED = 24
_CELLS_OF_A_NEAR_COPY = 4
_SAMPLES_PER_CELL, _ROUNDS = 32, 5
_BATCH = 4096
_REMOVED = -1


class _Cell(NamedTuple):
    """Never changed, only replaced, so that a scan needs no lock."""

    keys: NDArray[np.int64]
    codes: NDArray[np.int8]
    scales: NDArray[np.float32]

    def only(self, rows: NDArray[Any]) -> "_Cell":
        return _Cell(self.keys[rows], self.codes[rows], self.scales[rows])


class VectorIndex:
    """Finds the stored vectors nearest to a query. Safe across threads."""

    __slots__ = ("_added", "_cells", "_centres", "_dimension", "_homes", "_keys", "_lock", "_new", "_size")

    def __init__(self, dimension: int) -> None:
        self._dimension = dimension
        self._lock = threading.Lock()
        self._size = 0
        self._cells = [_encode([], np.empty((0, dimension), np.float32))]
        self._centres: NDArray[np.int8] | None = None
        # Vectors wait here until they are needed, so that loading in many steps clusters only once.
        self._new: list[_Cell] = []
        # How many have come since the cells were drawn.
        self._added = 0
        # Every key in the cells, ascending, and the number of its cell.
        self._keys, self._homes = array("q"), array("h")

    def __len__(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        centres = 0 if self._centres is None else self._centres.nbytes
        return self._size * (self._dimension + 12) + len(self._keys) * 10 + centres

    def add(self, keys: Sequence[int], vectors: ArrayLike) -> None:
        """Add finite vectors. The keys ascend, from above any that was added before."""
        rows = np.asarray(vectors, np.float32).reshape(len(keys), self._dimension)
        cells = [_encode(keys[i : i + _BATCH], rows[i : i + _BATCH]) for i in range(0, len(keys), _BATCH)]
        with self._lock:
            self._new += cells
            self._size += len(keys)
            self._added += len(keys)

    def remove(self, keys: Iterable[int]) -> None:
        """Keys that are not there are ignored."""
        with self._lock:
            self._settle()
            leaving = defaultdict(list)
            for key in keys:
                at = bisect_left(self._keys, key)
                if at < len(self._keys) and self._keys[at] == key and self._homes[at] != _REMOVED:
                    leaving[self._homes[at]].append(key)
                    self._homes[at] = _REMOVED
            for home, gone in leaving.items():
                self._cells[home] = self._cells[home].only(~np.isin(self._cells[home].keys, gone))
                self._size -= len(gone)
            if len(self._keys) > 4 * self._size:
                self._redraw()

    def search(self, vector: ArrayLike, k: int, *, near_copies: bool = False) -> list[tuple[int, float]]:
        """Up to `k` keys with their cosine similarity to within about 0.01, best first.

        With `near_copies`, it scans only the few cells in which a near copy of the vector would be.
        """
        code, scales = quantised(np.asarray(vector, np.float32).reshape(1, self._dimension))
        scale = float(scales[0])
        with self._lock:
            self._settle()
            cells, centres = self._cells[:], self._centres
        if near_copies and centres is not None:
            cells = [
                cells[home]
                for home in dots(code, centres)[0].argpartition(-_CELLS_OF_A_NEAR_COPY)[
                    -_CELLS_OF_A_NEAR_COPY:
                ]
            ]
        if near_copies or centres is None:
            return [(key, score * scale) for score, key in _scan(cells, code, k)]
        order = np.argsort(-dots(code, centres)[0])
        watched, best = max(k, _WATCHED), list[tuple[float, int]]()
        for start, stop in pairwise((*_STEPS, len(cells))):
            found = _scan([cells[home] for home in order[start:stop].tolist()], code, watched)
            best = sorted(best + found, reverse=True)[:watched]
            if len(best) < watched:
                continue
            # A vector that is not half as similar as the best one is not worth another step.
            if stop >= _STEPS[-1] or (found and found[0][0] < max(best[-1][0], best[0][0] / 2)):
                break
        return [(key, score * scale) for score, key in best[:k]]

    @property
    def is_large(self) -> bool:
        return self._size > _SCANNED_WHOLE

    def save(self, file: IO[bytes], kept: NDArray[np.int64]) -> None:
        """Write the vectors whose keys are `kept`. The centres are worked out again, from those alone."""
        with self._lock:
            self._settle()
            cells = self._cells[:]
        wanted = np.isin(np.concatenate([cell.keys for cell in cells]), kept)
        ends = np.cumsum([len(cell.keys) for cell in cells])
        parts = zip(cells, np.split(wanted, ends[:-1]), strict=True)
        cells = [cell if rows.all() else cell.only(rows) for cell, rows in parts if rows.any()] or [
            cells[0].only(np.arange(0))
        ]
        np.save(file, _common_scale(np.array(list(map(_centre, cells)))))
        np.save(file, np.array([len(cell.keys) for cell in cells]))
        for column in _join(cells):
            np.save(file, column)

    @classmethod
    def load(cls, file: IO[bytes]) -> Self:
        """Raises `ValueError` or `EOFError` if the file is not whole."""
        centres, sizes, keys, codes, scales = (np.load(file) for _ in range(5))
        index = cls(centres.shape[1])
        spans = pairwise([0, *np.cumsum(sizes).tolist()])
        index._cells = [_Cell(keys[a:b], codes[a:b], scales[a:b]) for a, b in spans]
        index._centres = centres if len(sizes) > _CELLS_OF_A_NEAR_COPY else None
        if index._centres is None:
            index._cells, sizes = [_Cell(keys, codes, scales)], [len(keys)]
        index._size = len(keys)
        # Cells that were drawn for this many vectors are still drawn again once there are twice as many.
        index._added = max(0, len(keys) - (len(sizes) // 2) ** 2)
        index._note(keys, np.repeat(np.arange(len(sizes), dtype=np.int16), sizes))
        return index

    def _settle(self) -> None:
        if not self._new:
            return
        # The old centres no longer describe an index of which half is new.
        if self._size > _SCANNED_WHOLE and (self._centres is None or 2 * self._added > self._size):
            self._redraw()
        else:
            self._place(_join(self._new))

    def _redraw(self) -> None:
        everything = _join(self._cells + self._new)
        centres = _cluster(everything) if self._size > _SCANNED_WHOLE else None
        self._cells = [everything.only(np.arange(0))] * (1 if centres is None else len(centres))
        self._centres, self._added = centres, 0
        self._keys, self._homes = array("q"), array("h")
        self._place(everything)

    def _place(self, new: _Cell) -> None:
        self._new = []
        homes = (
            np.zeros(len(new.keys), np.int16)
            if self._centres is None
            else nearest_rows(new.codes, self._centres)
        )
        for home, rows in _groups(homes):
            self._cells[home] = _join([self._cells[home], new.only(rows)])
        self._note(new.keys, homes)

    def _note(self, keys: NDArray[np.int64], homes: NDArray[np.int16]) -> None:
        order = np.argsort(keys)
        self._keys.frombytes(keys[order].tobytes())
        self._homes.frombytes(homes[order].tobytes())


def _encode(keys: Sequence[int], rows: NDArray[np.float32]) -> _Cell:
    return _Cell(np.array(keys, np.int64), *quantised(rows))


def _join(cells: list[_Cell]) -> _Cell:
    return _Cell(*(np.concatenate(column) for column in zip(*cells, strict=True)))


def _groups(homes: NDArray[np.int16]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    order = np.argsort(homes, kind="stable")
    numbers, starts = np.unique(homes[order], return_index=True)
    return zip(numbers.tolist(), np.split(order, starts)[1:], strict=True)


def _scan(cells: list[_Cell], code: NDArray[np.int8], k: int) -> list[tuple[float, int]]:
    parts = [(cell.keys, dots(code, cell.codes)[0] * cell.scales) for cell in cells if len(cell.keys)]
    if not parts or k < 1:
        return []
    keys, scores = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    top = scores.argpartition(-k)[-k:] if k < len(scores) else slice(None)
    return sorted(zip(scores[top].tolist(), keys[top].tolist(), strict=True), reverse=True)


def _cluster(everything: _Cell) -> NDArray[np.int8]:
    """Spherical k-means on a sample. The centres share one scale, so their dot products compare."""
    size = len(everything.keys)
    count = 2 * math.isqrt(size)
    sample = everything.only(np.random.default_rng(0).permutation(size)[: count * _SAMPLES_PER_CELL])
    centres = sample.codes[:count] * sample.scales[:count, None]
    for _ in range(_ROUNDS):
        for home, rows in _groups(nearest_rows(sample.codes, _common_scale(centres))):
            centres[home] = _centre(sample.only(rows))
    return _common_scale(centres)


def _centre(cell: _Cell) -> NDArray[np.float32]:
    total = cell.scales @ cell.codes
    return np.asarray(total / (np.linalg.norm(total) or 1), np.float32)


def _common_scale(centres: NDArray[Any]) -> NDArray[np.int8]:
    return np.asarray(np.rint(centres * (127 / (np.abs(centres).max() or 1))), np.int8)
