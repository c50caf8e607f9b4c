"""API keys, as a store keeps them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    pass


Role = Literal["chat", "manage", "admin"]

ROLES: tuple[Role, ...] = ("chat", "manage", "admin")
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
