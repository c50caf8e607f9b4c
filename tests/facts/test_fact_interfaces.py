"""Facts through the command line, the REST API and `AsyncMemory`."""

from functools import partial

import hafiza
from tests.cli.running import cli  # noqa: F401
from tests.fakes import user
from tests.gateway.running import Gateway
from tests.upstream import Upstream

ALLERGY = "I am allergic to peanuts."


def test_the_command_line_lists_adds_and_forgets(cli, open_memory):  # noqa: F811
    facts = partial(cli, "facts")
    open_memory().session("s1", user="sara").append(user("I live in Dubai."))
    assert "--pick" in facts("list", "--user", "sara").err
    assert "s1       1        I live in Dubai." in facts("list", "--user", "sara", "--pick").out
    id = facts("add", "انتقلت إلى الرياض \x1b[2J", "--user", "sara").out.strip()
    assert "\x1b" not in facts("list", "--user", "sara").out
    listed = facts("list", "--user", "sara", "--superseded", "--json").json
    assert [fact["superseded_by"] for fact in listed] == [None, id]
    assert "no fact" in facts("forget", id, "--user", "omar").error
    assert facts("forget", id, "--user", "sara").code == 0
    assert [fact["text"] for fact in facts("list", "--user", "sara", "--json").json] == ["I live in Dubai."]


def test_a_key_reaches_only_the_facts_of_its_user_and_scope(open_memory):
    memory = open_memory()
    with Upstream() as upstream:
        gateway = Gateway(memory, upstream.url)
        own, other_scope, other_user, plain = (
            partial(gateway.call, memory.keys.create(**scope))
            for scope in ({"user": "sara", "security": "hr"}, {"user": "sara"}, {"user": "omar"}, {})
        )
        try:
            fact = own("POST", "/v1/facts", {"text": ALLERGY}).json()
            assert own("GET", "/v1/facts").json() == [fact] and fact["security"] == "hr"
            assert own("POST", "/v1/facts", {"text": "My PIN is 4821."}).status_code == 400
            assert other_scope("GET", "/v1/facts").json() == []
            assert other_user("GET", "/v1/facts", user="sara").json() == []
            assert plain("GET", "/v1/facts", user="sara").status_code == 403
            path = f"/v1/facts/{fact['id']}"
            assert [call("DELETE", path).status_code for call in (other_scope, other_user, own)] == [
                404,
                404,
                204,
            ]
            assert own("GET", "/v1/facts").json() == []
        finally:
            gateway.stop()


async def test_facts_can_be_awaited():
    async with hafiza.AsyncMemory(":memory:") as memory:
        fact = await memory.facts.add(ALLERGY, user="sara")
        assert await memory.facts.list(user="sara") == [fact]
        await memory.facts.forget(fact.id, user="sara")
        assert await memory.facts.list(user="sara") == []
