"""Redis over a SQL store. SQL takes every write, and vouches for every copy that is read."""

import time
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, select

from hafiza.core.json import digest, dumps, loads
from hafiza.stores.protocols.cache import CacheStore, Exact, StoredAnswer
from hafiza.stores.redis.client import Script
from hafiza.stores.redis.hot_sessions import HotSessions
from hafiza.stores.redis.tier import LIFE_SECONDS, Tier, answer_copies
from hafiza.stores.sql.cache_rows import CHANGEABLE, IS_LIVE
from hafiza.stores.sql.database import Database
from hafiza.stores.sql.store import SqlStore
from hafiza.stores.sql.tables.cache import entries
from hafiza.stores.sql.tables.withdrawals import clocks

_MAX_ANSWERS = 10_000
_COPY_FORMAT = 2

# An entry's text never changes, and a newer one under its key invalidates it.
_STILL_LIVE = select(
    select(clocks.c.epoch).where(clocks.c.tenant_hash == bindparam("in_tenant")).scalar_subquery(),
    *CHANGEABLE,
).where(entries.c.id == bindparam("entry"), IS_LIVE)
_GET = Script("return redis.call('HGET', KEYS[1], ARGV[1])")
_DROP = Script("return redis.call('HDEL', KEYS[1], ARGV[1])")
# A tenant's answers expire together, counted from the first, so that none is kept alive by the others.
_PUT = Script(f"""
if redis.call('HLEN', KEYS[1]) >= {_MAX_ANSWERS} then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
if redis.call('TTL', KEYS[1]) < 0 then redis.call('EXPIRE', KEYS[1], {LIFE_SECONDS}) end
return 1
""")


class HotCache:
    """Copies an exact answer at its first hit."""

    def __init__(self, sql: CacheStore, primary: Database, tier: Tier) -> None:
        self._sql = sql
        self._primary = primary
        self._tier = tier

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sql, name)

    def exact(self, tenant: str, key: str) -> Exact:
        copies, name = answer_copies(tenant), f"{_COPY_FORMAT}:{key}"
        if copy := self._tier.run(_GET, copies, name):
            if confirmed := self._confirmed(tenant, StoredAnswer(*loads(copy))):
                return confirmed
            self._tier.run(_DROP, copies, name)
        found = self._sql.exact(tenant, key)
        # Had it been erased meanwhile, its removal from Redis may have come before this copy.
        if (
            found.answer
            and self._tier.run(_PUT, copies, name, dumps(list(found.answer)))
            and not self._confirmed(tenant, found.answer)
        ):
            self._tier.remove(tenant, [copies])
        return found

    def _confirmed(self, tenant: str, answer: StoredAnswer) -> Exact | None:
        for epoch, hits, check_at, suspect in self._primary.rows(
            _STILL_LIVE, in_tenant=digest(tenant), entry=answer.id, now=time.time()
        ):
            return Exact(answer._replace(hits=hits, check_at=check_at, suspect=bool(suspect)), "live", epoch)
        return None


class HotStore:
    """Whatever is not named here is the SQL store's own."""

    def __init__(self, sql: SqlStore, tier: Tier) -> None:
        self._sql = sql
        self._tier = tier
        self.sessions = HotSessions(sql.sessions, tier)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sql, name)

    @cached_property
    def cache(self) -> HotCache:
        return HotCache(self._sql.cache, self._sql.database, self._tier)

    def erase(self, tenant: str, user: str | None) -> None:
        try:
            self._sql.erase(tenant, user)
        finally:  # the rows may be gone though the file is not yet clear of them
            self._tier.erase(tenant, user)

    def close(self) -> None:
        self._tier.close()
        self._sql.close()
