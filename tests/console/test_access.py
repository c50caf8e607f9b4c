import time

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from hafiza import StoreError
from hafiza.console import console_app
from tests.console.client import PAGES, SCOPE, field, words
from tests.fakes import user

FORMS = [
    *(
        "logout",
        "user",
        "user/forget",
        "session",
        "session/delete",
        "cache",
        "cache/entries",
        "cache/approve",
    ),
    *("documents", "documents/add", "document", "playground", "{path:path}"),
]
COOKIE = "hafiza_console"


def opens(console, cookie):
    console.http.cookies.clear()
    return not is_signed_out(console.http.get("sessions", headers={"Cookie": f"{COOKIE}={cookie}"}))


def is_signed_out(response):
    return response.url.path == "/console/login" and "Admin key" in response.text


def test_every_route_needs_a_key(console):
    console.http.cookies.clear()
    routes = {route.path[1:]: route.methods for route in console_app(console.memory, model_for=None).routes}
    assert {path for path, methods in routes.items() if "POST" in methods} == {*FORMS, "login"}
    for path in routes.keys() - {"login", "console.css", "console.js", "icon.svg"}:
        for method in routes[path] - {"HEAD"}:
            assert is_signed_out(console.http.request(method, path)), (method, path)


def test_only_an_admin_key_signs_in(console):
    keys = console.memory.keys
    for key in ("", "کلید", keys.create(), keys.create(role="app"), keys.create(role="manage")):
        console.http.cookies.clear()
        assert console.sign_in(key).status_code == 403
        console.http.cookies.set(COOKIE, keys.sign_in(key))
        assert is_signed_out(console.get())
    console.http.cookies.clear()
    assert "Overview" in words(console.sign_in(f" {console.key}\n"))


def test_the_cookie_is_guarded_and_is_no_key(console):
    header = console.sign_in(console.key).history[0].headers["set-cookie"].lower()
    assert all(part in header for part in ("httponly", "samesite=strict", "path=/console/"))
    assert console.key[-48:] not in header
    assert console.gateway.call(console.http.cookies[COOKIE], "GET", "/v1/sessions").status_code == 401
    assert not opens(console, console.key)


def test_a_cookie_and_a_form_work_in_another_worker_until_the_key_is_revoked(console, open_console):
    other = open_console()
    other.http.cookies, other.csrf = console.http.cookies, console.csrf
    assert "ready to search" in words(other.post("documents/add", name="a", text="Some text."))
    console.memory.keys.revoke(console.key)
    assert is_signed_out(other.get()) and is_signed_out(console.get())


def test_a_sign_in_is_new_each_time_and_the_server_ends_it(open_console, store_settings, monkeypatch):
    console, other_worker = open_console(**store_settings), open_console(**store_settings)

    def in_a_new_browser():
        console.http.cookies.clear()
        console.sign_in(console.key)
        return console.http.cookies[COOKIE]

    kept, left = in_a_new_browser(), in_a_new_browser()
    assert kept != left and opens(other_worker, left)
    assert is_signed_out(console.post("logout"))
    assert [opens(other_worker, cookie) for cookie in (kept, left)] == [True, False]
    now = time.time()
    for hours, is_open in ((11.9, True), (12.1, False)):
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda hours=hours: now + hours * 3600)
            assert opens(other_worker, kept) == is_open
    console.memory.erase(everything=True)
    assert not opens(other_worker, kept)


def test_signing_in_returns_to_the_page_asked_for_and_never_leaves_the_console(console):
    console.memory.session("a/b?c").append(user("Here I am"))
    console.http.cookies.clear()
    asked = field(console.get("session", id="a/b?c"), "next")
    assert "Here I am" in words(console.sign_in(console.key, next=asked))
    console.http.follow_redirects = False
    console.csrf = field(console.get("login"), "csrf")
    for elsewhere in ("//other.invalid", "https://other.invalid", "\\\\other.invalid", "\r\nX: y"):
        assert (
            console.post("login", key=console.key, next=elsewhere).headers["location"].startswith("/console/")
        )


def test_no_form_works_without_its_token_or_from_another_origin(console, open_console):
    console.memory.documents.add("faq", "Some text.")
    for path in [*FORMS, "login"]:
        for token in ("", "رمز", console.csrf[::-1]):
            assert "another site" in words(console.post(path, csrf=token, name="faq", key=console.key), 403)
    assert console.post("document", name="faq", csrf=open_console().csrf).status_code == 403
    for site in ("same-site", "cross-site"):
        assert console.post("document", name="faq", headers={"Sec-Fetch-Site": site}).status_code == 403
    assert console.memory.documents.get("faq")
    console.http.cookies.clear()
    assert console.post("login", csrf="", key=console.key).status_code == 403


def test_a_key_sees_and_changes_only_its_own_tenant(open_console):
    ours, theirs = open_console(), open_console("other")
    memory = ours.memory
    memory.session("s").append(user("Private words"))
    memory.documents.add("faq", "Private words")
    entry = memory.cache.store("Private words?", "Private words.", SCOPE)
    assert memory.cache.lookup("Private words?", SCOPE)
    assert all("Private" in ours.read(page) for page in ("", "sessions", "cache", "cache/entries"))
    for page in PAGES:
        assert "Private" not in theirs.read(page, tenant="default")
    assert "Private" not in theirs.read("cache/entries", by="id", value=entry)
    assert "No passages" in words(theirs.post("documents", question="Private words"))
    refused = [
        *(theirs.get(page, id="s", seq=1) for page in ("session", "session/message", "session/media")),
        theirs.get("document", name="faq"),
        theirs.post("session", id="s", question="Anything?"),
        theirs.post("document", name="faq"),
        *(theirs.post("cache", entry=entry, verdict=one) for one in ("right", "wrong")),
        theirs.post("cache/entries", entry=entry),
        theirs.post("cache/entries", value="Private"),
        theirs.post("session/delete", id="s"),
    ]
    assert {response.status_code for response in refused} == {404}
    assert memory.cache.lookup("Private words?", SCOPE) and memory.documents.get("faq")


def test_forms_past_their_limits_are_refused(console):
    assert "larger than 16,384 bytes" in words(console.post("login", key="k" * 20_000), 413)
    assert "larger than 1,048,576 bytes" in words(console.post("playground", question="q" * 2**20), 413)
    assert "Too many fields" in words(console.post("cache", **{f"f{n}": "1" for n in range(30)}), 400)
    assert "state its length" in words(console.http.post("login", content=iter([b"key=k"])), 400)


@pytest.mark.parametrize("path", ["", "login", "session?id=absent", "absent", "console.css"])
def test_every_response_forbids_inline_scripts_framing_and_other_origins(console, path):
    policy = console.get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "script-src 'self';" in policy


def test_an_error_page_keeps_the_navigation(console):
    for response in (console.get("absent"), console.get("session", id="absent"), console.post("users")):
        assert all(text in words(response, 404) for text in ("Playground", "Sign out"))


def test_the_sign_in_page_gives_the_command_for_the_tenant_and_tells_a_stranger_none(console):
    key = console.memory.keys.create(tenant="acme inc")
    assert "--tenant YOUR_TENANT --role admin" in console.read("login")
    console.http.cookies.clear()
    assert "--tenant 'acme inc' --role admin" in words(console.sign_in(key), 403)


def test_a_database_failure_is_reported_without_its_details(console, monkeypatch):
    def fail(*_):
        raise StoreError("no route to db.internal")

    monkeypatch.setattr(console.memory.store.sessions, "recent", fail)
    said = words(console.get("sessions"), 503)
    assert "The database failed" in said and "db.internal" not in said


async def test_it_mounts_at_any_path_and_its_cookie_is_secure_over_https(memory):
    app = Starlette(routes=[Mount("/ops/memory", console_app(memory, model_for=None))])
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="https://app.invalid/ops/memory/", follow_redirects=True
    ) as http:
        form = {"csrf": field(await http.get(""), "csrf"), "key": memory.keys.create(role="admin")}
        response = await http.post("login", data=form)
    assert "Secure" in response.history[0].headers["set-cookie"]
    assert 'href="/ops/memory/sessions"' in response.text
