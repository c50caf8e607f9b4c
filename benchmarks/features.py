"""Approved answers, personal context, facts and the protocols, through each interface, small and large."""

import asyncio
import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

import hafiza
from benchmarks.questions import ANSWER, real_questions
from benchmarks.timing import medians, ms, print_table
from tests.fakes import assistant, user
from tests.gateway.running import PROTOCOLS, Gateway
from tests.upstream import Upstream

SIZES = (100, 1000)
SYSTEM = "You answer for Acme. <personal>Customer: Sara. Plan: gold.</personal>"
INTERFACES = ["Library", "Async", "Chat Completions", "Responses", "Messages", "REST", "MCP"]


def word(number):
    return "".join("bcdfghklmn"[int(digit)] + "a" for digit in f"{number:04}")


def fill(memory, questions):
    """As many approved answers and sessions as questions, with a fact in every tenth session."""
    for number, question in enumerate(questions):
        memory.cache.approve(question, f"{ANSWER}{word(number)}", security="public")
        said = question if number % 10 else f"I always avoid {word(number)} restaurants."
        memory.session(f"old{number}", user="sara").append(user(said), assistant(ANSWER))
    memory.catch_up(hafiza.Caller(user="sara", recall="user"))
    memory.drain()


def works(memory, gateway, run, approved, unseen):
    fresh, known, new = map(str, itertools.count()), itertools.cycle(approved), iter(unseen)
    blocking = memory.sync
    app, admin = blocking.keys.create(role="app", security="public"), blocking.keys.create(role="admin")
    own = blocking.keys.create(user="sara")

    def turn(question, *, system=None, who=None):
        def asked():
            id = next(fresh)
            return id, who or id, question()

        def chat(of):
            id, name, text = asked()
            return of.session(id, user=name, security="public").chat(text, system=system)

        def relayed(protocol):
            id, name, text = asked()
            field = {"responses": "instructions", "messages": "system"}.get(protocol)
            opening = [{"role": "system", "content": system}] if system and not field else []
            gateway.ask(
                protocol,
                [*opening, user(text)],
                key=app,
                session=id,
                headers={"X-Hafiza-User": name},
                **({field: system} if system and field else {}),
            ).raise_for_status()

        relays = {name: partial(relayed, one) for name, one in zip(INTERFACES[2:], PROTOCOLS, strict=False)}
        return {"Library": partial(chat, blocking), "Async": lambda: run(chat(memory)), **relays}

    def rest(*call, **query):
        return lambda: gateway.call(admin, *call, **query).raise_for_status()

    def mcp(tool, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        headers = gateway.headers(own) | {"Accept": "application/json, text/event-stream"}
        body = call | {"params": {"name": tool, "arguments": arguments}}
        assert (
            '"isError":true'
            not in gateway.http.post("/mcp", json=body, headers=headers).raise_for_status().text
        )

    def forget():
        fact = blocking.facts.add(f"I collect {word(int(next(fresh)))} stamps.", user="sara")
        blocking.facts.forget(fact.id, user="sara")

    sara = hafiza.Caller(user="sara", recall="user")
    return {
        "A turn with an approved answer": turn(partial(next, known)),
        "A miss with `<personal>` context": turn(partial(next, new), system=SYSTEM),
        "A turn of a user with all those sessions": turn(partial(next, new), who="sara"),
        "Recall over those sessions": {
            "Library": lambda: blocking.recall(next(known), sara),
            "Async": lambda: run(memory.recall(next(known), sara)),
            "MCP": lambda: mcp("recall", query=next(known)),
        },
        "Listing the facts": {
            "Library": partial(blocking.facts.list, user="sara"),
            "Async": lambda: run(memory.facts.list(user="sara")),
            "REST": rest("GET", "/v1/facts", user="sara"),
            "MCP": partial(mcp, "profile"),
        },
        "Stats with money saved": {"Library": blocking.cache.stats, "REST": rest("GET", "/v1/cache/stats")},
        "A page of decisions": {
            "Library": blocking.cache.decisions,
            "REST": rest("GET", "/v1/cache/decisions"),
        },
        "A page of approved answers": {
            "Library": blocking.cache.approved,
            "REST": rest("GET", "/v1/cache/approved"),
        },
        "Adding a fact and forgetting it": {"Library": forget},
    }


def measure(folder, questions, size):
    prices = {"mock": {"input": 1, "output": 2}}
    with Upstream(lambda body: ANSWER) as upstream, asyncio.Runner() as runner:
        memory = hafiza.AsyncMemory(
            Path(folder, f"{size}.db"), model="mock", base_url=upstream.url, recall="user", prices=prices
        )
        fill(memory.sync, questions[:size])
        gateway, times = Gateway(memory.sync, upstream.url), {}
        for name, calls in works(
            memory, gateway, runner.run, questions[:size], questions[max(SIZES) :]
        ).items():
            times[name] = medians(calls, calls=2, rounds=5, between=memory.sync.drain)
        gateway.stop()
        memory.sync.close()
    return times


def main(data):
    questions = real_questions(data, max(SIZES) + 300)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(folder, questions, size) for size in SIZES)
    rows = [
        [
            work,
            *(f"{ms(times[name])} / {ms(large[work][name])}" if name in times else "" for name in INTERFACES),
        ]
        for work, times in small.items()
    ]
    print_table([f"With {SIZES[0]:,} / {SIZES[1]:,} of each", *INTERFACES], rows)


if __name__ == "__main__":
    main(sys.argv[1])
