"""PostgreSQL with pgvector."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Double, Select, column, literal_column, text
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateIndex

from hafiza.errors import SchemaError, SettingsError, Unsupported
from hafiza.stores.protocols.cache import IndexKind
from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.postgres_link import PipelinedLink, TimedOut, Wire, local_settings
from hafiza.stores.sql.postgres_pooler import connect
from hafiza.stores.sql.server import UNLIMITED, Fault, Link, Server
from hafiza.stores.sql.tables.cache import entries

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Indexes are of half-precision vectors, which doubles this limit and halves their size.
MAX_INDEXED_WIDTH = 4000
_ROWS_PER_LIST = 1000
_RACES = {"23503", "23505", "40001", "40P01"}  # foreign key, unique key, serialisation, deadlock

_TABLE = text("SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = :name")
_LOCK = text("SELECT 1 FROM pg_advisory_xact_lock(hashtext('hafiza migration'))")
_TRY_INDEX_LOCK = text("SELECT pg_try_advisory_xact_lock(hashtext('hafiza vector index'))")
# It also ends the statement before it, whose snapshot a build would wait for.
_STAY_IDLE = text("SET LOCAL idle_in_transaction_session_timeout = 0")
_SCHEMAS = text(
    "SELECT quote_ident(current_schema()), extnamespace::regnamespace::text"
    " FROM pg_extension WHERE extname = 'vector'"
)
_HAS_VECTOR = text(
    "SELECT to_regtype('vector') IS NOT NULL AND string_to_array(extversion, '.')::int[] >= '{0,8}'"
    " FROM pg_extension WHERE extname = 'vector'"
)
_INDEXES = text(
    "SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid"
    " WHERE indrelid = to_regclass('hafiza_entries') AND starts_with(relname, 'hafiza_vectors_')"
)
_COUNT = text("SELECT count(*) FROM hafiza_entries WHERE dimensions = :width")


# Partitions differ in size by orders of magnitude, so no one plan suits them all.
_PLANNED = {"plan_cache_mode": "force_custom_plan", "jit": "off"}
_EXACT = local_settings(_PLANNED)
_APPROXIMATE = local_settings(
    _PLANNED
    | {
        "enable_sort": "off",
        "hnsw.ef_search": "200",
        "hnsw.iterative_scan": "relaxed_order",
        "hnsw.scan_mem_multiplier": "2",
        "ivfflat.probes": "20",
        "ivfflat.iterative_scan": "relaxed_order",
    }
)


@compiles(CreateIndex, "postgresql")
def _sparse_as_on_sqlite(create: CreateIndex, compiler: PGDDLCompiler, **options: Any) -> str:
    """A table cannot name this option without making SQLite import this dialect."""
    given = create.element.dialect_options
    if given["postgresql"]["where"] is None:
        given["postgresql"]["where"] = given["sqlite"]["where"]
    return str(compiler.visit_create_index(create, **options))  # type: ignore[no-untyped-call]


class Postgres(Server):
    driver = "postgresql+psycopg"
    driver_error = psycopg.Error

    def has_table(self, name: str) -> bool:
        return bool(self.rows(_TABLE, name=name))

    def migrating(self, work: Callable[[Transaction], None]) -> None:
        def locked(tx: Transaction) -> None:
            tx.rows(_LOCK)
            self._need_pgvector(tx)
            work(tx)
            # By default a vector is the first thing moved out of a wide row, which slows every scan.
            tx.change(text("ALTER TABLE hafiza_entries ALTER embedding SET STORAGE MAIN"))

        self._using(lambda link: link.transact(locked), patience=UNLIMITED)

    def vector(self, vector: NDArray[np.float32]) -> str:
        return msgspec.json.encode(vector.tolist()).decode()

    def nearest_first(self, query: Select[Any], k: int, indexed_width: int | None) -> Select[Any]:
        wanted = "CAST(:wanted AS vector)"
        query = query.add_columns(text(f"embedding <=> {wanted} AS distance")).limit(literal_column(str(k)))
        if indexed_width is None:
            return query.order_by(column("distance", Double))
        # The planner matches an index by its exact expression and predicate.
        return query.where(entries.c.dimensions == literal_column(str(indexed_width))).order_by(
            text(f"{_halved('embedding', indexed_width)} <=> {_halved(wanted, indexed_width)}")
        )

    def index_kind(self, width: int) -> IndexKind:
        valid = dict(self.rows(_INDEXES))
        return (
            "hnsw"
            if valid.get(_named("hnsw", width))
            else "ivf"
            if valid.get(_named("ivf", width))
            else "none"
        )

    def ranked(self, query: Select[Any], approximate: bool, /, **binds: Any) -> Sequence[Any]:
        settings = _APPROXIMATE if approximate else _EXACT
        return self._using(lambda link: cast(PipelinedLink, link).rows_under(settings, query, binds))

    def _index_vectors(self, kind: IndexKind, widths: Collection[int]) -> None:
        [(schema, extension)] = self.rows(_SCHEMAS)
        wanted = {
            _named(kind, width): self._index_definition(kind, width, schema, extension)
            for width in widths
            if width <= MAX_INDEXED_WIDTH
        }
        if widths and not wanted:
            raise Unsupported(f"pgvector cannot index vectors of more than {MAX_INDEXED_WIDTH:,} dimensions")

        # CONCURRENTLY lets writes go on. It cannot be in a transaction, so behind a pooler it has no search
        # path. It leaves an invalid index behind when it is interrupted.
        def build(link: Link) -> None:
            present = dict(link.rows(_INDEXES))
            for name, definition in wanted.items():
                if not present.get(name):
                    link.change(text(f"DROP INDEX CONCURRENTLY IF EXISTS {schema}.{name}"))
                    link.change(text(f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {name} {definition}"))
            for name in present.keys() - wanted:
                link.change(text(f'DROP INDEX CONCURRENTLY IF EXISTS {schema}."{name}"'))
            link.change(text(f"ANALYZE {schema}.hafiza_entries"))

        # A second connection holds the lock, in a transaction, which a pooler keeps on one server connection.
        def build_if_first(tx: Transaction) -> bool:
            if first := bool(tx.rows(_TRY_INDEX_LOCK)[0][0]):
                tx.change(_STAY_IDLE)
                self._using(build, patience=UNLIMITED)
            return first

        # A build waits for every older statement, so waiting for the lock inside one would deadlock.
        while not self.write(build_if_first):
            time.sleep(0.1)

    def _index_definition(self, kind: IndexKind, width: int, schema: str, extension: str) -> str:
        # With pgvector's default of 64, a whole topic can be out of a search's reach.
        method, options = "hnsw", " WITH (ef_construction = 128)"
        if kind == "ivf":
            count = self.rows(_COUNT, width=width)[0][0]
            if not count:
                raise Unsupported("an IVF index is trained on stored answers, and there are none: use hnsw")
            method, options = "ivfflat", f" WITH (lists = {min(count // _ROWS_PER_LIST + 1, 1000)})"
        indexed = f"({_halved('embedding', width, f'{extension}.')}) {extension}.halfvec_cosine_ops"
        return f"ON {schema}.hafiza_entries USING {method} ({indexed}){options} WHERE dimensions = {width}"

    def _need_pgvector(self, tx: Transaction) -> None:
        with suppress(psycopg.ProgrammingError, psycopg.NotSupportedError):  # not allowed; not installed
            tx.change(text("CREATE EXTENSION IF NOT EXISTS vector"))
            if tx.rows(_HAS_VECTOR)[0][0]:
                return
        raise SchemaError(
            f"{self.shown} lacks pgvector 0.8 or later: an administrator must install it and run"
            " CREATE EXTENSION vector in this database, in a schema on the search_path"
        )

    def _connect_options(self, url: str) -> dict[str, Any]:
        with suppress(psycopg.ProgrammingError, UnicodeError):
            return {
                "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or math.ceil(min(10, self._timeout)),
                "keepalives_idle": 30,
                "keepalives_interval": 5,
                "keepalives_count": 3,
                "fallback_application_name": "hafiza",
                **conninfo_to_dict("postgresql://" + url.partition("://")[2]),
                "client_encoding": "utf8",
            }
        raise SettingsError(f"cannot read {self.shown}: check its options, and percent-encode its password")

    def _connect(self) -> Wire:
        return connect(self._options, self._timeout)

    def _link(self, connection: Connection, timeout: float) -> Link:
        return PipelinedLink(connection, timeout, self._timeout)

    def _explain(self, error: BaseException, connection: Connection | None) -> tuple[Fault, str]:
        assert isinstance(error, psycopg.Error)
        words = error.diag.message_primary or " ".join(str(error).split())
        if connection is not None and (connection.invalidated or connection.connection.closed):
            connection.invalidate()
            return Fault.OTHER if isinstance(error, TimedOut) else Fault.LOST, words
        return Fault.RACE if error.sqlstate in _RACES else Fault.OTHER, words


def _named(kind: IndexKind, width: int) -> str:
    return f"hafiza_vectors_{kind}_{width}"


def _halved(vector: str, width: int, qualifier: str = "") -> str:
    return f"CAST({vector} AS {qualifier}halfvec({width}))"
