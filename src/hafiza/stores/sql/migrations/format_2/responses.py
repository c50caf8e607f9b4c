"""Format 2 keeps the responses that a later request may name."""

from sqlalchemy import Column, Index, LargeBinary, MetaData, Table

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations.format_1 import Digest, Name, Time, primary, required
from hafiza.stores.sql.migrations.operations import create_table

_responses = Table(
    "hafiza_responses",
    MetaData(),
    primary("id", Digest),
    required("tenant", Name),
    Column("user_id", Name),
    required("expires", Time),
    required("body", LargeBinary),
    Index("hafiza_responses_owner", "tenant", "user_id"),
    Index("hafiza_responses_expiry", "expires"),
)


def upgrade(tx: Transaction) -> None:
    create_table(tx, _responses)
