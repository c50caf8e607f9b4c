"""What the cache has learned, in SQL."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Integer, Select, bindparam, case, delete, func, insert, select, update

from hafiza.stores.protocols.evidence import KEPT_SAMPLES, MOST_DOUBT, Learned, Member
from hafiza.stores.sql.activity import add_counters
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.tables.cache import counters, entries
from hafiza.stores.sql.tables.evidence import lessons, members, refusals, samples
from hafiza.stores.sql.withdrawals import lock_tenant

_e, _m, _l, _s = entries.c, members.c, lessons.c, samples.c
_tenant, _subject = bindparam("in_tenant", type_=_l.tenant.type), bindparam("about", type_=_l.subject.type)

_ENTRY = select(_e.id).where(_e.id == bindparam("entry"))
_newest = (
    select(_e.id)
    .where(_e.partition_hash == bindparam("hashed"))
    .order_by(_e.ordinal.desc())
    .limit(bindparam("most", type_=BigInteger))
    .subquery()
)
_ANSWER_SKETCHES = select(_m.answer_sketch).join_from(_newest, members, _m.entry_id == _newest.c.id)
_JOIN = insert(members)
_MOVE = update(members).where(_m.entry_id == bindparam("entry")).values(group_id=bindparam("to_group"))
_doubt = _m.doubt + bindparam("more", type_=Integer)
_DOUBT = (
    update(members)
    .where(_m.group_id == bindparam("of_group"), _doubt >= 0)
    .values(doubt=case((_doubt > MOST_DOUBT, MOST_DOUBT), else_=_doubt))
)

_THE_LESSON = (_l.tenant == _tenant, _l.subject == _subject)
_LESSON = select(_l.sampled, _l.body).where(*_THE_LESSON)
_BEGIN = insert(lessons)
_REVISE = update(lessons).where(*_THE_LESSON).values(sampled=bindparam("so_far"), body=bindparam("revised"))
_ITS_SAMPLES = (_s.tenant == _tenant, _s.subject == _subject)
_SAMPLE = insert(samples)
_SAMPLES = select(_s.body).where(*_ITS_SAMPLES, _s.seq > bindparam("above")).order_by(_s.seq)
_TRIM = delete(samples).where(*_ITS_SAMPLES, _s.seq <= bindparam("up_to"))

_SPENT = select(func.sum(counters.c.total)).where(
    counters.c.tenant == _tenant, counters.c.hour_start > bindparam("since"), counters.c.name == "judge_calls"
)
_REFUSAL = select(refusals.c.tenant).where(
    refusals.c.tenant == _tenant, refusals.c.question_hash == bindparam("hashed")
)
_REFUSE = insert(refusals)


@cache
def _members(count: int) -> Select[Any]:
    return select(_m.entry_id, _m.group_id, _m.doubt, _m.question_sketch, _m.answer_sketch).where(
        _m.entry_id.in_([bindparam(f"e{n}") for n in range(count)])
    )


class SqlEvidence:
    def __init__(self, database: Database) -> None:
        self._database = database

    def lesson(self, tenant: str, subject: str) -> bytes | None:
        return next((body for _, body in self._database.rows(_LESSON, in_tenant=tenant, about=subject)), None)

    def members(self, entries: Sequence[str]) -> dict[str, Member]:
        if not entries:
            return {}
        rows = self._database.rows(_members(len(entries)), **{f"e{n}": id for n, id in enumerate(entries)})
        return {row[0]: Member(*row[1:]) for row in rows}

    def answer_sketches(self, partition: str, limit: int) -> list[bytes]:
        return [sketch for (sketch,) in self._database.rows(_ANSWER_SKETCHES, hashed=partition, most=limit)]

    def learn(
        self, learned: Learned, revise: Callable[[bytes | None, Callable[[int], list[bytes]]], bytes]
    ) -> None:
        def work(tx: Transaction) -> None:
            if _locked_with(tx, learned.tenant, learned.entry):
                _regroup(tx, learned)
                _revise(tx, learned, revise)
                add_counters(tx, learned.tenant, learned.counters)

        self._database.write(work)

    def spend(self, tenant: str, entry: str, cap: int) -> bool:
        def work(tx: Transaction) -> bool:
            # Counts are by the hour, so the hour in which the day began is counted whole.
            since = int(time.time()) - 25 * 3600
            if not _locked_with(tx, tenant, entry):
                return False
            if (tx.rows(_SPENT, in_tenant=tenant, since=since)[0][0] or 0) >= cap:
                return False
            add_counters(tx, tenant, {"judge_calls": 1})
            return True

        return self._database.write(work)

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


def _locked_with(tx: Transaction, tenant: str, entry: str) -> bool:
    """Lock the tenant, and tell whether the entry is still there. An erasure takes the same lock."""
    lock_tenant(tx, tenant)
    return bool(tx.rows(_ENTRY, entry=entry))


def _regroup(tx: Transaction, learned: Learned) -> None:
    if learned.doubted:
        tx.change(_DOUBT, of_group=learned.doubted[0], more=learned.doubted[1])
    tx.many(_MOVE, [{"entry": entry, "to_group": group} for entry, group in learned.moved.items()])
    if member := learned.member:
        tx.change(
            _JOIN,
            entry_id=learned.entry,
            group_id=member.group,
            doubt=member.doubt,
            question_sketch=member.question_sketch,
            answer_sketch=member.answer_sketch,
        )


def _revise(
    tx: Transaction, learned: Learned, revise: Callable[[bytes | None, Callable[[int], list[bytes]]], bytes]
) -> None:
    tenant, subject = learned.tenant, learned.subject
    sampled, old = next(iter(tx.rows(_LESSON, in_tenant=tenant, about=subject)), (0, None))
    if learned.sample:
        sampled += 1
        tx.change(
            _SAMPLE, tenant=tenant, subject=subject, seq=sampled, user_id=learned.user, body=learned.sample
        )
        tx.change(_TRIM, in_tenant=tenant, about=subject, up_to=sampled - KEPT_SAMPLES)

    def newest(count: int) -> list[bytes]:
        return [body for (body,) in tx.rows(_SAMPLES, in_tenant=tenant, about=subject, above=sampled - count)]

    new = revise(old, newest)
    if old is None:
        tx.change(_BEGIN, tenant=tenant, subject=subject, sampled=sampled, body=new)
    elif new != old or learned.sample:
        tx.change(_REVISE, in_tenant=tenant, about=subject, so_far=sampled, revised=new)
