"""The tables. Free text is kept as UTF-8 bytes, because PostgreSQL's text types refuse NUL.

Erasure relies on two habits: a row that holds a tenant's or a user's data either has `tenant` and
`user_id` columns, or cascades from a row that does.
"""

from hafiza.stores.sql.tables import (
    cache,
    documents,
    evidence,
    facts,
    keys,
    ledger,
    responses,
    sessions,
    withdrawals,
)
from hafiza.stores.sql.tables.columns import metadata

__all__ = [
    "cache",
    "documents",
    "evidence",
    "facts",
    "keys",
    "ledger",
    "metadata",
    "responses",
    "sessions",
    "withdrawals",
]
