"""`memory.documents`: adding, listing, deleting and searching source text."""

import builtins
import time

from hafiza.core.json import digest
from hafiza.core.limits import (
    MAX_DOCUMENT_CHARACTERS,
    checked_count,
    checked_name,
    checked_names,
    checked_text,
)
from hafiza.documents.search import DocumentSearch, indexed
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.search.chunking import chunks
from hafiza.search.index import pack
from hafiza.search.indexer import Indexer
from hafiza.stores.protocols.documents import Document, DocumentInfo, DocumentStore, Passage


class Documents:
    """A name is unique within its tenant."""

    def __init__(self, store: DocumentStore, indexer: Indexer, search: DocumentSearch) -> None:
        self._store = store
        self._indexer = indexer
        self._search = search

    def add(
        self,
        name: str,
        text: str,
        *,
        tenant: str = "default",
        security: str | None = None,
        domain: str | None = None,
        created: float | None = None,
        updated: float | None = None,
    ) -> bool:
        """Add or replace a document, and return whether anything changed.

        It is the whole tenant's unless `security` or `domain` narrows it. The times date an imported one.
        """
        _check(name, tenant)
        checked_names(security=security, domain=domain)
        if len(checked_text(f"the document {name!r}", text)) > MAX_DOCUMENT_CHARACTERS:
            raise LimitExceeded(f"{name!r} is longer than {MAX_DOCUMENT_CHARACTERS:,} characters: split it")
        updated = _time("updated", updated, time.time())
        created = _time("created", created, updated)
        version = digest(text, security, domain)
        if self._store.version(tenant, name) == version:
            return False
        indexer = self._indexer
        pieces = [
            Passage(name, text[chunk.start : chunk.end], chunk.heading, chunk.continues)
            for chunk in chunks(text, indexer.embedder.fits)
        ]
        index = pack(indexed(pieces, indexer, indexer.dimension))
        document = Document(name, tenant, security, domain, created, updated, len(text), len(pieces), text)
        return self._store.put(document, version, pieces, indexer.identity, index)

    def get(self, name: str, *, tenant: str = "default") -> Document | None:
        """The document with its whole text, as it was added."""
        _check(name, tenant)
        return self._store.get(tenant, name)

    def list(
        self, *, tenant: str = "default", limit: int | None = None, offset: int = 0
    ) -> builtins.list[DocumentInfo]:
        """A tenant's documents of every scope, by name, without their text."""
        return self._store.of_tenant(
            checked_name("tenant", tenant),
            None if limit is None else checked_count("limit", limit),
            checked_count("offset", offset),
        )

    def delete(self, name: str, *, tenant: str = "default") -> bool:
        """Remove a document, and withdraw the cached answers that cite it. Returns whether there was one."""
        _check(name, tenant)
        return self._store.delete(tenant, name)

    def search(
        self,
        question: str,
        *,
        tenant: str = "default",
        security: str | None = None,
        domain: str | None = None,
        k: int = 5,
    ) -> builtins.list[Passage]:
        """The best `k` passages among the documents that this scope can see, best first."""
        checked_names(security=security, domain=domain)
        checked_text("the question", question)
        k = checked_count("k", k, least=1)
        shelves = self._store.shelves(checked_name("tenant", tenant), security, domain or "default")
        return self._search.best(tenant, shelves, self._indexer.query(question), k) if shelves else []


def _check(name: str, tenant: str) -> None:
    checked_name("a document's name", name)
    checked_name("tenant", tenant)


def _time(what: str, value: object, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e11:
        raise InvalidInput(f"{what} must be seconds since 1970, not {value!r:.40}")
    return float(value)
