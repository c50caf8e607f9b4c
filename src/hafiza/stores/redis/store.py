"""A store with nothing but Redis: sessions and API keys."""

from collections.abc import Sequence
from typing import NoReturn

from hafiza.errors import HafizaError, Unsupported
from hafiza.stores.protocols.sessions import Imported
from hafiza.stores.redis.client import Client
from hafiza.stores.redis.facts import RedisFacts
from hafiza.stores.redis.format import migrate
from hafiza.stores.redis.keys import RedisKeys
from hafiza.stores.redis.sessions import RedisSessions


class RedisStore:
    keeps_cache = keeps_documents = False

    responses = None

    def __init__(self, url: str) -> None:
        self._client = Client(url, timeout=10, pauses=(0, 0.1, 0.4))
        self.sessions = RedisSessions(self._client)
        self.facts = RedisFacts(self._client, self.sessions)
        self.keys = RedisKeys(self._client)
        try:
            migrate(self._client, self.sessions, self.keys)
        except HafizaError:
            self.close()
            raise

    @property
    def cache(self) -> NoReturn:
        raise _needs_sql("the cache needs")

    @property
    def documents(self) -> NoReturn:
        raise _needs_sql("documents need")

    def load(self, batch: Sequence[Imported]) -> None:
        self.sessions.load(batch)

    def tenants(self) -> list[str]:
        return sorted(
            self.sessions.tenants()
            | self.facts.tenants()
            | {key.tenant for key in self.keys.every().values()}
        )

    def erase(self, tenant: str, user: str | None) -> None:
        self.keys.remove_each(lambda key: key.tenant == tenant and user in (None, key.user))
        self.sessions.erase(tenant, user)
        self.facts.erase(tenant, user)

    def purge(self) -> int:
        return self.sessions.purge()

    def index_vectors(self, kind: object, width: object) -> NoReturn:
        raise _needs_sql("a vector index needs")

    def close(self) -> None:
        self._client.close()


def _needs_sql(what: str) -> Unsupported:
    return Unsupported(
        f"{what} a SQL database, and this store is Redis, which keeps only sessions:"
        " give a SQLite, PostgreSQL or Oracle URL as db, and Redis as hot"
    )
