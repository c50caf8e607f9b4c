"""`previous_response_id` and `item_reference`, before an upstream that has neither."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hafiza.gateway import response_writer
from tests.fakes import user
from tests.gateway.running import events, outcome, until
from tests.upstream import Reply, tool_call

QUESTION = "How do I reset my password?"


def ask(gateway, input, after=None, **options):
    previous = {"previous_response_id": after} if after else {}
    return gateway.ask("responses", input, **previous, **options)


def id_of(response):
    assert response.status_code == 200, response.text
    return response.json()["id"]


def said(body):
    contents = [
        item.get("content", item.get("output")) for item in body["input"] if item.get("role") != "system"
    ]
    return [one[0]["text"] if isinstance(one, list) else one for one in contents]


def test_a_conversation_goes_on_after_a_hit_and_can_branch(open_gateway, upstream, sql_settings):
    gateway = open_gateway(**sql_settings)
    upstream.script(Reply("Use the link.", thinking="Easy."), "Ten minutes.", "No.", "Yes.")
    ask(gateway, QUESTION, instructions="Be brief.")
    hit = ask(gateway, QUESTION, instructions="Be brief.", stream=True)
    first = events(hit)[-1]["response"]["id"]
    second = ask(gateway, "How long?", first, stream=True)
    assert outcome(hit) == "exact" and events(second)[0]["response"]["previous_response_id"] == first
    ask(gateway, "Is it free?", events(second)[0]["response"]["id"])
    assert said(upstream.prompts[-1]) == [
        QUESTION,
        "Use the link.",
        "How long?",
        "Ten minutes.",
        "Is it free?",
    ]
    ask(gateway, "By phone?", first)
    assert said(upstream.prompts[-1]) == [QUESTION, "Use the link.", "By phone?"]
    assert "instructions" not in upstream.prompts[-1]


def test_another_worker_finds_the_item_of_a_hit(open_gateway, upstream):
    one, other = open_gateway(), open_gateway()
    upstream.script("Use the link.")
    hit = [ask(one, QUESTION) for _ in range(2)][-1]
    item = {"type": "item_reference", "id": hit.json()["output"][0]["id"]}
    assert outcome(hit) == "exact" and id_of(ask(other, [user(QUESTION), item, user("Why?")]))
    assert said(upstream.prompts[-1]) == [QUESTION, "Use the link.", "Why?"]


def test_a_long_chain_comes_back_whole_and_outlives_its_first_response(gateway, upstream, monkeypatch):
    last, now = None, time.time()
    for number in range(80):
        monkeypatch.setattr(time, "time", lambda number=number: now + max(0, number - 70) * 5 * 86400)
        last = id_of(ask(gateway, str(number), last, headers={"X-Hafiza-Cache": "off"}))
    assert said(upstream.prompts[-1])[::2] == list(map(str, range(80)))
    monkeypatch.setattr(time, "time", lambda: now + 100 * 86400)
    assert ask(gateway, "More", last).status_code == 404


def test_only_a_key_that_may_reach_a_response_continues_reads_or_deletes_it(gateway, upstream, monkeypatch):
    monkeypatch.setattr(response_writer, "_PATIENCE_SECONDS", 0)
    create = gateway.memory.keys.create
    own = create(user="sara", security="hr")
    response = ask(gateway, "My pin is 1234.", key=own)
    id, item = id_of(response), {"type": "item_reference", "id": response.json()["output"][0]["id"]}
    strangers = [create(tenant="other", user="sara", security="hr"), create(user="omid", security="hr")]
    for key in (*strangers, create(user="sara"), create(security="hr")):
        for named in ({}, {"X-Hafiza-User": "sara"}):
            assert ask(gateway, "My pin?", id, key=key, headers=named).status_code == 404
            assert ask(gateway, [item, user("Again?")], key=key, headers=named).status_code == 404
        assert {
            gateway.call(key, method, f"/v1/responses/{id}").status_code for method in ("GET", "DELETE")
        } == {404}
    assert len(upstream.prompts) == 1
    assert gateway.call(own, "GET", f"/v1/responses/{id}").json()["output"] == response.json()["output"]
    assert outcome(ask(gateway, [user("Hi"), item, user("Again?")], key=own))
    assert gateway.call(own, "DELETE", f"/v1/responses/{id}").json()["deleted"]
    assert ask(gateway, "My pin?", id, key=own).status_code == 404


def test_erasure_reaches_responses_their_follow_ups_and_one_under_way(gateway, upstream, tmp_path):
    first = id_of(ask(gateway, "My pin is 98761.", user="sara"))
    second = id_of(ask(gateway, "Or 98762.", first))
    upstream.script(Reply("Noted.", gate=(gate := threading.Event())))
    with ThreadPoolExecutor() as pool:
        third = pool.submit(ask, gateway, "Or 98763.", user="sara")
        until(lambda: len(upstream.prompts) == 3)
        gateway.memory.erase(user="sara")
        gate.set()
    assert {ask(gateway, "My pin?", id).status_code for id in (first, second, id_of(third.result()))} == {404}
    assert not any(b"Or 9876" in file.read_bytes() for file in tmp_path.glob("hafiza.db*"))


@pytest.mark.parametrize("options", [{"store": False}, {"headers": {"Cache-Control": "no-store"}}])
def test_a_response_that_was_not_to_be_stored_is_not_found(gateway, options):
    assert ask(gateway, "More", id_of(ask(gateway, QUESTION, **options))).status_code == 404


def test_in_a_session_it_names_a_place_in_the_log_and_goes_with_the_session(gateway, upstream):
    upstream.script(Reply(tool_calls=[tool_call("weather")], thinking="Look it up."), "Hot.", "Yes.", "No.")
    called = id_of(ask(gateway, "Weather?", session="s"))
    answered = id_of(
        ask(gateway, [{"type": "function_call_output", "call_id": "call_1", "output": "45"}], called)
    )
    assert "Look it up." in str(upstream.prompts[-1])
    ask(gateway, "Sure?", answered, session="s")
    assert gateway.log() == ["Weather?", None, "45", "Hot.", "Sure?", "Yes."]
    last = id_of(ask(gateway, "Is that cold?", answered))
    assert gateway.log() == ["Weather?", None, "45", "Hot.", "Is that cold?", "No."]
    assert "No." in gateway.call(None, "GET", f"/v1/responses/{last}").text
    assert ask(gateway, "More", last, session="other").status_code == 400
    gateway.memory.session("s").delete()
    assert ask(gateway, "More", last).status_code == 404


def test_going_back_tells_equal_answers_apart(gateway, upstream):
    upstream.answer = lambda body: "Done."
    first = id_of(ask(gateway, "one", session="s"))
    ask(gateway, "two", first)
    ask(gateway, "two, edited", first)
    assert gateway.log() == ["one", "Done.", "two, edited", "Done."]


def test_what_an_advisor_takes_out_is_not_kept(open_gateway, upstream, tmp_path):
    class Hides:
        def before(self, turn):
            for message in turn.messages:
                message["content"] = message["content"].replace("4000000000000002", "[card]")

    gateway = open_gateway(advisors=[Hides()])
    upstream.answer = lambda body: "Noted."
    ask(gateway, "And?", id_of(ask(gateway, "My card is 4000000000000002", instructions="Be brief.")))
    assert said(upstream.prompts[-1]) == ["My card is [card]", "Noted.", "And?"]
    assert "Be brief." not in str(upstream.prompts[-1])
    assert not any(b"4000000000000002" in file.read_bytes() for file in tmp_path.glob("hafiza.db*"))


@pytest.mark.parametrize("session", [None, "s"])
def test_a_forgotten_fact_leaves_the_conversation_until_it_is_said_again(gateway, upstream, session):
    allergy, facts = "I am allergic to peanuts.", gateway.memory.facts
    key = gateway.memory.keys.create(user="sara")
    upstream.script(
        Reply("No peanuts, then. Try rice.", thinking="Avoid peanuts."), "Boil it.", "Yes.", "OK."
    )
    first = id_of(ask(gateway, f"{allergy} What can I cook?", key=key, session=session))
    second = id_of(ask(gateway, "How?", first, key=key))
    facts.forget(facts.add(allergy, user="sara").id, user="sara")
    third = id_of(ask(gateway, "With salt?", second, key=key))
    assert "peanuts" not in str(upstream.prompts[-1])
    assert said(upstream.prompts[-1])[:4] == ["[…] What can I cook?", "[…] Try rice.", "How?", "Boil it."]
    ask(gateway, "And now?", id_of(ask(gateway, allergy, third, key=key)), key=key)
    assert str(upstream.prompts[-1]).count("peanuts") == 1


def test_a_forgotten_fact_leaves_an_item_that_is_named(gateway, upstream):
    allergy, facts = "I am allergic to peanuts.", gateway.memory.facts
    key = gateway.memory.keys.create(user="sara")
    upstream.script("You are allergic to peanuts. Try rice.")
    item = ask(gateway, allergy, key=key).json()["output"][0]["id"]
    facts.forget(facts.add(allergy, user="sara").id, user="sara")
    ask(gateway, [user("Hi"), {"type": "item_reference", "id": item}, user("How?")], key=key)
    assert said(upstream.prompts[-1]) == ["Hi", "[…] Try rice.", "How?"]


def test_a_front_ends_task_leaves_no_copy_of_a_session(gateway, tmp_path):
    task = ask(gateway, "Give a title to: my pin is 98761", session="s", headers={"X-Hafiza-Task": "title"})
    assert ask(gateway, "Again", id_of(task)).status_code == 404
    assert not any(b"98761" in file.read_bytes() for file in tmp_path.glob("hafiza.db*"))
