"""Cached answers in SQL."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from sqlalchemy import BigInteger, Select, bindparam, case, delete, func, insert, select, union_all, update

from hafiza.core.json import digest, dumps, from_bytes, loads, to_bytes, without
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.cache import (
    EXACT_ONLY,
    FOREVER,
    NO_VECTOR,
    Entry,
    Exact,
    NewEntry,
    StoredAnswer,
    answer_hash,
    labels,
)
from hafiza.stores.protocols.sessions import Appended
from hafiza.stores.sql.activity import SqlActivity, add_counters
from hafiza.stores.sql.cache_notes import SqlNotes
from hafiza.stores.sql.cache_rows import (
    ANSWER,
    ENTRY,
    IS_LIVE,
    MOST,
    SCOPE_FIELDS,
    entry_of,
    matching,
    selected_ids,
    stored_answer,
)
from hafiza.stores.sql.database import Database, Neighbours, Transaction, one_of
from hafiza.stores.sql.evidence import SqlEvidence
from hafiza.stores.sql.tables.cache import entries, entry_labels, key_salts, notes
from hafiza.stores.sql.tables.columns import Digest
from hafiza.stores.sql.tables.sessions import messages
from hafiza.stores.sql.tables.withdrawals import clocks
from hafiza.stores.sql.withdrawals import invalidate_entries, lock_tenant, note_withdrawal, withdrawn_since

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_IDS_AT_ONCE = 500
_SAME_WORDS_READ = 64
_EVICTION_WINDOW = 256
_WITHDRAWN_APPROVAL_SECONDS = 86400

_e = entries.c
_newest = entries.alias("newest")
_NEWEST = (
    select(func.max(_newest.c.ordinal)).where(_newest.c.key_hash == bindparam("hashed")).scalar_subquery()
)
# Oracle allows no subquery in the condition of an outer join.
_clock = (
    select(clocks.c.epoch, _NEWEST.label("ordinal"))
    .where(clocks.c.tenant_hash == bindparam("in_tenant"))
    .subquery()
)
_EXACT = select(_clock.c.epoch, case((IS_LIVE, 1), else_=0), _e.invalidated, *ANSWER).select_from(
    _clock.outerjoin(entries, (_e.key_hash == bindparam("hashed")) & (_e.ordinal == _clock.c.ordinal))
)
_ELSEWHERE = (
    select(_e.security, _e.parts, case((IS_LIVE, 1), else_=0))
    .where(_e.words_hash == bindparam("words"))
    .limit(MOST)
)
_ORIGIN = select(messages.c.seq).where(
    messages.c.session_id == bindparam("sid"), messages.c.seq == bindparam("at_seq")
)
# Only the newest under a key can be live. It leaves the indexes, which one busy question would fill.
_REPLACE = (
    update(entries)
    .where(_e.key_hash == bindparam("hashed"), _e.ordinal == _NEWEST)
    .values(
        invalidated=func.coalesce(_e.invalidated, bindparam("now", type_=_e.created.type)),
        invalidation_reason=case(
            (_e.invalidated.is_(None), b"a newer answer replaced it"), else_=_e.invalidation_reason
        ),
        space_hash=NO_VECTOR,
        words_hash=None,
    )
)
_ADD, _LABEL = insert(entries), insert(entry_labels)
_EVICT = delete(entries).where(
    _e.tenant == bindparam("in_tenant"),
    _e.ordinal.between(bindparam("from_ordinal"), bindparam("up_to")),
    _e.approval.is_(None),
)
_UNREAD = (
    select(*ENTRY)
    .where(_e.space_hash.is_(None), _e.answer_hash.is_(None), IS_LIVE)
    .order_by(_e.ordinal.desc())
    .limit(MOST)
)
_SETTLE = (
    update(entries)
    .where(_e.id == bindparam("entry"))
    .values(words_hash=bindparam("words"), answer_hash=bindparam("text"))
)
_OLDEST_VECTORS = (
    select(*ENTRY, _e.space_hash.label("space"))
    .where(_e.partition_hash == bindparam("hashed"), IS_LIVE)
    .where(_e.space_hash.is_(None) | ~one_of(_e.space_hash, (NO_VECTOR, EXACT_ONLY)))
    .order_by(_e.ordinal)
    .limit(MOST)
)
# A new ordinal, since indexes and replicas follow a space by the order of its rows.
_SET_VECTOR = (
    update(entries)
    .where(_e.id == bindparam("entry"), _e.invalidated.is_(None))
    .values({name: bindparam(f"new_{name}") for name in ("ordinal", "space_hash", "embedder", "dimensions")})
    .values(embedding=bindparam("new_embedding", type_=_e.embedding.type))
)


@cache
def _with_words(count: int) -> Select[Any]:
    partitions = [bindparam(f"p{n}", type_=Digest) for n in range(count)]
    return select(*ANSWER, _e.ordinal, _e.partition_hash, _e.space_hash).where(
        _e.words_hash == bindparam("words"), _e.partition_hash.in_(partitions), IS_LIVE
    )


@cache
def _populated(count: int) -> Any:
    def first(n: int) -> Select[Any]:
        rows = select(_e.partition_hash).where(_e.partition_hash == bindparam(f"p{n}", type_=Digest))
        return select(rows.limit(1).subquery())

    return union_all(*map(first, range(count)))


def _numbered(partitions: Sequence[str]) -> dict[str, str]:
    return {f"p{n}": partition for n, partition in enumerate(partitions)}


class SqlCache(SqlActivity, SqlNotes):
    def __init__(self, database: Database) -> None:
        self._database = database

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
                return Exact(stored_answer(row, 1.0), "live", epoch)
            return Exact(
                None,
                "absent" if row[0] is None else "invalidated" if invalidated else "expired",
                epoch,
                invalidated or 0,
            )
        return Exact(None, "absent", 0)

    def with_words(self, words: str, partitions: Sequence[str]) -> list[tuple[str, bool, StoredAnswer]]:
        query = _with_words(len(partitions))
        rows = self._database.rows(query, words=words, now=time.time(), **_numbered(partitions))
        newest = sorted(rows, key=lambda row: -row[-3])[:_SAME_WORDS_READ]
        return [(row[-2], row[-1] == EXACT_ONLY, stored_answer(row, 1.0)) for row in newest]

    def elsewhere(self, words: str, security: str | None) -> list[dict[str, str]]:
        rows = self._database.rows(_ELSEWHERE, words=words, now=time.time(), most=_SAME_WORDS_READ)
        return [loads(parts) for its, parts, live in rows if live and parts and its == security]

    def populated(self, partitions: Sequence[str]) -> list[str]:
        found = {row[0] for row in self._database.rows(_populated(len(partitions)), **_numbered(partitions))}
        return [partition for partition in partitions if partition in found]

    def nearest(
        self, tenant: str, space: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        return self._neighbours.nearest(tenant, space, vector, k, floor)

    def near_copy(self, space: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        return self._neighbours.near_copy(space, vector, floor)

    def add(self, new: NewEntry, *, epoch: int, origin: Appended | None, keep: int) -> bool:
        entry, row = new.entry, self._row(new, origin)
        tenant = entry.scope.tenant

        def work(tx: Transaction) -> bool:
            ordinal, current = lock_tenant(tx, tenant, stores=1)
            if epoch != current:
                covered = labels(**{name: row[name] for name in SCOPE_FIELDS}, user=entry.user)
                if withdrawn_since(tx, tenant, epoch, current)(epoch, covered | _provenance(entry)):
                    return False
            if origin and not tx.rows(_ORIGIN, sid=origin.uid, at_seq=origin.last_seq):
                return False
            _insert(tx, entry, row, ordinal)
            if (last := ordinal - keep) > 0:
                # Approved answers stay, so a sweep from the very start passes over them all. It is rare.
                first = last - _EVICTION_WINDOW if ordinal % _EVICTION_WINDOW else -MAX_COUNT
                tx.change(_EVICT, in_tenant=tenant, from_ordinal=first, up_to=last)
            return True

        return self._database.write(work)

    def approve(self, questions: Sequence[NewEntry]) -> None:
        rows = [self._row(new, None) for new in questions]
        first = questions[0].entry
        tenant, security, domain = first.scope.tenant, first.scope.security, first.scope.domain
        covered = {"security": security, "domain": None if domain == "*" else domain}
        in_scope = [_e[name] == value for name, value in covered.items() if value]

        def work(tx: Transaction) -> None:
            # So that no answer which the model is writing now comes to stand before this one.
            note_withdrawal(tx, tenant, labels(**covered), erasure=False)
            last, _ = lock_tenant(tx, tenant, stores=len(rows))
            tx.change(delete(entries).where(_e.approval == first.approval))
            against = notes.c.answer_hash == rows[0]["answer_hash"]
            tx.change(
                delete(notes).where(against, one_of(notes.c.words_hash, {new.words for new in questions}))
            )
            for ordinal, (new, row) in enumerate(zip(questions, rows, strict=True), last - len(rows) + 1):
                rivals = (_e.words_hash == new.words, _e.approval.is_(None), *in_scope)
                invalidate_entries(tx, "an approved answer replaced it", *rivals)
                tx.change(delete(entries).where(_e.key_hash == new.entry.key))
                _insert(tx, new.entry, row, ordinal)

        self._database.write(work)

    def invalidate(self, tenant: str, selector: Mapping[str, str], reason: str) -> int:
        if selector.keys() & {"id", "approval"} and "text" not in selector:
            return self._database.write(lambda tx: invalidate_selected(tx, tenant, selector, reason))
        # First for the answers that are being written; then in short transactions, so that no writer waits.
        covered = labels(**without(selector, "text"))
        self._database.write(lambda tx: note_withdrawal(tx, tenant, covered, erasure=False))

        def withdraw(ids: list[str]) -> int:
            return self._database.write(lambda tx: _withdraw(tx, tenant, reason, one_of(_e.id, ids)))

        ids = selected_ids(self._database.rows, tenant, selector, to_withdraw=True)
        return sum(map(withdraw, _in_batches(ids)))

    def entries(self, tenant: str, selector: Mapping[str, str], limit: int, offset: int) -> list[Entry]:
        listed = select(*ENTRY).order_by(_e.ordinal.desc())
        if "text" in selector:
            ids = islice(islice(selected_ids(self._database.rows, tenant, selector), offset, None), limit)
            pages = (self._database.rows(listed.where(one_of(_e.id, some))) for some in _in_batches(ids))
            return [entry_of(row) for page in pages for row in page]
        page = listed.where(*matching(tenant, selector)).limit(MOST)
        rows = self._database.rows(
            page.offset(bindparam("skipped", type_=BigInteger)), most=limit, skipped=offset
        )
        return [entry_of(row) for row in rows]

    def key_salts(self) -> dict[str, str]:
        return {place: from_bytes(salt) for place, salt in self._database.rows(select(key_salts))}

    def unread(self, limit: int) -> list[Entry]:
        return [entry_of(row) for row in self._database.rows(_UNREAD, now=time.time(), most=limit)]

    def settle(self, tenant: str, read: Sequence[tuple[Entry, str, str | None]]) -> None:
        hashes = [
            {"entry": entry.id, "words": words, "text": answer_hash(tenant, entry.answer)}
            for entry, words, _ in read
        ]

        def work(tx: Transaction) -> None:
            lock_tenant(tx, tenant)
            tx.many(_SETTLE, hashes)
            for entry, _, unfit in read:
                if unfit:
                    _withdraw(tx, tenant, unfit, _e.id == entry.id)

        self._database.write(work)

    def oldest_vectors(self, partition: str, limit: int) -> list[tuple[Entry, str | None]]:
        rows = self._database.rows(_OLDEST_VECTORS, hashed=partition, now=time.time(), most=limit)
        return [(entry_of(row), row[-1]) for row in rows]

    def set_vectors(
        self, tenant: str, space: str, embedder: str, vectors: Mapping[str, NDArray[np.float32] | None]
    ) -> None:
        def work(tx: Transaction) -> None:
            last, _ = lock_tenant(tx, tenant, stores=len(vectors))
            for ordinal, (id, vector) in enumerate(vectors.items(), last - len(vectors) + 1):
                values = self._vector_columns(vector) | {
                    "ordinal": ordinal,
                    "space_hash": NO_VECTOR if vector is None else space,
                    "embedder": to_bytes(embedder),
                }
                tx.change(_SET_VECTOR, entry=id, **{f"new_{name}": value for name, value in values.items()})

        self._database.write(work)

    def purge(self) -> None:
        def work(tx: Transaction) -> None:
            now = time.time()
            tx.change(delete(notes).where(notes.c.expires <= now))
            tx.change(
                delete(entries).where(
                    _e.expires == FOREVER, _e.invalidated < now - _WITHDRAWN_APPROVAL_SECONDS
                )
            )

        self._database.write(work)
        self._purge_decisions()

    def _vector_columns(self, vector: NDArray[np.float32] | None) -> dict[str, Any]:
        if vector is None:
            return {"dimensions": None, "embedding": None}
        return {"dimensions": len(vector), "embedding": self._neighbours.bind(vector)}

    def _row(self, new: NewEntry, origin: Appended | None) -> dict[str, Any]:
        entry = new.entry
        same = ("id", "created", "expires", "tokens", "output_tokens", "approval")
        return {
            **{name: getattr(entry.scope, name) for name in SCOPE_FIELDS},
            **{name: getattr(entry, name) for name in same},
            **{name: to_bytes(getattr(entry, name)) for name in ("embedder", "question", "answer")},
            **dict.fromkeys(("invalidated", "invalidation_reason")),
            **dict.fromkeys(("hits", "marked_right", "marked_wrong"), 0),
            **self._vector_columns(new.vector),
            "key_hash": entry.key,
            "partition_hash": entry.partition,
            "space_hash": new.space,
            "words_hash": new.words,
            "answer_hash": answer_hash(entry.scope.tenant, entry.answer),
            "session_id": origin and origin.uid,
            "user_id": entry.user,
            "check_at": new.check_at,
            "sources": dumps(entry.sources),
            "tags": dumps(entry.tags),
            "fields": dumps(entry.fields) if entry.fields else None,
            "parts": dumps(new.parts) if new.parts else None,
        }


def invalidate_selected(tx: Transaction, tenant: str, selector: Mapping[str, str], reason: str) -> int:
    """`CacheStore.invalidate` without `text`, as part of a larger transaction."""
    note_withdrawal(tx, tenant, labels(**selector), erasure=False)
    return _withdraw(tx, tenant, reason, *matching(tenant, selector))


def _withdraw(tx: Transaction, tenant: str, reason: str, *conditions: Any) -> int:
    lock_tenant(tx, tenant)
    count = invalidate_entries(tx, reason, *conditions)
    add_counters(tx, tenant, {"invalidations": count})
    return count


def _insert(tx: Transaction, entry: Entry, row: Mapping[str, Any], ordinal: int) -> None:
    tx.change(_REPLACE, hashed=entry.key, now=entry.created)
    tx.change(_ADD, **row, ordinal=ordinal)
    if provenance := _provenance(entry):
        tx.many(_LABEL, [{"entry_id": entry.id, "label": label} for label in provenance])


def _provenance(entry: Entry) -> set[str]:
    return {digest("source", source) for source in entry.sources} | {digest("tag", tag) for tag in entry.tags}


def _in_batches(ids: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(ids)
    while batch := list(islice(remaining, _IDS_AT_ONCE)):
        yield batch
