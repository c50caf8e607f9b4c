"""Finding which of a user's facts bear on a question, when the profile cannot hold them all."""

import weakref
from collections.abc import Sequence, Set
from contextlib import suppress

import numpy as np

from hafiza.context.facts.current import Fact
from hafiza.core.background import Background
from hafiza.errors import ModelError
from hafiza.search.index import Index, Packed
from hafiza.search.indexer import Indexer, SearchQuery, packed
from hafiza.search.ranking import Match, best

_NO_CUES = np.dtype([("unused", "u1")])
# A question waits for this many facts to be embedded. Any more are found by their words at first.
_BATCH = 32
_MOST_RELATED = 12
_LEAST_SCORE = 0.2
_WORDS = 0.5
_CONSTRAINT = 0.1


class FactIndex:
    """Of one user, and only in memory: facts are short, and embedding them again costs little."""

    def __init__(self, indexer: Indexer, background: Background) -> None:
        self._indexer = indexer
        self._background = background
        self._rows: dict[str, Packed] = {}
        self._built: tuple[Sequence[Fact], Index, np.ndarray] | None = None

    def related(self, facts: Sequence[Fact], query: SearchQuery, without: Set[str]) -> list[Fact]:
        """The most related first."""
        built = self._built
        if built is None or built[0] is not facts or built[1].dimension != query.dimension:
            built = self._build(facts, query.dimension)
        _, index, constrains = built
        match = Match(query, [index], index.live)
        scores = np.maximum(match.similarity, 0) + _WORDS * match.words() + _CONSTRAINT * constrains
        top = best(scores, _MOST_RELATED + len(without)).tolist()
        return [facts[row] for row in top if scores[row] >= _LEAST_SCORE and facts[row].id not in without]

    def _build(self, facts: Sequence[Fact], dimension: int) -> tuple[Sequence[Fact], Index, np.ndarray]:
        rows = self._rows = {fact.id: self._rows.get(fact.id) or self._packed([fact], 0)[0] for fact in facts}
        with suppress(ModelError):  # the background tries again, and reports it
            self._embed(facts, dimension)
        index = Index.empty(dimension, _NO_CUES).extended([rows[fact.id] for fact in facts])
        built = self._built = facts, index, np.array([fact.kind == "constraint" for fact in facts])
        if self._lacking(facts, dimension):
            self._embed_later()
        return built

    def _embed_later(self) -> None:
        # Weakly, so that the facts of a user who has just been erased are sent nowhere.
        step = weakref.WeakMethod(self._embed_more)
        self._background.submit(("embed facts", id(self)), lambda: (method := step()) and method())

    def _embed_more(self) -> None:
        if (built := self._built) is None:
            return
        facts, dimension, goes_on = built[0], built[1].dimension, False
        try:
            self._embed(facts, dimension)
            goes_on = bool(self._lacking(facts, dimension))
        finally:
            if goes_on:
                self._embed_later()
            else:
                self._built = None

    def _embed(self, facts: Sequence[Fact], dimension: int) -> None:
        batch, rows = self._lacking(facts, dimension)[:_BATCH], self._rows
        rows.update(zip((fact.id for fact in batch), self._packed(batch, dimension), strict=True))

    def _lacking(self, facts: Sequence[Fact], dimension: int) -> list[Fact]:
        rows = self._rows
        return [
            fact for fact in facts if dimension and (row := rows.get(fact.id)) and row.dimension != dimension
        ]

    def _packed(self, facts: Sequence[Fact], dimension: int) -> list[Packed]:
        vectors = self._indexer.vectors([fact.text for fact in facts], dimension)
        return [
            packed([fact.text], vectors[row : row + 1], np.zeros(1, _NO_CUES))
            for row, fact in enumerate(facts)
        ]
