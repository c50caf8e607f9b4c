"""Documents. A key reads those of its security scope and of none, and changes only those of its own."""

import builtins
from typing import Any

from hafiza.access.keyed.rights import Rights
from hafiza.documents.library import AddedFile, Documents
from hafiza.errors import NotFound
from hafiza.stores.protocols.documents import Document, DocumentInfo, Passage


class KeyedDocuments:
    def __init__(self, documents: Documents, rights: Rights) -> None:
        self._documents, self._rights = documents, rights
        self._key = rights.key

    def search(
        self, question: str, *, security: str | None = None, domain: str | None = None, k: int = 5
    ) -> builtins.list[Passage]:
        """Any key may find what its chats would be given."""
        return self._documents.search(
            question,
            tenant=self._key.tenant,
            security=self._rights.security_for(security),
            domain=self._rights.domain_for(domain),
            k=k,
        )

    def list(self) -> builtins.list[DocumentInfo]:
        self._rights.require("manage", "listing documents")
        return [
            one for one in self._documents.list(tenant=self._key.tenant) if self._rights.reads(one.security)
        ]

    def get(self, name: str) -> Document:
        """Raises `NotFound`, also for a document of another scope."""
        self._rights.require("manage", "reading a whole document")
        document = self._documents.get(name, tenant=self._key.tenant)
        if document is None or not self._rights.reads(document.security):
            raise _absent(name)
        return document

    def add(self, name: str, text: str, **scope: Any) -> bool:
        """A new document gets the key's security scope. One that is replaced keeps what is left out."""
        return self._documents.add(name, text, **self._writing(**scope))

    def add_file(self, name: str, data: bytes, filename: str | None, **scope: Any) -> AddedFile:
        """Bytes alone, since a path would be read from the server's own disk."""
        return self._documents.add_file(bytes(data), name=name, filename=filename, **self._writing(**scope))

    def delete(self, name: str) -> None:
        """Raises `NotFound`, also for a document of another scope."""

        def check(document: DocumentInfo) -> None:
            if not self._rights.reads(document.security):
                raise _absent(name)
            self._rights.require_change(document.security)

        self._rights.require("manage", "changing documents")
        if not self._documents.delete(name, tenant=self._key.tenant, check=check):
            raise _absent(name)

    def _writing(self, *, security: str | None, domain: str | None, widen: bool) -> dict[str, Any]:
        self._rights.require_change(security := self._rights.security_for(security))
        return {
            "tenant": self._key.tenant,
            "security": security,
            "domain": domain,
            "widen": widen,
            "check": lambda earlier: self._rights.require_change(earlier.security),
        }


def _absent(name: str) -> NotFound:
    return NotFound(f"there is no document {name!r}")
