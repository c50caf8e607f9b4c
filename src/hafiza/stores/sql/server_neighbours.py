"""Vector search inside a database server: the policy predicates and the ranking are one statement."""

import time
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Select, bindparam, func, select

from hafiza.core.bounded import BoundedDict
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.sql.cache_rows import ANSWER, IS_CANDIDATE, stored_answer
from hafiza.stores.sql.database import Neighbours, VectorServer
from hafiza.stores.sql.tables.cache import entries

# A partition of up to this many live entries is scanned even where there is an index: that is about as
# quick, and an index that other tenants fill would hide some of them.
SCANNED_UP_TO = {"hnsw": 5000, "ivf": 20_000}
# An index stops as soon as it has enough rows that pass the policy, and nearer ones may be still to come.
_OVERFETCH = 3
_RECHECK_SECONDS = 60

_e = entries.c
_ANSWERS = select(*ANSWER).where(IS_CANDIDATE)
_COUNTED = select(_e.ordinal).where(IS_CANDIDATE).limit(bindparam("most", type_=BigInteger))
_SIZE = select(func.count()).select_from(_COUNTED.subquery())


class RankedNeighbours(Neighbours):
    def __init__(self, server: VectorServer) -> None:
        self._server = server
        self._nearest_first = cache(server.nearest_first)
        # These only choose between two ways to search, so they may be a little out of date.
        self._known: BoundedDict[Hashable, Any] = BoundedDict(4096)

    def bind(self, vector: NDArray[np.float32]) -> object:
        return self._server.vector(vector)

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        return ranked_answers(self.search(_ANSWERS, partition, vector, k), floor)

    def search(
        self, query: Select[Any], partition: str, vector: NDArray[np.float32], k: int
    ) -> Sequence[Any]:
        """`scan`, through the vector index where there is one and the partition is large."""
        if self._suits_the_index(partition, len(vector)):
            rows = self._rank(query, partition, vector, k * _OVERFETCH, len(vector), {})
            # With fewer, the index gave up among other partitions' entries.
            if len(rows) == k * _OVERFETCH:
                return sorted(rows, key=lambda row: row[-1])[:k]
        return self.scan(query, partition, vector, k)

    def scan(
        self, query: Select[Any], partition: str, vector: NDArray[np.float32], k: int, **binds: Any
    ) -> Sequence[Any]:
        """The nearest rows of a query that has `IS_CANDIDATE`, best first, each ending with its distance."""
        return self._rank(query, partition, vector, k, None, binds)

    def forget_indexes(self) -> None:
        self._known.clear()

    def _rank(
        self,
        query: Select[Any],
        partition: str,
        vector: NDArray[np.float32],
        k: int,
        indexed_width: int | None,
        binds: dict[str, Any],
    ) -> Sequence[Any]:
        return self._server.ranked(
            self._nearest_first(query, k, indexed_width),
            indexed_width is not None,
            hashed=partition,
            width=len(vector),
            now=time.time(),
            wanted=self.bind(vector),
            **binds,
        )

    def _suits_the_index(self, partition: str, width: int) -> bool:
        def is_large() -> bool:
            rows = self._server.rows(_SIZE, hashed=partition, width=width, now=time.time(), most=scanned + 1)
            return bool(rows[0][0] > scanned)

        scanned = SCANNED_UP_TO.get(self._lately(width, lambda: self._server.index_kind(width)), 0)
        return bool(scanned and self._lately((partition, width), is_large))

    def _lately(self, subject: Hashable, ask: Callable[[], Any]) -> Any:
        key = (subject, time.monotonic() // _RECHECK_SECONDS)
        if (answer := self._known.get(key)) is None:
            self._known.put(key, answer := ask())
        return answer


def ranked_answers(rows: Sequence[Any], floor: float) -> list[StoredAnswer]:
    """From rows that start with the `ANSWER` columns and end with a cosine distance."""
    return [stored_answer(row, min(1 - row[-1], 1.0)) for row in rows if 1 - row[-1] >= floor]
