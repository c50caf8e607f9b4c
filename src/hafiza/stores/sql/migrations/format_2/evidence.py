"""Format 2's changes to the tables of evidence.

Format 1's groups went with their answers, so they are learned anew. Users' refusals stay.
"""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations import format_1
from hafiza.stores.sql.migrations.format_1 import (
    Digest,
    Name,
    Time,
    owned_by,
    primary,
    required,
    sparse_index,
)
from hafiza.stores.sql.migrations.operations import create_table, drop_table

_schema = MetaData()
_sessions = format_1.sessions.to_metadata(_schema)

audiences = Table(
    "hafiza_audiences",
    _schema,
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


questions = Table(
    "hafiza_questions",
    _schema,
    primary("id", Digest),
    required("audience_id", Digest, owned_by(audiences.c.id)),
    required("version", BigInteger),
    required("tenant", Name),
    Column("user_id", Name),
    Column("session_id", BigInteger, owned_by(_sessions.c.id)),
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


def upgrade(tx: Transaction) -> None:
    for name in ("hafiza_members", "hafiza_lessons", "hafiza_samples"):
        drop_table(tx, name)
    create_table(tx, audiences)
    create_table(tx, questions)
