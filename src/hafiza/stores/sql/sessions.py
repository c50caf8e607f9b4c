"""Sessions, messages, summaries and recall's rows in SQL."""

import hashlib
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import BigInteger, and_, bindparam, cast, delete, func, insert, or_, select, update

from hafiza.core.json import digest, from_bytes, to_bytes
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.cache import labels
from hafiza.stores.protocols.sessions import (
    MIXED,
    UNSCOPED,
    Appended,
    Row,
    SessionInfo,
    SessionKey,
    SessionScope,
    Summary,
)
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.tables.cache import decisions, entries
from hafiza.stores.sql.tables.columns import Name, Time
from hafiza.stores.sql.tables.sessions import appends, message_index, messages, sessions, summaries
from hafiza.stores.sql.withdrawals import (
    epoch_of,
    invalidate_entries,
    lock_tenant,
    note_withdrawal,
    withdrawn_since,
)

_s, _m = sessions.c, messages.c
_now, _uid, _limit = (
    bindparam("now", type_=Time),
    bindparam("sid", type_=BigInteger),
    bindparam("most", type_=BigInteger),
)

SESSION_IS_LIVE = or_(_s.expires.is_(None), _s.expires > _now)
_NAMED = and_(_s.tenant == bindparam("in_tenant"), _s.name == bindparam("called"))
_OWNED = and_(_NAMED, _s.user_id.is_not_distinct_from(bindparam("opener", type_=Name)))
_SCOPE = _s.security, _s.user_is_bound, _s.user_is_claimed
_INFO = select(
    _s.id,
    _s.tenant,
    _s.name,
    _s.user_id,
    _s.created,
    _s.updated,
    _s.ttl,
    _s.expires,
    _s.message_count,
    _s.last_seq,
    _s.security,
    _s.user_is_bound,
    _s.user_is_claimed,
)
_FIND = _INFO.where(_NAMED, SESSION_IS_LIVE)
_EXISTS = select(_s.id).where(_NAMED)
_LOCK_NAMED = select(_s.id, _s.user_id, _s.expires, *_SCOPE).where(_NAMED).with_for_update()
_LOCK = select(_s.last_seq, _s.message_count).where(_s.id == _uid).with_for_update()

# Oracle's driver binds None as text, which COALESCE will not mix with a number.
_ttl = func.coalesce(cast(bindparam("new_ttl", type_=Time), Time), _s.ttl)
_added = bindparam("added", type_=BigInteger)
_ADVANCE = (
    update(sessions)
    # A turn that began in a live session may finish in it.
    .where(_OWNED, or_(SESSION_IS_LIVE, _s.id == _uid))
    .values(
        last_seq=_s.last_seq + _added,
        message_count=_s.message_count + _added,
        updated=_now,
        ttl=_ttl,
        expires=_now + _ttl,
    )
    .returning(_s.id, _s.last_seq, *_SCOPE)
)
_SET_SECURITY = update(sessions).where(_s.id == _uid).values(security=bindparam("under", type_=Name))
_BIND = update(sessions).where(_s.id == _uid).values(user_is_bound=1)
_CLAIM = update(sessions).where(_s.id == _uid).values(user_is_claimed=1)
_CREATE, _ADD, _REMEMBER = insert(sessions), insert(messages), insert(appends)
_REPEATED = select(appends.c.body_hash, appends.c.seq).where(
    appends.c.session_id == _uid, appends.c.key_hash == bindparam("hashed")
)

# `SessionRights.opens`, in SQL.
_IN_SCOPE = and_(
    or_(_s.security.is_(None), _s.security == bindparam("under", type_=Name)),
    _s.user_is_bound <= bindparam("vouched", type_=BigInteger),
)
_READ = {
    (newest, limited): select(_m.seq, _m.created, _m.body)
    .where(
        _m.session_id
        == select(_s.id).where(_OWNED, SESSION_IS_LIVE, *([_IN_SCOPE] if limited else [])).scalar_subquery(),
        _m.seq > bindparam("above"),
        _m.seq < bindparam("below"),
    )
    .order_by(_m.seq.desc() if newest else _m.seq)
    .limit(_limit)
    for newest in (False, True)
    for limited in (False, True)
}

_SUMMARY = (summaries.c.seq, summaries.c.body, summaries.c.template, summaries.c.created)
_latest = summaries.alias("latest")
_LAST_SUMMARISED = select(func.max(_latest.c.seq)).where(_latest.c.session_id == _s.id).correlate(sessions)
_HEAD = _FIND.add_columns(*_SUMMARY).select_from(
    sessions.outerjoin(
        summaries,
        and_(summaries.c.session_id == _s.id, summaries.c.seq == _LAST_SUMMARISED.scalar_subquery()),
    )
)

_i = message_index.c
_INDEXED = and_(_i.session_id == _uid, _i.embedder == bindparam("hashed"))
_READ_INDEX = select(_i.seq, _i.body).where(_INDEXED, _i.seq > bindparam("above")).order_by(_i.seq)
_UNINDEXED = select(_m.seq).where(
    _m.session_id == _uid,
    _m.seq.between(bindparam("low"), bindparam("high")),
    ~select(_i.seq).where(_INDEXED, _i.seq == _m.seq).exists(),
)
_INDEX = insert(message_index)


class _Repeated(Exception):
    """Rolls back an append whose idempotency key has been seen."""


class SqlSessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def append(
        self,
        key: SessionKey,
        messages: Sequence[tuple[float, bytes]],
        *,
        ttl: float | None = None,
        idempotency_key: str | None = None,
        uid: int | None = None,
        entry: str | None = None,
        replacing: tuple[SessionInfo, int] | None = None,
        scope: SessionScope = UNSCOPED,
        begun: int | None = None,
        proceed: Callable[[], None] | None = None,
    ) -> Appended:
        def work(tx: Transaction) -> Appended:
            if begun is not None:
                _, epoch = lock_tenant(tx, key.tenant)
                erased = withdrawn_since(tx, key.tenant, begun, epoch, erasures_only=True)
                if erased(begun, labels(user=key.user)):
                    raise key.gone()
            if replacing:
                _truncate(tx, *replacing)
            now = time.time()
            session, last = _advance(tx, key, len(messages), ttl, scope, uid, now)
            if idempotency_key is not None:
                _remember(tx, key, Appended(session, last), idempotency_key, messages)
            tx.many(
                _ADD,
                [
                    {
                        "session_id": session,
                        "seq": seq,
                        "created": at,
                        "body": body,
                        "entry_id": entry if seq == last else None,
                    }
                    for seq, (at, body) in enumerate(messages, last - len(messages) + 1)
                ],
            )
            if proceed:
                proceed()
            return Appended(session, last, updated=now)

        try:
            return self._database.write(work)
        except _Repeated as repeated:
            return Appended(repeated.args[0], repeated.args[1], repeated=True)

    def begin(self, key: SessionKey) -> int:
        return epoch_of(self._database, key.tenant)

    def read(
        self,
        key: SessionKey,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int | None = None,
        newest: bool = False,
        as_of: SessionInfo | None = None,
    ) -> list[Row]:
        rights = key.rights
        rows = self._database.rows(
            _READ[newest, rights is not None],
            **({"under": rights.security, "vouched": int(rights.vouched)} if rights else {}),
            in_tenant=key.tenant,
            called=key.id,
            opener=key.user,
            now=time.time(),
            above=after,
            below=MAX_COUNT if before is None else before,
            most=MAX_COUNT if limit is None else limit,
        )
        if not rows and (found := self.find(key.tenant, key.id)):
            key.check(found.user, found)
        return list(reversed(rows) if newest else rows)

    def head(self, key: SessionKey) -> tuple[SessionInfo, Summary | None] | None:
        for row in self._database.rows(_HEAD, in_tenant=key.tenant, called=key.id, now=time.time()):
            session = _info(row)
            key.check(session.user, session)
            return session, None if row[13] is None else _summary(*row[13:])
        return None

    def find(self, tenant: str, id: str) -> SessionInfo | None:
        rows = self._database.rows(_FIND, in_tenant=tenant, called=id, now=time.time())
        return _info(rows[0]) if rows else None

    def recent(self, tenant: str, user: str | None, limit: int | None, offset: int) -> list[SessionInfo]:
        query = _INFO.where(_s.tenant == tenant, SESSION_IS_LIVE, *([_s.user_id == user] if user else []))
        query = (
            query.order_by(_s.updated.desc(), _s.name)
            .limit(_limit)
            .offset(bindparam("skipped", type_=BigInteger))
        )
        rows = self._database.rows(
            query, now=time.time(), most=MAX_COUNT if limit is None else limit, skipped=offset
        )
        return [_info(row) for row in rows]

    def truncate(self, session: SessionInfo, from_seq: int) -> bool:
        return self._database.write(lambda tx: _truncate(tx, session, from_seq))

    def delete(self, key: SessionKey) -> bool:
        def work(tx: Transaction) -> bool:
            live = _lock_live(tx, key)
            if live is not None:
                _remove(tx, key, live)
            return live is not None

        return self._database.write(work)

    def purge(self) -> int:
        expired = self._database.rows(select(_s.tenant, _s.name, _s.user_id).where(_s.expires <= time.time()))
        for row in expired:
            self._database.write(lambda tx, row=row: _lock_live(tx, SessionKey(*row), any_user=True))  # type: ignore[misc]
        return len(expired)

    def save_summary(self, session: SessionInfo, summary: Summary, previous: int) -> bool:
        def work(tx: Transaction) -> bool:
            tx.rows(_LOCK, sid=session.uid)
            ends = select(func.max(summaries.c.seq)).where(summaries.c.session_id == session.uid)
            latest = tx.rows(ends)[0][0]
            remains = tx.rows(select(_m.seq).where(_m.session_id == session.uid, _m.seq == summary.through))
            if (latest or 0) != previous or summary.through <= previous or not remains:
                return False
            tx.change(
                insert(summaries),
                session_id=session.uid,
                seq=summary.through,
                body=to_bytes(summary.text),
                template=to_bytes(summary.template),
                created=summary.created,
            )
            return True

        return self._database.write(work)

    def summaries(self, key: SessionKey) -> list[Summary]:
        if (head := self.head(key)) is None:
            return []
        query = select(*_SUMMARY).where(summaries.c.session_id == head[0].uid).order_by(summaries.c.seq)
        return [_summary(*row) for row in self._database.rows(query)]

    def save_index(self, session: SessionInfo, embedder: str, rows: Sequence[tuple[int, bytes]]) -> None:
        hashed = digest(embedder)

        def work(tx: Transaction) -> None:
            tx.rows(_LOCK, sid=session.uid)
            wanted = {
                seq
                for (seq,) in tx.rows(
                    _UNINDEXED, sid=session.uid, hashed=hashed, low=rows[0][0], high=rows[-1][0]
                )
            }
            tx.many(
                _INDEX,
                [
                    {"session_id": session.uid, "seq": seq, "embedder": hashed, "body": body}
                    for seq, body in rows
                    if seq in wanted
                ],
            )

        if rows:
            self._database.write(work)

    def read_index(self, session: SessionInfo, embedder: str, after: int) -> list[tuple[int, bytes]]:
        return list(self._database.rows(_READ_INDEX, sid=session.uid, hashed=digest(embedder), above=after))


def _info(row: Sequence[Any]) -> SessionInfo:
    fields: list[Any] = [*row[:11], bool(row[11]), bool(row[12])]
    return SessionInfo(*fields)


def _summary(through: int, text: bytes, template: bytes, created: float) -> Summary:
    return Summary(through, from_bytes(text), from_bytes(template), created)


def _advance(
    tx: Transaction,
    key: SessionKey,
    added: int,
    ttl: float | None,
    scope: SessionScope,
    uid: int | None,
    now: float,
) -> tuple[int, int]:
    """Take the next sequence numbers, and with them the session's lock, and add to its scope."""
    binds: dict[str, Any] = {"in_tenant": key.tenant, "called": key.id, "opener": key.user, "now": now}
    for session, last, security, bound, claimed in tx.rows(
        _ADVANCE, **binds, added=added, new_ttl=ttl, sid=uid
    ):
        if uid is not None and session != uid:
            break
        key.check(key.user, SessionScope(security, bound))
        if scope.security not in (None, security):
            tx.change(_SET_SECURITY, sid=session, under=scope.security if security is None else MIXED)
        if scope.bound and not bound:
            tx.change(_BIND, sid=session)
        if scope.claimed and not claimed:
            tx.change(_CLAIM, sid=session)
        return session, last
    if uid is not None:
        raise key.gone()
    if _lock_live(tx, key) is not None:  # another writer made it just now
        return _advance(tx, key, added, ttl, scope, uid, now)
    session = secrets.randbits(62)
    tx.change(
        _CREATE,
        id=session,
        tenant=key.tenant,
        name=key.id,
        user_id=key.user,
        created=now,
        updated=now,
        ttl=ttl,
        expires=ttl and now + ttl,
        message_count=added,
        last_seq=added,
        security=scope.security,
        user_is_bound=int(scope.bound),
        user_is_claimed=int(scope.claimed),
    )
    return session, added


def _truncate(tx: Transaction, session: SessionInfo, from_seq: int) -> bool:
    lock_tenant(tx, session.tenant)
    if [tuple(row) for row in tx.rows(_LOCK, sid=session.uid)] != [(session.last_seq, session.size)]:
        return False
    removed = (_m.session_id == session.uid, _m.seq >= from_seq)
    invalidate_entries(tx, "its turn was removed", entries.c.id.in_(select(_m.entry_id).where(*removed)))
    count = tx.change(delete(messages).where(*removed))
    tx.change(delete(appends).where(appends.c.session_id == session.uid, appends.c.seq >= from_seq))
    tx.change(update(sessions).where(_s.id == session.uid).values(message_count=session.size - count))
    return True


def _remember(
    tx: Transaction,
    key: SessionKey,
    appended: Appended,
    idempotency_key: str,
    added: Sequence[tuple[float, bytes]],
) -> None:
    hashed, body_hash = (
        digest(idempotency_key),
        hashlib.sha256(b"\n".join(body for _, body in added)).hexdigest()[:32],
    )
    for earlier, seq in tx.rows(_REPEATED, sid=appended.uid, hashed=hashed):
        raise _Repeated(appended.uid, seq) if earlier == body_hash else key.key_reused()
    tx.change(_REMEMBER, session_id=appended.uid, key_hash=hashed, body_hash=body_hash, seq=appended.last_seq)


def _lock_live(tx: Transaction, key: SessionKey, *, any_user: bool = False) -> int | None:
    """Lock a session and return its uid. One that has expired is removed instead."""
    if not tx.rows(_EXISTS, in_tenant=key.tenant, called=key.id):
        return None
    lock_tenant(tx, key.tenant)
    for uid, user, expires, *scope in tx.rows(_LOCK_NAMED, in_tenant=key.tenant, called=key.id):
        if expires is not None and expires <= time.time():
            _remove(tx, key, uid)
        else:
            if not any_user:
                key.check(user, SessionScope(*scope))
            return int(uid)
    return None


_FORGET_DECISIONS = delete(decisions).where(
    decisions.c.tenant == bindparam("in_tenant"), decisions.c.session_name == bindparam("called")
)
_DELETE = delete(sessions).where(_s.id == _uid)


def _remove(tx: Transaction, key: SessionKey, uid: int) -> None:
    note_withdrawal(tx, key.tenant, labels(session=key.id), erasure=True)
    tx.change(_FORGET_DECISIONS, in_tenant=key.tenant, called=key.id)
    tx.change(_DELETE, sid=uid)
