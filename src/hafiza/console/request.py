"""One request to the console: what it asks for, and the pages and redirects that answer it."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hafiza import errors
from hafiza.access.keyed import KeyedMemory
from hafiza.access.keyed.failures import explained
from hafiza.console.display import templates
from hafiza.core.limits import checked_name
from hafiza.models.protocols import ChatModel

T = TypeVar("T")

_ROWS = 25
_MOST_DIGITS = 15


class Rows(NamedTuple, Generic[T]):
    """A page of a list, and the offsets of the pages beside it."""

    items: Sequence[T]
    previous: int | None
    next: int | None


class PageRequest:
    def __init__(self, http: Request) -> None:
        self.http = http
        self.form = FormData()
        self.signed_in: KeyedMemory | None = None
        self.form_token = ""
        self._root: str = http.scope.get("root_path", "")
        self.path: str = http.scope["path"].removeprefix(self._root).lstrip("/")

    def __getitem__(self, name: str) -> str:
        """A field of the form or of the query, or "". Browsers send each line break as CRLF."""
        value = self.form.get(name, self.http.query_params.get(name))
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def number(self, name: str) -> int:
        text = self[name] or "0"
        if not text.isdecimal() or len(text) > _MOST_DIGITS:
            raise errors.InvalidInput(f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    @property
    def memory(self) -> KeyedMemory:
        assert self.signed_in
        return self.signed_in

    def model_named(self, name: str) -> ChatModel:
        """The memory's own model, or the upstream's of that name."""
        own, name = self.memory.model, checked_name("the model's name", name.strip())
        model: ChatModel = own if own and own.name == name else self.http.app.state.model_for(name)
        return model

    @property
    def here(self) -> str:
        """This page, as `url` and `redirect` take it."""
        return _with_query(self.path, {**self.http.query_params, "done": None})

    def url(self, path: str = "", /, **query: object) -> str:
        """Names travel in the query, since a browser would resolve the dots and slashes of a path."""
        return f"{self._root}/{_with_query(path.lstrip('/'), query)}"

    def varied(self, **changes: object) -> str:
        """This page's URL with some of its query changed."""
        return self.url(self.path, **{**self.http.query_params, "done": None, "offset": None, **changes})

    def rows(self, fetch: Callable[[int, int], Sequence[T]], size: int = _ROWS) -> Rows[T]:
        """`fetch` takes a limit and an offset."""
        offset = self.number("offset")
        found = fetch(size + 1, offset)
        return Rows(
            found[:size], max(offset - size, 0) if offset else None, offset + size if found[size:] else None
        )

    def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        html = templates.get_template(f"{template}.html").render(request=self, status=status, **values)
        # Stored text may hold a lone surrogate.
        return HTMLResponse(html.encode(errors="backslashreplace"), status)

    def redirect(self, path: str, anchor: str = "", /, **query: object) -> Response:
        return RedirectResponse(self.url(path, **query) + (anchor and f"#{anchor}"), 303)

    def back(self, done: str) -> Response:
        """To the page, and the row, whose form this is. `done` names the notice that it shows."""
        path, _, query = self["back"].partition("?")
        anchor = f"row-{self.number('row')}" if self["row"] else ""
        return self.redirect(path, anchor, **dict(parse_qsl(query)) | {"done": done})

    def failure(self, error: errors.HafizaError) -> Response:
        if isinstance(error, errors.Unsupported):
            return self.page("unsupported")
        status, problem = explained(error)
        return self.page("error", status, problem=problem)


def _with_query(path: str, query: dict[str, object]) -> str:
    encoded = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"{path}?{encoded}" if encoded else path
