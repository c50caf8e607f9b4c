"""A short record of each invalidation and erasure, by which work that was under way learns of them."""

import time
from collections.abc import Callable, Set

from sqlalchemy import BigInteger, ColumnElement, bindparam, insert, select, update

from hafiza.core.json import digest, dumps, loads, to_bytes
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.sql.tables.withdrawals import clocks, withdrawals

_TICK = (
    update(clocks)
    .where(clocks.c.tenant_hash == bindparam("hashed"))
    .values(
        stored=clocks.c.stored + bindparam("stores", type_=BigInteger),
        epoch=clocks.c.epoch + bindparam("epochs", type_=BigInteger),
    )
    .returning(clocks.c.stored, clocks.c.epoch)
)
_START = insert(clocks)
_EPOCH = select(clocks.c.epoch).where(clocks.c.tenant_hash == bindparam("hashed"))
_NOTE = insert(withdrawals)
_SINCE = select(withdrawals.c.epoch, withdrawals.c.labels, withdrawals.c.erasure).where(
    withdrawals.c.tenant_hash == bindparam("hashed"), withdrawals.c.epoch > bindparam("since")
)


def epoch_of(database: Database, tenant: str) -> int:
    return next((epoch for (epoch,) in database.rows(_EPOCH, hashed=digest(tenant))), 0)


def lock_tenant(tx: Transaction, tenant: str, *, stores: int = 0, epochs: int = 0) -> tuple[int, int]:
    """Hold the tenant's cache until the commit. Returns its counts of entries stored and of withdrawals."""
    tx.queue_for(tenant)
    hashed = digest(tenant)
    for stored, epoch in tx.rows(_TICK, hashed=hashed, stores=stores, epochs=epochs):
        return stored, epoch
    tx.change(_START, tenant_hash=hashed, stored=stores, epoch=epochs)
    return stores, epochs


def note_withdrawal(tx: Transaction, tenant: str, labels: Set[str], *, erasure: bool) -> None:
    """Lock the tenant, and record that whatever has all of these labels is withdrawn."""
    _, epoch = lock_tenant(tx, tenant, epochs=1)
    tx.change(
        _NOTE,
        tenant_hash=digest(tenant),
        epoch=epoch,
        labels=dumps(sorted(labels)),
        erasure=int(erasure),
        created=time.time(),
    )


def withdrawn_since(
    tx: Transaction, tenant: str, oldest: int, current: int, *, erasures_only: bool = False
) -> Callable[[int, Set[str]], bool]:
    """A test of whether work begun at an epoch, with some labels, was withdrawn. Hold the lock."""
    rows = tx.rows(_SINCE, hashed=digest(tenant), since=oldest)
    known_from = current - len(rows)
    noted = [(epoch, set(loads(labels))) for epoch, labels, erasure in rows if erasure or not erasures_only]
    return lambda began, labels: (
        began < known_from or any(epoch > began and of <= labels for epoch, of in noted)
    )


def invalidate_entries(tx: Transaction, reason: str, *conditions: ColumnElement[bool]) -> int:
    return tx.change(
        update(entries)
        .where(entries.c.invalidated.is_(None), *conditions)
        .values(invalidated=time.time(), invalidation_reason=to_bytes(reason))
    )
