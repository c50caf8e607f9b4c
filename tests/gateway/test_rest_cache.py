"""Approved answers and decisions over REST."""

from functools import partial

import pytest

LOOKUP = {"question": "what are your fees, please", "scope": {"model": "m"}}
APPROVAL = {"questions": ["What are your fees?"], "answer": "25 SAR."}


@pytest.fixture
def client(gateway):
    return lambda role="manage", **scope: partial(
        gateway.call, gateway.memory.keys.create(role=role, **scope)
    )


def served(call):
    hit = call("POST", "/v1/cache/lookup", LOOKUP).json()["hit"]
    return hit and hit["answer"]


def test_an_answer_is_approved_edited_and_withdrawn_within_the_keys_scope(client):
    call, stranger = client(security="public"), client(security="staff")
    path = "/v1/cache/approved/" + call("POST", "/v1/cache/approved", APPROVAL).json()["id"]
    assert (served(call), served(stranger)) == ("25 SAR.", None)
    assert stranger("GET", "/v1/cache/approved").json() == []
    assert [stranger(method, path, {}).status_code for method in ("PATCH", "DELETE")] == [404, 404]
    assert call("PATCH", path, {"answer": "30 SAR."}).status_code == 204
    assert served(call) == call("GET", "/v1/cache/approved").json()[0]["answer"] == "30 SAR."
    assert (call("DELETE", path).status_code, served(call)) == (204, None)


@pytest.mark.parametrize("key", [{"role": "chat"}, {"user": "sara"}])
def test_only_an_operators_key_approves(client, key):
    assert client(**key)("POST", "/v1/cache/approved", APPROVAL).status_code == 403


def test_decisions_are_listed_and_exported_to_their_tenant_alone(client):
    call = client("admin")
    call("POST", "/v1/cache/lookup", LOOKUP | {"user": "omar"})
    assert [row["rule"] for row in call("GET", "/v1/cache/decisions").json()] == ["absent"]
    assert LOOKUP["question"] in call("GET", "/v1/cache/decisions", format="csv").text
    for stranger in (
        client("admin", tenant="other"),
        client(),
        client(user="sara"),
        client(security="staff"),
    ):
        assert "fees" not in stranger("GET", "/v1/cache/decisions", format="jsonl").text


def test_a_users_key_is_not_told_that_someone_else_asked(client):
    client(user="omar")("POST", "/v1/cache/store", LOOKUP | {"answer": "25 SAR."})
    miss = client(user="sara")("POST", "/v1/cache/lookup", LOOKUP).json()["miss"]
    assert miss["differed"] == [] and "before" not in miss["reason"]
