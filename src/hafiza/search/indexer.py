"""Turning text into what an index holds, and a question into what searches one."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hafiza.core.background import log
from hafiza.core.int8 import quantised
from hafiza.core.json import to_bytes
from hafiza.embedding.calibration import Calibration, language_of
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import ModelError
from hafiza.search.index import FORMAT, Floats, Packed
from hafiza.text.terms import terms

_LONGEST_QUESTION = 4000
_OPENING = 4


@dataclass(frozen=True, slots=True)
class SearchQuery:
    """While the embedder fails, `vector` is empty and there is no `calibration`."""

    text: str
    terms: NDArray[np.uint32]
    vector: Floats
    calibration: Calibration | None = None

    @property
    def dimension(self) -> int:
        return len(self.vector)

    @property
    def language(self) -> int:
        return language_of(self.text)


def hashed(word: str) -> int:
    return zlib.crc32(to_bytes(word))


def hashed_terms(text: str) -> list[int]:
    """Each term, and its first letters too, which match across the endings that stemming leaves."""
    found = [to_bytes(term) for whole in terms(text) for term in (whole, _opening(whole))]
    return list(map(zlib.crc32, found))


def _opening(term: str) -> str:
    return f"{term if term.isdigit() else term[:_OPENING]}~"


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
    def __init__(self, embedder: CheckedEmbedder) -> None:
        self.embedder = embedder
        self.identity = f"{embedder.identity}#{FORMAT.version}"

    @property
    def dimension(self) -> int:
        return self.embedder.calibration().dimension

    def query(self, question: str) -> SearchQuery:
        """A search by words alone is better than none, so a failing embedder is only logged."""
        if len(question) > _LONGEST_QUESTION:  # what is asked stands before or after what was pasted
            question = f"{question[: _LONGEST_QUESTION // 2]}\n{question[-_LONGEST_QUESTION // 2 :]}"
        found = np.unique(np.array(hashed_terms(question), np.uint32))
        try:
            return SearchQuery(
                question, found, self.embedder.embed([question])[0], self.embedder.calibration()
            )
        except ModelError as error:
            log.warning("searching by words alone: %s", error)
            return SearchQuery(question, found, np.empty(0, np.float32))

    def vectors(self, texts: Sequence[str], dimension: int) -> Floats:
        """An empty text gets a row of zeros. With the dimension 0, the embedder is not asked."""
        vectors = np.zeros((len(texts), dimension), np.float32)
        if dimension and (rows := [row for row, text in enumerate(texts) if text]):
            vectors[rows] = self.embedder.embed_passages([texts[row] for row in rows])
        return vectors
