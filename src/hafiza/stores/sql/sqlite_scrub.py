"""Clearing deleted text from a SQLite file, without rewriting it or holding up its writers.

`secure_delete` zeroes a deleted row, but not the copies that were left in a page's unused middle when the
row moved between pages. No statement reaches those but VACUUM, so they are zeroed in the file itself. SQLite
gives that part of a page no meaning: see "B-tree Pages" in https://sqlite.org/fileformat2.html.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from struct import unpack_from

from hafiza.errors import StoreError

Step = Callable[[Connection, Connection], bool]
"""It is given two new connections, and returns whether it could be done."""
Attempt = Callable[[Step], bool]

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by a b-tree page's first byte
# Other pages start with a page number, whose first byte is no b-tree's in a file of fewer pages than this.
_MAX_PAGES = 2**25
_PAGES_AT_ONCE = 512
_COPY_THE_LOG = "PRAGMA wal_checkpoint(PASSIVE)"
# Closing a descriptor drops every lock that the process has on the file, SQLite's too. So these stay open.
_descriptors: dict[tuple[int, int], int] = {}


def scrub(path: Path, attempt: Attempt, patience: float) -> None:
    """Each step holds the write lock for a moment, and waits for old readers without it."""

    def persist(step: Step) -> None:
        deadline = time.monotonic() + patience
        while not attempt(lambda one, other: not _has_old_reader(one) and step(one, other)):
            if time.monotonic() > deadline:
                raise StoreError(f"the rows are deleted, but a reader keeps them in {path}: erase again")
            time.sleep(0.02)

    layout: dict[str, int] = {}

    def measure(connection: Connection, other: Connection) -> bool:
        for name in ("page_size", "page_count", "auto_vacuum"):
            [(layout[name],)] = connection.execute(f"PRAGMA {name}")
        return _empty_the_log(connection, other)

    persist(measure)
    if layout["auto_vacuum"] or layout["page_count"] >= _MAX_PAGES // 2 or not hasattr(os, "pwrite"):
        persist(lambda connection, _: bool(connection.execute("VACUUM")))
    else:
        file, size = _descriptor(path), layout["page_size"]
        dirty = list(_dirty_pages(file, size, layout["page_count"]))
        for start in range(0, len(dirty), _PAGES_AT_ONCE):
            persist(partial(_zero, file, size, dirty[start : start + _PAGES_AT_ONCE]))
            os.fsync(file)
    persist(_empty_the_log)  # a writer may have copied a page there before it was zeroed


def _empty_the_log(connection: Connection, _: Connection) -> bool:
    return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]


def _zero(file: int, size: int, pages: Sequence[int], connection: Connection, other: Connection) -> bool:
    # With the write lock held and the whole log copied, nothing else can write to the file.
    connection.execute("BEGIN IMMEDIATE")
    if not any(_copy_the_log(other, pause) for pause in (0, 0.001, 0.005, 0.02)):
        return False
    for page in pages:
        if unused := _dirty_middle(os.pread(file, size, page * size), 0, size):
            os.pwrite(file, bytes(len(unused)), page * size + unused.start)
    # A commit makes every other connection drop the pages that it has cached.
    [(unchanged,)] = connection.execute("PRAGMA user_version")
    connection.execute(f"PRAGMA user_version = {unchanged}")
    connection.execute("COMMIT")
    return True


def _has_old_reader(connection: Connection) -> bool:
    """Whether one keeps the log from being copied as far as it went a moment ago. This takes no lock."""
    (_, earlier, _), (_, logged, copied) = (connection.execute(_COPY_THE_LOG).fetchone() for _ in range(2))
    return bool(copied < earlier <= logged)


def _copy_the_log(connection: Connection, pause: float) -> bool:
    """Returns whether all of it is in the file. A reader of an older state prevents that."""
    time.sleep(pause)
    busy, logged, copied = connection.execute(_COPY_THE_LOG).fetchone()
    return bool(not busy and logged == copied)


def _dirty_pages(file: int, size: int, count: int) -> Iterator[int]:
    """Counted from 0. That one holds only the schema."""
    for first in range(1, count, _PAGES_AT_ONCE):
        pages = os.pread(file, size * _PAGES_AT_ONCE, first * size)
        for number in range(len(pages) // size):
            if _dirty_middle(pages, number * size, size):
                yield first + number


def _dirty_middle(pages: bytes, at: int, size: int) -> range | None:
    """What lies between a b-tree page's cell pointers and its cells, unless it is all zeros."""
    if len(pages) < at + size or (header := _HEADER_BYTES.get(pages[at])) is None:
        return None
    cells, content = unpack_from(">HH", pages, at + 3)
    start, end = header + 2 * cells, content or 65536
    dirty = start < end <= size and not pages.startswith(bytes(end - start), at + start)
    return range(start, end) if dirty else None


def _descriptor(path: Path) -> int:
    for identity, file in list(_descriptors.items()):
        if not os.fstat(file).st_nlink and _descriptors.pop(identity, None) is not None:
            os.close(file)
    status = path.stat()
    identity = status.st_dev, status.st_ino
    return _descriptors.get(identity) or _descriptors.setdefault(identity, os.open(path, os.O_RDWR))
