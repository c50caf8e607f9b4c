"""One user's facts, within a key's security scope."""

import builtins

from hafiza.access.keyed.rights import Rights
from hafiza.context.facts.current import Fact
from hafiza.context.facts.library import Facts


class KeyedFacts:
    def __init__(self, facts: Facts, rights: Rights, user: str) -> None:
        self._facts, self._user = facts, user
        self._key, self._rights = rights.key, rights.session_rights

    def add(self, text: str) -> Fact:
        return self._facts.add(text, tenant=self._key.tenant, user=self._user, security=self._key.security)

    def list(self, *, superseded: bool = False) -> builtins.list[Fact]:
        return self._facts.list(
            tenant=self._key.tenant, user=self._user, superseded=superseded, rights=self._rights
        )

    def forget(self, id: str) -> None:
        """Raises `NotFound`."""
        self._facts.forget(id, tenant=self._key.tenant, user=self._user, rights=self._rights)
