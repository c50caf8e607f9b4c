"""A gateway on a loopback port, in a thread of the test's process."""

import asyncio
import json
import socket
import threading
import time

import httpx
import uvicorn

from hafiza.gateway import create_app
from tests.fakes import user

UPSTREAM_KEY = "sk-upstream/0123456789abcdef"
PROTOCOLS = ["chat/completions", "responses", "messages"]


class _Server(uvicorn.Server):
    """Stops at once: uvicorn's own polling would add a fifth of a second to every test."""

    async def main_loop(self):
        loop, ending = asyncio.get_running_loop(), asyncio.Event()
        self.end = lambda: loop.call_soon_threadsafe(ending.set)
        await ending.wait()

    async def shutdown(self, sockets=None):
        self.servers[0].close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(*self.server_state.tasks)
        await self.lifespan.shutdown()


class Gateway:
    def __init__(self, memory, upstream):
        self.memory = memory
        self.key = memory.keys.create()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        app = create_app(memory, upstream=upstream, api_key=UPSTREAM_KEY)
        self._server = _Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        self.http = httpx.Client(base_url=self.url, timeout=60, verify=False, trust_env=False)
        until(lambda: hasattr(self._server, "end"))

    def stop(self):
        self.http.close()
        self._server.end()
        self._thread.join()

    def headers(self, key=None, session=None):
        return {"Authorization": f"Bearer {key or self.key}"} | (
            {"X-Hafiza-Session": session} if session else {}
        )

    def request(self, messages, *, key=None, session=None, headers=None, **fields):
        body = {"model": "mock", "messages": [user(messages)] if isinstance(messages, str) else messages}
        return self.http.build_request(
            "POST",
            "/v1/chat/completions",
            content=json.dumps(body | fields),
            headers=self.headers(key, session) | (headers or {}),
        )

    def chat(self, messages, **options):
        return self.http.send(self.request(messages, **options))

    def ask(self, protocol, messages, *, key=None, session=None, headers=None, **fields):
        """The same question, or plain messages, in any of the `PROTOCOLS`."""
        messages = [user(messages)] if isinstance(messages, str) else messages
        body = {"input" if protocol == "responses" else "messages": messages}
        body |= {"max_tokens": 100} if protocol == "messages" else {}
        return self.http.post(
            f"/v1/{protocol}",
            content=json.dumps({"model": "mock", **body, **fields}),
            headers=self.headers(key, session) | (headers or {}),
        )

    def open_stream(self, messages, **options):
        return self.http.send(self.request(messages, stream=True, **options), stream=True)

    def call(self, key, method, path, body=None, **query):
        content = None if body is None else json.dumps(body)
        return self.http.request(method, path, content=content, params=query, headers=self.headers(key))

    def log(self, session="s", **owner):
        return [message.get("content") for message in self.memory.session(session, **owner).messages()]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.003)


def outcome(response):
    assert response.status_code == 200, response.text
    return response.headers["x-hafiza-cache"]


def events(response):
    data = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]
    return [one if one == "[DONE]" else json.loads(one) for one in data]


def text(response):
    assert response.status_code == 200, response.text
    if "event-stream" not in response.headers["content-type"]:
        return response.json()["choices"][0]["message"]["content"]
    *chunks, last = events(response)
    assert last == "[DONE]", last
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])
