"""A whole store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from hafiza.errors import SchemaError
from hafiza.stores.protocols.cache import CacheStore, IndexKind
from hafiza.stores.protocols.documents import DocumentStore
from hafiza.stores.protocols.facts import FactStore
from hafiza.stores.protocols.keys import KeyStore
from hafiza.stores.protocols.responses import ResponseStore
from hafiza.stores.protocols.sessions import Imported, SessionStore


def refuse_newer(found: int, known: int) -> None:
    if found > known:
        raise SchemaError(
            f"the database has format {found}, newer than this Hafiza's {known}: upgrade Hafiza"
        )


class Store(Protocol):
    @property
    def keys(self) -> KeyStore: ...

    @property
    def sessions(self) -> SessionStore: ...

    @property
    def facts(self) -> FactStore: ...

    @property
    def keeps_cache(self) -> bool:
        """If not, `cache` raises `Unsupported`."""

    @property
    def keeps_documents(self) -> bool:
        """If not, `documents` raises `Unsupported`."""

    @property
    def cache(self) -> CacheStore: ...

    @property
    def documents(self) -> DocumentStore: ...

    @property
    def responses(self) -> ResponseStore | None:
        """None if this store keeps none."""

    def load(self, batch: Sequence[Imported]) -> None:
        """Many appends, each to another session. One is skipped unless `after` is its last number."""

    def tenants(self) -> list[str]:
        """Every tenant that has something stored, sorted."""

    def erase(self, tenant: str, user: str | None) -> None:
        """Remove a user, or with None the tenant, from everything."""

    def purge(self) -> int:
        """Remove what has expired. Returns the number of sessions and entries."""

    def index_vectors(self, kind: IndexKind, width: Callable[[], int]) -> None:
        """Index the cache's vectors of each stored dimension, or if there are none, those of `width()`."""

    def close(self) -> None: ...
