"""The cache's counters and decisions in SQL."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    and_,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from hafiza.core.json import from_bytes, to_bytes
from hafiza.stores.protocols.cache import (
    Activity,
    Decision,
    DecisionFilter,
    QuotedAnswer,
    labels,
    question_hash,
)
from hafiza.stores.sql.cache_rows import MOST, holds
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.tables.cache import counters, decisions, entries, notes, quoted_answers
from hafiza.stores.sql.withdrawals import lock_tenant, withdrawn_since
from hafiza.text.fold import fold_for_search

KEPT_DECISIONS = 50_000
DECISIONS_KEPT_SECONDS = 31 * 86400
_READ_AT_ONCE = 1000

_c, _d, _q, _n = counters.c, decisions.c, quoted_answers.c, notes.c
_more = bindparam("more", type_=BigInteger)
_SKIPPED = bindparam("skipped", type_=BigInteger)
_THIS_HOUR = (_c.tenant == bindparam("in_tenant"), _c.hour_start == bindparam("at_hour"))
_NAMES = select(_c.name).where(*_THIS_HOUR)
_RAISE = update(counters).where(*_THIS_HOUR, _c.name == bindparam("called")).values(total=_c.total + _more)
_START, _DECIDE = insert(counters), insert(decisions)
_HIT = update(entries).where(entries.c.id == bindparam("entry")).values(hits=entries.c.hits + _more)

_ITS = _d.tenant == bindparam("in_tenant")
_RETRACT = delete(decisions).where(_ITS, _d.created == bindparam("at"), _d.id == bindparam("decision"))
_NTH = select(_d.created).where(_ITS).order_by(_d.created.desc()).limit(MOST).offset(_SKIPPED)
_TRIM = delete(decisions).where(_ITS, _d.created <= bindparam("up_to"))
_IS_QUOTED = select(_q.id).where(_q.id == bindparam("entry"))
_QUOTE = insert(quoted_answers).from_select(
    _q.keys(),
    select(*(entries.c[name] for name in _q.keys())).where(entries.c.id == bindparam("entry")),  # noqa: SIM118
)
_SAME = ("id", "outcome", "rule", "model", "similarity")
_TEXTS = (_d.question, _q.question, _q.answer, _d.fresh_answer)
_verdict = and_(
    _n.entry_id == _d.entry_id, _n.question_hash == _d.question_hash, one_of(_n.kind, ("right", "wrong"))
)
_LISTED = select(
    *(_d[name] for name in _SAME),
    *(_d.user_id, _d.session_name, _d.created, _d.entry_id, _d.guarded, _d.agreed, _n.kind, _d.reason),
    *_TEXTS,
).select_from(decisions.outerjoin(quoted_answers, _q.id == _d.entry_id).outerjoin(notes, _verdict))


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
    _database: Database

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
            tx.many(
                _RETRACT,
                [{"in_tenant": tenant, "at": made.at, "decision": made.id} for made in activity.retracted],
            )
            if kept:
                _keep(tx, tenant, kept)

        self._database.write(work)

    def counters(self, tenant: str, since: float) -> list[tuple[int, str, int]]:
        query = select(_c.hour_start, _c.name, _c.total).where(
            _c.tenant == tenant, _c.hour_start > int(since) - 3600
        )
        return list(self._database.rows(query.order_by(_c.hour_start)))

    def decisions(self, tenant: str, wanted: DecisionFilter, limit: int, offset: int) -> list[Decision]:
        named = {"outcome": wanted.outcome, "rule": wanted.rule}
        page = (
            _LISTED.where(*_within(tenant, wanted.since, wanted.until))
            .where(*(_d[name] == value for name, value in named.items() if value is not None))
            .where(*([_d.entry_id.is_not(None)] if wanted.paired else []))
            .order_by(_d.created.desc(), _d.id)
            .limit(MOST)
            .offset(_SKIPPED)
        )
        if text := fold_for_search(wanted.text or ""):
            holding = (row for row in self._every(page) if holds(text, *row[-len(_TEXTS) :]))
            rows: Sequence[Any] = list(islice(islice(holding, offset, None), limit))
        else:
            rows = self._database.rows(page, most=limit, skipped=offset)
        return [_decision(tenant, row) for row in rows]

    def decision_counts(self, tenant: str, since: float, until: float) -> list[tuple[str, str, int]]:
        counted = select(_d.outcome, _d.rule, func.count()).where(*_within(tenant, since, until))
        return list(self._database.rows(counted.group_by(_d.outcome, _d.rule)))

    def quoted(self, tenant: str, id: str) -> QuotedAnswer | None:
        query = select(_q.question, _q.answer, _q.security, _q.user_id, _q.approval)
        for question, answer, *rest in self._database.rows(query.where(_q.id == id, _q.tenant == tenant)):
            return QuotedAnswer(id, from_bytes(question), from_bytes(answer), *rest)
        return None

    def _every(self, page: Select[Any]) -> Iterator[Any]:
        skipped = 0
        while rows := self._database.rows(page, most=_READ_AT_ONCE, skipped=skipped):
            yield from rows
            skipped += len(rows)

    def _purge_decisions(self) -> None:
        def purge(tenant: str) -> None:
            def work(tx: Transaction) -> None:
                lock_tenant(tx, tenant)
                tx.change(_TRIM, in_tenant=tenant, up_to=time.time() - DECISIONS_KEPT_SECONDS)
                tx.change(delete(quoted_answers).where(_q.tenant == tenant, unnamed))

            self._database.write(work)

        unnamed = ~select(_d.id).where(_d.entry_id == _q.id).correlate(quoted_answers).exists()
        old = select(_d.tenant).where(_d.created <= time.time() - DECISIONS_KEPT_SECONDS)
        for (tenant,) in self._database.rows(old.union(select(_q.tenant).where(unnamed))):
            purge(tenant)


def _within(tenant: str, since: float, until: float) -> tuple[ColumnElement[bool], ...]:
    return _d.tenant == tenant, _d.created >= float(since), _d.created < float(until)


def _decision(tenant: str, row: Sequence[Any]) -> Decision:
    user, session, at, entry, guarded, agreed, verdict, reason, *texts = row[len(_SAME) :]
    question, stored_question, answer, fresh = (None if text is None else from_bytes(text) for text in texts)
    return Decision(
        **dict(zip(_SAME, row, strict=False)),
        tenant=tenant,
        user=user,
        session=session,
        at=at,
        reason=from_bytes(reason),
        entry=entry,
        question=question or "",
        stored_question=stored_question,
        answer=answer,
        fresh_answer=fresh,
        agreed=None if agreed is None else bool(agreed),
        guarded=bool(guarded),
        verdict=verdict,
    )


def _keep(tx: Transaction, tenant: str, made: list[Decision]) -> None:
    # A reason may quote the entry, so a decision goes with an entry that was erased meanwhile.
    gone = {
        entry
        for entry in {one.entry for one in made}
        if entry and not tx.rows(_IS_QUOTED, entry=entry) and not tx.change(_QUOTE, entry=entry)
    }
    tx.many(
        _DECIDE,
        [
            {
                **{name: getattr(one, name) for name in _SAME},
                "tenant": tenant,
                "user_id": one.user,
                "session_name": one.session,
                "created": one.at,
                "entry_id": one.entry,
                "guarded": int(one.guarded),
                "agreed": None if one.agreed is None else int(one.agreed),
                "question_hash": question_hash(tenant, one.question),
                "reason": to_bytes(one.reason),
                "question": to_bytes(one.question),
                "fresh_answer": None if one.fresh_answer is None else to_bytes(one.fresh_answer),
            }
            for one in made
            if one.entry not in gone
        ],
    )
    for (created,) in tx.rows(_NTH, in_tenant=tenant, most=1, skipped=KEPT_DECISIONS):
        tx.change(_TRIM, in_tenant=tenant, up_to=created)
