"""`memory.documents`: adding, listing, deleting and searching source text."""

import builtins
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hafiza.core.json import digest
from hafiza.core.limits import (
    MAX_DOCUMENT_CHARACTERS,
    checked_count,
    checked_name,
    checked_names,
    checked_text,
)
from hafiza.documents.passages import passages_of
from hafiza.documents.search import DocumentSearch
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.search.document_indexes import indexed
from hafiza.search.index import pack
from hafiza.search.indexer import Indexer
from hafiza.stores.protocols.documents import Document, DocumentInfo, DocumentStore, Passage


@dataclass(frozen=True, slots=True)
class AddedFile:
    """The document's name, whether anything changed, and a sentence on each part that could not be read."""

    name: str
    changed: bool
    warnings: tuple[str, ...] = ()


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
        widen: bool = False,
        created: float | None = None,
        updated: float | None = None,
        check: Callable[[DocumentInfo], object] | None = None,
    ) -> bool:
        """Add or replace a document, and return whether anything changed.

        A new one is the whole tenant's unless `security` or `domain` narrows it. One that is replaced keeps
        whichever of them is left out, unless `widen` says to drop it. The times date an imported document.
        `check` is given the very version that would be replaced, and can raise to keep it.

        Raises `InvalidInput`, `LimitExceeded`, or `ModelError` if the embedder fails. Nothing changes then.
        """
        _check(name, tenant)
        checked_names(security=security, domain=domain)
        if len(checked_text(f"the document {name!r}", text)) > MAX_DOCUMENT_CHARACTERS:
            raise LimitExceeded(f"{name!r} is longer than {MAX_DOCUMENT_CHARACTERS:,} characters: split it")
        if not isinstance(widen, bool):
            raise InvalidInput(f"widen must be True or False, not {widen!r:.40}")
        updated = _time("updated", updated, time.time())
        created = _time("created", created, updated)
        prepared = cache(lambda: self._prepared(name, text))
        while True:  # again only if someone else changed the document meanwhile
            earlier, replacing = self._store.find(tenant, name) or (None, None)
            if earlier and check:
                check(earlier)
            scope = (security, domain)
            if earlier and not widen:
                scope = (security or earlier.security, domain or earlier.domain)
            if (version := digest(text, *scope)) == replacing:
                return False
            pieces, index = prepared()
            document = Document(name, tenant, *scope, created, updated, len(text), len(pieces), text)
            embedder = self._indexer.identity
            if self._store.put(document, pieces, embedder, index, version=version, replacing=replacing):
                return True

    def add_file(
        self,
        file: str | os.PathLike[str] | bytes,
        *,
        name: str | None = None,
        filename: str | None = None,
        tenant: str = "default",
        security: str | None = None,
        domain: str | None = None,
        widen: bool = False,
        check: Callable[[DocumentInfo], object] | None = None,
    ) -> AddedFile:
        """`add` for a Word, Excel, PowerPoint, PDF, CSV, HTML, Markdown or text file: a path, or its bytes.

        The document is named after the file unless `name` is given. Bytes need `name` or `filename`, whose
        ending tells CSV and HTML from plain text.

        Raises what `add` does. `InvalidInput` names the file, and says why it cannot be read.
        """
        from hafiza.documents.files import file_text

        checked_names(name=name, filename=filename)
        if isinstance(file, str | os.PathLike):
            source: Path | bytes = Path(file)
            shown = filename or os.fspath(file)
            name = name or filename or Path(file).name
        elif not isinstance(file, bytes | bytearray):
            raise InvalidInput(f"the file must be a path or bytes, not {type(file).__name__}")
        elif name := name or filename:
            source, shown = bytes(file), filename or name
        else:
            raise InvalidInput("a file that is given as bytes needs a name, such as name='faq.docx'")
        _check(name, tenant)
        text, warnings = file_text(source, shown)
        changed = self.add(
            name, text, tenant=tenant, security=security, domain=domain, widen=widen, check=check
        )
        return AddedFile(name, changed, warnings)

    def _prepared(self, name: str, text: str) -> tuple[builtins.list[Passage], bytes]:
        embedder = self._indexer.embedder
        embedder.load()
        pieces, size = [], 0
        for piece in passages_of(name, text, embedder.fits):
            pieces.append(piece)
            if (size := size + len(piece.text)) > 2 * MAX_DOCUMENT_CHARACTERS:
                raise LimitExceeded(
                    f"{name!r} is too long with its tables' headers in each passage: split it"
                )
        return pieces, pack(indexed(pieces, self._indexer))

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

    def delete(
        self, name: str, *, tenant: str = "default", check: Callable[[DocumentInfo], object] | None = None
    ) -> bool:
        """Remove a document, and withdraw the cached answers that cite it. Returns whether there was one.

        `check` is given the very version that would be removed, and can raise to keep it.
        """
        _check(name, tenant)
        while found := self._store.find(tenant, name):
            if check:
                check(found[0])
            if self._store.delete(tenant, name, found[1]):
                return True
        return False

    def search(
        self,
        question: str,
        *,
        tenant: str = "default",
        security: str | None = None,
        domain: str | None = None,
        k: int = 5,
    ) -> builtins.list[Passage]:
        """The best `k` passages among the documents that this scope can see, best first.

        Raises `InvalidInput`. While the embedder fails, the search goes by words alone.
        """
        checked_names(security=security, domain=domain)
        checked_text("the question", question)
        k = checked_count("k", k, least=1)
        sets = self._store.visible_sets(checked_name("tenant", tenant), security, domain or "default")
        return self._search.best(tenant, sets, self._indexer.query(question), k) if sets else []


def _check(name: str, tenant: str) -> None:
    checked_name("a document's name", name)
    checked_name("tenant", tenant)


def _time(what: str, value: object, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e11:
        raise InvalidInput(f"{what} must be seconds since 1970, not {value!r:.40}")
    return float(value)
