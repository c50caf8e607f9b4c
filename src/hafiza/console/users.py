"""Finding a user, and one user's page: their facts, their sessions, and erasing them."""

from starlette.responses import Response

from hafiza.console.request import PageRequest
from hafiza.console.sessions import listed
from hafiza.core.limits import checked_name


def index(request: PageRequest) -> Response:
    rows = request.rows(
        lambda limit, offset: request.memory.sessions.users(request["q"] or None, limit=limit, offset=offset)
    )
    return request.page("users", rows=rows)


def show(request: PageRequest) -> Response:
    """Any name has a page, since a user may have left nothing but cached answers."""
    name = checked_name("the user's name", request["name"])
    rows = request.rows(lambda limit, offset: listed(request, name, limit, offset))
    return request.page("user", name=name, rows=rows, facts=request.memory.facts(name).list(superseded=True))


def forget(request: PageRequest) -> Response:
    request.memory.facts(request["name"]).forget(request["fact"])
    return request.redirect("user", name=request["name"], done="forgotten")


def erase(request: PageRequest) -> Response:
    request.memory.erase(user=request["name"])
    return request.redirect("users", done="erased")
