"""The tables of what the cache has learned."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
)

from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.sql.tables.columns import Digest, Name, metadata, owned_by, primary, required

# An entry's place among those that share an answer. It goes with the entry, and so do its words.
members = Table(
    "hafiza_members",
    metadata,
    primary("entry_id", Digest, owned_by(entries.c.id)),
    required("group_id", Digest),
    required("doubt", Integer),
    required("question_sketch", LargeBinary),
    required("answer_sketch", LargeBinary),
    Index("hafiza_members_group", "group_id"),
)


lessons = Table(
    "hafiza_lessons",
    metadata,
    primary("tenant", Name),
    primary("subject", Digest),
    required("sampled", BigInteger),
    required("body", LargeBinary),
)


samples = Table(
    "hafiza_samples",
    metadata,
    primary("tenant", Name),
    primary("subject", Digest),
    primary("seq", BigInteger),
    Column("user_id", Name),
    required("body", LargeBinary),
    sqlite_with_rowid=False,
)


refusals = Table(
    "hafiza_refusals",
    metadata,
    primary("tenant", Name),
    primary("question_hash", Digest),
    Column("user_id", Name),
    sqlite_with_rowid=False,
)
