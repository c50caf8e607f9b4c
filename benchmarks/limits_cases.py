"""What `benchmarks.limits` tries. A case makes its input, and returns the work that is measured."""

import io
import json
import os
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np

import hafiza
from hafiza.cli.app import run
from hafiza.core import limits
from hafiza.documents.files import LARGEST_FILE
from hafiza.transfer.text_files import MAX_VALUE_CHARACTERS
from tests.fakes import assistant, calls, result, user
from tests.gateway.running import Gateway
from tests.upstream import Upstream

SCOPE = hafiza.Scope(tenant="default", model="m")
# What is repeated to make each text.
TEXTS = {
    "prose": "The fee is 5 euros. رسوم التحويل خمسة. ",
    "one word": "a",
    "combining marks": "\u0651\u064e\u0301\u0316",
    "spaces": " ",
    "digits": "1",
    "short lines": "# a\n",
    "ligatures": "\ufdfa",
    "brackets": "<[(",
}


def text(kind, size):
    return f"Why{TEXTS[kind] * (size // len(json.dumps(TEXTS[kind], ensure_ascii=False).encode()[1:-1]))}x"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def opened(**settings):
    """The real embedder's time is linear by construction, and would hide all else."""
    defaults = {"embedder": lambda texts: np.ones((len(texts), 8)), "model": lambda messages: "Noted."}
    return hafiza.Memory("hafiza.db", **defaults | settings)


def library(work, *values, **settings):
    return partial(work, opened(**settings), *values)


def command(*arguments, **files):
    """Each keyword names a file, with `_` for its dot."""
    for name, content in files.items():
        Path(name.replace("_", ".")).write_text(content)

    def work():
        with redirect_stderr(io.StringIO()) as errors, redirect_stdout(io.StringIO()):
            if run(arguments):
                raise hafiza.HafizaError(errors.getvalue().strip().partition("\n")[0])

    return work


def request(body, path="/v1/chat/completions", session=None, times=1):
    memory = opened()
    gateway = Gateway(memory, Upstream(lambda body: "Noted.").__enter__().url)
    headers = gateway.headers(memory.keys.create(role="manage"), session)
    content = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)

    def work():
        for _ in range(times):
            response = gateway.http.post(path, content=content, headers=headers, timeout=None)
            assert response.status_code < 500, response.text
            if response.is_error:
                raise hafiza.HafizaError(f"{response.status_code}: {response.json()['error']['message']}")

    return work


def chat(*messages, session=None, times=1, **fields):
    return request({"model": "m", "messages": messages, **fields}, session=session, times=times)


def append(memory, *messages):
    memory.session("s").append(*messages)


def converse(memory, messages):
    """Log them, and then summarise, recall and answer from them."""
    session = memory.session("s")
    session.append(*messages, user("Thanks."), assistant("Welcome."))
    session.chat("What is the fee?")
    session.recall("What is the fee?")
    memory.drain()


def ask(memory, words):
    """As a question and an answer of the cache, as a search, and as a turn, which its budget refuses."""
    memory.cache.store("Why?", words, SCOPE)
    memory.cache.lookup("Why not?", SCOPE)
    memory.cache.store(words, "Because.", SCOPE)
    memory.cache.lookup(f"{words}?", SCOPE)
    memory.documents.add("faq", "The fee is 5 euros.")
    memory.documents.search(words)
    with suppress(hafiza.OverBudget):
        memory.session("s").chat(words)
    memory.drain()


def add_document(memory, words):
    memory.documents.add("large", words)
    memory.documents.search("What is the fee?")


def tiny_messages(size):
    return [(user, assistant)[number % 2]("a") for number in range(size // 33 | 1)]


def tool_calls(size):
    ids = [f"c{number}" for number in range(size // 150)]
    return [user("Find them."), calls(*ids), *map(result, ids)]


def tool_loop(size):
    steps = [(calls(f"c{number}"), result(f"c{number}")) for number in range(size // 200)]
    return [user("Find them."), *(message for step in steps for message in step)]


def parts(size):
    return [user([{"type": "text", "text": "a"}] * (size // 32))]


def lines(messages):
    return "\n".join(json.dumps({"session": "s", **message}) for message in messages)


def sparse_file():
    Path("large.txt").touch()
    os.truncate("large.txt", LARGEST_FILE + 1)
    return command("docs", "add", "large.txt")


_LONG_NAME = "n" * (limits.MAX_NAME_CHARACTERS + 1)
_MESSAGE, _BRACKETS = limits.MAX_MESSAGE_BYTES, 1_000_000
_LOGS = {"tiny messages": tiny_messages, "tool calls": tool_calls, "a tool loop": tool_loop, "parts": parts}

PAST = {
    "library: name": lambda: library(lambda memory: memory.session(_LONG_NAME)),
    "library: message": lambda: library(append, user("a" * _MESSAGE)),
    "library: nesting": lambda: library(append, user("a", extra=nested(100_000))),
    "library: nesting in a context": lambda: library(
        lambda memory, deep: memory.cache.lookup("Why?", SCOPE, context=deep), nested(100_000)
    ),
    "library: sources": lambda: library(
        lambda memory: memory.cache.store("Why?", "So.", SCOPE, sources=map(str, range(10**12)))
    ),
    "library: document": lambda: library(add_document, "a" * (limits.MAX_DOCUMENT_CHARACTERS + 1)),
    "library: budget": lambda: library(
        lambda memory, words: memory.session("s").chat(words), text("one word", 30_000_000)
    ),
    "CLI: name": lambda: command("keys", "create", "--tenant", _LONG_NAME),
    "CLI: file": sparse_file,
    "CLI: imported message": lambda: command("import", "a.jsonl", a_jsonl=lines([user("a" * _MESSAGE)])),
    "CLI: imported value": lambda: command("import", "a.json", a_json='["' + "a" * 2 * MAX_VALUE_CHARACTERS),
    "CLI: imported nesting": lambda: command("import", "a.json", a_json="[" * _BRACKETS + "]" * _BRACKETS),
    "CLI: nesting in a setting": lambda: command(
        "sessions", "list", hafiza_toml=f"parameters = {'[' * _BRACKETS}{']' * _BRACKETS}"
    ),
    "gateway: name": lambda: chat(user("a"), session=_LONG_NAME),
    "gateway: body": lambda: chat(user("a" * _MESSAGE)),
    "gateway: nesting": lambda: request("[" * _BRACKETS + "]" * _BRACKETS),
    "gateway: nesting in REST": lambda: request(
        f'{{"messages": {"[" * _BRACKETS}{"]" * _BRACKETS}}}', "/v1/sessions/s/messages"
    ),
    "gateway: budget": lambda: chat(user(text("one word", 30_000_000)), session="s"),
}

UNDER = {
    **{
        f"library: {place} of {kind}": lambda size, kind=kind, make=make: make(text(kind, size))
        for place, make in {
            "message": lambda words: library(converse, [user(words)]),
            "question": lambda words: library(ask, words, embedder=None),
            "document": lambda words: library(add_document, words),
        }.items()
        for kind in TEXTS
    },
    **{
        f"{place} of {kind}": lambda size, log=log, make=make: make(log(size))
        for place, make in {
            "library: log": lambda log: library(converse, log),
            "CLI: import": lambda log: command("import", "a.jsonl", a_jsonl=lines(log)),
            "gateway: request": lambda log: chat(*log),
            "gateway: session": lambda log: chat(*log, session="s", times=2),
        }.items()
        for kind, log in _LOGS.items()
    },
    "CLI: HTML of open tags": lambda size: command(
        "docs", "add", "a.html", a_html="<div>" * (size // 5) + "a"
    ),
    "CLI: HTML of brackets": lambda size: command("docs", "add", "a.html", a_html="a" + "<a " * (size // 3)),
    "gateway: bad fields in REST": lambda size: request(
        {"messages": [1] * (size // 3)}, "/v1/sessions/s/messages"
    ),
}


def warm_up():
    """Load once what every trial would."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), opened(embedder=None) as memory:
        ask(memory, "What is the fee? ما هي الرسوم؟")
        converse(memory, [])
        command("import", "a.jsonl", a_jsonl=lines([user("a")]))()
