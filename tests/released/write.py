"""Writes the dumps in this folder. It must run on the code that released format 1:

git archive 12b5408 src | tar -x -C /tmp && PYTHONPATH=/tmp/src python -m tests.released.write
"""

import gzip
import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import hafiza
from tests import fakes
from tests.fakes import assistant, calls, result, user
from tests.servers import postgres, redis
from tests.servers.programs import program

FOLDER = Path(__file__).parent
CENTURY = 100 * 365 * 86400
LOG = [
    user("My locker code is 7391."),
    assistant("Noted."),
    user("رقم حسابي ٤٥٦، و نام گربه‌ام پشمک است", name="sara"),
    calls("c1"),
    result("c1", "nul \x00 and a lone surrogate \ud83d"),
    assistant("x" * 1100),
]
DOCUMENT = "# Fees\n\nA transfer abroad costs 25 SAR.\n\n# الرسوم\n\nرسوم البطاقة خمسون ريالا."
SYSTEM = "You answer for Acme."
SCOPE = {"tenant": "acme", "model": "m"}
STORED = [
    ("How do I reset my password?", {"security": "public"}, None),
    ("كيف أغير كلمة المرور؟", {"security": "public", "domain": "help"}, None),
    ("Where is the office?", {}, "sara"),
    ("Which plans are there?", {}, None),
]
CHATS = [
    ("What are your opening hours?", {"tenant": "acme", "user": "omid", "security": "public"}, SYSTEM),
    ("ساعت کاری شعبه چیست؟", {"tenant": "acme", "user": "omid"}, None),
    ("What does a transfer abroad cost?", {"tenant": "library", "user": "omid", "security": "public"}, None),
]


def fill(db, *, is_sql=True):
    """Returns the secrets of the keys that it makes."""
    settings = {"embedder": fakes.embed, "embedder_id": "fake", "model": fakes.Model(), "model_id": "fake"}
    with hafiza.Memory(db, budget=300, **settings) as memory:
        session = memory.session("long", tenant="acme", user="sara")
        for number in range(12):
            session.append(user(f"Question {number}. " + "More words. " * 12), assistant(f"Reply {number}."))
            memory.drain()
        assert session.summaries()
    settings["model"] = fakes.Model()
    with hafiza.Memory(db, cache_ttl=CENTURY, **settings) as memory:
        for tenant in ("acme", "library"):
            session = memory.session("log", tenant=tenant, user="sara", ttl=CENTURY)
            session.append(*LOG, idempotency_key="first")
            assert session.recall("locker code")
        if is_sql:
            memory.documents.add("fees.md", DOCUMENT, tenant="library")
            for question, scope, asker in STORED:
                memory.cache.store(
                    question, f"Stored: {question}", hafiza.Scope(**SCOPE, **scope), user=asker
                )
            for number, (question, who, system) in enumerate(CHATS):
                memory.session(f"chat {number}", **who).chat(question, system=system)
        memory.drain()
        return {
            "plain": memory.keys.create(tenant="acme"),
            "sara": memory.keys.create(tenant="acme", user="sara", security="hr"),
            "admin": memory.keys.create(tenant="library", role="admin"),
        }


def sqlite():
    with tempfile.TemporaryDirectory() as folder:
        secrets = fill(path := f"{folder}/hafiza.db")
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("SELECT version FROM hafiza_schema").fetchall() == [(1,)]
            return secrets, "\n".join(connection.iterdump())


def postgresql():
    with postgres.Postgres() as server:
        secrets = fill(server.url)
        command = [program("pg_dump"), "--inserts", "--no-owner", "--table=hafiza_*", server.url]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    kept = (line for line in lines if not line.startswith(("\\", "SET ", "SELECT pg_catalog", "--")))
    return secrets, "\n".join(kept).replace("public.hafiza_", "hafiza_")


def redis_store():
    with redis.Server() as server:
        secrets, admin, commands = fill(server.url, is_sql=False), server.admin, []
        for key in admin.scan_iter():
            if admin.type(key) == b"hash":
                commands += [[b"HSET", key, *pair] for pair in admin.hgetall(key).items()]
            else:
                scored = admin.zrange(key, 0, -1, withscores=True, score_cast_func=bytes)
                commands += [[b"ZADD", key, score, member] for member, score in scored]
    return secrets, [[word.decode("latin-1") for word in command] for command in commands]


if __name__ == "__main__":
    for name, write in {"sqlite": sqlite, "postgres": postgresql, "redis": redis_store}.items():
        (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(write()).encode(), mtime=0))
