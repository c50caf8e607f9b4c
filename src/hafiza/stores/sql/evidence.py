"""What the cache has learned, in SQL."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, bindparam, delete, func, insert, select, update

from hafiza.core.json import from_bytes, to_bytes
from hafiza.stores.protocols.cache import StoredAnswer, labels
from hafiza.stores.protocols.evidence import (
    LAPSE_SECONDS,
    MAX_QUESTIONS,
    Audience,
    AudienceState,
    Exchange,
    Group,
    Learned,
    Source,
)
from hafiza.stores.sql.activity import add_counters
from hafiza.stores.sql.cache_rows import ANSWER, IS_LIVE, stored_answer
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.tables.cache import counters, entries
from hafiza.stores.sql.tables.evidence import audiences, questions, refusals
from hafiza.stores.sql.tables.sessions import messages
from hafiza.stores.sql.withdrawals import epoch_of, lock_tenant, withdrawn_since

_SHOWN_QUESTIONS = 5
_PURGED_AT_ONCE = 200

_a, _e, _q = audiences.c, entries.c, questions.c
_tenant, _audience = bindparam("in_tenant", type_=_a.tenant.type), bindparam("audience", type_=_a.id.type)
_version, _most = bindparam("at_version", type_=BigInteger), bindparam("most", type_=BigInteger)
_group = bindparam("in_group", type_=_q.group_id.type)

_STATE = select(_a.created, _a.version, _a.body).where(_a.id == _audience)
_BEGIN, _ADD, _REFUSE = insert(audiences), insert(questions), insert(refusals)
_REVISE = (
    update(audiences)
    .where(_a.id == _audience)
    .values(version=_version, used=bindparam("now"), body=bindparam("revised"))
)
_CHANGED = (
    select(_q.id, _q.group_id, _q.details)
    .where(_q.audience_id == _audience, _q.version > bindparam("after_version"), _q.version <= _version)
    .order_by(_q.created, _q.id)
)
_COUNT = select(func.count()).where(_q.audience_id == _audience)
_REMOVE = delete(questions).where(_q.id == bindparam("question_id"))
_MOVE = update(questions).where(_q.id == bindparam("question_id")).values(group_id=_group, version=_version)
_OLDEST = select(_q.id).where(_q.audience_id == _audience).order_by(_q.created).limit(_most)

_SESSION_OF_ENTRY = select(_e.session_id).where(_e.id == bindparam("entry"))
_SESSION_OF_MESSAGE = select(messages.c.session_id).where(
    messages.c.session_id == bindparam("sid"), messages.c.seq == bindparam("at_seq")
)
_SPENT = select(func.sum(counters.c.total)).where(
    counters.c.tenant == _tenant, counters.c.hour_start > bindparam("since"), counters.c.name == "judge_calls"
)
_REFUSAL = select(refusals.c.tenant).where(
    refusals.c.tenant == _tenant, refusals.c.question_hash == bindparam("hashed")
)

_AUDIENCE = (_a.id, _a.tenant, _a.security, _a.domain, _a.user_id)
_GROUPS_OF = (
    select(*_AUDIENCE, _q.group_id)
    .join_from(questions, audiences)
    .where(_q.entry_id == bindparam("entry"), _a.tenant == _tenant)
)
_size = select(func.count()).where(_q.audience_id == _a.id).scalar_subquery()
_AUDIENCES = (
    select(*_AUDIENCE, _size, _a.body).where(_a.tenant == _tenant).order_by(_a.used.desc()).limit(_most)
)
_GROUPS = (
    select(_q.group_id, _a.security, _a.domain, func.count(), func.max(_q.created))
    .join_from(questions, audiences)
    .where(_q.tenant == _tenant)
    .group_by(_q.group_id, _a.security, _a.domain)
    .having(func.count() > 1)
    .order_by(func.max(_q.created).desc(), _q.group_id)
    .limit(_most)
    .offset(bindparam("skipped", type_=BigInteger))
)
_SHOWN = (
    select(_q.question)
    .where(_q.group_id == _group, _q.personal == 0)
    .order_by(_q.created.desc())
    .limit(_SHOWN_QUESTIONS)
)
_NEWEST_LIVE = (
    select(_e.id)
    .join_from(questions, entries, _e.id == _q.entry_id)
    .where(_q.group_id == _group, IS_LIVE)
    .order_by(_e.created.desc())
    .limit(1)
)
_CHECKS = select(func.count(), func.sum(_q.agreed)).where(_q.checked_group == _group)
_LAPSED = (
    select(_q.group_id).group_by(_q.group_id).having(func.max(_q.expires) < bindparam("before")).limit(_most)
)
_UNUSED = delete(audiences).where(
    _a.used < bindparam("before"), ~select(_q.id).where(_q.audience_id == _a.id).exists()
)


def _among(column: ColumnElement[Any], count: int) -> ColumnElement[bool]:
    return column.in_([bindparam(f"v{at}") for at in range(count)])


def _binds(values: Sequence[str]) -> dict[str, str]:
    return {f"v{at}": value for at, value in enumerate(values)}


@cache
def _exchanges(count: int) -> Select[Any]:
    return select(_q.id, _q.question, _q.answer).where(_among(_q.id, count))


@cache
def _live(count: int) -> Select[Any]:
    return select(*ANSWER).where(_among(_e.id, count), IS_LIVE)


@cache
def _live_in(count: int) -> Select[Any]:
    live = select(_e.id, _e.partition_hash).where(_among(_e.partition_hash, count), IS_LIVE)
    return live.order_by(_e.ordinal.desc()).limit(_most)


class SqlEvidence:
    def __init__(self, database: Database) -> None:
        self._database = database

    def state(self, audience: str) -> AudienceState | None:
        return next((AudienceState(*row) for row in self._database.rows(_STATE, audience=audience)), None)

    def questions(self, audience: str, after: int, through: int) -> list[tuple[str, str, bytes]]:
        return list(self._database.rows(_CHANGED, audience=audience, after_version=after, at_version=through))

    def count(self, audience: str) -> int:
        return int(self._database.rows(_COUNT, audience=audience)[0][0])

    def groups_of(self, tenant: str, entry: str) -> list[tuple[Audience, str]]:
        rows = self._database.rows(_GROUPS_OF, in_tenant=tenant, entry=entry)
        return [(Audience(*fields), group) for *fields, group in rows]

    def exchanges(self, ids: Sequence[str]) -> dict[str, Exchange]:
        rows = self._database.rows(_exchanges(len(ids)), **_binds(ids)) if ids else ()
        return {id: Exchange(from_bytes(question), from_bytes(answer)) for id, question, answer in rows}

    def live(self, entries: Sequence[str]) -> dict[str, StoredAnswer]:
        if not entries:
            return {}
        rows = self._database.rows(_live(len(entries)), now=time.time(), **_binds(entries))
        return {row[0]: stored_answer(row, 1.0) for row in rows}

    def live_in(self, partitions: Sequence[str], limit: int) -> list[tuple[str, str]]:
        statement = _live_in(len(partitions))
        return list(self._database.rows(statement, now=time.time(), most=limit, **_binds(partitions)))

    def holds(self, source: Source) -> bool:
        if not _session_of(self._database, source):
            return False
        return source.epoch in (None, epoch_of(self._database, source.tenant)) or self._database.write(
            lambda tx: not _lock_and_see_erasure(tx, source)
        )

    def spend(self, tenant: str, cap: int | None) -> int | None:
        def work(tx: Transaction) -> int | None:
            lock_tenant(tx, tenant)
            # Counts are by the hour, so the hour in which the day began is counted whole.
            spent = int(tx.rows(_SPENT, in_tenant=tenant, since=int(time.time()) - 25 * 3600)[0][0] or 0)
            if cap is not None and spent >= cap:
                return None
            add_counters(tx, tenant, {"judge_calls": 1})
            return spent + 1

        return self._database.write(work)

    def count_failure(self, tenant: str) -> None:
        def work(tx: Transaction) -> None:
            lock_tenant(tx, tenant)
            add_counters(tx, tenant, {"judge_failures": 1})

        self._database.write(work)

    def learn(self, learned: Learned, revise: Callable[[bytes | None], bytes]) -> None:
        def work(tx: Transaction) -> None:
            if not _lock_and_see_erasure(tx, learned.source) and (found := _session_of(tx, learned.source)):
                version = _revise(tx, learned.audience, revise)
                _regroup(tx, learned, version, session=found[0][0])
                add_counters(tx, learned.source.tenant, learned.counters)

        self._database.write(work)

    def audiences(self, tenant: str, limit: int) -> list[tuple[Audience, int, bytes]]:
        rows = self._database.rows(_AUDIENCES, in_tenant=tenant, most=limit)
        return [(Audience(*fields), size, body) for *fields, size, body in rows]

    def groups(self, tenant: str, limit: int, offset: int) -> list[Group]:
        rows = self._database.rows
        found = []
        for id, security, domain, size, used in rows(_GROUPS, in_tenant=tenant, most=limit, skipped=offset):
            shown = [from_bytes(question) for (question,) in rows(_SHOWN, in_group=id)]
            checks, agreed = (int(count or 0) for count in rows(_CHECKS, in_group=id)[0])
            entry = next((entry for (entry,) in rows(_NEWEST_LIVE, in_group=id, now=time.time())), None)
            found.append(Group(id, security, domain, size, shown, used, agreed, checks - agreed, entry))
        return found

    def purge(self) -> None:
        before = time.time() - LAPSE_SECONDS
        while lapsed := [id for (id,) in self._database.rows(_LAPSED, before=before, most=_PURGED_AT_ONCE)]:
            self._remove(delete(questions).where(one_of(_q.group_id, lapsed), _q.expires < before))
        self._remove(_UNUSED, before=before)

    def _remove(self, statement: Any, **binds: float) -> None:
        self._database.write(lambda tx: tx.change(statement, **binds))

    def refuse(self, tenant: str, user: str | None, question_hash: str) -> bool:
        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            if tx.rows(_REFUSAL, in_tenant=tenant, hashed=question_hash):
                return False
            tx.change(_REFUSE, tenant=tenant, question_hash=question_hash, user_id=user)
            return True

        return self._database.write(work)

    def is_refused(self, tenant: str, question_hash: str) -> bool:
        return bool(self._database.rows(_REFUSAL, in_tenant=tenant, hashed=question_hash))


def _session_of(reader: Database | Transaction, source: Source) -> Sequence[Any]:
    """One row, which holds the session's id or None, or no row if the source was deleted."""
    if source.entry:
        return reader.rows(_SESSION_OF_ENTRY, entry=source.entry)
    if source.origin:
        return reader.rows(_SESSION_OF_MESSAGE, sid=source.origin.uid, at_seq=source.origin.last_seq)
    return [(None,)]


def _lock_and_see_erasure(tx: Transaction, source: Source) -> bool:
    _, epoch = lock_tenant(tx, source.tenant)
    if source.epoch is None or source.epoch == epoch:
        return False
    erased = withdrawn_since(tx, source.tenant, source.epoch, epoch, erasures_only=True)
    return erased(source.epoch, labels(user=source.user))


def _revise(tx: Transaction, audience: Audience, revise: Callable[[bytes | None], bytes]) -> int:
    """Returns the audience's new version."""
    now = time.time()
    for _, version, body in tx.rows(_STATE, audience=audience.id):
        tx.change(_REVISE, audience=audience.id, at_version=version + 1, now=now, revised=revise(body))
        return int(version + 1)
    tx.change(
        _BEGIN,
        id=audience.id,
        tenant=audience.tenant,
        user_id=audience.user,
        security=audience.security,
        domain=audience.domain,
        created=now,
        used=now,
        version=1,
        body=revise(None),
    )
    return 1


def _regroup(tx: Transaction, learned: Learned, version: int, session: int | None) -> None:
    audience, (checked, agreed) = learned.audience.id, learned.checked or (None, False)
    moves = [{"question_id": id, "in_group": to, "at_version": version} for id, to in learned.moved.items()]
    for added in learned.added:
        tx.change(_REMOVE, question_id=added.id)
        tx.change(
            _ADD,
            id=added.id,
            audience_id=audience,
            version=version,
            tenant=learned.source.tenant,
            user_id=learned.source.user,
            session_id=session,
            group_id=added.group,
            entry_id=added.entry,
            checked_group=checked,
            agreed=int(agreed),
            personal=int(added.personal),
            has_history=int(added.has_history),
            created=time.time(),
            expires=added.expires,
            question=to_bytes(added.exchange.question),
            answer=to_bytes(added.exchange.answer),
            details=added.details,
        )
    tx.many(_MOVE, moves)
    if learned.added and tx.rows(_COUNT, audience=audience)[0][0] > MAX_QUESTIONS:
        oldest = tx.rows(_OLDEST, audience=audience, most=MAX_QUESTIONS // 10)
        tx.many(_REMOVE, [{"question_id": id} for (id,) in oldest])
