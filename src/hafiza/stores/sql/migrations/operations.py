"""The changes that a migration can make. Oracle commits each by itself, so each must be repeatable."""

from typing import Any

from sqlalchemy import Column, Index, MetaData, Table
from sqlalchemy.schema import CreateIndex, CreateTable, DropTable

from hafiza.stores.sql.database import Transaction


def create_table(tx: Transaction, table: Table) -> None:
    tx.change(CreateTable(table, if_not_exists=True))
    for index in sorted(table.indexes, key=lambda index: str(index.name)):
        create_index(tx, index)


def create_index(tx: Transaction, index: Index) -> None:
    tx.change(CreateIndex(index, if_not_exists=True))


def drop_table(tx: Transaction, name: str) -> None:
    tx.change(DropTable(Table(name, MetaData()), if_exists=True))


def add_column(tx: Transaction, table: str, column: Column[Any]) -> None:
    from alembic.ddl.base import AddColumn

    Table(table, MetaData(), column)
    tx.change(AddColumn(table, column))
