"""What the gateway keeps so that a request can name an earlier response, as a store keeps it."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class ResponseStore(Protocol):
    """Records under keys of 32 characters. `Store.erase` removes a tenant's or a user's."""

    def begin(self, tenant: str) -> int:
        """A mark of this moment, for `add`."""

    def add(
        self, tenant: str, user: str | None, records: Mapping[str, bytes], *, expires: float, begun: int
    ) -> None:
        """Replaces records with the same keys. Does nothing if the user was erased since `begun`."""

    def find(self, tenant: str, keys: Sequence[str]) -> dict[str, bytes]:
        """Those that exist and have not expired."""

    def remove(self, tenant: str, keys: Sequence[str]) -> None: ...
