"""Listing, reading, adding, searching and deleting documents."""

from starlette.datastructures import UploadFile
from starlette.responses import Response

from hafiza.access.keyed.failures import explained
from hafiza.console.request import PageRequest
from hafiza.documents.files import LARGEST_FILE, SUFFIXES
from hafiza.errors import HafizaError, InvalidInput
from hafiza.settings import Settings

_CHARACTERS_A_PAGE = 50_000
_PASSAGES = 8


def largest(settings: Settings) -> int:
    """The most bytes in the form that adds a document."""
    return min(settings.max_body, LARGEST_FILE)


def index(request: PageRequest) -> Response:
    rows = request.rows(lambda limit, offset: request.memory.documents.list()[offset : offset + limit])
    return request.page("documents", rows=rows)


def search(request: PageRequest) -> Response:
    """The question is embedded, which may be paid for, so it comes in a form and never in a link."""
    documents, security, domain = request.memory.documents, request["security"], request["domain"]
    passages = documents.search(
        request["question"], security=security or None, domain=domain or None, k=_PASSAGES
    )
    left_out = [
        (one.security, one.domain)
        for one in documents.list()
        if one.security not in (None, security) or one.domain not in (None, domain or "default")
    ]
    return request.page("documents", rows=None, passages=passages, left_out=left_out)


def show(request: PageRequest) -> Response:
    document = request.memory.documents.get(request["name"])
    rows = request.rows(lambda limit, offset: document.text[offset : offset + limit], _CHARACTERS_A_PAGE)
    return request.page("document", document=document, rows=rows)


def delete(request: PageRequest) -> Response:
    request.memory.documents.delete(request["name"])
    return request.redirect("documents", done="deleted")


def add_form(request: PageRequest, status: int = 200, problem: str | None = None) -> Response:
    documents = request.memory.documents
    replaced = documents.get(request["replacing"]) if request["replacing"] else None
    filled = replaced if problem is None else None
    values = {name: getattr(filled, name, request[name]) or "" for name in ("text", "security", "domain")}
    return request.page(
        "add_document",
        status,
        problem=problem,
        replaced=replaced,
        values=values,
        suffixes=sorted(SUFFIXES),
        largest=largest(request.memory.settings),
    )


def add(request: PageRequest) -> Response:
    try:
        name, warnings = _added(request)
    except HafizaError as error:
        return add_form(request, *explained(error))
    if warnings:
        return request.page("warnings", name=name, warnings=warnings)
    return request.redirect("document", name=name, done="added")


def _added(request: PageRequest) -> tuple[str, tuple[str, ...]]:
    """The document's name, and what could not be read of its file."""
    documents, text, given = request.memory.documents, request["text"], request.form.get("file")
    upload = given if isinstance(given, UploadFile) and given.filename else None
    name = request["replacing"] or request["name"].strip() or (upload.filename if upload else None)
    if not (name and (upload or text.strip())):
        raise InvalidInput("choose a file, or give both a name and some text")
    if upload and text.strip() and not request["replacing"]:
        raise InvalidInput("give either a file or text, not both")
    if not (request["replace"] or request["replacing"]) and any(one.name == name for one in documents.list()):
        raise InvalidInput(f"there is a document named {name!r}: choose another name, or tick “Replace”")
    scope = {field: request[field] or None for field in ("security", "domain")}
    widen = bool(request["widen"])
    if upload:
        return name, documents.add_file(
            name, upload.file.read(), upload.filename, **scope, widen=widen
        ).warnings
    documents.add(name, text, **scope, widen=widen)
    return name, ()
