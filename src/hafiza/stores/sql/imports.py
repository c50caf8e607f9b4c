"""Many sessions' messages in one transaction."""

import secrets
import time
from collections.abc import Sequence

from sqlalchemy import insert

from hafiza.stores.protocols.sessions import Imported
from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.sessions import _LOCK, _advance, _lock_live
from hafiza.stores.sql.tables.sessions import messages, sessions

_CREATE, _ADD = insert(sessions), insert(messages)


def load(tx: Transaction, batch: Sequence[Imported]) -> None:
    new, rows = [], []
    for item in batch:
        key, count = item.key, len(item.messages)
        uid = _lock_live(tx, key)
        if item.after != (0 if uid is None else tx.rows(_LOCK, sid=uid)[0][0]):
            continue
        if uid is None:
            uid = secrets.randbits(62)
            new.append(
                {"id": uid, "tenant": key.tenant, "name": key.id, "user_id": key.user}
                | {"created": item.created, "updated": item.updated, "ttl": item.ttl, "expires": item.expires}
                | {"message_count": count, "last_seq": count}
                | {"security": item.scope.security, "user_is_bound": int(item.scope.bound)}
                | {"user_is_claimed": int(item.scope.claimed)}
            )
        else:
            _advance(tx, key, count, item.ttl, item.scope, uid, time.time())
        rows += [
            {"session_id": uid, "seq": seq, "created": at, "body": body, "entry_id": None}
            for seq, (at, body) in enumerate(item.messages, item.after + 1)
        ]
    tx.many(_CREATE, new)
    tx.many(_ADD, rows)
