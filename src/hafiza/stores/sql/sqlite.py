"""SQLite, run for production: WAL, full syncs, the write lock taken up front, and no handle across a fork."""

import os
import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import ClauseElement, String, bindparam, column, func, select, table
from sqlalchemy.dialects import sqlite

from hafiza.errors import SettingsError, StoreError, Unsupported
from hafiza.stores.sql.database import Compiled, Neighbours, T, Transaction
from hafiza.stores.sql.tables.ledger import ledger
from hafiza.stores.vectors_files import IndexFiles

_BUSY_SECONDS, _MOMENT = 60.0, 0.05
_OLDEST = (3, 34)  # that of RHEL 9
_HAS_RETURNING = sqlite3.sqlite_version_info >= (3, 35)
_HAS_MEMDB = sqlite3.sqlite_version_info >= (3, 36)
_compiled = Compiled(sqlite.dialect(paramstyle="named"))
_TABLE = (
    select(column("name", String))
    .select_from(table("sqlite_master"))
    .where(column("name", String) == bindparam("name"))
)


class _Connection(sqlite3.Connection):
    dialect = "sqlite"

    def rows(self, statement: ClauseElement, /, **binds: Any) -> Sequence[Any]:
        sql, values = _compiled(statement, binds)
        if _HAS_RETURNING or " RETURNING " not in sql:
            return self.execute(sql, values).fetchall()
        # The write lock is held, so three statements are as good as one.
        change, _, columns = sql.partition(" RETURNING ")
        name, condition = change.split()[1], change.partition(" WHERE ")[2]
        ids = self.execute(f"SELECT rowid FROM {name} WHERE {condition}", values).fetchall()
        self.execute(change, values)
        return [self.execute(f"SELECT {columns} FROM {name} WHERE rowid = ?", id).fetchone() for id in ids]

    def change(self, statement: ClauseElement, /, **binds: Any) -> int:
        return self.execute(*_compiled(statement, binds)).rowcount

    def many(self, statement: ClauseElement, binds: Sequence[Mapping[str, Any]]) -> None:
        sql, constants = _compiled(statement, {})
        self.executemany(sql, [{**constants, **row} for row in binds] if constants else binds)

    def queue_for(self, tenant: str) -> None:
        """Writers have queued already."""


class Sqlite:
    def __init__(self, url: str) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise Unsupported(
                f"Hafiza needs SQLite 3.34 or later, and this Python has {sqlite3.sqlite_version}"
            )
        path = url.removeprefix("sqlite://").removeprefix("/") if url.startswith("sqlite://") else url
        if not path:
            raise SettingsError("the database path is empty; for one that is not saved, use :memory:")
        self._in_memory = path == ":memory:"
        self._path = path if self._in_memory else Path(path).expanduser().absolute()
        if isinstance(self._path, Path):
            self._uri = self._path.as_uri()
        elif _HAS_MEMDB:
            self._uri = f"file:/{secrets.token_hex()}?vfs=memdb"
        else:
            folder = tempfile.mkdtemp(prefix="hafiza-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._in_memory, self._path = False, Path(folder, "hafiza.db")
            self._uri = self._path.as_uri()
        self._idle: list[_Connection] = []
        self._lent: list[None] = []
        self._gate = threading.Lock()
        # Threads queue here rather than in SQLite's busy handler, which sleeps for milliseconds.
        self._writer = threading.Lock()
        self._closed = False
        _open.add(self)

    def rows(self, statement: ClauseElement, /, **binds: Any) -> Sequence[Any]:
        return self._using(lambda connection: connection.execute(*_compiled(statement, binds)).fetchall())

    def write(self, work: Callable[[Transaction], T], *, slow: bool = False) -> T:
        def transaction(connection: _Connection) -> T:
            try:
                connection.execute("BEGIN IMMEDIATE")
                result = work(connection)
                connection.execute("COMMIT")
            except BaseException:
                connection.rollback()
                raise
            return result

        with self._writer:
            return self._using(transaction)

    def has_table(self, name: str) -> bool:
        return bool(self.rows(_TABLE, name=name))

    def migrating(self, work: Callable[[Transaction], None]) -> None:
        # Format 1 did not zero what it deleted, which `scrub` relies on.
        if self.has_table(ledger.name) and self.rows(select(func.max(ledger.c.version))) == [(1,)]:
            self._using(lambda connection: connection.execute("VACUUM"))
        self.write(work)

    def neighbours(self) -> Neighbours:
        from hafiza.stores.sql.sqlite_neighbours import IndexedNeighbours

        return IndexedNeighbours(self, IndexFiles(self._path) if isinstance(self._path, Path) else None)

    def index_vectors(self, kind: str, widths: object) -> None:
        if kind != "none":
            raise Unsupported(
                f"an {kind} index is for PostgreSQL or Oracle: beside SQLite, Hafiza keeps its own"
            )

    def scrub(self, tenant: str) -> None:
        from hafiza.stores.sql.sqlite_scrub import Step, scrub

        def attempt(step: Step) -> bool:
            def apart(_: _Connection) -> bool:
                try:
                    with closing(self._connect(_MOMENT)) as one, closing(self._connect(_MOMENT)) as other:
                        return step(one, other)
                except sqlite3.Error as error:
                    if not _is_busy(error):
                        raise
                    return False

            with self._writer:
                return self._using(apart)

        if isinstance(self._path, Path):
            try:
                IndexFiles(self._path).erase(tenant)
                scrub(self._path, attempt, _BUSY_SECONDS)
            except OSError as error:
                raise StoreError(f"the rows are deleted, but may be left in {self._path}: {error}") from error

    def close(self) -> None:
        self._closed = True
        with self._gate:
            self._disconnect()

    def _using(self, work: Callable[[_Connection], T]) -> T:
        with self._gate:
            if self._closed:
                raise StoreError("this Memory is closed")
            self._lent.append(None)
            connection = self._idle.pop() if self._idle else None
        try:
            connection = connection or self._connect()
            return work(connection)
        except sqlite3.Error as error:
            raise StoreError(f"SQLite database {self._path}: {error}") from error
        finally:
            if connection:
                self._idle.append(connection)
            self._lent.pop()

    def _connect(self, patience: float = _BUSY_SECONDS) -> _Connection:
        connection = sqlite3.connect(
            self._uri,
            patience,
            factory=_Connection,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        deadline = time.monotonic() + patience
        while True:
            try:
                connection.executescript(
                    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;"
                    " PRAGMA secure_delete=ON"
                )
            except sqlite3.Error as error:
                # Processes that switch a new file to WAL at once are told "busy" without any waiting.
                if not _is_busy(error) or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.005)
            else:
                return connection

    def _disconnect(self) -> None:
        while self._lent:
            time.sleep(0.001)
        while self._idle and (self._closed or not self._in_memory):
            self._idle.pop().close()


def _is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


# A child inherits SQLite's record of the file locks but not the locks, even for connections that it
# opens itself, and the parent could then delete the WAL under it. So nothing is open during a fork.
_open: weakref.WeakSet[Sqlite] = weakref.WeakSet()
_paused: list[Sqlite] = []
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    _paused.extend(_open)
    for database in _paused:
        database._writer.acquire()
        database._gate.acquire()
        database._disconnect()


def _after_fork() -> None:
    while _paused:
        database = _paused.pop()
        database._gate.release()
        database._writer.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
