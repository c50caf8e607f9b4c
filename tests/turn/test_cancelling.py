"""An async chat that is cancelled leaves nothing, however late that is, so asking again is safe."""

import asyncio
import sqlite3
import threading

import hafiza
from hafiza.stores.sql.sessions import SqlSessions


async def said(session):
    return [message["content"] for message in await session.messages()]


async def test_while_its_commit_waits_for_the_database(tmp_path, monkeypatch):
    writing, written, append = threading.Event(), threading.Event(), SqlSessions.append

    def watched(*args, **options):
        writing.set()
        try:
            return append(*args, **options)
        finally:
            written.set()

    monkeypatch.setattr(SqlSessions, "append", watched)
    async with hafiza.AsyncMemory(tmp_path / "a.db", model=lambda _: "Fine.", cache="off") as memory:
        session, other = memory.session("s"), sqlite3.connect(tmp_path / "a.db", isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        turn = asyncio.create_task(session.chat("Send 50 euros"))
        await asyncio.to_thread(writing.wait)
        turn.cancel()
        await asyncio.wait([turn])
        other.close()
        await asyncio.to_thread(written.wait)
        assert turn.cancelled() and await said(session) == []
        await session.chat("Send 50 euros")
        assert await said(session) == ["Send 50 euros", "Fine."]


async def test_just_after_its_write(tmp_path, monkeypatch):
    written, cancelled, append = threading.Event(), threading.Event(), SqlSessions.append

    def late(*args, **options):
        appended = append(*args, **options)
        written.set()
        cancelled.wait()
        return appended

    async with hafiza.AsyncMemory(tmp_path / "a.db", model=lambda _: "Fine.", cache="off") as memory:
        session = memory.session("s")
        await session.chat("Hello")
        monkeypatch.setattr(SqlSessions, "append", late)
        turn = asyncio.create_task(session.chat("Send 50 euros"))
        await asyncio.to_thread(written.wait)
        turn.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        await asyncio.wait([turn])
        assert turn.cancelled() and await said(session) == ["Hello", "Fine."]
