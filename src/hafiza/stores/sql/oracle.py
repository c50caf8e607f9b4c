"""Oracle AI Database, 23ai or later. Only what SQLAlchemy's dialect cannot say is written here."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote

import oracledb
from sqlalchemy import Connection, Double, Engine, Select, bindparam, func, literal_column, text
from sqlalchemy.dialects.oracle.base import OracleIdentifierPreparer
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateIndex

from hafiza.core.forks import PerProcess
from hafiza.core.json import without
from hafiza.errors import SettingsError, StoreError, Unsupported
from hafiza.stores.protocols.cache import IndexKind
from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.server import UNLIMITED, Fault, Link, Server
from hafiza.stores.sql.tables.cache import entries

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A unique key, a deadlock, a name that another process has just created, a parent row that has gone.
_RACES = {"ORA-00001", "ORA-00060", "ORA-00955", "ORA-02291"}
_TIMEOUTS = {"DPY-4024"}
_NO_SUCH_TABLE = "ORA-00942"
# By default a change of the schema fails at once beside any open write.
_WAIT_FOR_WRITERS = text("ALTER SESSION SET DDL_LOCK_TIMEOUT = 600")
_ANY_VECTOR = text("SELECT 1 FROM hafiza_entries WHERE dimensions IS NOT NULL FETCH FIRST 1 ROWS ONLY")
_MOST_STALLED_ATTEMPTS = 16
_INDEXES = text(
    "SELECT LOWER(index_name) FROM all_indexes"
    " WHERE owner = SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') AND index_name LIKE 'HAFIZA_VECTORS%'"
)
_ORGANIZATIONS = {"hnsw": "INMEMORY NEIGHBOR GRAPH", "ivf": "NEIGHBOR PARTITIONS"}


@compiles(CreateIndex, "oracle")
def _create_index(create: CreateIndex, compiler: Any, **options: Any) -> str:
    """The dialect drops IF NOT EXISTS, and a migration that was cut short needs it."""
    sql: str = compiler.visit_create_index(create, **options)
    return sql.replace("INDEX ", "INDEX IF NOT EXISTS ", 1) if create.if_not_exists else sql


class QuotedNames(OracleIdentifierPreparer):
    """A quoted name in capitals is the same name, and no keyword, such as DOMAIN, can be mistaken for it."""

    def quote(self, ident: str) -> str:
        return self.quote_identifier(ident.upper())


class Oracle(Server):
    driver = "oracle+oracledb"
    driver_error = oracledb.Error

    def __init__(self, url: str, replica: str | None = None, *, timeout: float = 30) -> None:
        super().__init__(url, replica, timeout=timeout)
        self._attempts = PerProcess(lambda: threading.Semaphore(_MOST_STALLED_ATTEMPTS))

    def has_table(self, name: str) -> bool:
        # The catalogue of a login's tables would miss those that it was only granted.
        try:
            self.rows(text(f"SELECT 1 FROM {name} WHERE 1 = 0"))
        except StoreError as error:
            if _NO_SUCH_TABLE not in str(error):
                raise
            return False
        return True

    def migrating(self, work: Callable[[Transaction], None]) -> None:
        def patiently(tx: Transaction) -> None:
            tx.change(_WAIT_FOR_WRITERS)
            work(tx)

        # Each piece of DDL commits, which would release the lock, so a second connection holds it.
        def locked(tx: Transaction) -> None:
            tx.change(text("CREATE TABLE IF NOT EXISTS hafiza_migration_lock (id NUMBER)"))
            tx.change(text("LOCK TABLE hafiza_migration_lock IN EXCLUSIVE MODE"))
            self._using(lambda link: link.transact(patiently), patience=UNLIMITED)

        self._using(lambda link: link.transact(locked), patience=UNLIMITED)

    def vector(self, vector: NDArray[np.float32]) -> array[float]:
        return array("f", vector.tolist())

    def nearest_first(self, query: Select[Any], k: int, indexed_width: int | None) -> Select[Any]:
        wanted = bindparam("wanted", type_=entries.c.embedding.type)
        distance = func.VECTOR_DISTANCE(entries.c.embedding, wanted, literal_column("COSINE"), type_=Double)
        # With neither keyword, the database chooses.
        fetch = f"FETCH {'EXACT' if indexed_width is None else 'APPROX'} FIRST {k} ROWS ONLY"
        return query.add_columns(distance.label("cosine_gap")).order_by(distance).suffix_with(fetch)

    def index_kind(self, width: int) -> IndexKind:
        names = {name for (name,) in self.rows(_INDEXES)}
        return "hnsw" if "hafiza_vectors_hnsw" in names else "ivf" if names else "none"

    def _index_vectors(self, kind: IndexKind, widths: Collection[int]) -> None:
        if len(widths) > 1:
            raise Unsupported("Oracle indexes only vectors of one dimension, and the cache holds several")
        if widths and not self.rows(_ANY_VECTOR):
            raise Unsupported(
                "Oracle learns an index's dimension from stored answers, and there are none yet"
            )

        def build(tx: Transaction) -> None:
            # A column can have only one vector index.
            for (name,) in tx.rows(_INDEXES):
                if name != f"hafiza_vectors_{kind}":
                    tx.change(text(f"DROP INDEX {name}"))
            if widths and not tx.rows(_INDEXES):
                tx.change(text(index_statement(kind)))

        self.migrating(build)

    def _connect_options(self, url: str) -> dict[str, Any]:
        options = {"tcp_connect_timeout": min(10, self._timeout), **connect_options(url)}
        self._schema: str | None = options.pop("schema", None)
        with suppress(TypeError, ValueError, oracledb.Error):
            oracledb.ConnectParams(**without(options, "dsn"))
            return options
        raise SettingsError(f"cannot read {self.shown}: its options must be those of oracledb.connect")

    def _connect(self) -> oracledb.Connection:
        """In a thread, since the driver waits for ever on a host that takes the connection and is silent."""
        outcome: Future[oracledb.Connection] = Future()

        def connect() -> None:
            try:
                connection = oracledb.connect(**self._options)
                connection.call_timeout = round(self._timeout * 1000)
                if self._schema:
                    connection.current_schema = self._schema
                outcome.set_result(connection)
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                attempts.release()

        attempts = self._attempts.get()
        if attempts.acquire(timeout=self._timeout):
            threading.Thread(target=connect, name="hafiza-oracle-connect", daemon=True).start()
            with suppress(TimeoutError):
                return outcome.result(self._timeout)
        raise StoreError(f"{self.shown}: no answer within the timeout of {self._timeout:g} s")

    def _new_engine(self) -> Engine:
        engine = super()._new_engine()
        engine.dialect.identifier_preparer = QuotedNames(engine.dialect)
        return engine

    def _link(self, connection: Connection, timeout: float) -> Link:
        wire: Any = connection.connection.dbapi_connection
        wire.call_timeout = round(timeout * 1000)
        return Link(connection)

    def _explain(self, error: BaseException, connection: Connection | None) -> tuple[Fault, str]:
        code, lines = error.args[0].full_code, str(error).splitlines()
        # A failure to connect gives its cause on later lines. Those of other errors may quote a row.
        words = " ".join(lines) if code == "DPY-6005" else lines[0]
        if connection is not None and code in _TIMEOUTS:
            connection.invalidate()
        elif connection is not None and (connection.invalidated or error.args[0].is_session_dead):
            connection.invalidate()
            return Fault.LOST, words
        return Fault.RACE if code in _RACES else Fault.OTHER, words


def connect_options(url: str) -> dict[str, Any]:
    """The URL's host and path are an Easy Connect string or a TNS alias; its options are the driver's."""
    address, _, query = url.partition("://")[2].partition("?")
    credentials, _, dsn = address.rpartition("@")
    user, _, password = credentials.partition(":")
    options = dict(parse_qsl(query))
    if "service_name" in options:  # as SQLAlchemy's URLs write it
        dsn = f"{dsn.rstrip('/')}/{options.pop('service_name')}"
    given = {"user": unquote(user), "password": unquote(password), "dsn": dsn, **options}
    return {name: value for name, value in given.items() if value}


def index_statement(kind: IndexKind) -> str:
    return (
        f"CREATE VECTOR INDEX hafiza_vectors_{kind} ON hafiza_entries (embedding)"
        f" ORGANIZATION {_ORGANIZATIONS[kind]} DISTANCE COSINE WITH TARGET ACCURACY 99"
    )
