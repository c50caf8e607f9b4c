"""Documents. A key reads those of its security scope and of none, and changes only those of its own."""

import builtins

from hafiza.access.keyed.rights import Rights
from hafiza.documents.library import Documents
from hafiza.errors import AccessDenied, NotFound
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
        return [one for one in self._documents.list(tenant=self._key.tenant) if self._sees(one)]

    def get(self, name: str) -> Document:
        """Raises `NotFound`, also for a document of another scope."""
        self._rights.require("manage", "reading a whole document")
        document = self._documents.get(name, tenant=self._key.tenant)
        if document is None or not self._sees(document):
            raise NotFound(f"there is no document {name!r}")
        return document

    def add(self, name: str, text: str, *, security: str | None = None, domain: str | None = None) -> bool:
        """A document that is replaced keeps the security scope and the domain that are left out."""
        security = self._rights.security_for(security)
        self._check_changes(security)
        if earlier := self._documents.get(name, tenant=self._key.tenant):
            self._check_changes(earlier.security)
            security, domain = security or earlier.security, domain or earlier.domain
        return self._documents.add(name, text, tenant=self._key.tenant, security=security, domain=domain)

    def delete(self, name: str) -> None:
        """Raises `NotFound`."""
        self._check_changes(self.get(name).security)
        self._documents.delete(name, tenant=self._key.tenant)

    def _sees(self, document: DocumentInfo) -> bool:
        return document.security in (None, self._key.security) or self._rights.has_role("admin")

    def _check_changes(self, security: str | None) -> None:
        self._rights.require("manage", "changing documents")
        if self._key.user or (security != self._key.security and not self._rights.has_role("admin")):
            raise AccessDenied("this change would reach beyond the key's user or security scope")
