"""Format 2's tables of facts."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    MetaData,
    Table,
)

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations.format_1 import Digest, Name, messages, sessions
from hafiza.stores.sql.migrations.operations import create_table

_metadata = MetaData()

_facts = Table(
    "hafiza_facts",
    _metadata,
    Column("id", Digest, primary_key=True),
    Column("tenant", Name, nullable=False),
    Column("user_id", Name, nullable=False),
    Column("fact_id", Digest, nullable=False),
    Column("session_id", BigInteger),
    Column("seq", BigInteger),
    Column("security", Name),
    Column("mark", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    ForeignKeyConstraint(["session_id", "seq"], [messages.c.session_id, messages.c.seq], ondelete="CASCADE"),
    Index("hafiza_facts_user", "tenant", "user_id", "mark"),
    Index("hafiza_facts_message", "session_id", "seq"),
)
_forgotten_facts = Table(
    "hafiza_forgotten_facts",
    _metadata,
    Column("tenant", Name, primary_key=True),
    Column("user_id", Name, primary_key=True),
    Column("fact_id", Digest, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)
_fact_progress = Table(
    "hafiza_fact_progress",
    _metadata,
    Column(
        "session_id",
        BigInteger,
        ForeignKey(sessions.c.id, ondelete="CASCADE"),
        primary_key=True,
        autoincrement=False,
    ),
    Column("picked", BigInteger, nullable=False),
    Column("reviewed", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)


def upgrade(tx: Transaction) -> None:
    for table in (_facts, _forgotten_facts, _fact_progress):
        create_table(tx, table)
