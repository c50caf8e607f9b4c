"""Numbered changes of the schema, each committed with its row in the ledger."""

import time
from importlib import import_module

from sqlalchemy import func, insert, select

from hafiza.stores.protocols.store import refuse_newer
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.migrations.operations import create_table
from hafiza.stores.sql.tables import metadata
from hafiza.stores.sql.tables.ledger import ledger

FORMAT = 2
"""The format that this version writes. The module `format_N` leads to format N."""

_VERSION = select(func.max(ledger.c.version))


def migrate(database: Database) -> None:
    """Bring the database up to date. One that is current is only read; a newer one is refused."""
    while (version := _version(database)) < FORMAT:
        database.migrating(_next_step)
    refuse_newer(version, FORMAT)


def _version(database: Database) -> int:
    return int(database.rows(_VERSION)[0][0] or 0) if database.has_table(ledger.name) else 0


def _next_step(tx: Transaction) -> None:
    create_table(tx, ledger)
    version = tx.rows(_VERSION)[0][0]
    if version is None:  # An empty database skips the steps, which a test holds to the same end.
        for table in metadata.sorted_tables:
            create_table(tx, table)
        tx.change(insert(ledger), version=FORMAT, applied=time.time())
    elif version < FORMAT:
        import_module(f"{__name__}.format_{version + 1}").upgrade(tx)
        tx.change(insert(ledger), version=version + 1, applied=time.time())
