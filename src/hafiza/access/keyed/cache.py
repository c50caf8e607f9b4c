"""The cache. A key with a user or a security scope reaches only the answers of that user or scope."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hafiza.access.keyed.rights import Rights
from hafiza.cache.approved import Approved
from hafiza.cache.cache import Cache
from hafiza.cache.results import Hit, Miss
from hafiza.cache.stats import Stats
from hafiza.core.limits import MAX_COUNT
from hafiza.errors import AccessDenied, NotFound
from hafiza.stores.protocols.cache import Decision, Entry, Scope
from hafiza.stores.protocols.evidence import Group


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
        found = self._cache.lookup(question, self._scope(policy), user=self._rights.user_for(user), **options)
        if self._key.user and isinstance(found, Miss) and "user" in found.differed:
            # That would tell one user what another has asked.
            return replace(found, differed=(), reason="this question has not been answered in this scope")
        return found

    def store(
        self, question: str, answer: str, policy: dict[str, str], *, user: str | None = None, **options: Any
    ) -> str | None:
        user = self._rights.user_for(user)
        return self._cache.store(question, answer, self._scope(policy), user=user, **options)

    def feedback(self, id: str, *, right: bool, question: str | None = None) -> None:
        if self._key.user and question is not None:
            raise AccessDenied("a user's key can judge a hit, but not choose which question an answer serves")
        if self._bindings:
            audience = {"security": self._key.security} if self._key.security else self._bindings
            if not self._cache.entries(tenant=self._key.tenant, id=id.partition("-")[0], **audience):
                raise NotFound(f"this key has no cached answer {id!r}")
        self._cache.feedback(id, tenant=self._key.tenant, right=right, question=question)

    def invalidate(self, **selector: Any) -> int:
        return self._cache.invalidate(tenant=self._key.tenant, **self._narrowed(selector))

    def stats(self, **period: Any) -> Stats:
        stats = self._cache.stats(tenant=self._key.tenant, **period)
        # Those sentences name other scopes.
        return replace(stats, learning=[]) if self._bindings else stats

    def hourly_stats(self, **period: Any) -> dict[int, Stats]:
        return self._cache.hourly_stats(tenant=self._whole_tenant(), **period)

    def entries(self, **selector: Any) -> list[Entry]:
        return self._cache.entries(tenant=self._whole_tenant(), **selector)

    def approve(
        self, questions: Sequence[str], answer: str, *, security: str | None = None, **options: Any
    ) -> str:
        security = self._rights.security_for(security)
        self._rights.require_change(security)
        return self._cache.approve(questions, answer, tenant=self._key.tenant, security=security, **options)

    def approved(self, *, limit: int = 100, offset: int = 0, **selector: Any) -> list[Approved]:
        """As with documents, a key reads those of its security scope and of none."""
        found = self._cache.approved(tenant=self._key.tenant, limit=MAX_COUNT, **selector)
        return [one for one in found if self._rights.reads(one.security)][offset : offset + limit]

    def edit_approved(self, id: str, **changes: Any) -> None:
        self._require_change_of(id)
        self._cache.edit_approved(id, tenant=self._key.tenant, **changes)

    def withdraw_approved(self, id: str) -> None:
        self._require_change_of(id)
        self._cache.withdraw_approved(id, tenant=self._key.tenant)

    def decisions(self, **wanted: Any) -> list[Decision]:
        return self._cache.decisions(tenant=self._whole_tenant(), **wanted)

    def decision_counts(self, **period: Any) -> dict[str, dict[str, int]]:
        return self._cache.decision_counts(tenant=self._whole_tenant(), **period)

    def groups(self, **page: Any) -> list[Group]:
        return self._cache.groups(tenant=self._whole_tenant(), **page)

    def _require_change_of(self, approval: str) -> None:
        if not (found := self.approved(id=approval)):
            raise NotFound(f"there is no approved answer {approval!r}")
        self._rights.require_change(found[0].security)

    def _whole_tenant(self) -> str:
        self._rights.require("admin", "reading the questions of every scope")
        return self._key.tenant

    def _scope(self, policy: dict[str, str]) -> Scope:
        return Scope(tenant=self._key.tenant, security=self._key.security, **policy)

    def _narrowed(self, selector: dict[str, Any]) -> dict[str, Any]:
        for name, value in self._bindings.items():
            if selector.get(name) not in (None, value):
                raise AccessDenied(f"this key is bound to another {name}")
        return selector | self._bindings
