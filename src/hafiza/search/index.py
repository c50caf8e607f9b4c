"""Pieces of text as numbers: int8 vectors, hashed terms, and whatever facts their owner keeps of each.

An index holds no text, and changes only by gaining vectors that it lacked. Adding to it gives a new one that
shares its large parts, so a search takes no lock.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hafiza.core.int8 import Floats as Floats
from hafiza.errors import StoreError
from hafiza.stores.blobs import BlobFormat

Rows = NDArray[np.intp]

# A posting is a term's hash, a row and the term's count there, in 32, 24 and 8 bits. They are kept sorted.
TERM_SHIFT, ROW_SHIFT, ROW_MASK, COUNT_MASK = 32, 8, 2**24 - 1, 2**8 - 1
# Each segment is at least this many times the size of the next, so there are few and merges are rare.
_GROWTH = 8
_RETRY_SECONDS = 30


class Packed(msgspec.Struct, array_like=True, gc=False):
    """The pieces of one message or document, as they are stored. `dimension` is 0 if they lack vectors."""

    dimension: int
    codes: bytes
    scales: bytes
    lengths: bytes
    terms: bytes
    facts: bytes


# Change it whenever terms, pieces or their facts would come out otherwise.
FORMAT = BlobFormat(2)
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Packed).decode


def pack(item: Packed) -> bytes:
    return FORMAT.marked(_encode(item))


def unpacked(blob: bytes) -> Packed | None:
    """None for one of another format."""
    body = FORMAT.body_of(blob)
    return None if body is None else _decode(body)


def unpack(blob: bytes) -> Packed:
    """One that was stored under an `Indexer`'s identity, which names the format."""
    if (item := unpacked(blob)) is None:
        raise StoreError("a stored index is not of the format that it is filed under")
    return item


class Segment(NamedTuple):
    """A row without a vector has the scale 0. `novelty` counts the terms that no earlier row has."""

    codes: NDArray[np.int8]
    scales: Floats
    lengths: NDArray[np.uint16]
    novelty: NDArray[np.uint16]
    postings: NDArray[np.uint64]


@dataclass(frozen=True, slots=True)
class Index:
    dimension: int
    facts: NDArray[Any]
    live: NDArray[np.bool_]
    segments: tuple[Segment, ...] = ()
    retry_at: float = math.inf
    """When to try again for the vectors that a failing embedder left out."""

    @classmethod
    def empty(cls, dimension: int, facts: np.dtype[Any]) -> Self:
        return cls(dimension, np.empty(0, facts), np.empty(0, np.bool_))

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for parts in (*self.segments, (self.facts, self.live)) for part in parts)

    @property
    def has_vector(self) -> NDArray[np.bool_]:
        return np.concatenate([self.live[:0], *(segment.scales > 0 for segment in self.segments)])

    def fill(self, row: int, item: Packed) -> None:
        """Give the item's vectors to its rows, which start at `row`. Hold the index in its pool meanwhile."""
        scales = np.frombuffer(item.scales, "<f4")
        for segment in self.segments:
            if 0 <= row < len(segment.scales):
                rows = slice(row, row + len(scales))
                segment.codes[rows] = np.frombuffer(item.codes, np.int8).reshape(len(scales), -1)
                segment.scales[rows] = scales  # last, since a search ignores codes that have no scale
            row -= len(segment.scales)

    def serves(self, dimension: int) -> bool:
        """If not, build it again. The dimension 0 means that the embedder is failing."""
        if 2 * np.count_nonzero(self.live) < len(self.live):
            return False
        return not dimension or (dimension == self.dimension and time.monotonic() < self.retry_at)

    def without(self, rows: NDArray[np.bool_]) -> Self:
        return replace(self, live=self.live & ~rows)

    def extended(self, items: Sequence[Packed]) -> Self:
        if not items:
            return self
        segments = [*self.segments, _segment(items, self.dimension, self.segments)]
        joined = bytearray().join([self.facts.tobytes(), *(item.facts for item in items)])
        facts = np.frombuffer(joined, self.facts.dtype)
        while len(segments) > 1 and len(segments[-2].scales) < _GROWTH * len(segments[-1].scales):
            segments[-2:] = [_merged(*segments[-2:])]
        lacking = any(item.dimension != self.dimension for item in items)
        return replace(
            self,
            facts=facts,
            live=np.concatenate([self.live, np.ones(len(facts) - len(self.live), np.bool_)]),
            segments=tuple(segments),
            retry_at=min(self.retry_at, time.monotonic() + _RETRY_SECONDS) if lacking else self.retry_at,
        )


def _segment(items: Sequence[Packed], dimension: int, earlier: Sequence[Segment]) -> Segment:
    lengths = np.frombuffer(b"".join(item.lengths for item in items), "<u2")
    codes = bytearray().join(
        item.codes if item.dimension == dimension else bytes(len(item.scales) // 4 * dimension)
        for item in items
    )
    scales = bytearray().join(i.scales if i.dimension == dimension else bytes(len(i.scales)) for i in items)
    uses = np.frombuffer(b"".join(item.terms for item in items), "<u4").astype(np.uint64)
    uses <<= TERM_SHIFT
    uses |= np.repeat(np.arange(len(lengths), dtype=np.uint64) << ROW_SHIFT, lengths)
    postings, counts = np.unique(uses, return_counts=True)
    postings |= np.minimum(counts, COUNT_MASK).astype(np.uint8)
    return Segment(
        np.frombuffer(codes, np.int8).reshape(len(lengths), dimension),
        np.frombuffer(scales, "<f4"),
        lengths,
        _novelty(postings, earlier, len(lengths)),
        postings,
    )


def _novelty(postings: NDArray[np.uint64], earlier: Sequence[Segment], rows: int) -> NDArray[np.uint16]:
    terms = postings >> TERM_SHIFT
    firsts = np.concatenate([postings[:1], postings[1:][terms[1:] != terms[:-1]]])
    for segment in earlier:
        below, above = segment.postings.searchsorted(bounds(firsts >> TERM_SHIFT))
        firsts = firsts[below == above]
    return np.bincount(((firsts >> ROW_SHIFT) & ROW_MASK).astype(np.intp), minlength=rows).astype(np.uint16)


def bounds(terms: NDArray[Any]) -> NDArray[np.uint64]:
    """For each term, values below and above all of its postings."""
    lowest = terms.astype(np.uint64) << TERM_SHIFT
    return np.array([lowest, lowest | (2**TERM_SHIFT - 1)])


def _merged(first: Segment, second: Segment) -> Segment:
    second = second._replace(postings=second.postings + np.uint64(len(first.scales) << ROW_SHIFT))
    columns: Iterable[Any] = zip(first, second, strict=True)
    merged = Segment(*map(np.concatenate, columns))
    merged.postings.sort(kind="stable")  # which is linear for two sorted runs
    return merged
