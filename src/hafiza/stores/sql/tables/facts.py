"""The tables of facts about users."""

from sqlalchemy import BigInteger, Column, ForeignKeyConstraint, Index, LargeBinary, Table

from hafiza.stores.sql.tables.columns import Digest, Name, metadata, owned_by, primary, required
from hafiza.stores.sql.tables.sessions import messages, sessions

facts = Table(
    "hafiza_facts",
    metadata,
    primary("id", Digest),
    required("tenant", Name),
    required("user_id", Name),
    required("fact_id", Digest),
    # A picked fact has a message and the scope of its session. One added outright has a scope of its own.
    Column("session_id", BigInteger),
    Column("seq", BigInteger),
    Column("security", Name),
    # A random number. Their sum over a user shows at little cost whether any fact has changed.
    required("mark", BigInteger),
    required("body", LargeBinary),
    ForeignKeyConstraint(["session_id", "seq"], [messages.c.session_id, messages.c.seq], ondelete="CASCADE"),
    Index("hafiza_facts_user", "tenant", "user_id", "mark"),
    Index("hafiza_facts_message", "session_id", "seq"),
)

forgotten_facts = Table(
    "hafiza_forgotten_facts",
    metadata,
    primary("tenant", Name),
    primary("user_id", Name),
    primary("fact_id", Digest),
    required("body", LargeBinary),
    sqlite_with_rowid=False,
)

fact_progress = Table(
    "hafiza_fact_progress",
    metadata,
    primary("session_id", BigInteger, owned_by(sessions.c.id)),
    required("picked", BigInteger),
    required("reviewed", BigInteger),
    sqlite_with_rowid=False,
)
