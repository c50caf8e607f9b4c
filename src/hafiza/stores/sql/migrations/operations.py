"""The changes that a migration can make. Oracle commits each by itself, so each can be made twice.

Alembic spells the changes that differ between dialects. It is imported only when there is one to make.
"""

from typing import Any

from sqlalchemy import Column, Index, MetaData, Table, text
from sqlalchemy.schema import CreateIndex, CreateTable, DropIndex, DropTable

from hafiza.stores.sql.database import Transaction

_COLUMNS = {
    "sqlite": "SELECT name FROM pragma_table_info(:called)",
    "postgresql": "SELECT column_name FROM information_schema.columns"
    " WHERE table_schema = current_schema() AND table_name = :called",
    "oracle": "SELECT LOWER(column_name) FROM all_tab_columns"
    " WHERE owner = SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') AND table_name = UPPER(:called)",
}


def columns_of(tx: Transaction, table: str) -> set[str]:
    """Empty if there is no such table."""
    return {name for (name,) in tx.rows(text(_COLUMNS[tx.dialect]), called=table)}


def create_table(tx: Transaction, table: Table) -> None:
    tx.change(CreateTable(table, if_not_exists=True))
    for index in sorted(table.indexes, key=lambda index: str(index.name)):
        create_index(tx, index)


def drop_table(tx: Transaction, name: str) -> None:
    tx.change(DropTable(Table(name, MetaData()), if_exists=True))


def rename_table(tx: Transaction, old: str, new: str) -> None:
    from alembic.ddl.base import RenameTable

    if not columns_of(tx, new):
        tx.change(RenameTable(old, new))


def create_index(tx: Transaction, index: Index) -> None:
    tx.change(CreateIndex(index, if_not_exists=True))


def drop_index(tx: Transaction, name: str) -> None:
    tx.change(DropIndex(Index(name), if_exists=True))


def add_column(tx: Transaction, table: str, column: Column[Any]) -> None:
    """It must allow NULL or have a `server_default`."""
    from alembic.ddl.base import AddColumn

    if column.name not in columns_of(tx, table):
        Table(table, MetaData(), column)
        tx.change(AddColumn(table, column))


def rename_column(tx: Transaction, table: str, old: str, new: str) -> None:
    from alembic.ddl.base import ColumnName

    if old in columns_of(tx, table):
        tx.change(ColumnName(table, old, new))
