"""One request to the console: what it asks for, and the pages and redirects that answer it."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hafiza import errors
from hafiza.console.display import templates
from hafiza.memory import Memory
from hafiza.stores.protocols.keys import ApiKey

log = logging.getLogger("hafiza.console")

T = TypeVar("T")

_ROWS = 25
_MOST_DIGITS = 15
# The first match decides, so each error comes before its base.
_STATUSES = {
    errors.LimitExceeded: 413,
    errors.InvalidInput: 400,
    errors.AccessDenied: 403,
    errors.NotFound: 404,
}


class Rows(NamedTuple, Generic[T]):
    """A page of a list, and the offsets of the pages beside it."""

    items: Sequence[T]
    previous: int | None
    next: int | None


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.memory: Memory = request.app.state.memory
        self.form = FormData()
        self.key: ApiKey | None = None
        self.form_token = ""
        self._root: str = request.scope.get("root_path", "")
        self.path: str = request.scope["path"].removeprefix(self._root).lstrip("/")

    def __getitem__(self, name: str) -> str:
        """A field of the form or of the query, or "". Browsers send each line break as CRLF."""
        value = self.form.get(name, self.request.query_params.get(name))
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def number(self, name: str) -> int:
        text = self[name] or "0"
        if not text.isdecimal() or len(text) > _MOST_DIGITS:
            raise errors.InvalidInput(f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    @property
    def tenant(self) -> str:
        assert self.key
        return self.key.tenant

    @property
    def has_cache(self) -> bool:
        return self.memory.services.store.is_sql

    @property
    def here(self) -> str:
        """This page, as `url` and `redirect` take it."""
        return _with_query(self.path, {**self.request.query_params, "done": None})

    def url(self, path: str = "", /, **query: object) -> str:
        """Names travel in the query, since a browser would resolve the dots and slashes of a path."""
        return f"{self._root}/{_with_query(path.lstrip('/'), query)}"

    def varied(self, **changes: object) -> str:
        """This page's URL with some of its query changed."""
        return self.url(self.path, **{**self.request.query_params, "done": None, "offset": None, **changes})

    def rows(self, fetch: Callable[[int, int], Sequence[T]], size: int = _ROWS) -> Rows[T]:
        """`fetch` takes a limit and an offset."""
        offset = self.number("offset")
        found = fetch(size + 1, offset)
        return Rows(
            found[:size], max(offset - size, 0) if offset else None, offset + size if found[size:] else None
        )

    def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        html = templates.get_template(f"{template}.html").render(visit=self, status=status, **values)
        # Stored text may hold a lone surrogate.
        return HTMLResponse(html.encode(errors="backslashreplace"), status)

    def redirect(self, path: str, anchor: str = "", /, **query: object) -> Response:
        return RedirectResponse(self.url(path, **query) + (anchor and f"#{anchor}"), 303)

    def failure(self, error: errors.HafizaError) -> Response:
        if isinstance(error, errors.Unsupported):
            return self.page("unsupported")
        status, problem = explained(error)
        return self.page("error", status, problem=problem)


def explained(error: errors.HafizaError) -> tuple[int, str]:
    """A status, and what a tenant's admin may be told."""
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    # The text names files and hosts, which are for the operator.
    log.warning("a request to the console failed: %s", error)
    part = "the database" if isinstance(error, errors.StoreError) else "a model"
    return 503, f"{part} failed or could not be reached; the gateway's log has the cause"


def _with_query(path: str, query: dict[str, object]) -> str:
    encoded = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"{path}?{encoded}" if encoded else path
