"""The table of API keys."""

from sqlalchemy import (
    Column,
    Index,
    Table,
)

from hafiza.stores.sql.tables.columns import Digest, Name, Time, metadata, primary, required

keys = Table(
    "hafiza_keys",
    metadata,
    primary("secret_hash", Digest),
    required("id", Digest),
    required("tenant", Name),
    required("role_name", Name),
    Column("user_id", Name),
    Column("security", Name),
    Column("name", Name),
    required("created", Time),
    Index("hafiza_keys_tenant", "tenant", "id"),
    sqlite_with_rowid=False,
)
