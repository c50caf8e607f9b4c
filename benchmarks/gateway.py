"""The gateway beside LiteLLM's proxy: one worker each, one mock upstream, taking turns."""

import asyncio
import itertools
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import uvloop

import hafiza
from benchmarks.timing import ms, print_table

ROOT = Path(__file__).parents[1]
ROUNDS, CALLS, CONNECTIONS, SECONDS = 6, 50, 16, 1.0
PEER_KEY = "sk-benchmark-0123456789abcdef0123456789"
OFFLINE = {
    f"LITELLM_LOCAL_{name}": "True"
    for name in (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    )
} | {"LITELLM_TELEMETRY_DISABLED": "true", "LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
REPEATED = "How do I reset my password?"
ANSWER = "Open the settings, choose the account, and follow the steps that are shown there. " * 4
PROTOCOLS = {"chat/completions": "Chat Completions", "responses": "Responses", "messages": "Messages"}
CHAT = "chat/completions"


def mock_reply(head, number):
    """A mark shows whether the answer is fresh. It has no digits, as changing figures end the reuse."""
    text = ANSWER + f"({number:b})".translate(str.maketrans("01", ".,"))
    if b" /v1/responses" in head:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"id": f"msg_{number}", "type": "message", "role": "assistant", "status": "completed"}
        return (
            {
                "id": f"resp_{number}",
                "object": "response",
                "created_at": 1,
                "model": "mock",
                "status": "completed",
            }
            | {"output": [item | {"content": [part]}]}
            | {"usage": {"input_tokens": 20, "output_tokens": 70, "total_tokens": 90}}
        )
    if b" /v1/messages" in head:
        return (
            {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock"}
            | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "stop_sequence": None}
            | {"usage": {"input_tokens": 20, "output_tokens": 70}}
        )
    return (
        {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1, "model": "mock"}
        | {
            "choices": [
                {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
            ]
        }
        | {"usage": {"prompt_tokens": 20, "completion_tokens": 70, "total_tokens": 90}}
    )


def request_body(protocol, question):
    if protocol == "responses":
        return {"model": "mock", "input": question}
    messages = [{"role": "user", "content": question}]
    if protocol == "messages":
        return {"model": "mock-anthropic", "max_tokens": 500, "messages": messages}
    return {"model": "mock", "messages": messages}


async def read_message(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    length = re.search(rb"content-length: (\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


async def mock_upstream(port):
    numbers = itertools.count()

    async def answer(reader, writer):
        while True:
            try:
                asked, _ = await read_message(reader)
            except (asyncio.IncompleteReadError, ConnectionError):
                return
            body = json.dumps(mock_reply(asked, next(numbers)))
            head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())

    await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()


class Target:
    """A bare HTTP client, so that the load takes little of the machine from the server."""

    def __init__(self, port, key):
        self.port, self.key, self.seen = port, key, set()

    async def connect(self):
        deadline = time.monotonic() + 180
        while True:
            try:
                return await asyncio.open_connection("127.0.0.1", self.port)
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)

    async def ask(self, connection, question, protocol=CHAT):
        """Whether the cache answered, which shows in an answer that has come before."""
        body = json.dumps(request_body(protocol, question))
        connection[1].write(
            f"POST /v1/{protocol} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.key}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head, answer = await read_message(connection[0])
        assert head.startswith(b"http/1.1 200") and ANSWER.encode() in answer, (head, answer)
        mark = re.search(rb"there\. \(([.,]+)\)", answer)[1]
        repeated = mark in self.seen
        self.seen.add(mark)
        return repeated

    async def latencies(self, questions, *, hits, protocol=CHAT):
        """Milliseconds of the requests that were hits, or of those that were not."""
        connection, samples = await self.connect(), []
        for question in questions:
            start = time.perf_counter()
            if await self.ask(connection, question, protocol) == hits:
                samples.append((time.perf_counter() - start) * 1000)
        connection[1].close()
        assert len(samples) > len(questions) / 2, (self.key[:3], protocol, hits)
        return samples

    async def hits_a_second(self, question, protocol):
        async def load(connection):
            count = 0
            while time.perf_counter() < start + SECONDS:
                # Now and then Hafiza checks an answer against a fresh one, which is no hit.
                count += await self.ask(connection, question, protocol)
            connection[1].close()
            return count

        connections = [await self.connect() for _ in range(CONNECTIONS)]
        start = time.perf_counter()
        return sum(await asyncio.gather(*map(load, connections))) / (time.perf_counter() - start)


def distinct_questions(folder):
    if folder:
        lines = Path(folder, "traffic-banking-en.jsonl").read_text("utf-8").splitlines()
        asked = (json.loads(line)["question"].strip() for line in lines)
        return list(dict.fromkeys(asked))
    verbs = ["cancel", "renew", "freeze", "replace", "share", "verify", "rename", "export", "move", "insure"]
    things = ["card", "loan", "account", "statement", "transfer", "deposit", "mortgage", "pension", "cheque"]
    places = [
        "abroad",
        "online",
        "by phone",
        "at a branch",
        "in the app",
        "by post",
        "for my son",
        "for free",
    ]
    questions = [f"How can I {a} a {b} {c}?" for a, b, c in itertools.product(verbs, things, places)]
    random.Random(0).shuffle(questions)
    return questions


def start_servers(stack, folder):
    """The upstream, then for each product a server with its cache and one without."""

    def start(*command):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("HAFIZA_", "OPENAI_"))
        }
        server = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            cwd=folder,
            env=environment | OFFLINE | {"PYTHONPATH": str(ROOT), "OPENAI_API_KEY": "unused"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        stack.enter_context(server)
        stack.callback(server.terminate)
        return port

    direct = Target(start(sys.executable, "-m", "benchmarks.gateway"), "unused")
    upstream, ours, theirs = f"http://127.0.0.1:{direct.port}/v1", [], []
    with hafiza.Memory(folder / "hafiza.db") as memory:
        key = memory.keys.create()
    for caches in (True, False):
        flags = ["--upstream", upstream, "--cache", "semantic" if caches else "off"]
        ours.append(Target(start(sys.executable, "-m", "hafiza", "serve", *flags), key))
        config = folder / f"litellm-{caches}.yaml"
        model = {"model": "openai/mock", "api_base": upstream, "api_key": "unused"}
        anthropic = {"model": "anthropic/mock", "api_base": upstream.removesuffix("/v1"), "api_key": "unused"}
        settings = {
            "model_list": [
                {"model_name": "mock", "litellm_params": model},
                {"model_name": "mock-anthropic", "litellm_params": anthropic},
            ],
            "litellm_settings": {"cache": True, "cache_params": {"type": "local"}} if caches else {},
            "general_settings": {"master_key": PEER_KEY},
        }
        config.write_text(json.dumps(settings))
        port = start(ROOT / ".peers-litellm/bin/litellm", "--config", config, "--host", "127.0.0.1")
        theirs.append(Target(port, PEER_KEY))
    return direct, ours, theirs


async def measure(direct, ours, theirs, questions):
    for target in (direct, *ours, *theirs):
        await target.latencies(questions[-20:], hits=False)
    # Hafiza's protocols share one cache, so each has a question of its own.
    repeated = {protocol: f"{REPEATED} ({name})" for protocol, name in PROTOCOLS.items()}
    for target, protocol in itertools.product((ours[0], theirs[0]), PROTOCOLS):
        await target.latencies([repeated[protocol]], hits=False, protocol=protocol)
    samples = {}
    for round_ in range(ROUNDS):
        fresh = questions[round_ * CALLS : (round_ + 1) * CALLS]
        samples.setdefault("direct", []).extend(await direct.latencies(fresh, hits=False))
        for name, (caching, passing) in (("ours", ours), ("theirs", theirs)):
            found = {
                "pass": await passing.latencies(fresh, hits=False),
                "miss": await caching.latencies(fresh, hits=False),
            }
            for protocol, question in repeated.items():
                found["hit", protocol] = await caching.latencies(
                    [question] * CALLS, hits=True, protocol=protocol
                )
                found["rate", protocol] = [await caching.hits_a_second(question, protocol)]
            for kind, values in found.items():
                samples.setdefault((name, kind), []).extend(values)
            await asyncio.sleep(1)  # so that one's background work is not charged to the other
    return {name: statistics.median(values) for name, values in samples.items()}


def main(data=None):
    with tempfile.TemporaryDirectory() as folder:
        with ExitStack() as stack:
            medians = uvloop.run(measure(*start_servers(stack, Path(folder)), distinct_questions(data)))
        with hafiza.Memory(Path(folder, "hafiza.db")) as memory:
            stats = memory.cache.stats()
    assert stats.stored > 0.9 * sum(stats.misses.values()), stats
    assert stats.semantic_candidates and "error" not in stats.misses, stats
    rows = []
    for protocol, name in PROTOCOLS.items():
        ours, theirs = (medians[whose, ("rate", protocol)] for whose in ("ours", "theirs"))
        label = f"{name}: exact hits a second, {CONNECTIONS} connections"
        rows.append([label, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x"])
    for kind, label, base in (
        *((("hit", protocol), f"{name}: exact hit, latency", 0) for protocol, name in PROTOCOLS.items()),
        ("pass", "Pass-through, added latency", medians["direct"]),
        ("miss", "Miss that is stored, added latency", medians["direct"]),
    ):
        ours, theirs = medians["ours", kind] - base, medians["theirs", kind] - base
        rows.append([label, ms(ours), ms(theirs), f"{theirs / ours:.1f}x"])
    print_table(["Gateway", "Hafiza", "LiteLLM", "Faster by"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--port"]:
        uvloop.run(mock_upstream(int(sys.argv[2])))
    else:
        main(*sys.argv[1:])
