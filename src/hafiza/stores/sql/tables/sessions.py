"""The tables of sessions."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    Table,
    UniqueConstraint,
)

from hafiza.stores.sql.tables.columns import (
    Digest,
    Id,
    Name,
    Time,
    metadata,
    owned_by,
    primary,
    required,
    sparse_index,
)

sessions = Table(
    "hafiza_sessions",
    metadata,
    primary("id", Id),
    required("tenant", Name),
    required("name", Name),
    Column("user_id", Name),
    required("created", Time),
    required("updated", Time),
    Column("ttl", Time),
    Column("expires", Time),
    required("message_count", BigInteger),
    required("last_seq", BigInteger),
    Column("security", Name),
    required("user_is_bound", BigInteger),
    Column("user_is_claimed", BigInteger, nullable=False, server_default="0"),
    UniqueConstraint("tenant", "name", name="hafiza_sessions_name"),
    Index("hafiza_sessions_user", "tenant", "user_id"),
)
sparse_index("hafiza_sessions_expiry", sessions.c.expires)


# With row ids on SQLite: without them, a row of over 1,000 bytes takes a page of its own.
messages = Table(
    "hafiza_messages",
    metadata,
    primary("session_id", BigInteger, owned_by(sessions.c.id)),
    primary("seq", BigInteger),
    required("created", Time),
    Column("entry_id", Digest),
    required("body", LargeBinary),
)


def _of_message(name: str, *columns: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        primary("session_id", BigInteger),
        primary("seq", BigInteger),
        *columns,
        ForeignKeyConstraint(
            ["session_id", "seq"], [messages.c.session_id, messages.c.seq], ondelete="CASCADE"
        ),
    )


# Messages are removed only from the end, so a summary holds for as long as its last message does.
summaries = _of_message(
    "hafiza_summaries",
    required("body", LargeBinary),
    required("template", LargeBinary),
    required("created", Time),
)

message_index = _of_message(
    "hafiza_message_index", primary("embedder", Digest), required("body", LargeBinary)
)


appends = Table(
    "hafiza_appends",
    metadata,
    primary("session_id", BigInteger, owned_by(sessions.c.id)),
    primary("key_hash", Digest),
    required("body_hash", Digest),
    required("seq", BigInteger),
    sqlite_with_rowid=False,
)
