"""Documents. A key reads those of its security scope and of none, and changes only those of its own."""

from fastapi import Response
from pydantic import BaseModel, Field

from hafiza.errors import AccessDenied, NotFound
from hafiza.gateway.access import has_role
from hafiza.gateway.rest.common import Body, Count, Key, Name, PageSize, Store, fields_of, reply, router_for
from hafiza.stores.protocols.documents import Document, DocumentInfo
from hafiza.stores.protocols.keys import ApiKey

router = router_for("manage", "Documents")


class DocumentRow(BaseModel):
    name: str
    security: str | None
    domain: str | None
    created: float
    updated: float
    characters: int
    passages: int


class DocumentText(DocumentRow):
    text: str


class Adding(Body):
    text: str
    domain: Name | None = None
    security: Name | None = Field(None, description="By default the key's. Another needs an admin key.")


class Added(BaseModel):
    changed: bool


class Search(Body):
    question: str
    domain: Name | None = None
    k: PageSize = 5


class PassageRow(BaseModel):
    document: str
    heading: str
    text: str
    score: float


def _sees(key: ApiKey, document: DocumentInfo) -> bool:
    return document.security in (None, key.security) or has_role(key, "admin")


def _check_writes(key: ApiKey, security: str | None) -> None:
    if key.user or (security != key.security and not has_role(key, "admin")):
        raise AccessDenied("this change would reach beyond the key's user or security scope")


def _found(name: str, key: ApiKey, memory: Store) -> Document:
    document = memory.documents.get(name, tenant=key.tenant)
    if document is None or not _sees(key, document):
        raise NotFound(f"there is no document {name!r}")
    return document


@router.get("/v1/documents", response_model=list[DocumentRow])
def list_documents(key: Key, memory: Store, limit: PageSize = 100, offset: Count = 0) -> Response:
    """By name."""
    seen = [one for one in memory.documents.list(tenant=key.tenant) if _sees(key, one)]
    return reply([fields_of(one, DocumentRow) for one in seen[offset : offset + limit]])


@router.post("/v1/documents/search", response_model=list[PassageRow])
def search_documents(body: Search, key: Key, memory: Store) -> Response:
    """The best passages first."""
    found = memory.documents.search(
        body.question, tenant=key.tenant, security=key.security, domain=body.domain, k=body.k
    )
    return reply([fields_of(passage, PassageRow) for passage in found])


@router.get("/v1/documents/{name:path}", response_model=DocumentText)
def read_document(name: str, key: Key, memory: Store) -> Response:
    return reply(fields_of(_found(name, key, memory), DocumentText))


@router.put("/v1/documents/{name:path}")
def add_document(name: str, body: Adding, key: Key, memory: Store) -> Added:
    """Add or replace a document."""
    security = body.security or key.security
    _check_writes(key, security)
    if earlier := memory.documents.get(name, tenant=key.tenant):
        _check_writes(key, earlier.security)
    changed = memory.documents.add(name, body.text, tenant=key.tenant, security=security, domain=body.domain)
    return Added(changed=changed)


@router.delete("/v1/documents/{name:path}", status_code=204)
def delete_document(name: str, key: Key, memory: Store) -> None:
    """Remove a document, and withdraw the cached answers that cite it."""
    _check_writes(key, _found(name, key, memory).security)
    memory.documents.delete(name, tenant=key.tenant)
