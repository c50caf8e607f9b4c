"""Format 2's changes to the tables of sessions."""

from sqlalchemy import BigInteger, Column, MetaData, column, select, table, text, update

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations import format_1
from hafiza.stores.sql.migrations.operations import add_column, create_table, drop_table, rename_table


def upgrade(tx: Transaction) -> None:
    _record_claims(tx)
    if tx.dialect == "sqlite":
        _give_messages_row_ids(tx)


def _give_messages_row_ids(tx: Transaction) -> None:
    """The tables that refer to the messages are copied too, since dropping the old one would empty them."""
    schema = MetaData()
    format_1.sessions.to_metadata(schema)
    copies = [
        old.to_metadata(schema) for old in (format_1.messages, format_1.summaries, format_1.message_index)
    ]
    copies[0].dialect_options["sqlite"]["with_rowid"] = True
    for copy in copies:
        rename_table(tx, copy.name, f"{copy.name}_old")
        create_table(tx, copy)
        tx.change(text(f"INSERT INTO {copy.name} SELECT * FROM {copy.name}_old"))
    for copy in reversed(copies):
        drop_table(tx, f"{copy.name}_old")


def _record_claims(tx: Transaction) -> None:
    """Format 1 did not say who wrote. Where a plain chat key could have, it is taken to have."""
    add_column(
        tx, "hafiza_sessions", Column("user_is_claimed", BigInteger, nullable=False, server_default="0")
    )
    sessions = table(
        "hafiza_sessions", *map(column, ("tenant", "user_id", "user_is_bound", "user_is_claimed"))
    )
    keys = format_1.keys
    with_plain_key = select(keys.c.tenant).where(keys.c.role_name == "chat", keys.c.user_id.is_(None))
    unvouched = sessions.c.user_id.is_not(None), sessions.c.user_is_bound == 0
    tx.change(
        update(sessions).where(*unvouched, sessions.c.tenant.in_(with_plain_key)).values(user_is_claimed=1)
    )
