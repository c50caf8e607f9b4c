"""The cache's counters and audit rows in SQL."""

import time
from collections.abc import Mapping

from sqlalchemy import BigInteger, bindparam, delete, insert, select, update

from hafiza.core.json import from_bytes, to_bytes
from hafiza.stores.protocols.cache import Activity, Decision, labels
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.tables.cache import counters, decisions, entries
from hafiza.stores.sql.withdrawals import lock_tenant, withdrawn_since

KEPT_DECISIONS = 5000

_c, _d = counters.c, decisions.c
_more = bindparam("more", type_=BigInteger)
_THIS_HOUR = (_c.tenant == bindparam("in_tenant"), _c.hour_start == bindparam("at_hour"))
_NAMES = select(_c.name).where(*_THIS_HOUR)
_RAISE = update(counters).where(*_THIS_HOUR, _c.name == bindparam("called")).values(total=_c.total + _more)
_START, _DECIDE = insert(counters), insert(decisions)
_HIT = update(entries).where(entries.c.id == bindparam("entry")).values(hits=entries.c.hits + _more)
_PAGE = (
    select(
        _d.user_id,
        _d.session_name,
        _d.created,
        _d.outcome,
        _d.rule,
        _d.reason,
        _d.entry_id,
        _d.question,
        _d.similarity,
    )
    .where(_d.tenant == bindparam("in_tenant"))
    .order_by(_d.created.desc())
    .limit(bindparam("most", type_=BigInteger))
    .offset(bindparam("skipped", type_=BigInteger))
)
_TRIM = delete(decisions).where(_d.tenant == bindparam("in_tenant"), _d.created <= bindparam("up_to"))


def add_counters(tx: Transaction, tenant: str, amounts: Mapping[str, int]) -> None:
    """The caller holds the tenant's lock."""
    amounts = {name: amount for name, amount in amounts.items() if amount}
    if not amounts:
        return
    hour = int(time.time()) // 3600 * 3600
    known = {name for (name,) in tx.rows(_NAMES, in_tenant=tenant, at_hour=hour)}
    tx.many(
        _START,
        [{"tenant": tenant, "hour_start": hour, "name": name, "total": 0} for name in amounts.keys() - known],
    )
    tx.many(
        _RAISE,
        [
            {"in_tenant": tenant, "at_hour": hour, "called": name, "more": more}
            for name, more in amounts.items()
        ],
    )


class SqlActivity:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, tenant: str, activity: Activity) -> None:
        def work(tx: Transaction) -> None:
            _, epoch = lock_tenant(tx, tenant)
            oldest = epoch if activity.epoch is None else activity.epoch
            erased = withdrawn_since(tx, tenant, oldest, epoch, erasures_only=True)
            if erased(oldest, set()):
                return
            add_counters(tx, tenant, activity.counters)
            tx.many(_HIT, [{"entry": entry, "more": hits} for entry, hits in activity.hits.items()])
            kept = activity.decisions
            if epoch != oldest:
                kept = [
                    made
                    for made in kept
                    if not erased(made.epoch, labels(user=made.user, session=made.session))
                ]
            if kept:
                _keep(tx, tenant, kept)

        self._database.write(work)

    def counters(self, tenant: str, since: float) -> list[tuple[int, str, int]]:
        query = select(_c.hour_start, _c.name, _c.total).where(
            _c.tenant == tenant, _c.hour_start > int(since) - 3600
        )
        return list(self._database.rows(query.order_by(_c.hour_start)))

    def decisions(self, tenant: str, limit: int, offset: int) -> list[Decision]:
        return [
            Decision(
                tenant=tenant,
                user=user,
                session=session,
                at=at,
                outcome=outcome,
                rule=rule,
                reason=from_bytes(reason),
                entry=entry,
                question=from_bytes(question),
                similarity=similarity,
            )
            for user, session, at, outcome, rule, reason, entry, question, similarity in self._database.rows(
                _PAGE, in_tenant=tenant, most=limit, skipped=offset
            )
        ]


def _keep(tx: Transaction, tenant: str, made: list[Decision]) -> None:
    remaining = {
        id for (id,) in tx.rows(select(entries.c.id).where(one_of(entries.c.id, {one.entry for one in made})))
    }
    tx.many(
        _DECIDE,
        [
            {
                "tenant": tenant,
                "user_id": one.user,
                "session_name": one.session,
                "created": one.at,
                "outcome": one.outcome,
                "rule": one.rule,
                "entry_id": one.entry,
                "similarity": one.similarity,
                "reason": to_bytes(one.reason),
                "question": to_bytes(one.question),
            }
            for one in made
            if one.entry in remaining
        ],
    )
    for row in tx.rows(_PAGE, in_tenant=tenant, most=1, skipped=KEPT_DECISIONS):
        tx.change(_TRIM, in_tenant=tenant, up_to=row[2])
