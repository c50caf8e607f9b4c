"""Stored responses in SQL."""

import time
from collections.abc import Sequence

from sqlalchemy import bindparam, delete, insert, select

from hafiza.stores.protocols.cache import labels
from hafiza.stores.protocols.responses import ResponseRow
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.tables.responses import responses
from hafiza.stores.sql.withdrawals import epoch_of, lock_tenant, withdrawn_since

_r = responses.c
_OF_TENANT = _r.tenant == bindparam("in_tenant")
_LIVE = select(_r.id, _r.body).where(_OF_TENANT, _r.expires > bindparam("now"))
_FIND = _LIVE.where(_r.id == bindparam("record"))
_ADD = insert(responses)
_REMOVE = delete(responses).where(_OF_TENANT, _r.id == bindparam("record"))
_REMOVE_EXPIRED = delete(responses).where(_r.expires <= bindparam("now"))
_FOUND_AT_ONCE = 500
_PURGE_EVERY_SECONDS = 60


class SqlResponses:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_purge = 0.0

    def begin(self, tenant: str) -> int:
        return epoch_of(self._database, tenant)

    def add(self, tenant: str, rows: Sequence[ResponseRow]) -> None:
        def work(tx: Transaction) -> None:
            _, epoch = lock_tenant(tx, tenant)
            kept, oldest = rows, min(row.begun for row in rows)
            if oldest != epoch:
                erased = withdrawn_since(tx, tenant, oldest, epoch, erasures_only=True)
                kept = [row for row in rows if not erased(row.begun, labels(user=row.user))]
            if kept:
                tx.many(_REMOVE, [{"in_tenant": tenant, "record": row.key} for row in kept])
                values = [
                    {"id": key, "tenant": tenant, "user_id": user, "body": body, "expires": expires}
                    for key, user, body, expires, _ in kept
                ]
                tx.many(_ADD, values)

        self._database.write(work)
        if time.monotonic() >= self._next_purge:
            self.purge()

    def find(self, tenant: str, keys: Sequence[str]) -> dict[str, bytes]:
        binds, rows = {"in_tenant": tenant, "now": time.time()}, self._database.rows
        if len(keys) == 1:
            return {key: bytes(body) for key, body in rows(_FIND, record=keys[0], **binds)}
        batches = (keys[start : start + _FOUND_AT_ONCE] for start in range(0, len(keys), _FOUND_AT_ONCE))
        found = (row for batch in batches for row in rows(_LIVE.where(one_of(_r.id, batch)), **binds))
        return {key: bytes(body) for key, body in found}

    def remove(self, tenant: str, keys: Sequence[str]) -> None:
        self._database.write(
            lambda tx: tx.many(_REMOVE, [{"in_tenant": tenant, "record": key} for key in keys])
        )

    def purge(self) -> None:
        self._next_purge = time.monotonic() + _PURGE_EVERY_SECONDS
        self._database.write(lambda tx: tx.change(_REMOVE_EXPIRED, now=time.time()))
