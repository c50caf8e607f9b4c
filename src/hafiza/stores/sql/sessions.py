"""Sessions and their messages in SQL."""

import hashlib
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import BigInteger, and_, bindparam, func, insert, or_, select

from hafiza.core.json import digest, from_bytes
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.cache import labels
from hafiza.stores.protocols.sessions import (
    UNSCOPED,
    Appended,
    Imported,
    Row,
    SessionInfo,
    SessionKey,
    SessionRights,
    SessionScope,
    Summary,
    Tally,
    UserInfo,
)
from hafiza.stores.sql import session_rows
from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.session_rows import SESSION_IS_LIVE
from hafiza.stores.sql.session_views import SqlSessionViews
from hafiza.stores.sql.tables.columns import Name
from hafiza.stores.sql.tables.sessions import appends, messages, sessions, summaries
from hafiza.stores.sql.withdrawals import (
    epoch_of,
    lock_tenant,
    withdrawn_since,
)

_s, _m = sessions.c, messages.c
_uid, _limit = bindparam("sid", type_=BigInteger), bindparam("most", type_=BigInteger)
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
    *session_rows.SCOPE,
)
_FIND = _INFO.where(session_rows.IS_NAMED, SESSION_IS_LIVE)
_REMEMBER = insert(appends)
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
        == select(_s.id)
        .where(session_rows.IS_OWNED, SESSION_IS_LIVE, *([_IN_SCOPE] if limited else []))
        .scalar_subquery(),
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
# In a derived table, since Oracle may refuse a subquery in the condition of an outer join.
_found = _FIND.add_columns(_LAST_SUMMARISED.scalar_subquery().label("summarised")).subquery("found")
_HEAD = select(*list(_found.c)[:-1], *_SUMMARY).select_from(
    _found.outerjoin(
        summaries, and_(summaries.c.session_id == _found.c.id, summaries.c.seq == _found.c.summarised)
    )
)
_USERS = (
    select(_s.user_id, func.count(), func.max(_s.updated))
    .where(_s.tenant == bindparam("in_tenant"), _s.user_id.is_not(None), SESSION_IS_LIVE)
    .group_by(_s.user_id)
    .order_by(func.max(_s.updated).desc(), _s.user_id)
)
_TALLY = select(func.count(), func.max(_s.updated), func.sum(_s.message_count)).where(
    _s.tenant == bindparam("in_tenant"), _s.user_id == bindparam("opener"), SESSION_IS_LIVE
)


class _Repeated(Exception):
    """Rolls back an append whose idempotency key has been seen."""


class SqlSessions(SqlSessionViews):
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
                session_rows.truncate(tx, *replacing)
            now = time.time()
            added = Imported(key, 0, messages, now, now, ttl, ttl and now + ttl, scope)
            session, last = session_rows.advance(tx, added, uid, now)
            if idempotency_key is not None:
                _remember(tx, key, Appended(session, last), idempotency_key, messages)
            tx.many(
                session_rows.ADD_MESSAGE,
                session_rows.new_messages(session, last - len(messages), added, entry),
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
        rows = self._database.rows(
            _READ[newest, key.rights is not None],
            **_binds_of(key.rights),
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

    def recent(
        self,
        tenant: str,
        user: str | None,
        limit: int | None,
        offset: int,
        rights: SessionRights | None = None,
    ) -> list[SessionInfo]:
        query = _INFO.where(_s.tenant == tenant, SESSION_IS_LIVE, *([_s.user_id == user] if user else []))
        query = (
            query.where(*([_IN_SCOPE] if rights else []))
            .order_by(_s.updated.desc(), _s.name)
            .limit(_limit)
            .offset(bindparam("skipped", type_=BigInteger))
        )
        rows = self._database.rows(
            query,
            now=time.time(),
            most=MAX_COUNT if limit is None else limit,
            skipped=offset,
            **_binds_of(rights),
        )
        return [_info(row) for row in rows]

    def users(self, tenant: str) -> list[UserInfo]:
        return [UserInfo(*row) for row in self._database.rows(_USERS, in_tenant=tenant, now=time.time())]

    def tally(self, tenant: str, user: str) -> Tally:
        count, updated, size = self._database.rows(_TALLY, in_tenant=tenant, opener=user, now=time.time())[0]
        return Tally(int(count), updated or 0.0, int(size or 0))

    def truncate(self, session: SessionInfo, from_seq: int) -> bool:
        return self._database.write(lambda tx: session_rows.truncate(tx, session, from_seq))

    def delete(self, key: SessionKey) -> bool:
        def work(tx: Transaction) -> bool:
            live = session_rows.lock_live(tx, key)
            if live is not None:
                session_rows.remove(tx, key, live)
            return live is not None

        return self._database.write(work)

    def purge(self) -> int:
        expired = self._database.rows(select(_s.tenant, _s.name, _s.user_id).where(_s.expires <= time.time()))
        for row in expired:
            self._database.write(partial(session_rows.lock_live, key=SessionKey(*row), for_anyone=True))
        return len(expired)

    def summaries(self, key: SessionKey) -> list[Summary]:
        if (head := self.head(key)) is None:
            return []
        query = select(*_SUMMARY).where(summaries.c.session_id == head[0].uid).order_by(summaries.c.seq)
        return [_summary(*row) for row in self._database.rows(query)]


def _binds_of(rights: SessionRights | None) -> dict[str, Any]:
    return {"under": rights.security, "vouched": int(rights.vouched)} if rights else {}


def _info(row: Sequence[Any]) -> SessionInfo:
    fields: list[Any] = [*row[:11], bool(row[11]), bool(row[12])]
    return SessionInfo(*fields)


def _summary(through: int, text: bytes, template: bytes, created: float) -> Summary:
    return Summary(through, from_bytes(text), from_bytes(template), created)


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
