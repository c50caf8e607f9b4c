"""`memory.keys`: the API keys of the gateway and the console. Only their hashes are stored."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterable

from hafiza.core.json import digest
from hafiza.core.limits import checked_name, checked_names
from hafiza.errors import InvalidInput, NotFound
from hafiza.stores.protocols.keys import ROLES, ApiKey, KeyStore, Role

SIGN_IN_SECONDS = 12 * 3600


def _hashed(secret: str) -> str:
    """A secret is random, so a slow hash would add nothing."""
    return digest(digest("token", secret))


class Keys:
    def __init__(self, store: KeyStore, tenants: Callable[[], Iterable[str]]) -> None:
        self._store = store
        self._tenants = tenants

    def create(
        self,
        *,
        tenant: str = "default",
        role: Role = "chat",
        user: str | None = None,
        security: str | None = None,
        name: str | None = None,
    ) -> str:
        """Make a key, `hfz_<id>_<secret>`, which cannot be shown again. `name` is a note for people.

        Raises `InvalidInput` for an unknown role, and for an admin key with a user or a security scope.
        """
        checked_names(user=user, security=security, name=name)
        if role not in ROLES:
            raise InvalidInput(f"role must be one of {', '.join(ROLES)}, not {role!r:.40}")
        if role == "admin" and (user or security):
            raise InvalidInput("an admin key sees its whole tenant, so it takes no user or security scope")
        key = ApiKey(
            id=secrets.token_hex(6),
            tenant=checked_name("tenant", tenant),
            role=role,
            user=user,
            security=security,
            name=name,
            created=time.time(),
        )
        secret = f"hfz_{key.id}_{secrets.token_hex(24)}"
        self._store.add(_hashed(secret), key)
        return secret

    def verify(self, secret: str) -> ApiKey | None:
        """What the key allows, or None. The store is asked each time, so revoking works at once."""
        return self._store.find(_hashed(secret))

    def list(self, *, tenant: str = "default") -> list[ApiKey]:
        """Oldest first."""
        return self._store.of_tenant(checked_name("tenant", tenant))

    def revoke(self, id: str, *, tenant: str | None = None) -> str:
        """Takes a key or its id, and returns the id. Raises `NotFound`, also if it is not `tenant`'s."""
        checked_names(tenant=tenant)
        id = checked_name("key id", id).removeprefix("hfz_").partition("_")[0]
        if not id or not any(
            self._store.remove(one, id) for one in ([tenant] if tenant else self._tenants())
        ):
            raise NotFound(f"tenant {tenant!r} has no such key" if tenant else "there is no such key")
        return id

    def sign_in(self, secret: str) -> str:
        """A new random token, which stands for the key until `sign_out`, for 12 hours at most."""
        token = secrets.token_hex(24)
        self._store.add_sign_in(_hashed(token), _hashed(secret), time.time() + SIGN_IN_SECONDS)
        return token

    def signed_in(self, token: str) -> ApiKey | None:
        """The key that a token stands for, or None if the sign-in or the key has ended."""
        return self._store.find_sign_in(_hashed(token))

    def sign_out(self, token: str) -> None:
        self._store.remove_sign_in(_hashed(token))
