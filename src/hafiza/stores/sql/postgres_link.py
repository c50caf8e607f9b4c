"""Statements on psycopg's own connection, pipelined so that an append takes two round trips.

Nothing is set beyond the end of a transaction, so a pooler may hand the server connection to others.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap, Buffer
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL
from psycopg.types.numeric import Int8BinaryDumper, NumericBinaryLoader
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from hafiza.stores.sql.database import Compiled, T, Transaction
from hafiza.stores.sql.server import Link

_compiled = Compiled(PGDialect_psycopg(paramstyle="pyformat"))  # type: ignore[no-untyped-call]
# The locking is written for this level, whatever the database's default is.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
# The server's side of the timeout, which frees the locks of a client that has frozen or vanished.
_LIMITS = (
    "SELECT set_config('statement_timeout', %(busy)s, true),"
    " set_config('idle_in_transaction_session_timeout', %(idle)s, true)"
)


def local_settings(settings: Mapping[str, str]) -> bytes:
    """A statement that makes these settings until the end of the transaction."""
    calls = [SQL("set_config({}, {}, true)").format(*setting) for setting in settings.items()]
    return (SQL("SELECT ") + SQL(", ").join(calls)).as_bytes()


class _PlainNumbers(NumericBinaryLoader):
    """No column is numeric, but sums and averages of bigints are."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return float(number) if number % 1 else int(number)


ADAPTERS = AdaptersMap(psycopg.adapters)
# By default the type follows the value, and each mix of types is prepared again.
ADAPTERS.register_dumper(int, Int8BinaryDumper)
ADAPTERS.register_loader("numeric", _PlainNumbers)


class TimedOut(psycopg.OperationalError):
    pass


class Wire(psycopg.Connection[Any]):
    """Gives up on a server that does not answer, which no setting of libpq does while its host is up."""

    timeout: float | None = None
    settings: bytes | None = None
    """Behind a pooler, the URL's options, which each transaction must set for itself."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        start = time.monotonic()
        try:
            return super().wait(gen, interval, self.timeout)
        except psycopg.OperationalError:
            if self.timeout is None or time.monotonic() - start < self.timeout:
                raise
            self.close()
            raise TimedOut(f"no answer within the timeout of {self.timeout:g} s") from None


class PipelinedLink(Link):
    def __init__(self, connection: Connection, timeout: float, idle_timeout: float) -> None:
        super().__init__(connection)
        wire = connection.connection.dbapi_connection
        assert isinstance(wire, Wire)
        self.wire: Wire = wire
        self.wire.timeout = timeout or None
        self._limits: dict[str, str] = {"busy": f"{timeout}s", "idle": f"{idle_timeout}s"}
        self._pipeline: psycopg.Pipeline | None = None

    def rows(self, statement: Any, /, **binds: Any) -> Sequence[Any]:
        if self.wire.settings and not self._pipeline:
            return self.rows_under(None, statement, binds)
        return self._answered(statement, binds).fetchall()

    def change(self, statement: Any, /, **binds: Any) -> int:
        return self._answered(statement, binds).rowcount

    def many(self, statement: Any, binds: Sequence[Mapping[str, Any]]) -> None:
        """Nothing waits for it: an error surfaces at the next statement or at the commit."""
        if binds:
            sql, constants = _compiled(statement, {})
            self.wire.cursor().executemany(sql, [{**constants, **row} for row in binds])

    def transact(self, work: Callable[[Transaction], T]) -> T:
        with self._pipelined() as self._pipeline:
            self.wire.execute(_BEGIN)
            self._set(self.wire.settings)
            self.wire.execute(_LIMITS, self._limits)
            result = work(self)
            self.committing = True
            self.wire.execute("COMMIT")
        return result

    def rows_under(self, settings: bytes | None, statement: Any, binds: Mapping[str, Any]) -> Sequence[Any]:
        """One round trip, which is one transaction, so local `settings` hold for the statement."""
        with self._pipelined():
            self._set(self.wire.settings)
            self._set(settings)
            cursor = self._send(statement, binds)
        return cursor.fetchall()

    def _set(self, settings: bytes | None) -> None:
        if settings:
            self.wire.execute(settings)

    def _send(self, statement: Any, binds: Mapping[str, Any]) -> psycopg.Cursor[Any]:
        sql, values = _compiled(statement, binds)
        return self.wire.cursor(binary=True).execute(sql, values)

    def _answered(self, statement: Any, binds: Mapping[str, Any]) -> psycopg.Cursor[Any]:
        cursor = self._send(statement, binds)
        if self._pipeline:
            self._pipeline.sync()
        return cursor

    @contextmanager
    def _pipelined(self) -> Iterator[psycopg.Pipeline]:
        stack = ExitStack()
        try:
            yield stack.enter_context(self.wire.pipeline())
            stack.close()
        except BaseException:
            # These fail when the connection has, and the first error is the one to report.
            with suppress(psycopg.Error):
                stack.close()
            with suppress(psycopg.Error):
                self.wire.rollback()
            if self.wire.info.transaction_status != TransactionStatus.IDLE:
                self.connection.invalidate()
            raise
