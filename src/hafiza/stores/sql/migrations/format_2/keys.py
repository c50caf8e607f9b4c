"""Format 2 keeps the console's sign-ins."""

from sqlalchemy import Index, MetaData, Table

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations.format_1 import Digest, Time, keys, owned_by, primary, required
from hafiza.stores.sql.migrations.operations import create_table

_sign_ins = Table(
    "hafiza_sign_ins",
    MetaData(),
    primary("token_hash", Digest),
    required("key_hash", Digest, owned_by(keys.c.secret_hash)),
    required("expires", Time),
    Index("hafiza_sign_ins_key", "key_hash"),
    sqlite_with_rowid=False,
)


def upgrade(tx: Transaction) -> None:
    create_table(tx, _sign_ins)
