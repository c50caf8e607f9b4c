"""Turning text into what an index holds, and a question into what searches one."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hafiza.core.background import log
from hafiza.core.json import to_bytes
from hafiza.embedding.protocol import Embedder
from hafiza.errors import ModelError
from hafiza.search.index import Floats, Packed
from hafiza.text.terms import terms

# Part of a stored index's identity: change it whenever terms, pieces or their facts would come out otherwise.
_RECIPE = "1"
_LONGEST_QUESTION = 4000
_OPENING = 4
# Embedders differ in how alike they find unrelated texts. These show where that level is.
_UNRELATED = (
    "The ladder was leaning against the shed, next to a bucket.",
    "Paragraph four of the appendix lists the remaining items.",
    "Which key is the second symphony written in?",
    "تهاجر الطيور إلى الجنوب قبل حلول الشتاء.",
    "نرخ بهرهٔ وام مسکن دوباره افزایش یافت.",
)


@dataclass(frozen=True, slots=True)
class Query:
    """`vector` is empty while the embedder fails. `unrelated` is the usual cosine of unrelated texts."""

    text: str
    terms: NDArray[np.uint32]
    vector: Floats
    unrelated: float = 0.0

    @property
    def dimension(self) -> int:
        return len(self.vector)


def hashed(word: str) -> int:
    return zlib.crc32(to_bytes(word))


def hashed_terms(text: str) -> list[int]:
    """Each term, and its first letters too, which match across the endings that stemming leaves."""
    found = [to_bytes(term) for whole in terms(text) for term in (whole, _opening(whole))]
    return list(map(zlib.crc32, found))


def _opening(term: str) -> str:
    return f"{term if term.isdigit() else term[:_OPENING]}~"


def quantised(vectors: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Codes, and the scales that bring each back to length 1. A row of zeros gets the scale 0."""
    largest = np.abs(vectors).max(axis=1, keepdims=True, initial=1e-30)
    codes = np.rint(vectors * (127 / largest))
    lengths = np.linalg.norm(codes, axis=1)
    return codes.astype(np.int8), np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def packed(texts: Sequence[str], vectors: Floats, facts: NDArray[np.void]) -> Packed:
    """Pieces, given the text that supplies the terms of each."""
    each = [hashed_terms(text) for text in texts]
    codes, scales = quantised(vectors)
    return Packed(
        vectors.shape[1],
        codes.tobytes(),
        scales.astype("<f4").tobytes(),
        np.array([len(found) for found in each], "<u2").tobytes(),
        np.array([term for found in each for term in found], "<u4").tobytes(),
        facts.tobytes(),
    )


class Indexer:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.identity = f"{embedder.identity}#{_RECIPE}"

    @cached_property
    def _space(self) -> tuple[int, float]:
        vectors = self.embedder.embed(_UNRELATED)
        cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        return vectors.shape[1], float(cosines.mean())

    @property
    def dimension(self) -> int:
        return self._space[0]

    def query(self, question: str) -> Query:
        """A search by words alone is better than none, so a failing embedder is only logged."""
        if len(question) > _LONGEST_QUESTION:  # what is asked stands before or after what was pasted
            question = f"{question[: _LONGEST_QUESTION // 2]}\n{question[-_LONGEST_QUESTION // 2 :]}"
        found = np.unique(np.array(hashed_terms(question), np.uint32))
        try:
            return Query(question, found, self.embedder.embed([question])[0], self._space[1])
        except ModelError as error:
            log.warning("searching by words alone: %s", error)
            return Query(question, found, np.empty(0, np.float32))

    def vectors(self, texts: Sequence[str], dimension: int) -> Floats:
        """An empty text gets a row of zeros. With the dimension 0, the embedder is not asked."""
        vectors = np.zeros((len(texts), dimension), np.float32)
        if dimension and (rows := [row for row, text in enumerate(texts) if text]):
            vectors[rows] = self.embedder.embed([texts[row] for row in rows])
        return vectors
