"""Numbered changes of the schema, each committed with its row in the ledger."""

import time
from importlib import import_module

from sqlalchemy import func, insert, select

from hafiza.errors import SchemaError
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.migrations.operations import create_table
from hafiza.stores.sql.tables.ledger import ledger

_VERSION = select(func.max(ledger.c.version))


FORMAT = 2
"""The format that this version writes. The module `format_N` leads to format N."""


def migrate(database: Database) -> None:
    """Bring the database up to date. One that is current is only read; a newer one is refused."""

    def step(tx: Transaction) -> None:
        create_table(tx, ledger)
        version = tx.rows(_VERSION)[0][0] or 0
        if version < FORMAT:
            import_module(f"{__name__}.format_{version + 1}").upgrade(tx)
            tx.change(insert(ledger), version=version + 1, applied=time.time())

    while (version := schema_version(database)) < FORMAT:
        database.migrating(step)
    if version > FORMAT:
        raise SchemaError(
            f"the database has format {version}, newer than this Hafiza's {FORMAT}: upgrade Hafiza"
        )


def schema_version(database: Database) -> int:
    return int(database.rows(_VERSION)[0][0] or 0) if database.has_table(ledger.name) else 0
