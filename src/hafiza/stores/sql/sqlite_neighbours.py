"""Vector search beside SQLite: an index in this process that follows the rows.

The index only proposes. Each entry that it names is read again under the policy predicates, so it may
lag behind a removal but can never bring one back. A large one is saved now and then, and a restart reads only
the rows that came after.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, func, select

from hafiza.core.background import log
from hafiza.core.forks import PerProcess
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.sql.cache_rows import ANSWER, IS_CANDIDATE, stored_answer
from hafiza.stores.sql.database import Database
from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.vectors import VectorIndex
from hafiza.stores.vectors_files import IndexFiles

MAX_INDEX_BYTES = 512 * 2**20
_BYTES_OF_AN_EMPTY_INDEX = 2048
_PAGE = 2048
_MOST_UNSAVED, _SECONDS_BETWEEN_SAVES = 10_000, 10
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
_IN_SPACE = _e.space_hash == bindparam("hashed")
_TENANT = select(_e.tenant).where(_IN_SPACE).limit(1)
_ORDINALS = select(func.group_concat(_e.ordinal)).where(_IN_SPACE, _e.ordinal <= bindparam("up_to"))
_ID_AT = select(_e.id).where(_IN_SPACE, _e.ordinal == bindparam("at"))


@dataclass(slots=True)
class _Partition:
    index: VectorIndex
    through: int = 0
    counted_bytes: int = 0
    file: Path | None = None
    unsaved: int = 0
    next_save: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(slots=True)
class _Partitions:
    kept: OrderedDict[tuple[str, int], _Partition] = field(default_factory=OrderedDict)
    nbytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class IndexedNeighbours:
    def __init__(self, database: Database, files: IndexFiles | None = None) -> None:
        self._database = database
        self._files = files
        self._partitions = PerProcess(_Partitions)

    def bind(self, vector: NDArray[np.float32]) -> bytes:
        return vector.astype("<f4", copy=False).tobytes()

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        return self._search(partition, vector, k, floor, near_copies=False)

    def near_copy(self, partition: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        return self._search(partition, vector, 1, floor, near_copies=True)

    def _search(
        self, partition: str, vector: NDArray[np.float32], k: int, floor: float, *, near_copies: bool
    ) -> list[StoredAnswer]:
        index = self._caught_up(partition, len(vector))
        wanted = k if near_copies else k + _SPARE
        while index and (
            proposed := [
                key
                for key, near in index.search(vector, wanted, near_copies=near_copies)
                if near >= floor - _SLACK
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
        key, partitions = (partition, width), self._partitions.get()
        with partitions.lock:
            known = partitions.kept.get(key) or partitions.kept.setdefault(
                key, _Partition(VectorIndex(width))
            )
            partitions.kept.move_to_end(key)
        with known.lock:
            self._follow(known, partition, width)
        with partitions.lock:
            if partitions.kept.get(key) is known:
                size = known.index.nbytes + _BYTES_OF_AN_EMPTY_INDEX
                partitions.nbytes += size - known.counted_bytes
                known.counted_bytes = size
            while partitions.nbytes > MAX_INDEX_BYTES and len(partitions.kept) > 1:
                partitions.nbytes -= partitions.kept.popitem(last=False)[1].counted_bytes
        return known.index

    def _follow(self, known: _Partition, partition: str, width: int) -> None:
        if self._files and not known.file:
            for (tenant,) in self._database.rows(_TENANT, hashed=partition):
                known.file = self._files.path(tenant, partition, width)
                self._load(known, known.file, partition)
        while rows := self._database.rows(
            _ADDED, hashed=partition, width=width, now=time.time(), above=known.through
        ):
            known.index.add([row[0] for row in rows], _matrix([row[1] for row in rows]))
            known.through, known.unsaved = rows[-1][0], known.unsaved + len(rows)
            if len(rows) < _PAGE:
                break
        if self._files and known.file and known.index.is_large and time.monotonic() >= known.next_save:
            known.next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
            if known.unsaved >= _MOST_UNSAVED or not known.file.exists():
                self._save(known, self._files, known.file, partition)

    def _load(self, known: _Partition, path: Path, partition: str) -> None:
        """A file counts only while its newest entry is in the database, which may have been restored."""
        try:
            with path.open("rb") as file:
                for ordinal, id in msgspec.json.decode(file.readline(), type=list[tuple[int, str]]):
                    if self._ids(partition, ordinal) == [(id,)]:
                        known.index, known.through = VectorIndex.load(file), ordinal
        except FileNotFoundError:
            pass
        except (OSError, ValueError, EOFError, msgspec.DecodeError) as error:
            log.warning("the saved index %s cannot be read, so it is built again: %s", path, error)
        if not known.through:
            known.unsaved = _MOST_UNSAVED

    def _ids(self, partition: str, ordinal: int) -> Sequence[Any]:
        return self._database.rows(_ID_AT, hashed=partition, at=ordinal)

    def _save(self, known: _Partition, files: IndexFiles, path: Path, partition: str) -> None:
        def write(file: IO[bytes]) -> None:
            file.write(msgspec.json.encode(marks) + b"\n")
            known.index.save(file, kept)

        def finish_quietly() -> None:
            try:
                finish(write)
            except OSError as error:
                log.warning("the vector index cannot be saved: %s", error)

        try:
            finish = files.draft(path)
        except OSError as error:
            log.warning("the vector index cannot be saved: %s", error)
            known.next_save = math.inf
            return
        listed = self._database.rows(_ORDINALS, hashed=partition, up_to=known.through)[0][0]
        kept, known.unsaved = np.sort(np.fromstring(listed or "", np.int64, sep=",")), 0
        marks = [(at, id) for at in kept[-1:].tolist() for (id,) in self._ids(partition, at)]
        # Not a daemon, so that an exit waits the moment that it takes.
        threading.Thread(target=finish_quietly, name="hafiza-save-index", daemon=False).start()


def _matrix(blobs: list[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(blobs), -1)
