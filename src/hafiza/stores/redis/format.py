"""The version of what a Redis store holds, and the step from the one before."""

from contextlib import suppress

from hafiza.errors import StoreError
from hafiza.stores.protocols.store import refuse_newer
from hafiza.stores.redis.client import Client, Script
from hafiza.stores.redis.keys import RedisKeys
from hafiza.stores.redis.sessions import RedisSessions

FORMAT = 2
_KEY = "hafiza:format"
# Format 1 did not say who wrote. Where a plain chat key could have, it is taken to have.
# A session of format 2 always has the field, so this is safe to run again.
_RECORD_CLAIM = Script("""
local user, bound = unpack(redis.call('HMGET', KEYS[1], 'user', 'bound'))
if user and user ~= '' and not bound then redis.call('HSETNX', KEYS[1], 'claimed', 1) end
""")


def migrate(client: Client, sessions: RedisSessions, keys: RedisKeys) -> None:
    """Format 1 had no mark."""
    version = int(client.call(lambda redis: redis.get(_KEY)) or 1)
    refuse_newer(version, FORMAT)
    if version < FORMAT:
        for tenant in {key.tenant for key in keys.every().values() if key.role == "chat" and not key.user}:
            client.run_each(_RECORD_CLAIM, [((name,), ()) for name in sessions.names(tenant)])
        with suppress(StoreError):  # a full server can still be read and erased from
            client.call(lambda redis: redis.set(_KEY, FORMAT, nx=True))
