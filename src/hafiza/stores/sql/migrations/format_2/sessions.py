"""Format 2's changes to the tables of sessions."""

from sqlalchemy import BigInteger, Column, column, select, table, update

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations.format_1 import keys
from hafiza.stores.sql.migrations.operations import add_column


def upgrade(tx: Transaction) -> None:
    _record_claims(tx)


def _record_claims(tx: Transaction) -> None:
    """Format 1 did not say who wrote. Where a plain chat key could have, it is taken to have."""
    add_column(
        tx, "hafiza_sessions", Column("user_is_claimed", BigInteger, nullable=False, server_default="0")
    )
    sessions = table(
        "hafiza_sessions", *map(column, ("tenant", "user_id", "user_is_bound", "user_is_claimed"))
    )
    with_plain_key = select(keys.c.tenant).where(keys.c.role_name == "chat", keys.c.user_id.is_(None))
    unvouched = sessions.c.user_id.is_not(None), sessions.c.user_is_bound == 0
    tx.change(
        update(sessions).where(*unvouched, sessions.c.tenant.in_(with_plain_key)).values(user_is_claimed=1)
    )
