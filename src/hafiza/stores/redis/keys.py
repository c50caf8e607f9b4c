"""API keys and sign-ins in Redis."""

import math
import time
from collections.abc import Callable
from dataclasses import astuple

from hafiza.core.json import dumps, loads
from hafiza.stores.protocols.keys import ApiKey
from hafiza.stores.redis.client import Client

_KEYS = "hafiza:api-keys"
_SIGN_IN = "hafiza:sign-in:"


class RedisKeys:
    """One hash for every tenant, since a secret is looked up before its tenant is known."""

    def __init__(self, client: Client) -> None:
        self._call = client.call

    def add(self, hashed: str, key: ApiKey) -> None:
        self._call(lambda redis: redis.hset(_KEYS, hashed, dumps(astuple(key))))

    def find(self, hashed: str) -> ApiKey | None:
        found = self._call(lambda redis: redis.hget(_KEYS, hashed))
        return ApiKey(*loads(found)) if found else None

    def of_tenant(self, tenant: str) -> list[ApiKey]:
        keys = (key for key in self.every().values() if key.tenant == tenant)
        return sorted(keys, key=lambda key: (key.created, key.id))

    def remove(self, tenant: str, id: str) -> bool:
        return self.remove_each(lambda key: (key.tenant, key.id) == (tenant, id))

    def remove_each(self, chosen: Callable[[ApiKey], bool]) -> bool:
        hashes = [hashed for hashed, key in self.every().items() if chosen(key)]
        if hashes:
            self._call(lambda redis: redis.hdel(_KEYS, *hashes))
        return bool(hashes)

    def every(self) -> dict[bytes, ApiKey]:
        return self._call(lambda redis: {name: ApiKey(*loads(key)) for name, key in redis.hscan_iter(_KEYS)})

    def add_sign_in(self, hashed: str, key_hashed: str, expires: float) -> None:
        value, seconds = dumps([key_hashed, expires]), math.ceil(expires - time.time())
        self._call(lambda redis: redis.set(_SIGN_IN + hashed, value, ex=seconds))

    def find_sign_in(self, hashed: str) -> ApiKey | None:
        found = self._call(lambda redis: redis.get(_SIGN_IN + hashed))
        key_hashed, expires = loads(found) if found else (None, 0)
        return self.find(key_hashed) if key_hashed and expires > time.time() else None

    def remove_sign_in(self, hashed: str) -> None:
        self._call(lambda redis: redis.delete(_SIGN_IN + hashed))
