"""The numbered steps lead from the released tables to the ones that a new database is given."""

import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from sqlalchemy import Column, Index, Integer, MetaData, Table, insert
from sqlalchemy.schema import ExecutableDDLElement

from hafiza.stores import open_store
from hafiza.stores.blobs import BlobFormat
from hafiza.stores.sql.migrations import format_1, format_2, migrate, operations
from hafiza.stores.sql.postgres import Postgres
from hafiza.stores.sql.postgres_link import PipelinedLink
from hafiza.stores.sql.sqlite import Sqlite
from tests.servers import postgres

# Neither the order of columns nor the names of constraints matter to a statement.
SQLITE_SCHEMA = """
WITH t AS (SELECT name, sql FROM sqlite_master WHERE type = 'table')
SELECT t.name, 'without row ids', t.sql LIKE '%WITHOUT ROWID%' FROM t
UNION SELECT t.name, 'column ' || c.name, json_array(c.type, c."notnull", c.dflt_value, c.pk)
  FROM t, pragma_table_info(t.name) c
UNION SELECT t.name, 'reference ' || f."from", json_array(f."table", f."to", f.on_delete)
  FROM t, pragma_foreign_key_list(t.name) f
UNION SELECT t.name, 'index ' || CASE i.origin WHEN 'c' THEN i.name ELSE i.origin END,
    json_array(i."unique", i.partial, (SELECT group_concat(name) FROM pragma_index_info(i.name)))
  FROM t, pragma_index_list(t.name) i
"""
POSTGRES_SCHEMA = """
WITH t AS (SELECT oid, relname FROM pg_class
  WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace)
SELECT relname::text, 'column ' || attname, concat_ws(' ',
    format_type(atttypid, atttypmod), attnotnull, attcollation, attstorage, pg_get_expr(adbin, adrelid))
  FROM t JOIN pg_attribute ON attrelid = t.oid
  LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attnum > 0 AND NOT attisdropped
UNION SELECT relname, 'constraint', pg_get_constraintdef(c.oid)
  FROM t JOIN pg_constraint c ON conrelid = t.oid WHERE contype <> 'n'
UNION SELECT relname, 'index', pg_get_indexdef(indexrelid, 0, true)
  FROM t JOIN pg_index ON indrelid = t.oid WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint)
"""


@pytest.fixture(params=["sqlite", "postgres"])
def new_url(request, tmp_path):
    paths = (str(tmp_path / f"{number}.db") for number in range(9))
    return (lambda: next(paths)) if request.param == "sqlite" else postgres.shared().fresh_url


def connected(url):
    return closing(Postgres(url) if "://" in url else Sqlite(url))


def schema(url):
    if "://" in url:
        return set(postgres.shared().sql(POSTGRES_SCHEMA, url=url))
    with closing(sqlite3.connect(url)) as connection:
        return set(connection.execute(SQLITE_SCHEMA))


def at_format_1(url):
    with connected(url) as database:
        database.migrating(format_1.upgrade)
        database.write(lambda tx: tx.change(insert(format_1.ledger), version=1, applied=0))
    return url


def opened(url):
    open_store(url).close()
    return url


def test_the_steps_end_at_the_current_schema(new_url):
    assert schema(opened(at_format_1(new_url()))) == schema(opened(new_url()))


def test_a_step_that_was_cut_short_after_any_change_can_run_again(monkeypatch):
    """Oracle commits each change of the schema by itself. Here PostgreSQL is made to."""

    class CutShort(Exception):
        pass

    def change_once(link, statement, /, **binds):
        count = change(link, statement, **binds)
        if isinstance(statement, ExecutableDDLElement):
            sql = str(statement.compile(dialect=link.connection.dialect))
            if sql not in made:
                made.add(sql)
                raise CutShort
        return count

    def commit_as_far_as_it_gets(tx):
        with suppress(CutShort):
            format_2.upgrade(tx)
            return True

    made, change, url = set(), PipelinedLink.change, at_format_1(postgres.shared().fresh_url())
    with connected(url) as database:
        with monkeypatch.context() as patch:
            patch.setattr(PipelinedLink, "change", change_once)
            while not database.write(commit_as_far_as_it_gets):
                pass
        migrate(database)
    assert made
    assert schema(url) == schema(opened(postgres.shared().fresh_url()))


def test_each_operation_can_be_made_twice(new_url):
    table = Table("first", MetaData(), Column("a", Integer), Index("by_a", "a"))
    changes = [
        lambda tx: operations.create_table(tx, table),
        lambda tx: operations.drop_index(tx, "by_a"),
        lambda tx: operations.add_column(tx, "first", Column("c", Integer)),
        lambda tx: operations.rename_column(tx, "first", "a", "d"),
        lambda tx: operations.rename_table(tx, "first", "second"),
    ]
    with connected(url := new_url()) as database:
        for change in changes:
            database.write(change)
            database.write(change)
    assert {(table, what) for table, what, _ in schema(url) if what != "without row ids"} == {
        ("second", "column c"),
        ("second", "column d"),
    }


def test_a_new_database_loads_no_code_of_the_steps():
    script = "import sys, hafiza; hafiza.Memory(':memory:'); assert 'alembic' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_blob_is_read_only_by_its_own_version():
    first, second = BlobFormat(1), BlobFormat(2)
    blobs = [b"unmarked", first.marked(b"one"), second.marked(b"two"), BlobFormat(3).marked(b"three")]
    assert [first.body_of(blob) for blob in blobs] == [b"unmarked", b"one", None, None]
    assert [second.body_of(blob) for blob in blobs] == [None, None, b"two", None]
