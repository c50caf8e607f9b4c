"""Removing a user or a tenant from every table."""

import time
from functools import partial

from sqlalchemy import ColumnElement, Table, delete, select

from hafiza.stores.protocols.cache import labels
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.tables import metadata
from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.sql.tables.sessions import sessions
from hafiza.stores.sql.withdrawals import lock_tenant, note_withdrawal

_REMOVED_AT_ONCE = {entries: 500, sessions: 100}


def erase(database: Database, tenant: str, user: str | None) -> None:
    """The bulk goes in short transactions, so that other writers get turns. The last one leaves nothing."""

    def theirs(table: Table) -> list[ColumnElement[bool]]:
        return [table.c.tenant == tenant, *([] if user is None else [table.c.user_id == user])]

    def remove_some(table: Table, ids: list[object], tx: Transaction) -> None:
        lock_tenant(tx, tenant)
        tx.change(delete(table).where(one_of(table.c.id, ids)))

    def remove_the_rest(tx: Transaction) -> None:
        note_withdrawal(tx, tenant, labels(user=user), erasure=True)
        for table in metadata.sorted_tables:
            if "tenant" in table.c and (user is None or "user_id" in table.c):
                tx.change(delete(table).where(*theirs(table)))

    for table, most in _REMOVED_AT_ONCE.items():
        ids = [id for (id,) in database.rows(select(table.c.id).where(*theirs(table)))]
        for end in range(most, len(ids), most):
            start = time.monotonic()
            database.write(partial(remove_some, table, ids[end - most : end]), slow=True)
            time.sleep(min((time.monotonic() - start) / 2, 0.2))  # SQLite's lock has no queue
    database.write(remove_the_rest, slow=True)
    database.scrub(tenant)
