"""The migrations that a database has had."""

from sqlalchemy import (
    Table,
)

from hafiza.stores.sql.tables.columns import Id, Time, metadata, primary, required

ledger = Table("hafiza_schema", metadata, primary("version", Id), required("applied", Time))
