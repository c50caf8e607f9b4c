"""The SQL and the driver's arguments that Hafiza makes for Oracle. None of these needs a server.

The shared statements are checked as the contract runs them on PostgreSQL: see `portability.py`.
"""

import re
import socket
from array import array

import numpy as np
import oracledb
import pytest
from sqlalchemy import String, UniqueConstraint, bindparam, func, insert, literal_column, select, update
from sqlalchemy.schema import CreateIndex, CreateTable

import hafiza
from hafiza.stores.sql.oracle import Oracle, QuotedNames, connect_options, index_statement
from hafiza.stores.sql.server_neighbours import RankedNeighbours
from hafiza.stores.sql.tables import metadata
from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.sql.tables.sessions import sessions
from tests.servers import oracle
from tests.servers.programs import free_port
from tests.stores.portability import ORACLE, RESERVED, faults, is_lob

TABLES = pytest.mark.parametrize("table", metadata.sorted_tables, ids=lambda table: table.name)
# PostgreSQL's limit, which is lower than Oracle's 6,398 for blocks of 8 kB.
MAX_KEY_BYTES = 2704


def sql(statement):
    return " ".join(str(statement.compile(dialect=ORACLE)).split())


def keys_of(table):
    unique = [one for one in table.constraints if isinstance(one, UniqueConstraint)]
    return [
        tuple(key.columns.keys()) for key in (table.primary_key, *unique, *table.indexes) if len(key.columns)
    ]


@TABLES
def test_a_table_has_only_names_and_types_that_oracle_takes(table):
    assert not {column.name.upper() for column in table.c} & RESERVED
    types = {re.sub(r"\d+", "n", column.type.compile(ORACLE)) for column in table.c}
    assert types <= {
        "VARCHARn(n CHAR)",
        "NUMBER(n)",
        "INTEGER",
        "DOUBLE PRECISION",
        "BLOB",
        "VECTOR(*, FLOATn)",
    }
    assert sql(CreateTable(table, if_not_exists=True)).startswith(
        f"CREATE TABLE IF NOT EXISTS {table.name} ("
    )


@TABLES
def test_keys_are_distinct_short_and_free_of_lobs(table):
    keys = keys_of(table)
    assert len(set(keys)) == len(keys)
    for key in keys:
        columns = [table.c[name] for name in key]
        assert not any(map(is_lob, columns))
        assert (
            sum(4 * one.type.length if isinstance(one.type, String) else 22 for one in columns)
            < MAX_KEY_BYTES
        )


@TABLES
def test_each_foreign_key_is_indexed_so_that_a_delete_does_not_lock_the_table(table):
    for reference in table.foreign_key_constraints:
        names = tuple(reference.column_keys)
        assert names in [key[: len(names)] for key in keys_of(table)]


def test_an_index_can_be_created_twice_and_has_no_predicate():
    index = next(index for index in entries.indexes if index.name == "hafiza_entries_session")
    assert sql(CreateIndex(index, if_not_exists=True)) == (
        "CREATE INDEX IF NOT EXISTS hafiza_entries_session ON hafiza_entries (session_id)"
    )


@pytest.mark.parametrize(("indexed", "fetch"), [(False, "EXACT"), (True, "APPROX")])
def test_the_policy_and_the_ranking_are_one_statement(indexed, fetch, monkeypatch):
    sent = []
    monkeypatch.setattr(Oracle, "rows", lambda _, statement, **binds: sent.append((statement, binds)) or [])
    monkeypatch.setattr(RankedNeighbours, "_suits_the_index", lambda *_: indexed)
    Oracle("oracle://u:p@127.0.0.1/db").neighbours().nearest("t", "partition", np.float32([0.6, 0.8]), 5, 0)
    statement, binds = sent[0]
    text = sql(statement).replace("hafiza_entries.", "")
    distance = "VECTOR_DISTANCE(embedding, :wanted, COSINE)"
    assert f"{distance} AS cosine_gap FROM hafiza_entries WHERE" in text
    assert all(part in text for part in ("_hash = :hashed", "invalidated IS NULL", "expires > :now"))
    assert text.endswith(f"ORDER BY {distance} FETCH {fetch} FIRST {15 if indexed else 5} ROWS ONLY")
    unbound = {name for name, value in statement.compile(dialect=ORACLE).params.items() if value is None}
    assert unbound == binds.keys()
    assert binds["wanted"] == array("f", [0.6, 0.8])
    assert faults(statement, binds) == []


def test_the_vector_indexes_use_the_metric_of_the_search():
    assert [index_statement(kind) for kind in ("hnsw", "ivf")] == [
        "CREATE VECTOR INDEX hafiza_vectors_hnsw ON hafiza_entries (embedding)"
        " ORGANIZATION INMEMORY NEIGHBOR GRAPH DISTANCE COSINE WITH TARGET ACCURACY 99",
        "CREATE VECTOR INDEX hafiza_vectors_ivf ON hafiza_entries (embedding)"
        " ORGANIZATION NEIGHBOR PARTITIONS DISTANCE COSINE WITH TARGET ACCURACY 99",
    ]


@pytest.mark.parametrize(
    "url",
    [
        "oracle://app:p%40ss@db.example:1522/FREEPDB1?retry_count=2",
        "oracle+oracledb://app:p%40ss@db.example:1522/?service_name=FREEPDB1&retry_count=2",
    ],
)
def test_the_driver_reads_a_url_as_it_was_meant(url):
    options = connect_options(url)
    dsn = options.pop("dsn")
    read = oracledb.ConnectParams(**options)
    read.parse_connect_string(dsn)
    assert (read.user, read.host, read.port, read.service_name) == ("app", "db.example", 1522, "FREEPDB1")
    assert (options["password"], read.retry_count) == ("p@ss", 2)


@pytest.mark.parametrize(
    ("statement", "binds", "fault"),
    [
        (select(entries.c.id).where(entries.c.answer == b"x"), {}, "LOB is compared"),
        (select(entries.c.answer).distinct(), {}, "LOB is sorted"),
        (select(entries.c.id).order_by(entries.c.answer.desc()), {}, "LOB is sorted"),
        (select(entries.c.answer).union(select(entries.c.question)), {}, "set operation"),
        (select(entries.c.id).where(entries.c.id == bindparam("session")), {"session": "s"}, "reserved"),
        (select(entries.c.id).limit(1).with_for_update(), {}, "FOR UPDATE"),
        (select(func.json_each(literal_column("1"))), {}, "not known"),
        (select(func.count()).group_by(entries.c.hits + 1), {}, "GROUP BY"),
        (select(func.coalesce(bindparam("x"), entries.c.expires)), {"x": None}, "without a CAST"),
        (
            select(sessions.outerjoin(entries, entries.c.hits == select(1).scalar_subquery())),
            {},
            "outer join",
        ),
        (insert(sessions), {"id": 1, "name": ""}, "reads as NULL"),
        (update(sessions).where(sessions.c.id == bindparam("id")), {"id": 1}, "is reserved"),
    ],
)
def test_the_check_of_statements_finds_each_kind_of_fault(statement, binds, fault):
    assert fault in "".join(faults(statement, binds))


def test_every_name_is_quoted_as_oracle_stores_it():
    dialect = type(ORACLE)()
    dialect.identifier_preparer = QuotedNames(dialect)
    query = select(entries.c.domain).where(entries.c.model == bindparam("wanted"))
    assert " ".join(str(query.compile(dialect=dialect)).split()) == (
        'SELECT "HAFIZA_ENTRIES"."DOMAIN" FROM "HAFIZA_ENTRIES" WHERE "HAFIZA_ENTRIES"."MODEL" = :wanted'
    )


def test_a_host_that_takes_the_connection_and_stays_silent_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(hafiza.StoreError, match="timeout"):
        hafiza.Memory(f"oracle://u:p@127.0.0.1:{silent.getsockname()[1]}/FREEPDB1?timeout=0.2")


def test_a_failure_to_connect_gives_its_cause():
    with pytest.raises(hafiza.StoreError, match=r"DPY-6005.*Connection refused"):
        hafiza.Memory(f"oracle://u:p@127.0.0.1:{free_port()}/FREEPDB1?schema=OWNER")


@pytest.mark.skipif(not oracle.URL, reason="HAFIZA_TEST_ORACLE_URL is not set")
@pytest.mark.parametrize("kind", ["hnsw", "ivf"])
def test_on_a_server_a_vector_index_is_built_used_and_dropped(open_memory, kind, monkeypatch):
    monkeypatch.setattr(RankedNeighbours, "_suits_the_index", lambda *_: True)
    memory, scope = open_memory(db=oracle.fresh_url()), hafiza.Scope(tenant="t", model="m")
    for number in range(50):
        memory.cache.store(f"What is plan {number}?", f"Plan {number}.", scope)
    memory.migrate(index=kind)
    assert memory.store.database.index_kind(96) == kind
    assert memory.cache.lookup("what is plan 7, please", scope).answer == "Plan 7."
    memory.migrate(index="none")
    assert memory.store.database.index_kind(96) == "none"
