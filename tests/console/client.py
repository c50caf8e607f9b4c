"""A signed-in client of the console, without a browser."""

import html
import re

import httpx

from hafiza import Scope

CACHE_PAGES = ["cache", *(f"cache/{name}" for name in ("entries", "approved", "approve", "groups", "shadow"))]
PAGES = ["", "users", "sessions", *CACHE_PAGES, "documents", "documents/add", "playground"]
SCOPE = Scope(tenant="default", model="mock")


class Console:
    def __init__(self, gateway):
        self.gateway, self.memory = gateway, gateway.memory
        self.http = httpx.Client(
            base_url=f"{gateway.url}/console/",
            timeout=60,
            verify=False,
            trust_env=False,
            follow_redirects=True,
        )

    def sign_in(self, key, **fields):
        self.csrf = field(self.get("login"), "csrf")
        response = self.post("login", key=key, **fields)
        self.csrf = field(response, "csrf")
        return response

    def get(self, path="", /, **query):
        return self.http.get(path, params=query or None)

    def post(self, path, /, files=None, headers=None, **fields):
        return self.http.post(path, data={"csrf": self.csrf} | fields, files=files, headers=headers)

    def read(self, path="", /, **query):
        return words(self.get(path, **query))


def field(response, name):
    return html.unescape(re.search(rf'name="{name}"(?: dir="auto")? value="([^"]*)"', response.text)[1])


def link(response, rel):
    found = re.search(rf'rel="{rel}" href="/console/([^"]*)"', response.text)
    return found and html.unescape(found[1])


def words(response, status=200):
    """What a page says."""
    text = re.sub(r"<[^>]*>", " ", re.sub("</?bd[io][^>]*>", "", response.text))
    text = " ".join(html.unescape(text).split())
    assert response.status_code == status, text
    return text
