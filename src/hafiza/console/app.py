"""Putting the console together: its routes, and what every request to them passes."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import NamedTuple

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from hafiza import charts
from hafiza.console import access, cache, documents, overview, playground, sessions
from hafiza.console.visit import Visit
from hafiza.display import bidi
from hafiza.errors import HafizaError, InvalidInput, LimitExceeded
from hafiza.memory import Memory
from hafiza.models.protocols import ChatModel

LARGEST_FORM = 2**20
_MOST_FIELDS = 20
_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; media-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

View = Callable[[Visit], Response]


class _Page(NamedTuple):
    path: str
    get: View | None
    post: View | None = None
    public: bool = False
    largest_form: int = LARGEST_FORM


def console_app(
    memory: Memory,
    *,
    model_for: Callable[[str], ChatModel],
    models: Callable[[], Awaitable[list[str]]] | None = None,
) -> Starlette:
    """The console as an ASGI application, to mount at any path. The playground offers `models`."""
    pages = [
        _Page("/login", access.login_form, access.sign_in, public=True, largest_form=2**14),
        _Page("/logout", None, access.sign_out),
        _Page("/", overview.show),
        _Page("/sessions", sessions.index),
        _Page("/session", sessions.show, sessions.preview),
        _Page("/session/message", sessions.message),
        _Page("/session/media", sessions.media),
        _Page("/cache", cache.decisions, cache.judge),
        _Page("/cache/entries", cache.entries),
        _Page("/documents", documents.index, documents.search),
        _Page("/documents/add", documents.add_form, documents.add, largest_form=documents.largest(memory)),
        _Page("/document", documents.show, documents.delete),
        _Page("/playground", playground.show, playground.send),
    ]
    app = Starlette(
        routes=[
            *map(_route, pages),
            _asset("console.css", "text/css", charts.STYLE + bidi.STYLE),
            _asset("icon.svg", "image/svg+xml"),
        ],
        exception_handlers={HTTPException: _refused},
    )
    app.state.memory, app.state.model_for, app.state.models = memory, model_for, models
    return app


def _route(page: _Page) -> Route:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request)
        try:
            response = await _answer(page, visit)
        except HafizaError as error:
            response = visit.failure(error)
        except ClientDisconnect:
            response = Response(status_code=400)
        finally:
            await request.close()
        response.headers.update(_HEADERS)
        return response

    methods = [method for method, view in (("GET", page.get), ("POST", page.post)) if view]
    return Route(page.path, endpoint, methods=methods)


async def _answer(page: _Page, visit: Visit) -> Response:
    request = visit.request
    if not page.public and not await run_in_threadpool(access.recognise, visit):
        return visit.redirect("login", next=visit.here if page.get else None)
    view = page.post if request.method == "POST" else page.get
    assert view
    if request.method == "POST":
        # Browsers always state a form's length, so one that is too large is refused unread.
        if not (length := request.headers.get("content-length", "")).isdecimal():
            raise InvalidInput("a form must state its length")
        if int(length) > page.largest_form:
            raise LimitExceeded(f"this form is larger than {page.largest_form:,} bytes")
        visit.form = await request.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=page.largest_form)
        access.check_form(visit)
    return await run_in_threadpool(view, visit)


def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = Visit(request).page("error", error.status_code, problem=error.detail)
    response.headers.update({**_HEADERS, **(error.headers or {})})
    return response


def _asset(name: str, kind: str, preamble: str = "") -> Route:
    text = preamble + (files("hafiza.console") / name).read_text("utf-8")

    async def endpoint(request: Request) -> Response:
        return Response(text, media_type=kind, headers=_HEADERS | {"Cache-Control": "max-age=300"})

    return Route(f"/{name}", endpoint)
