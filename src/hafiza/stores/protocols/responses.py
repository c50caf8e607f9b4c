"""What the gateway keeps so that a request can name an earlier response, as a store keeps it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class ResponseRow(NamedTuple):
    key: str
    user: str | None
    body: bytes
    expires: float
    begun: int
    """What `begin` gave when the request began."""


class ResponseStore(Protocol):
    """Rows under keys of 32 characters. `Store.erase` removes a tenant's or a user's."""

    def begin(self, tenant: str) -> int:
        """A mark of this moment, for `add`."""

    def add(self, tenant: str, rows: Sequence[ResponseRow]) -> None:
        """Replaces rows with the same keys. Leaves out those whose user was erased since they began."""

    def find(self, tenant: str, keys: Sequence[str]) -> dict[str, bytes]:
        """Those that exist and have not expired."""

    def remove(self, tenant: str, keys: Sequence[str]) -> None: ...
