"""The cache. A key with a user or a security scope reaches only the answers of that user or scope."""

from typing import Any

from hafiza.access.keyed.rights import Rights
from hafiza.cache.cache import Cache
from hafiza.cache.results import Hit, Miss
from hafiza.cache.stats import Stats
from hafiza.errors import AccessDenied, NotFound
from hafiza.stores.protocols.cache import Scope


class KeyedCache:
    """The calls of `Cache`, without `tenant`. A `policy` is the other fields of a `Scope`."""

    def __init__(self, cache: Cache, rights: Rights) -> None:
        self._cache, self._rights = cache, rights
        self._key = key = rights.key
        self._bindings: dict[str, Any] = {
            name: value for name, value in (("security", key.security), ("user", key.user)) if value
        }

    def lookup(
        self, question: str, policy: dict[str, str], *, user: str | None = None, **options: Any
    ) -> Hit | Miss:
        return self._cache.lookup(question, self._scope(policy), user=self._rights.user_for(user), **options)

    def store(
        self, question: str, answer: str, policy: dict[str, str], *, user: str | None = None, **options: Any
    ) -> str | None:
        user = self._rights.user_for(user)
        return self._cache.store(question, answer, self._scope(policy), user=user, **options)

    def feedback(self, id: str, **options: Any) -> None:
        if self._bindings:
            audience = {"security": self._key.security} if self._key.security else self._bindings
            if not self._cache.entries(tenant=self._key.tenant, id=id.partition("-")[0], **audience):
                raise NotFound(f"this key has no cached answer {id!r}")
        self._cache.feedback(id, tenant=self._key.tenant, **options)

    def invalidate(self, **selector: Any) -> int:
        return self._cache.invalidate(tenant=self._key.tenant, **self._narrowed(selector))

    def stats(self, **period: Any) -> Stats:
        return self._cache.stats(tenant=self._key.tenant, **period)

    def _scope(self, policy: dict[str, str]) -> Scope:
        return Scope(tenant=self._key.tenant, security=self._key.security, **policy)

    def _narrowed(self, selector: dict[str, Any]) -> dict[str, Any]:
        for name, value in self._bindings.items():
            if selector.get(name) not in (None, value):
                raise AccessDenied(f"this key is bound to another {name}")
        return selector | self._bindings
