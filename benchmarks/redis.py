"""Redis as the store beside the Agents SDK's RedisSession, and SQL with and without the hot tier."""

import asyncio
import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path

from agents.extensions.memory import RedisSession
from redis.asyncio import Redis

import hafiza
from benchmarks.history import TURN, history_turns
from benchmarks.timing import medians, ms, print_table
from tests import fakes
from tests.servers.postgres import Postgres
from tests.servers.redis import DURABLE, Server
from tests.servers.relay import Relay

SCOPE = hafiza.Scope(tenant="default", model="any")
QUESTION, ANSWER = "How do I move an appointment?", "Open Bookings, and choose another time."
OPERATIONS = {
    "`context`": lambda memory, session: session.context(QUESTION),
    "`chat`": lambda memory, session: session.chat(QUESTION),
    "History turn": lambda memory, session: (session.messages(last=20), session.append(*TURN)),
    "Exact hit": lambda memory, session: memory.cache.lookup(QUESTION, SCOPE, only_if_cached=True).answer,
}


async def beside_the_peer(url):
    async with Redis.from_url(url) as client:
        return await history_turns(url, lambda name: RedisSession(name, redis_client=client), 100, 100)


def as_the_store():
    rows = []
    for setting, options in (("no persistence", ()), ("`appendfsync always`", DURABLE)):
        with Server(*options) as server:
            blocking, awaited, peer = asyncio.run(beside_the_peer(server.url))
        rows += [
            [f"History turn, {setting}{how}", ms(ours), ms(peer), f"{peer / ours:.1f}x"]
            for how, ours in (("", blocking), (", async", awaited))
        ]
    print_table(["Redis", "Hafiza", "`RedisSession`", "Faster by"], rows)


def opened(db, hot):
    """A memory, and its sessions in an endless round. The models take no time, so that the stores show."""
    models = {"model": lambda messages: TURN[1]["content"], "embedder": fakes.embed}
    memory = hafiza.Memory(db, hot=hot, **models)
    sessions = [memory.session(f"session-{number}", cache="off") for number in range(10)]
    for session in sessions:
        session.append(*TURN * 50)
    memory.cache.store(QUESTION, ANSWER, SCOPE)
    for session in sessions:
        session.context(QUESTION)
    memory.drain()
    return memory, itertools.cycle(sessions)


def with_and_without(place, databases, hot):
    both = {"alone": opened(databases[0], None), "tier": opened(databases[1], hot)}
    cells = []
    for operation in OPERATIONS.values():
        calls = {
            name: lambda run=operation, memory=memory, sessions=sessions: run(memory, next(sessions))
            for name, (memory, sessions) in both.items()
        }
        alone, tier = medians(calls, calls=10).values()
        cells.append(f"{ms(alone)} / {ms(tier)} ({alone / tier:.1f}x)")
    for memory, _ in both.values():
        memory.close()
    return [place, *cells]


def as_a_tier():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, postgres = stack.enter_context(Server()), stack.enter_context(Postgres())
        to_redis, to_postgres = (stack.enter_context(Relay(server.port)) for server in (redis, postgres))
        rows = [with_and_without("SQLite, Redis local", [folder / "a.db", folder / "b.db"], redis.url)]
        for sql_ms, redis_ms in ((2, 0), (10, 0), (2, 2)):
            to_postgres.delay, to_redis.delay = sql_ms / 1000, redis_ms / 1000
            place = f"PostgreSQL {sql_ms} ms away, Redis " + (f"{redis_ms} ms away" if redis_ms else "local")
            databases = [to_postgres.routed(postgres.fresh_url()) for _ in range(2)]
            hot = to_redis.routed(redis.url) if redis_ms else redis.url
            rows.append(with_and_without(place, databases, hot))
    print_table(["SQL alone / with the tier", *OPERATIONS], rows)


if __name__ == "__main__":
    as_the_store()
    as_a_tier()
