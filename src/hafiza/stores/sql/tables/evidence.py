"""The tables of what the cache has learned."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table

from hafiza.stores.sql.tables.columns import (
    Digest,
    Name,
    Time,
    metadata,
    owned_by,
    primary,
    required,
    sparse_index,
)
from hafiza.stores.sql.tables.sessions import sessions

audiences = Table(
    "hafiza_audiences",
    metadata,
    primary("id", Digest),
    required("tenant", Name),
    Column("user_id", Name),
    Column("security", Name),
    required("domain", Name),
    required("created", Time),
    required("used", Time),
    required("version", BigInteger),
    required("body", LargeBinary),
    Index("hafiza_audiences_tenant", "tenant", "used"),
)


# A question outlives its cached answer, so `entry_id` is no foreign key. Its own copy of the answer is
# only ever compared with fresh ones.
questions = Table(
    "hafiza_questions",
    metadata,
    primary("id", Digest),
    required("audience_id", Digest, owned_by(audiences.c.id)),
    required("version", BigInteger),
    required("tenant", Name),
    Column("user_id", Name),
    Column("session_id", BigInteger, owned_by(sessions.c.id)),
    required("group_id", Digest),
    Column("entry_id", Digest),
    Column("checked_group", Digest),
    required("agreed", Integer),
    required("personal", Integer),
    required("has_history", Integer),
    required("created", Time),
    required("expires", Time),
    required("question", LargeBinary),
    required("answer", LargeBinary),
    required("details", LargeBinary),
    Index("hafiza_questions_audience", "audience_id", "version"),
    Index("hafiza_questions_group", "group_id", "expires"),
    Index("hafiza_questions_user", "tenant", "user_id"),
)
sparse_index("hafiza_questions_session", questions.c.session_id)
sparse_index("hafiza_questions_entry", questions.c.entry_id)
sparse_index("hafiza_questions_checked", questions.c.checked_group)


refusals = Table(
    "hafiza_refusals",
    metadata,
    primary("tenant", Name),
    primary("question_hash", Digest),
    Column("user_id", Name),
    sqlite_with_rowid=False,
)
