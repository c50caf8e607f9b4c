"""A store over any SQL database."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property

from sqlalchemy import delete, select, union

from hafiza.errors import HafizaError
from hafiza.stores.protocols.cache import CacheStore, IndexKind
from hafiza.stores.protocols.documents import DocumentStore
from hafiza.stores.protocols.facts import FactStore
from hafiza.stores.protocols.sessions import Imported
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.erasure import erase
from hafiza.stores.sql.keys import SqlKeys
from hafiza.stores.sql.migrations import migrate
from hafiza.stores.sql.responses import SqlResponses
from hafiza.stores.sql.sessions import SqlSessions
from hafiza.stores.sql.tables import metadata
from hafiza.stores.sql.tables.cache import counters, entries
from hafiza.stores.sql.tables.withdrawals import withdrawals
from hafiza.stores.sql.withdrawals import lock_tenant

_DAY = 86400
_PURGED_AT_ONCE = 500


class SqlStore:
    keeps_cache = keeps_documents = True

    def __init__(self, database: Database) -> None:
        try:
            migrate(database)
        except HafizaError:
            database.close()
            raise
        self.database = database
        self.sessions = SqlSessions(database)
        self.keys = SqlKeys(database)
        self.responses = SqlResponses(database)

    @cached_property
    def cache(self) -> CacheStore:
        from hafiza.stores.sql.cache import SqlCache

        return SqlCache(self.database)

    @cached_property
    def facts(self) -> FactStore:
        from hafiza.stores.sql.facts import SqlFacts

        return SqlFacts(self.database)

    def load(self, batch: Sequence[Imported]) -> None:
        from hafiza.stores.sql.imports import load

        self.database.write(lambda tx: load(tx, batch))

    @cached_property
    def documents(self) -> DocumentStore:
        from hafiza.stores.sql.documents import SqlDocuments

        return SqlDocuments(self.database)

    def tenants(self) -> list[str]:
        names = union(*(select(table.c.tenant) for table in metadata.sorted_tables if "tenant" in table.c))
        return sorted(name for (name,) in self.database.rows(names))

    def erase(self, tenant: str, user: str | None) -> None:
        erase(self.database, tenant, user)

    def purge(self) -> int:
        from hafiza.stores.sql.activity import add_counters

        now = time.time()
        expired = (
            select(entries.c.tenant, entries.c.id).where(entries.c.expires <= now).limit(_PURGED_AT_ONCE)
        )

        def remove_some(tx: Transaction) -> int:
            rows = tx.rows(expired)
            for tenant in sorted({row[0] for row in rows}):
                lock_tenant(tx, tenant)
                removed = tx.change(
                    delete(entries).where(one_of(entries.c.id, [id for of, id in rows if of == tenant]))
                )
                add_counters(tx, tenant, {"expiries": removed})
            return len(rows)

        def remove_old_records(tx: Transaction) -> None:
            tx.change(delete(withdrawals).where(withdrawals.c.created < now - _DAY))
            tx.change(delete(counters).where(counters.c.hour_start < int(now) - 90 * _DAY))

        self.responses.purge()
        self.cache.purge()
        self.cache.evidence.purge()
        count = self.sessions.purge()
        while removed := self.database.write(remove_some):
            count += removed
        self.database.write(remove_old_records)
        return count

    def index_vectors(self, kind: IndexKind, width: Callable[[], int]) -> None:
        dimensions = entries.c.dimensions
        stored = select(dimensions).where(dimensions.is_not(None)).distinct()
        self.database.index_vectors(
            kind, lambda: [found for (found,) in self.database.rows(stored)] or [width()]
        )

    def close(self) -> None:
        self.database.close()
