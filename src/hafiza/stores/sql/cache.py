"""Cached answers in SQL."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    and_,
    bindparam,
    case,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from hafiza.core.json import digest, dumps, from_bytes, loads, to_bytes
from hafiza.stores.protocols.cache import Entry, Exact, Scope, StoredAnswer, labels
from hafiza.stores.protocols.sessions import Appended
from hafiza.stores.sql.activity import SqlActivity, add_counters
from hafiza.stores.sql.database import Neighbours, Transaction
from hafiza.stores.sql.evidence import SqlEvidence
from hafiza.stores.sql.sessions import SESSION_IS_LIVE
from hafiza.stores.sql.tables.cache import entries, entry_labels
from hafiza.stores.sql.tables.columns import Time
from hafiza.stores.sql.tables.sessions import messages, sessions
from hafiza.stores.sql.tables.withdrawals import clocks
from hafiza.stores.sql.withdrawals import invalidate_entries, lock_tenant, note_withdrawal, withdrawn_since

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_e = entries.c
_now = bindparam("now", type_=Time)
_SCOPE_FIELDS = [field.name for field in fields(Scope)]

IS_LIVE = and_(
    _e.invalidated.is_(None),
    _e.expires > _now,
    or_(
        _e.session_id.is_(None),
        select(sessions.c.id).where(sessions.c.id == _e.session_id, SESSION_IS_LIVE).exists(),
    ),
)
# The partition is a hash of every policy field, so this is the whole of the policy.
IS_CANDIDATE = and_(_e.partition_hash == bindparam("hashed"), _e.dimensions == bindparam("width"), IS_LIVE)
OFFER = (_e.id, _e.question, _e.answer, _e.sources, _e.tokens)

_newest = entries.alias("newest")
_NEWEST = (
    select(func.max(_newest.c.ordinal)).where(_newest.c.key_hash == bindparam("hashed")).scalar_subquery()
)
_EXACT = (
    select(clocks.c.epoch, case((IS_LIVE, 1), else_=0), _e.invalidated, *OFFER)
    .select_from(clocks.outerjoin(entries, and_(_e.key_hash == bindparam("hashed"), _e.ordinal == _NEWEST)))
    .where(clocks.c.tenant_hash == bindparam("in_tenant"))
)
_ORIGIN = select(messages.c.seq).where(
    messages.c.session_id == bindparam("sid"), messages.c.seq == bindparam("at_seq")
)
_REPLACE = (
    update(entries)
    .where(_e.key_hash == bindparam("hashed"), _e.invalidated.is_(None))
    .values(invalidated=_now, invalidation_reason=b"a newer answer replaced it")
)
_ADD, _LABEL = insert(entries), insert(entry_labels)
_EVICT = delete(entries).where(_e.tenant == bindparam("in_tenant"), _e.ordinal <= bindparam("up_to"))
_LISTED = [column for column in _e if column is not _e.embedding]


def offer(row: Sequence[Any], similarity: float) -> StoredAnswer:
    """From a row that starts with the `OFFER` columns."""
    return StoredAnswer(row[0], from_bytes(row[1]), from_bytes(row[2]), loads(row[3]), row[4], similarity)


class SqlCache(SqlActivity):
    @cached_property
    def _neighbours(self) -> Neighbours:
        return self._database.neighbours()

    @cached_property
    def evidence(self) -> SqlEvidence:
        return SqlEvidence(self._database)

    def exact(self, tenant: str, key: str) -> Exact:
        for epoch, live, invalidated, *row in self._database.rows(
            _EXACT, in_tenant=digest(tenant), hashed=key, now=time.time()
        ):
            if live:
                return Exact(offer(row, 1.0), "live", epoch)
            return Exact(
                None, "absent" if row[0] is None else "invalidated" if invalidated else "expired", epoch
            )
        return Exact(None, "absent", 0)

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        return self._neighbours.nearest(tenant, partition, vector, k, floor)

    def glance(self, partition: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        return self._neighbours.glance(partition, vector, floor)

    def add(
        self,
        entry: Entry,
        vector: NDArray[np.float32] | None,
        *,
        epoch: int,
        origin: Appended | None,
        keep: int,
    ) -> bool:
        tenant = entry.scope.tenant
        scope = {name: getattr(entry.scope, name) for name in _SCOPE_FIELDS}
        provenance = {digest("source", source) for source in entry.sources} | {
            digest("tag", tag) for tag in entry.tags
        }
        row = {
            **scope,
            "id": entry.id,
            "key_hash": entry.key,
            "partition_hash": entry.partition,
            "created": entry.created,
            "expires": entry.expires,
            "invalidated": None,
            "invalidation_reason": None,
            "session_id": origin and origin.uid,
            "user_id": entry.user,
            "dimensions": None if vector is None else len(vector),
            "embedding": None if vector is None else self._neighbours.bind(vector),
            "embedder": to_bytes(entry.embedder),
            "tokens": entry.tokens,
            "hits": 0,
            "marked_right": 0,
            "marked_wrong": 0,
            "sources": dumps(entry.sources),
            "tags": dumps(entry.tags),
            "question": to_bytes(entry.question),
            "answer": to_bytes(entry.answer),
        }

        def work(tx: Transaction) -> bool:
            ordinal, current = lock_tenant(tx, tenant, stores=1)
            if epoch != current:
                withdrawn = withdrawn_since(tx, tenant, epoch, current)
                if withdrawn(epoch, provenance | labels(**scope, user=entry.user)):
                    return False
            if origin and not tx.rows(_ORIGIN, sid=origin.uid, at_seq=origin.last_seq):
                return False
            tx.change(_REPLACE, hashed=entry.key, now=entry.created)
            tx.change(_ADD, **row, ordinal=ordinal)
            if provenance:
                tx.many(_LABEL, [{"entry_id": entry.id, "label": label} for label in provenance])
            if ordinal > keep:
                tx.change(_EVICT, in_tenant=tenant, up_to=ordinal - keep)
            return True

        return self._database.write(work)

    def invalidate(self, tenant: str, selector: Mapping[str, str], reason: str) -> int:
        return self._database.write(lambda tx: invalidate_selected(tx, tenant, selector, reason), slow=True)

    def mark(self, tenant: str, id: str, right: bool, *, withdraw: bool) -> None:
        marks = _e.marked_right if right else _e.marked_wrong
        entry = _matching(tenant, {"id": id})

        def work(tx: Transaction) -> None:
            lock_tenant(tx, tenant)
            if tx.change(update(entries).where(*entry).values({marks: marks + 1})):
                withdrawn = invalidate_entries(tx, "it was marked wrong", *entry) if withdraw else 0
                add_counters(tx, tenant, {"invalidations": withdrawn, "marked_wrong": int(not right)})

        self._database.write(work)

    def entries(self, tenant: str, selector: Mapping[str, str], limit: int, offset: int) -> list[Entry]:
        query = select(*_LISTED).where(*_matching(tenant, selector)).order_by(_e.ordinal.desc())
        query = query.limit(bindparam("most", type_=BigInteger)).offset(
            bindparam("skipped", type_=BigInteger)
        )
        rows = self._database.rows(query, most=limit, skipped=offset)
        return [
            _entry({column.name: value for column, value in zip(_LISTED, row, strict=True)}) for row in rows
        ]


def invalidate_selected(tx: Transaction, tenant: str, selector: Mapping[str, str], reason: str) -> int:
    """`CacheStore.invalidate`, as part of a larger transaction."""
    note_withdrawal(tx, tenant, labels(**selector), erasure=False)
    count = invalidate_entries(tx, reason, *_matching(tenant, selector))
    add_counters(tx, tenant, {"invalidations": count})
    return count


def _matching(tenant: str, selector: Mapping[str, str]) -> list[ColumnElement[bool]]:
    # Where an id or a label picks the rows, the tenant is compared in a way that its index cannot serve.
    narrow = selector.keys() & {"id", "source", "tag"}
    conditions = [(func.coalesce(_e.tenant, _e.tenant) if narrow else _e.tenant) == tenant]
    for name, value in selector.items():
        if name in ("source", "tag"):
            conditions.append(
                _e.id.in_(select(entry_labels.c.entry_id).where(entry_labels.c.label == digest(name, value)))
            )
        else:
            conditions.append(_e["user_id" if name == "user" else name] == value)
    return conditions


def _entry(row: dict[str, Any]) -> Entry:
    same = ("id", "tokens", "created", "expires", "invalidated", "hits", "marked_right", "marked_wrong")
    texts = ("embedder", "question", "answer", "invalidation_reason")
    values: dict[str, Any] = {name: row[name] for name in same}
    values |= {name: from_bytes(row[name]) for name in texts if row[name] is not None}
    return Entry(
        key=row["key_hash"],
        partition=row["partition_hash"],
        scope=Scope(**{name: row[name] for name in _SCOPE_FIELDS}),
        user=row["user_id"],
        sources=loads(row["sources"]),
        tags=loads(row["tags"]),
        **values,
    )
