"""Putting the console together: its routes, and what every request to them passes."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import NamedTuple
from weakref import WeakValueDictionary

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from hafiza import charts
from hafiza.console import answers, decisions, documents, overview, playground, sessions, sign_in, users
from hafiza.console.request import PageRequest
from hafiza.display import bidi
from hafiza.errors import HafizaError, InvalidInput, LimitExceeded, NotFound
from hafiza.memory import Memory
from hafiza.models.protocols import ChatModel

LARGEST_FORM = 2**20
_MOST_FIELDS = 20
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

View = Callable[[PageRequest], Response | Awaitable[Response]]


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
    largest_document = documents.largest(memory.settings)
    pages = [
        _Page("/login", sign_in.login_form, sign_in.sign_in, public=True, largest_form=2**14),
        _Page("/logout", None, sign_in.sign_out),
        _Page("/", overview.show),
        _Page("/users", users.index),
        _Page("/user", users.show, users.erase),
        _Page("/user/forget", None, users.forget),
        _Page("/sessions", sessions.index),
        _Page("/session", sessions.show, sessions.preview),
        _Page("/session/delete", None, sessions.delete),
        _Page("/session/message", sessions.message),
        _Page("/session/media", sessions.media),
        _Page("/session/summaries", sessions.summaries),
        _Page("/cache", decisions.index, decisions.judge),
        _Page("/cache/entries", answers.index, answers.invalidate),
        _Page("/cache/approved", answers.approved),
        _Page("/cache/approve", answers.approval_form, answers.approve),
        _Page("/cache/groups", answers.groups),
        _Page("/cache/shadow", decisions.shadow),
        _Page("/documents", documents.index, documents.search),
        _Page("/documents/add", documents.add_form, documents.add, largest_form=largest_document),
        _Page("/document", documents.show, documents.delete),
        _Page("/playground", playground.show, playground.send),
        _Page("/playground/models", playground.models),
        _Page("/{path:path}", _absent, _absent),
    ]
    assets = [
        _asset("console.css", "text/css", charts.STYLE + bidi.STYLE),
        _asset("console.js", "text/javascript"),
        _asset("icon.svg", "image/svg+xml"),
    ]
    app = Starlette(routes=[*assets, *map(_route, pages)])
    app.state.clicks = WeakValueDictionary()
    app.state.memory, app.state.model_for, app.state.models = memory, model_for, models
    return app


def _route(page: _Page) -> Route:
    async def endpoint(http: Request) -> Response:
        request = PageRequest(http)
        try:
            response = await _answer(page, request)
        except HafizaError as error:
            response = request.failure(error)
        except HTTPException as error:
            response = request.page("error", error.status_code, problem=error.detail)
        except ClientDisconnect:
            response = Response(status_code=400)
        finally:
            await http.close()
        response.headers.update(_HEADERS)
        return response

    methods = [method for method, view in (("GET", page.get), ("POST", page.post)) if view]
    return Route(page.path, endpoint, methods=methods)


async def _answer(page: _Page, request: PageRequest) -> Response:
    http = request.http
    if not page.public and not await run_in_threadpool(sign_in.recognise, request):
        return request.redirect("login", next=request.here if page.get else None)
    view = page.post if http.method == "POST" else page.get
    assert view
    if http.method == "POST":
        # Browsers always state a form's length, so one that is too large is refused unread.
        if not (length := http.headers.get("content-length", "")).isdecimal():
            raise InvalidInput("a form must state its length")
        if int(length) > page.largest_form:
            raise LimitExceeded(f"this form is larger than {page.largest_form:,} bytes")
        request.form = await http.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=page.largest_form)
        sign_in.check_form(request)
    # An async view only makes its coroutine in the thread.
    response = await run_in_threadpool(view, request)
    return response if isinstance(response, Response) else await response


def _absent(request: PageRequest) -> Response:
    raise NotFound("the console has no such page")


def _asset(name: str, kind: str, preamble: str = "") -> Route:
    text = preamble + (files("hafiza.console") / name).read_text("utf-8")

    async def endpoint(request: Request) -> Response:
        return Response(text, media_type=kind, headers=_HEADERS | {"Cache-Control": "max-age=300"})

    return Route(f"/{name}", endpoint)
