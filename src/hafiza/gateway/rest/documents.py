"""Documents."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, StrictBool
from starlette.concurrency import run_in_threadpool

from hafiza.gateway.auth import FILES
from hafiza.gateway.rest.common import Body, Count, Keyed, Name, PageSize, fields_of, reply, router_for

router = router_for("manage", "Documents")

_FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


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
    widen: StrictBool = Field(False, description="Drop the scope that is left out, in place of keeping it.")


class Added(BaseModel):
    changed: bool


class AddedFile(Added):
    warnings: list[str] = Field(description="A sentence on each part of the file that could not be read.")


class Search(Body):
    question: str
    domain: Name | None = None
    k: PageSize = 5


class PassageRow(BaseModel):
    document: str
    heading: str
    text: str
    score: float


@router.get("/v1/documents", response_model=list[DocumentRow])
def list_documents(memory: Keyed, limit: PageSize = 100, offset: Count = 0) -> Response:
    """By name."""
    return reply([fields_of(one, DocumentRow) for one in memory.documents.list()[offset : offset + limit]])


@router.post("/v1/documents/search", response_model=list[PassageRow])
def search_documents(body: Search, memory: Keyed) -> Response:
    """The best passages first."""
    found = memory.documents.search(body.question, domain=body.domain, k=body.k)
    return reply([fields_of(passage, PassageRow) for passage in found])


@router.get("/v1/documents/{name:path}", response_model=DocumentText)
def read_document(name: str, memory: Keyed) -> Response:
    return reply(fields_of(memory.documents.get(name), DocumentText))


@router.put("/v1/documents/{name:path}")
def add_document(name: str, body: Adding, memory: Keyed) -> Added:
    """Add or replace a document. One that is replaced keeps the scope that is left out."""
    return Added(changed=memory.documents.add(name, **body.model_dump()))


@router.put(FILES + "{name:path}", response_model=AddedFile, openapi_extra={"requestBody": _FILE_BODY})
async def add_file(
    name: str,
    request: Request,
    memory: Keyed,
    filename: Annotated[Name | None, Query(description="If the name lacks the file's ending.")] = None,
    security: Name | None = None,
    domain: Name | None = None,
    widen: bool = False,
) -> Response:
    """Add or replace a document from a file, which is the whole body."""
    data, scope = await request.body(), {"security": security, "domain": domain, "widen": widen}
    added = await run_in_threadpool(memory.documents.add_file, name, data, filename, **scope)
    return reply(fields_of(added, AddedFile))


@router.delete("/v1/documents/{name:path}", status_code=204)
def delete_document(name: str, memory: Keyed) -> None:
    """Remove a document, and withdraw the cached answers that cite it."""
    memory.documents.delete(name)
