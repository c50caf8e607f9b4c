"""Vector search beside SQLite: an index in this process that follows the rows.

The index only proposes. Each entry that it names is read again under the policy predicates, so it may
lag behind a removal but can never bring one back.
"""

import os
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, func, select

from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.sql.cache_rows import ANSWER, IS_CANDIDATE, stored_answer
from hafiza.stores.sql.database import Database
from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.vectors import VectorIndex

MAX_INDEX_BYTES = 512 * 2**20
_BYTES_OF_AN_EMPTY_INDEX = 2048
_PAGE = 2048
# The index's similarities are approximate; the stored vectors have the last word.
_SLACK, _SPARE = 0.03, 3

_e = entries.c
_ADDED = (
    select(_e.ordinal, _e.embedding)
    .where(IS_CANDIDATE, _e.ordinal > bindparam("above"))
    .order_by(_e.ordinal)
    .limit(_PAGE)
)
_ordinals = func.json_each(bindparam("ordinals")).table_valued("value")
_PROPOSED = select(*ANSWER, _e.ordinal, _e.embedding).where(
    IS_CANDIDATE, _e.ordinal.in_(select(_ordinals.c.value))
)


@dataclass(slots=True)
class _Partition:
    index: VectorIndex
    through: int = 0
    counted_bytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class IndexedNeighbours:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._partitions: OrderedDict[tuple[str, int], _Partition] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def bind(self, vector: NDArray[np.float32]) -> bytes:
        return vector.astype("<f4", copy=False).tobytes()

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        return self._search(partition, vector, k, floor, glance=False)

    def glance(self, partition: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        return self._search(partition, vector, 1, floor, glance=True)

    def _search(
        self, partition: str, vector: NDArray[np.float32], k: int, floor: float, *, glance: bool
    ) -> list[StoredAnswer]:
        index = self._caught_up(partition, len(vector))
        wanted = k if glance else k + _SPARE
        while index and (
            proposed := [
                key for key, near in index.search(vector, wanted, glance=glance) if near >= floor - _SLACK
            ]
        ):
            rows = self._database.rows(
                _PROPOSED, hashed=partition, width=len(vector), now=time.time(), ordinals=str(proposed)
            )
            if len(rows) < len(proposed):
                index.remove(sorted(set(proposed) - {row[-2] for row in rows}))
                if len(rows) < k:
                    wanted *= 4
                    continue
            similarities = (_matrix([row[-1] for row in rows]) @ vector).tolist()
            answers = [
                stored_answer(row, min(near, 1.0))
                for row, near in zip(rows, similarities, strict=True)
                if near >= floor
            ]
            return sorted(answers, key=lambda found: -found.similarity)[:k]
        return []

    def _caught_up(self, partition: str, width: int) -> VectorIndex:
        if self._pid != os.getpid():  # a fork may have copied a held lock
            self._reset()
        key = (partition, width)
        with self._lock:
            known = self._partitions.get(key) or self._partitions.setdefault(
                key, _Partition(VectorIndex(width))
            )
            self._partitions.move_to_end(key)
        with known.lock:
            while rows := self._database.rows(
                _ADDED, hashed=partition, width=width, now=time.time(), above=known.through
            ):
                known.index.add([row[0] for row in rows], _matrix([row[1] for row in rows]))
                known.through = rows[-1][0]
                if len(rows) < _PAGE:
                    break
        with self._lock:
            if self._partitions.get(key) is known:
                size = known.index.nbytes + _BYTES_OF_AN_EMPTY_INDEX
                self._bytes += size - known.counted_bytes
                known.counted_bytes = size
            while self._bytes > MAX_INDEX_BYTES and len(self._partitions) > 1:
                self._bytes -= self._partitions.popitem(last=False)[1].counted_bytes
        return known.index


def _matrix(blobs: list[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(blobs), -1)
