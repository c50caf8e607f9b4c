"""The steps that change a session's own row, for the transactions that are made of them."""

import secrets
import time
from typing import Any

from sqlalchemy import BigInteger, and_, bindparam, cast, delete, func, insert, or_, select, update

from hafiza.stores.protocols.cache import labels
from hafiza.stores.protocols.sessions import MIXED, Imported, SessionInfo, SessionKey, SessionScope
from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.tables.cache import decisions, entries
from hafiza.stores.sql.tables.columns import Name, Time
from hafiza.stores.sql.tables.evidence import questions
from hafiza.stores.sql.tables.sessions import appends, messages, sessions
from hafiza.stores.sql.withdrawals import invalidate_entries, lock_tenant, note_withdrawal

_s, _m = sessions.c, messages.c
_now, _uid = bindparam("now", type_=Time), bindparam("sid", type_=BigInteger)

SESSION_IS_LIVE = or_(_s.expires.is_(None), _s.expires > _now)
IS_NAMED = and_(_s.tenant == bindparam("in_tenant"), _s.name == bindparam("called"))
IS_OWNED = and_(IS_NAMED, _s.user_id.is_not_distinct_from(bindparam("opener", type_=Name)))
SCOPE = _s.security, _s.user_is_bound, _s.user_is_claimed
ADD_SESSION, ADD_MESSAGE = insert(sessions), insert(messages)

_EXISTS = select(_s.id).where(IS_NAMED)
_LOCK_NAMED = select(_s.id, _s.user_id, _s.expires, *SCOPE).where(IS_NAMED).with_for_update()
_LOCK = select(_s.last_seq, _s.message_count).where(_s.id == _uid).with_for_update()
# Oracle's driver binds None as text, which COALESCE will not mix with a number.
_ttl = func.coalesce(cast(bindparam("new_ttl", type_=Time), Time), _s.ttl)
_added = bindparam("added", type_=BigInteger)
_ADVANCE = (
    update(sessions)
    # A turn that began in a live session may finish in it.
    .where(IS_OWNED, or_(SESSION_IS_LIVE, _s.id == _uid))
    .values(
        last_seq=_s.last_seq + _added,
        message_count=_s.message_count + _added,
        updated=_now,
        ttl=_ttl,
        expires=_now + _ttl,
    )
    .returning(_s.id, _s.last_seq, *SCOPE)
)
_SET_SCOPE = (
    update(sessions)
    .where(_s.id == _uid)
    .values({column: bindparam(f"new_{column.name}") for column in SCOPE})
)
_FORGET_DECISIONS = delete(decisions).where(
    decisions.c.tenant == bindparam("in_tenant"), decisions.c.session_name == bindparam("called")
)
# An answer that was made with a user's history may repeat what they said in any of their sessions.
_FORGET_PERSONAL_ANSWERS = delete(questions).where(
    questions.c.tenant == bindparam("in_tenant"),
    questions.c.user_id == bindparam("owner", type_=Name),
    questions.c.has_history == 1,
)
_DELETE = delete(sessions).where(_s.id == _uid)


def new_session(first: Imported) -> dict[str, Any]:
    """The binds of `ADD_SESSION`."""
    return {
        "id": secrets.randbits(62),
        "tenant": first.key.tenant,
        "name": first.key.id,
        "user_id": first.key.user,
        "created": first.created,
        "updated": first.updated,
        "ttl": first.ttl,
        "expires": first.expires,
        "message_count": len(first.messages),
        "last_seq": len(first.messages),
        "security": first.scope.security,
        "user_is_bound": int(first.scope.bound),
        "user_is_claimed": int(first.scope.claimed),
    }


def new_messages(uid: int, after: int, added: Imported, entry: str | None = None) -> list[dict[str, Any]]:
    """The binds of `ADD_MESSAGE`. `entry` goes with the last."""
    last = after + len(added.messages)
    return [
        {
            "session_id": uid,
            "seq": seq,
            "created": at,
            "body": body,
            "entry_id": entry if seq == last else None,
        }
        for seq, (at, body) in enumerate(added.messages, after + 1)
    ]


def lock_session(tx: Transaction, uid: int) -> tuple[int, int] | None:
    """Returns its last number and its size, unless it is gone."""
    return next(((last, size) for last, size in tx.rows(_LOCK, sid=uid)), None)


def lock_live(tx: Transaction, key: SessionKey, *, for_anyone: bool = False) -> int | None:
    """Lock a session and return its uid. One that has expired is removed instead."""
    if not tx.rows(_EXISTS, in_tenant=key.tenant, called=key.id):
        return None
    lock_tenant(tx, key.tenant)
    for uid, user, expires, *scope in tx.rows(_LOCK_NAMED, in_tenant=key.tenant, called=key.id):
        if expires is not None and expires <= time.time():
            remove(tx, key._replace(user=user), uid)
            return None
        if not for_anyone:
            key.check(user, SessionScope(*scope))
        return int(uid)
    return None


def advance(tx: Transaction, added: Imported, uid: int | None, now: float) -> tuple[int, int]:
    """Take the next numbers, and with them the session's lock, and add to its scope. Returns uid and last."""
    key, scope = added.key, added.scope
    binds: dict[str, Any] = {"in_tenant": key.tenant, "called": key.id, "opener": key.user, "now": now}
    for session, last, *was in tx.rows(
        _ADVANCE, **binds, added=len(added.messages), new_ttl=added.ttl, sid=uid
    ):
        if uid not in (None, session):
            break
        key.check(key.user, before := SessionScope(*was))
        differs = before.security and scope.security not in (None, before.security)
        security = MIXED if differs else before.security or scope.security
        if (
            after := [security, int(before.bound or scope.bound), int(before.claimed or scope.claimed)]
        ) != was:
            values = {f"new_{column.name}": value for column, value in zip(SCOPE, after, strict=True)}
            tx.change(_SET_SCOPE, sid=session, **values)
        return session, last
    if uid is not None:
        raise key.gone()
    if lock_live(tx, key) is not None:  # another writer made it just now
        return advance(tx, added, uid, now)
    tx.change(ADD_SESSION, **(row := new_session(added)))
    return row["id"], row["last_seq"]


def truncate(tx: Transaction, session: SessionInfo, from_seq: int) -> bool:
    lock_tenant(tx, session.tenant)
    if lock_session(tx, session.uid) != (session.last_seq, session.size):
        return False
    removed = (_m.session_id == session.uid, _m.seq >= from_seq)
    invalidate_entries(tx, "its turn was removed", entries.c.id.in_(select(_m.entry_id).where(*removed)))
    tx.change(_FORGET_PERSONAL_ANSWERS, in_tenant=session.tenant, owner=session.user)
    count = tx.change(delete(messages).where(*removed))
    tx.change(delete(appends).where(appends.c.session_id == session.uid, appends.c.seq >= from_seq))
    tx.change(update(sessions).where(_s.id == session.uid).values(message_count=session.size - count))
    return True


def remove(tx: Transaction, key: SessionKey, uid: int) -> None:
    note_withdrawal(tx, key.tenant, labels(session=key.id), erasure=True)
    tx.change(_FORGET_DECISIONS, in_tenant=key.tenant, called=key.id)
    tx.change(_FORGET_PERSONAL_ANSWERS, in_tenant=key.tenant, owner=key.user)
    tx.change(_DELETE, sid=uid)
