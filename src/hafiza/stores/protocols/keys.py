"""API keys and the console's sign-ins, as a store keeps them."""

from dataclasses import dataclass
from typing import Literal, Protocol

Role = Literal["chat", "app", "manage", "admin"]

ROLES: tuple[Role, ...] = ("chat", "app", "manage", "admin")
"""Each may do all that the one before it may."""


@dataclass(frozen=True, slots=True)
class ApiKey:
    """What a key allows. `id` is no secret."""

    id: str
    tenant: str
    role: Role
    user: str | None
    security: str | None
    name: str | None
    created: float


class KeyStore(Protocol):
    """Reads go to the primary. `Store.erase` removes a tenant's keys, or those bound to the user."""

    def add(self, hashed: str, key: ApiKey) -> None: ...

    def find(self, hashed: str) -> ApiKey | None: ...

    def of_tenant(self, tenant: str) -> list[ApiKey]:
        """Oldest first."""

    def remove(self, tenant: str, id: str) -> bool:
        """Returns whether there was one."""

    def add_sign_in(self, hashed: str, key_hashed: str, expires: float) -> None:
        """Does nothing if the key is gone."""

    def find_sign_in(self, hashed: str) -> ApiKey | None:
        """The key that signed in, unless the sign-in has expired or the key is gone."""

    def remove_sign_in(self, hashed: str) -> None: ...
