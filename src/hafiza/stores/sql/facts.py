"""Facts about users in SQL."""

import secrets
import time
from collections.abc import Sequence

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Table,
    and_,
    bindparam,
    delete,
    func,
    insert,
    select,
    union,
    update,
)

from hafiza.core.json import digest
from hafiza.stores.protocols.cache import labels
from hafiza.stores.protocols.facts import (
    FactRow,
    Forgotten,
    Progress,
    Stage,
    StoredFact,
    decoded_fact,
    decoded_forgotten,
    encoded,
)
from hafiza.stores.protocols.sessions import SessionInfo, SessionScope
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.session_rows import SESSION_IS_LIVE, lock_session
from hafiza.stores.sql.tables.cache import decisions, entries, quoted_answers
from hafiza.stores.sql.tables.evidence import questions
from hafiza.stores.sql.tables.facts import fact_progress, facts, forgotten_facts
from hafiza.stores.sql.tables.sessions import messages, sessions
from hafiza.stores.sql.withdrawals import lock_tenant, note_withdrawal

_f, _p, _s = facts.c, fact_progress.c, sessions.c
_uid, _after, _through = (bindparam(name, type_=BigInteger) for name in ("sid", "above", "through"))


def _of_user(table: Table) -> ColumnElement[bool]:
    return and_(table.c.tenant == bindparam("in_tenant"), table.c.user_id == bindparam("owner"))


_READ = (
    select(_f.body, _s.name, func.coalesce(_s.security, _f.security), _s.user_is_bound, _s.user_is_claimed)
    .select_from(facts.outerjoin(sessions, _s.id == _f.session_id))
    .where(_of_user(facts), SESSION_IS_LIVE)
)
_STAMP = select(func.count(), func.sum(_f.mark)).where(_of_user(facts))
_FORGOTTEN = select(forgotten_facts.c.body).where(_of_user(forgotten_facts))
_USERS = union(
    select(_f.user_id).where(_f.tenant == bindparam("in_tenant"), _f.session_id.is_(None)),
    select(forgotten_facts.c.user_id).where(forgotten_facts.c.tenant == bindparam("in_tenant")),
)
_ADD, _ADD_FORGOTTEN, _START = insert(facts), insert(forgotten_facts), insert(fact_progress)
_REMOVE_ROW = delete(facts).where(_f.id == bindparam("row_id"))
_REMOVE, _REMOVE_FORGOTTEN = (
    delete(table).where(_of_user(table), table.c.fact_id == bindparam("fact"))
    for table in (facts, forgotten_facts)
)
_REMOVE_CACHED = [
    delete(table).where(_of_user(table)) for table in (decisions, quoted_answers, questions, entries)
]

_PROGRESS = select(_p.picked, _p.reviewed).where(_p.session_id == _uid)
_ADVANCE = {
    stage: update(fact_progress).where(_p.session_id == _uid).values({stage: _through})
    for stage in Progress._fields
}
_BEHIND = {
    stage: select(_s.name)
    .select_from(sessions.outerjoin(fact_progress, _p.session_id == _s.id))
    .where(_of_user(sessions), SESSION_IS_LIVE, _s.user_is_claimed == 0)
    .where(func.coalesce(_p[stage], 0) < _s.last_seq)
    .order_by(_s.updated.desc())
    for stage in Progress._fields
}
_CLEAR = delete(facts).where(_f.session_id == _uid, _f.seq > _after, _f.seq <= _through)
_REMAINING = select(messages.c.seq).where(
    messages.c.session_id == _uid, messages.c.seq > _after, messages.c.seq <= _through
)


class SqlFacts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, tenant: str, user: str) -> list[FactRow]:
        rows = self._database.rows(_READ, in_tenant=tenant, owner=user, now=time.time())
        return [
            FactRow(decoded_fact(body), session, SessionScope(security, bool(bound), bool(claimed)))
            for body, session, security, bound, claimed in rows
        ]

    def stamp(self, tenant: str, user: str) -> object:
        return tuple(self._database.rows(_STAMP, in_tenant=tenant, owner=user)[0])

    def forgotten(self, tenant: str, user: str) -> list[Forgotten]:
        rows = self._database.rows(_FORGOTTEN, in_tenant=tenant, owner=user)
        return [decoded_forgotten(body) for (body,) in rows]

    def users(self, tenant: str) -> list[str]:
        return sorted(user for (user,) in self._database.rows(_USERS, in_tenant=tenant))

    def add(self, tenant: str, user: str, fact: StoredFact, security: str | None) -> None:
        row = _row(tenant, user, fact, None, security)

        def work(tx: Transaction) -> None:
            lock_tenant(tx, tenant)
            tx.change(_REMOVE_FORGOTTEN, in_tenant=tenant, owner=user, fact=fact.id)
            tx.change(_REMOVE_ROW, row_id=row["id"])
            tx.change(_ADD, **row)

        self._database.write(work)

    def forget(self, tenant: str, user: str, forgotten: Forgotten) -> None:
        def work(tx: Transaction) -> None:
            # So that an answer which is being made with the fact is not stored afterwards.
            note_withdrawal(tx, tenant, labels(user=user), erasure=False)
            for statement in (_REMOVE, _REMOVE_FORGOTTEN):
                tx.change(statement, in_tenant=tenant, owner=user, fact=forgotten.id)
            for statement in _REMOVE_CACHED:
                tx.change(statement, in_tenant=tenant, owner=user)
            tx.change(
                _ADD_FORGOTTEN, tenant=tenant, user_id=user, fact_id=forgotten.id, body=encoded(forgotten)
            )

        self._database.write(work, slow=True)

    def progress(self, session: SessionInfo) -> Progress:
        return next((Progress(*row) for row in self._database.rows(_PROGRESS, sid=session.uid)), Progress())

    def behind(self, tenant: str, user: str, stage: Stage) -> list[str]:
        rows = self._database.rows(_BEHIND[stage], in_tenant=tenant, owner=user, now=time.time())
        return [name for (name,) in rows]

    def save(
        self, session: SessionInfo, stage: Stage, after: int, through: int, facts: Sequence[StoredFact]
    ) -> bool:
        span = {"sid": session.uid, "above": after, "through": through}

        def work(tx: Transaction) -> bool:
            if not lock_session(tx, session.uid):
                return False
            started = tx.rows(_PROGRESS, sid=session.uid)
            if getattr(Progress(*started[0]) if started else Progress(), stage) != after:
                return False
            if started:
                tx.change(_ADVANCE[stage], sid=session.uid, through=through)
                tx.change(_CLEAR, **span)
            else:
                tx.change(_START, session_id=session.uid, **Progress(**{stage: through})._asdict())
            if facts:
                remaining = {seq for (seq,) in tx.rows(_REMAINING, **span)}
                kept = {(fact.seq, fact.id): fact for fact in facts if fact.seq in remaining}
                tx.many(
                    _ADD, [_row(session.tenant, session.user, fact, session.uid) for fact in kept.values()]
                )
            return True

        return self._database.write(work)


def _row(
    tenant: str, user: str | None, fact: StoredFact, uid: int | None, security: str | None = None
) -> dict[str, object]:
    return {
        "id": digest(fact.id, uid, fact.seq, security),
        "tenant": tenant,
        "user_id": user,
        "fact_id": fact.id,
        "session_id": uid,
        "seq": fact.seq,
        "security": security,
        "mark": secrets.randbits(32),
        "body": encoded(fact),
    }
