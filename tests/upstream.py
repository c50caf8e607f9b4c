"""A server for OpenAI's and Anthropic's protocols on the loopback interface, for tests.

    with Upstream() as upstream:            # base URL: upstream.url
        upstream.script("Hello", Reply(status=429, headers={"Retry-After": "0"}), Reply("cut", break_after=1))
        ...
        upstream.chats[-1]["messages"]      # bodies of chat requests; upstream.requests has all, with headers

Scripted replies are used in order, by chat and embedding requests alike. After them a chat is answered by
`upstream.answer(body)`, which gives text or a `Reply`; by default "Answer <n> to: <the last message>".
"""

import hashlib
import json
import re
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.protocols import providers

DIMENSION = 64


@dataclass
class Reply:
    text: str | None = None
    tool_calls: list | None = None  # See tool_call().
    finish_reason: str | None = None  # By default "stop", or "tool_calls".
    fields: dict = field(default_factory=dict)  # More of the message, such as {"refusal": "No."}.
    thinking: str | None = None  # In the Responses and Messages protocols.
    status: int = 200  # From 400 up, `text` is the error's message.
    headers: dict = field(default_factory=dict)
    body: bytes | None = None  # Sent as it is, in place of all the above but status and headers.
    delay: float = 0  # Seconds before the response.
    chunk_delay: float = 0  # Seconds between the pieces of a stream.
    gate: threading.Event | None = None  # Held until this is set: a stream, after its first piece of text.
    break_after: int | None = None  # Drop the connection after this many pieces; unstreamed, half way.
    end_after: int | None = None  # End a stream cleanly after this many pieces, with no finish reason.
    error_after: int | None = None  # Send an error event after this many pieces.


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # Names in lower case.
    body: dict | None
    port: int  # The client's: equal for requests on one connection.


def tool_call(name, arguments=None, id="call_1"):
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments or {})},
    }


def embedding(text):
    """A bag of hashed words, so that texts which share words are near each other."""
    vector = [0.01] * DIMENSION
    for word in re.findall(r"\w+", text.lower()):
        digest = hashlib.sha256(word.encode()).digest()
        for byte in digest[:3]:
            vector[byte % DIMENSION] += 1 if byte & 128 else -1
    return vector


class Upstream:
    def __init__(self, answer=None, port=0):
        self.answer = answer or self._numbered
        self.requests = []
        self.abandoned = threading.Event()  # Set when a client hangs up in the middle of a response.
        self._script = deque()
        self._closing = threading.Event()
        self._connections = set()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.upstream = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def script(self, *replies):
        self._script.extend(replies)

    @property
    def chats(self):
        return [request.body for request in self.requests if "/chat/completions" in request.path]

    @property
    def prompts(self):
        """The bodies of chat requests in any protocol."""
        routes = ("/chat/completions", *providers.ROUTES)
        return [request.body for request in self.requests if request.path.partition("?")[0].endswith(routes)]

    def _numbered(self, body):
        said = body.get("messages") or body["input"]
        last = said if isinstance(said, str) else said[-1].get("content", said[-1].get("output"))
        return f"Answer {len(self.prompts)} to: {str(last)[-200:]}"

    def _next(self, otherwise):
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = otherwise()
        return Reply(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.upstream = self.server.upstream
        self.upstream._connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.upstream._connections.discard(self.connection)

    def do_GET(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(data) if data and "json" in self.headers.get("Content-Type", "") else None
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.upstream.requests.append(Request(self.command, self.path, headers, body, self.client_address[1]))
        try:
            self._route(self.path.partition("?")[0], body)
        except ConnectionError:
            self.upstream.abandoned.set()
            raise

    do_POST = do_DELETE = do_GET

    def _route(self, path, body):
        if path.endswith("/models"):
            model = {"id": "mock", "object": "model", "created": 0, "owned_by": "tests"}
            return self._send(Reply(), {"object": "list", "data": [model]})
        if path.endswith("/count_tokens"):
            return self._send(Reply(), {"input_tokens": len(json.dumps(body["messages"])) // 4})
        if provider := providers.ROUTES.get(path[path.rfind("/") :]):
            return self._answer_as(provider, body)
        chat = path.endswith("/chat/completions")
        if body is None or not (chat or path.endswith("/embeddings")):
            return self._send(Reply(status=404), _error("no such route"))
        reply = self.upstream._next(lambda: self.upstream.answer(body) if chat else Reply())
        self.upstream._closing.wait(reply.delay)
        if reply.status >= 400 or reply.body is not None:
            return self._send(reply, _error(reply.text or "scripted failure"))
        if not chat:
            return self._send(reply, _embeddings(body))
        whole = _completion(reply, body, len(self.upstream.requests))
        return self._stream(reply, whole, body) if body.get("stream") else self._send(reply, whole)

    def _answer_as(self, provider, body):
        if fault := provider.fault(body, self.headers):
            return self._send(Reply(status=400), provider.error(fault))
        reply = self.upstream._next(lambda: self.upstream.answer(body))
        self.upstream._closing.wait(reply.delay)
        if reply.status >= 400 or reply.body is not None:
            return self._send(reply, provider.error(reply.text or "scripted failure"))
        whole = provider.whole(reply, body, len(self.upstream.requests))
        if not body.get("stream"):
            return self._send(reply, whole)
        self._start(reply, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for sent, event in enumerate(provider.events(whole)):
            if sent == reply.end_after:
                break
            event = provider.error("scripted failure in the stream") if sent == reply.error_after else event
            self._event(json.dumps(event), f"event: {event.get('type', 'error')}\n")
        return self.wfile.write(b"0\r\n\r\n")

    def _hold(self, reply):
        while reply.gate and not reply.gate.wait(0.02) and not self.upstream._closing.is_set():
            pass

    def _start(self, reply, headers):
        self.send_response(reply.status)
        for name, value in {**headers, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, reply, payload):
        data = json.dumps(payload).encode() if reply.body is None else reply.body
        self._hold(reply)
        self._start(reply, {"Content-Type": "application/json", "Content-Length": len(data)})
        if reply.break_after is not None:
            data, self.close_connection = data[: len(data) // 2], True
        self.wfile.write(data)

    def _stream(self, reply, whole, body):
        head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}

        def send(delta, finish_reason=None):
            for choice in whole["choices"]:
                part = {"index": choice["index"], "delta": delta, "finish_reason": finish_reason}
                self._event(json.dumps({**head, "choices": [part]}))

        self._start(reply, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        send({"role": "assistant", "content": None if reply.text is None else ""})
        for sent, delta in enumerate([*_deltas(reply), None]):
            if sent == 1:
                self._hold(reply)
            if sent == reply.break_after:
                self.close_connection = True
                return
            if sent == reply.error_after:
                self._event(json.dumps(_error("scripted failure in the stream")))
            if sent in (reply.error_after, reply.end_after):
                break
            if delta is not None:
                send(delta)
                self.upstream._closing.wait(reply.chunk_delay)
        else:
            send({}, whole["choices"][0]["finish_reason"])
            if (body.get("stream_options") or {}).get("include_usage"):
                self._event(json.dumps({**head, "choices": [], "usage": whole["usage"]}))
            self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, data, name=""):
        event = f"{name}data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))


def _error(message):
    return {"error": {"message": message, "type": "mock_error", "param": None, "code": None}}


def _embeddings(body):
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data = [{"object": "embedding", "index": i, "embedding": embedding(text)} for i, text in enumerate(texts)]
    usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
    return {"object": "list", "model": body.get("model"), "data": data, "usage": usage}


def _completion(reply, body, number):
    message = {"role": "assistant", "content": reply.text, "refusal": None, **reply.fields}
    if reply.tool_calls:
        message["tool_calls"] = reply.tool_calls
    reason = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
    choice = {"message": message, "finish_reason": reason, "logprobs": None}
    asked = sum(len(str(sent.get("content")).split()) for sent in body["messages"])
    answered = len((reply.text or "").split())
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1700000000,
        "model": body.get("model"),
        "choices": [{"index": index, **choice} for index in range(body.get("n") or 1)],
        "usage": {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered},
    }


def _deltas(reply):
    for name, value in {**reply.fields, "content": reply.text or ""}.items():
        pieces = re.findall(r"\s*\S+|\s+", value) if isinstance(value, str) else [value]
        yield from ({name: piece} for piece in pieces)
    for index, call in enumerate(reply.tool_calls or ()):
        arguments = call["function"]["arguments"]
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for start in range(0, len(arguments), 5):
            yield {"tool_calls": [{"index": index, "function": {"arguments": arguments[start : start + 5]}}]}
