"""Signing in and out, and telling the console's own forms from another site's.

The store keeps each sign-in and is asked on each request, so one begins and ends in every worker at once.
"""

import secrets
import shlex

from starlette.responses import Response

from hafiza.access.keyed import KeyedMemory
from hafiza.access.keys import SIGN_IN_SECONDS
from hafiza.console.request import PageRequest
from hafiza.core.json import digest, to_bytes
from hafiza.errors import AccessDenied
from hafiza.memory import Memory

_SIGNED_IN, _VISITOR = "hafiza_console", "hafiza_visitor"


def recognise(request: PageRequest) -> bool:
    token = request.http.cookies.get(_SIGNED_IN)
    key = _memory(request).keys.signed_in(token) if token else None
    if not (token and key and (memory := KeyedMemory(_memory(request), key)).rights.has_role("admin")):
        return False
    request.signed_in, request.form_token = memory, _form_token(token)
    return True


def check_form(request: PageRequest) -> None:
    visitor = request.http.cookies.get(_VISITOR)
    expected = request.form_token or (visitor and _form_token(visitor))
    # SameSite lets through other ports and subdomains, which can also plant cookies.
    is_ours = request.http.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    if not (is_ours and expected and secrets.compare_digest(to_bytes(request["csrf"]), expected.encode())):
        raise AccessDenied(
            "this form is out of date or came from another site: reload the page and try again"
        )


def login_form(
    request: PageRequest, status: int = 200, problem: str | None = None, tenant: str | None = None
) -> Response:
    """`tenant` is that of a key which was tried. The page tells a stranger no tenant's name."""
    visitor = request.http.cookies.get(_VISITOR) or secrets.token_hex(16)
    request.form_token = _form_token(visitor)
    page = request.page("login", status, problem=problem, tenant=shlex.quote(tenant or "YOUR_TENANT"))
    return _with_cookie(request, page, _VISITOR, visitor)


def sign_in(request: PageRequest) -> Response:
    secret = str(request.form.get("key", "")).strip()
    key = _memory(request).keys.verify(secret)
    if key is None:
        return login_form(request, 403, "this key is wrong or has been revoked")
    if not KeyedMemory(_memory(request), key).rights.has_role("admin"):
        problem = f"the console needs an admin key, and this key's role is {key.role}"
        return login_form(request, 403, problem, key.tenant)
    _end_sign_in(request)
    return _with_cookie(
        request, request.redirect(request["next"]), _SIGNED_IN, _memory(request).keys.sign_in(secret)
    )


def sign_out(request: PageRequest) -> Response:
    _end_sign_in(request)
    return _with_cookie(request, request.redirect("login"), _SIGNED_IN, "")


def _end_sign_in(request: PageRequest) -> None:
    if token := request.http.cookies.get(_SIGNED_IN):
        _memory(request).keys.sign_out(token)


def _memory(request: PageRequest) -> Memory:
    memory: Memory = request.http.app.state.memory
    return memory


def _form_token(cookie: str) -> str:
    return digest("form", cookie)


def _with_cookie(request: PageRequest, response: Response, name: str, value: str) -> Response:
    response.set_cookie(
        name,
        value,
        max_age=SIGN_IN_SECONDS if value else 0,
        path=request.url(),
        secure=request.http.scope["scheme"] == "https",
        httponly=True,
        samesite="strict",
    )
    return response
