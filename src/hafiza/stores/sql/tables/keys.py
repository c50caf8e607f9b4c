"""The tables of API keys and of the console's sign-ins."""

from sqlalchemy import Column, Index, Table

from hafiza.stores.sql.tables.columns import Digest, Name, Time, metadata, owned_by, primary, required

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

sign_ins = Table(
    "hafiza_sign_ins",
    metadata,
    primary("token_hash", Digest),
    required("key_hash", Digest, owned_by(keys.c.secret_hash)),
    required("expires", Time),
    Index("hafiza_sign_ins_key", "key_hash"),
    sqlite_with_rowid=False,
)
