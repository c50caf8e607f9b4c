"""How long the console's pages take, for a usual tenant and for one ten times its size."""

import random
import re
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx

import hafiza
from benchmarks.timing import medians, ms, print_table
from hafiza.stores.protocols.cache import Activity
from tests import fakes
from tests.gateway.running import Gateway
from tests.upstream import Upstream

PAGES = {
    "Overview, 24 hours": "",
    "Overview, 30 days": "?period=month",
    "Users, searched": "users?q=user+7",
    "Sessions": "sessions",
    "Sessions, searched in vain": "sessions?q=nowhere",
    "A long session": "session?id=long",
    "Hits and near-misses": "cache",
    "Hits and near-misses, searched": "cache?q=رحلة+7",
    "Stored answers": "cache/entries",
    "Stored answers, searched": "cache/entries?value=رحلة+7",
    "Documents": "documents",
    "A long document": "document?name=long",
    "Playground": "playground",
}
QUESTIONS = ["How much is ride {}?", "كم سعر رحلة {}؟", "هزینه سفر {} چقدر است؟"]
ANSWER = "It costs two euros, paid in the app. تكلفة الرحلة يوروان. هزینهٔ سفر دو یورو است. " * 4


def fill(memory, scale):
    """At scale 1: 200 sessions and answers, 500 hits, 30 documents, and three days of counters."""
    scope, chance, now = hafiza.Scope(tenant="default", model="m"), random.Random(0), time.time()
    questions = [QUESTIONS[number % 3].format(number) for number in range(200 * scale)]
    for number, question in enumerate(questions):
        memory.session(f"s{number}", user=f"user {number}").append(
            fakes.user(question), fakes.assistant(ANSWER)
        )
        memory.cache.store(question, ANSWER, scope, cache="exact")
    memory.session("long").append(*[fakes.user(questions[1]), fakes.assistant(ANSWER)] * 500 * scale)
    for number in range(500 * scale):
        memory.cache.lookup(chance.choice(questions), scope)
        if number % 100 == 99:
            memory.drain()
    for number in range(30 * scale):
        memory.documents.add(f"document {number}", ANSWER)
    memory.documents.add("long", f"{ANSWER}\n\n" * 100 * scale)
    for hour in range(72 * scale):
        activity = Activity()
        activity.counters.update(requests=1000, exact=200, semantic=chance.randrange(500), tokens=90_000)
        activity.counters.update(f"near:{rule}" for rule in ("words", "number", "negation", "order"))
        activity.counters.update(
            f"time:{part}:{bucket}" for part in ("embedding", "database", "total") for bucket in range(30, 55)
        )
        with patch("time.time", lambda at=now - hour * 3600: at):
            memory.store.cache.record("default", activity)


def timed(folder, scale, upstream):
    with hafiza.Memory(Path(folder, f"{scale}.db"), embedder=fakes.embed, embedder_id="fake") as memory:
        fill(memory, scale)
        gateway = Gateway(memory, upstream.url)
        with httpx.Client(base_url=f"{gateway.url}/console/", trust_env=False) as http:
            csrf = re.search('name="csrf" value="(.*?)"', http.get("login").text)[1]
            http.post("login", data={"csrf": csrf, "key": memory.keys.create(role="admin")})

            def view(path):
                http.get(path).raise_for_status()

            times = medians({name: partial(view, path) for name, path in PAGES.items()}, calls=5, rounds=4)
        gateway.stop()
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        usual, large = (timed(folder, scale, upstream) for scale in (1, 10))
    print_table(["Page", "Usual", "Ten times"], [[name, ms(usual[name]), ms(large[name])] for name in PAGES])
