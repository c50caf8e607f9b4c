"""Many sessions' messages in one transaction."""

import time
from collections.abc import Sequence

from hafiza.stores.protocols.sessions import Imported
from hafiza.stores.sql import session_rows
from hafiza.stores.sql.database import Transaction


def load(tx: Transaction, batch: Sequence[Imported]) -> None:
    sessions, messages = [], []
    for item in batch:
        uid = session_rows.lock_live(tx, item.key)
        if uid is None and item.after == 0:
            sessions.append(session_rows.new_session(item))
            messages += session_rows.new_messages(sessions[-1]["id"], 0, item)
        elif uid is not None and (locked := session_rows.lock_session(tx, uid)) and locked[0] == item.after:
            session_rows.advance(tx, item, uid, time.time())
            messages += session_rows.new_messages(uid, item.after, item)
    tx.many(session_rows.ADD_SESSION, sessions)
    tx.many(session_rows.ADD_MESSAGE, messages)
