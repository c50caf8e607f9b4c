"""The tools, through the official SDK's client."""

import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.fakes import assistant, user

ALLERGY = "أنا عندي حساسية من الفول السوداني."


@asynccontextmanager
async def connected(gateway, key, name=None, **options):
    headers = gateway.headers(key) | ({"X-Hafiza-User": name} if name else {})
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, verify=False) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def everything_seen_by(client):
    asked = {"query": "What is the locker code?"}
    found = await call(client, "profile") | await call(client, "recall", **asked)
    return {
        row["text"]
        for rows in (found | await call(client, "search_documents", **asked)).values()
        for row in rows
    }


async def test_the_five_tools_work_over_stdio_for_one_user(open_memory, upstream, tmp_path):
    settings = {"embedder": "openai:mock", "embedder_id": None, "base_url": upstream.url}
    memory = open_memory(**settings)
    memory.session("gym", user="sara").append(
        user("My locker code is 4471 \ud800"), assistant("Noted."), at=86400
    )
    memory.session("other", user="omid").append(user("My locker code is 9000"))
    memory.documents.add("lockers.md", "A locker code has four digits.")
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "hafiza", "mcp", "--db", str(tmp_path / "hafiza.db"), "--user", "sara"],
        env={"HAFIZA_EMBEDDER": "openai:mock", "OPENAI_BASE_URL": upstream.url},
    )
    async with Client(server) as client:
        tools = {
            tool.name: list(tool.input_schema["properties"]) for tool in (await client.list_tools()).tools
        }
        assert tools == {
            "recall": ["query"],
            "profile": [],
            "remember": ["text"],
            "forget": ["id"],
            "search_documents": ["query"],
        }
        recalled = (await call(client, "recall", query="What is my locker code?"))["messages"]
        said = {
            "role": "user",
            "text": "My locker code is 4471 ?",
            "at": "1970-01-02T00:00:00Z",
            "session": "gym",
        }
        assert said in recalled and {one["session"] for one in recalled} == {"gym"}
        (passage,) = (await call(client, "search_documents", query="locker code digits"))["passages"]
        assert passage["document"] == "lockers.md"
        fact = await call(client, "remember", text=ALLERGY)
        assert fact in (await call(client, "profile"))["facts"]
        assert ALLERGY in [one.text for one in memory.facts.list(user="sara")]
        await call(client, "forget", id=fact["id"])
        assert fact not in (await call(client, "profile"))["facts"]
        assert "no fact" in await refusal(client, "forget", id="absent")
        assert "password" in await refusal(client, "remember", text="My password is hunter2!")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_tool_reaches_only_what_its_key_may(gateway, mode):
    memory = gateway.memory
    for tenant, name, security in [
        ("default", "سارة", None),
        ("default", "سارة", "hr"),
        ("default", "omid", None),
        ("acme", "سارة", None),
    ]:
        mark, scope = f"{tenant} {name} {security}", {"tenant": tenant, "security": security}
        memory.session(mark, user=name, **scope).append(user(f"The locker code is said by {mark}"))
        memory.facts.add(f"I like {mark}", user=name, **scope)
        memory.documents.add(f"{security}", f"The locker code is for {tenant} {security}", **scope)
    gateway.chat("The locker code is only claimed", session="claimed", user="سارة")

    def of(*marks):
        texts = (
            "The locker code is said by default سارة {}",
            "I like default سارة {}",
            "The locker code is for default {}",
        )
        return {text.format(mark) for text in texts for mark in marks}

    encoded = "%D8%B3%D8%A7%D8%B1%D8%A9"
    for key, name, expected in [
        ({"user": "سارة"}, "omid", of(None)),
        ({"user": "سارة", "security": "hr"}, None, of(None, "hr")),
        ({"role": "app"}, encoded, of(None)),
    ]:
        async with connected(gateway, memory.keys.create(**key), name, mode=mode) as client:
            assert await everything_seen_by(client) == expected
    (hidden,) = [fact for fact in memory.facts.list(user="سارة") if fact.security]
    for key in ({"user": "سارة"}, {"user": "omid", "security": "hr"}):
        async with connected(gateway, memory.keys.create(**key), mode=mode) as client:
            assert "no fact" in await refusal(client, "forget", id=hidden.id)


async def test_a_claimed_or_missing_name_gets_documents_and_is_told_what_else_needs(gateway):
    gateway.memory.documents.add("faq", "The locker code has four digits.")
    calls = {"profile": {}, "recall": {"query": "code"}, "remember": {"text": ALLERGY}, "forget": {"id": "a"}}
    for key, name, cause in (
        (None, "sara", "--role app"),
        (gateway.memory.keys.create(role="app"), None, "name one"),
    ):
        async with connected(gateway, key, name) as client:
            for tool, arguments in calls.items():
                assert cause in await refusal(client, tool, **arguments)
            assert (await call(client, "search_documents", query="locker code"))["passages"]
    assert gateway.memory.facts.list(user="sara") == []


def test_each_request_needs_a_key_that_still_holds_whatever_host_it_came_to(gateway):
    def status(key):
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        headers = {
            "Accept": "application/json, text/event-stream",
            "Host": "memory.example",
            "x-api-key": key,
        }
        return gateway.http.post("/mcp", json=request, headers=headers).status_code

    assert [status(""), status(gateway.key)] == [401, 200]
    assert 'route="/mcp"' in gateway.call(gateway.memory.keys.create(role="manage"), "GET", "/metrics").text
    gateway.memory.keys.revoke(gateway.key)
    assert status(gateway.key) == 401
