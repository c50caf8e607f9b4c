"""Copies in Redis of the ends of active sessions.

A copy is a sorted set: messages under their numbers, and under -1 a label, "version floor".
It holds every message numbered above `floor`, and the first one, which may be the system prompt.
It is read only if its label is the version that SQL has just given, so an old one is merely useless.
The version includes the time of the last append. A database that was cloned, or restored from a backup,
keeps its uids and gives the same numbers to other messages.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from hafiza.core.bounded import BoundedDict
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.sessions import Appended, Row, SessionInfo, SessionKey, SessionStore, Summary
from hafiza.stores.redis.client import Script
from hafiza.stores.redis.scripts import UNLINK
from hafiza.stores.redis.sessions import packed, unpacked
from hafiza.stores.redis.tier import LIFE_SECONDS, Tier, answer_copies, session_copy

_WINDOW = 256
_MAX_BYTES = 2**20
_REMEMBERED = 16_384
_NO_COPY = 0

_LABEL = """
local call, copy = redis.call, KEYS[1]
local label = call('ZRANGE', copy, 0, 0)[1] or ''
local version, floor = label:match('^(%S+) (%d+)$')
"""

# Returns nil if the copy is current but does not hold all that is asked for.
_READ = Script(
    _LABEL,
    f"""
if version ~= ARGV[1] then return {_NO_COPY} end
local after, before, limit, newest = tonumber(ARGV[2]), '(' .. ARGV[3], ARGV[4], ARGV[5] == '1'
floor = tonumber(floor)
if newest then
  local rows = call('ZREVRANGEBYSCORE', copy, before, '(' .. math.max(after, floor), 'LIMIT', 0, limit)
  if after >= floor or #rows == tonumber(limit) then return rows end
elseif after >= floor or (after == 0 and limit == '1') then
  return call('ZRANGEBYSCORE', copy, '(' .. after, before, 'LIMIT', 0, limit)
end
""",
)

_ADD_ROWS = """
for n = 4, #ARGV do call('ZADD', copy, (struct.unpack('>d', ARGV[n])), ARGV[n]) end
"""

_FILL = Script(
    _LABEL,
    """
if label ~= '' then call('UNLINK', copy) end
call('ZADD', copy, -1, ARGV[1] .. ' ' .. ARGV[2])
call('PEXPIRE', copy, ARGV[3])
""",
    _ADD_ROWS,
    "return 1",
)

# Never makes a copy, so it cannot bring back one that an erasure has just removed. After a truncation
# that missed Redis, the label's size stays too large, and so the copy stays unread.
_EXTEND = Script(
    _LABEL,
    """
if version ~= ARGV[1] then return call('UNLINK', copy) end
""",
    _ADD_ROWS,
    f"""
local excess = call('ZCARD', copy) - 2 - {_WINDOW}
if excess > 0 then
  floor = call('ZRANGE', copy, 1 + excess, 1 + excess, 'WITHSCORES')[2]
  call('ZREMRANGEBYRANK', copy, 2, 1 + excess)
end
call('ZADD', copy, -1, ARGV[2] .. ' ' .. floor)
call('ZREM', copy, label)
if ARGV[3] ~= '' then call('PEXPIRE', copy, ARGV[3]) end
""",
)


class _Version(NamedTuple):
    uid: int
    last_seq: int
    size: int
    updated: float | None

    @classmethod
    def of(cls, session: SessionInfo) -> "_Version":
        return cls(session.uid, session.last_seq, session.size, session.updated)

    def __str__(self) -> str:
        return ":".join(map(str, self))


class HotSessions:
    def __init__(self, sql: SessionStore, tier: Tier) -> None:
        self._sql = sql
        self._tier = tier
        # What SQL last said of each session. Only a copy of that version is known to precede an append.
        self._seen: BoundedDict[str, _Version] = BoundedDict(_REMEMBERED)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sql, name)

    def append(self, key: SessionKey, messages: Sequence[tuple[float, bytes]], **options: Any) -> Appended:
        appended = self._sql.append(key, messages, **options)
        if appended.repeated or not messages:
            return appended
        if options.get("replacing"):
            self._tier.remove(key.tenant, [session_copy(key)])
            return appended
        copy, before, ttl = session_copy(key), appended.last_seq - len(messages), options.get("ttl")
        rows = [(seq, at, body) for seq, (at, body) in enumerate(messages, before + 1)]
        seen = self._seen.pop(copy)
        if (
            seen
            and seen[:2] == (appended.uid, before)
            and len(rows) <= _WINDOW
            and _bytes(rows) <= _MAX_BYTES
        ):
            grown = _Version(seen.uid, appended.last_seq, seen.size + len(rows), appended.updated)
            self._seen.put(copy, grown)
            self._tier.run(_EXTEND, copy, str(seen), str(grown), _life(ttl) if ttl else "", *packed(rows))
        else:
            self._tier.run(UNLINK, copy)
        return appended

    def head(self, key: SessionKey) -> tuple[SessionInfo, Summary | None] | None:
        if head := self._sql.head(key):
            self._seen.put(session_copy(key), _Version.of(head[0]))
        return head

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
        # Paging forwards is how an export or an index reads, and no sign of an active session.
        active = newest or limit is None
        if (as_of or active) and self._tier.is_up():
            if (session := as_of or self._opened(key)) is None:
                return []
            key.check(session.user, session)
            bounds = after, MAX_COUNT if before is None else before, MAX_COUNT if limit is None else limit
            asked = (_READ, session_copy(key), str(_Version.of(session)), *bounds, int(newest))
            reply = self._tier.run(*asked)
            if reply == _NO_COPY and active and self._fill(session):
                reply = self._tier.run(*asked)
            if isinstance(reply, list):
                return unpacked(reply[::-1] if newest else reply)
        return self._sql.read(key, after=after, before=before, limit=limit, newest=newest)

    def truncate(self, session: SessionInfo, from_seq: int) -> bool:
        if truncated := self._sql.truncate(session, from_seq):
            self._tier.remove(session.tenant, [session_copy(session.key)])
        return truncated

    def delete(self, key: SessionKey) -> bool:
        deleted = self._sql.delete(key)
        # Even if SQL had none, so that deleting again finishes what a dead process began. Any of the
        # tenant's answers may have come from this session.
        self._tier.remove(key.tenant, [session_copy(key), answer_copies(key.tenant)])
        return deleted

    def _opened(self, key: SessionKey) -> SessionInfo | None:
        if session := self._sql.find(key.tenant, key.id):
            self._seen.put(session_copy(key), _Version.of(session))
        return session

    def _fill(self, session: SessionInfo) -> bool:
        key = session.key
        window = self._sql.read(key, before=session.last_seq + 1, limit=_WINDOW, newest=True)
        first = window[:1] if len(window) >= session.size else self._sql.read(key, limit=1)
        floor = 0 if len(window) >= session.size or not window else window[0][0] - 1
        room, kept = _MAX_BYTES, list[Row]()
        for row in reversed(window):
            if (room := room - len(row[2])) < 0:
                floor = row[0]
                break
            kept.append(row)
        label = str(_Version.of(session)), floor
        life = _life(LIFE_SECONDS if session.expires is None else session.expires - time.time())
        if not self._tier.run(_FILL, session_copy(key), *label, life, *packed([*first, *kept])):
            return False
        # Had the messages been removed meanwhile, their removal from Redis may have come before this copy.
        now = self._sql.find(key.tenant, key.id)
        if (
            now is None
            or now.uid != session.uid
            or now.last_seq - now.size != session.last_seq - session.size
        ):
            self._tier.remove(key.tenant, [session_copy(key)])
            return False
        return True


def _bytes(rows: Sequence[Row]) -> int:
    return sum(len(row[2]) for row in rows)


def _life(seconds: float) -> int:
    return max(1, int(min(seconds, LIFE_SECONDS) * 1000))
