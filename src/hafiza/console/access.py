"""Signing in and out, and telling the console's own forms from another site's.

The store keeps each sign-in and is asked on each request, so one begins and ends in every worker at once.
"""

import secrets

from starlette.responses import Response

from hafiza.access.keys import SIGN_IN_SECONDS
from hafiza.console.visit import Visit
from hafiza.core.json import digest, to_bytes
from hafiza.errors import AccessDenied
from hafiza.stores.protocols.keys import ApiKey

_SIGNED_IN, _VISITOR = "hafiza_console", "hafiza_visitor"


def recognise(visit: Visit) -> bool:
    token = visit.request.cookies.get(_SIGNED_IN)
    key = visit.memory.keys.signed_in(token) if token else None
    if not (token and key and _sees_tenant(key)):
        return False
    visit.key, visit.form_token = key, _form_token(token)
    return True


def check_form(visit: Visit) -> None:
    visitor = visit.request.cookies.get(_VISITOR)
    expected = visit.form_token or (visitor and _form_token(visitor))
    # SameSite lets through other ports and subdomains, which can also plant cookies.
    is_ours = visit.request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    if not (is_ours and expected and secrets.compare_digest(to_bytes(visit["csrf"]), expected.encode())):
        raise AccessDenied(
            "this form is out of date or came from another site: reload the page and try again"
        )


def login_form(visit: Visit, status: int = 200, problem: str | None = None) -> Response:
    visitor = visit.request.cookies.get(_VISITOR) or secrets.token_hex(16)
    visit.form_token = _form_token(visitor)
    return _with_cookie(visit, visit.page("login", status, problem=problem), _VISITOR, visitor)


def sign_in(visit: Visit) -> Response:
    secret = str(visit.form.get("key", "")).strip()
    key = visit.memory.keys.verify(secret)
    if key is None:
        return login_form(visit, 403, "this key is wrong or has been revoked")
    if not _sees_tenant(key):
        return login_form(visit, 403, "the console needs an admin key that is bound to no user or scope")
    _end_sign_in(visit)
    return _with_cookie(visit, visit.redirect(visit["next"]), _SIGNED_IN, visit.memory.keys.sign_in(secret))


def sign_out(visit: Visit) -> Response:
    _end_sign_in(visit)
    return _with_cookie(visit, visit.redirect("login"), _SIGNED_IN, "")


def _end_sign_in(visit: Visit) -> None:
    if token := visit.request.cookies.get(_SIGNED_IN):
        visit.memory.keys.sign_out(token)


def _sees_tenant(key: ApiKey) -> bool:
    """Every page shows the whole tenant, which is more than a narrowed key may see."""
    return key.role == "admin" and key.user is None and key.security is None


def _form_token(cookie: str) -> str:
    return digest("form", cookie)


def _with_cookie(visit: Visit, response: Response, name: str, value: str) -> Response:
    response.set_cookie(
        name,
        value,
        max_age=SIGN_IN_SECONDS if value else 0,
        path=visit.url(),
        secure=visit.request.scope["scheme"] == "https",
        httponly=True,
        samesite="strict",
    )
    return response
