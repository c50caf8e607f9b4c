"""The proof: shadow mode, money, and why each miss missed."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

import hafiza
from hafiza.cache.results import MissRule
from hafiza.protocols.completion import Usage

SCOPE = hafiza.Scope(tenant="t", model="m", security="public")
QUESTION, POLITE = "What does the gold plan cost?", "what does the gold plan cost, please"
PRICES = {"m": {"input": 2, "output": 10}}


@pytest.mark.parametrize("pass_on", [lambda miss: miss, lambda miss: miss.ticket, lambda miss: None])
def test_shadow_mode_serves_nothing_and_lists_both_answers(open_memory, pass_on):
    memory = open_memory(cache="shadow", prices=PRICES)
    for question, answer in ((QUESTION, "49 SAR."), (QUESTION, "49 SAR."), (POLITE, "59 SAR.")):
        miss = memory.cache.lookup(question, SCOPE)
        assert not miss
        memory.cache.store(question, answer, SCOPE, miss=pass_on(miss), usage=Usage(1000, 100))
    memory.drain()
    rows = memory.cache.decisions(tenant="t", outcome="shadow")
    assert [(row.answer, row.fresh_answer, row.agreed) for row in rows] == [
        ("49 SAR.", "59 SAR.", False),
        ("49 SAR.", "49 SAR.", True),
    ]
    stats = memory.cache.stats(tenant="t")
    assert (stats.hit_rate, stats.money_saved) == (0, 0)
    assert (stats.shadow.hits, stats.shadow.agreed, stats.shadow.differed) == (2, 1, 1)
    assert stats.shadow.money == pytest.approx(0.006)


@pytest.mark.parametrize(
    ("settings", "session"), [({}, {"cache": "shadow"}), ({"domains": {"default": {"cache": "shadow"}}}, {})]
)
def test_a_session_or_a_domain_can_be_in_shadow(open_memory, model, settings, session):
    memory = open_memory(model=model, **settings)
    replies = [memory.session(id, user="u", **session).chat(QUESTION) for id in "ab"]
    assert [reply.source for reply in replies] == ["model", "model"]
    assert memory.cache.stats().shadow.hits == 1


def test_money_follows_the_prices_that_are_set_when_it_is_read(open_memory):
    unpriced = open_memory().cache
    for scope in (SCOPE, replace(SCOPE, model="other")):
        unpriced.store(QUESTION, "49 SAR.", scope, usage=Usage(1000, 100))
        unpriced.lookup(POLITE, scope)
    assert unpriced.stats(tenant="t").money_saved is None
    stats = open_memory(prices=PRICES).cache.stats(tenant="t")
    assert (stats.money_saved, stats.unpriced) == (pytest.approx(0.003), ["other"])


@pytest.mark.parametrize("written_first", [False, True])
def test_a_request_that_shared_a_call_is_a_saving_and_no_miss(open_memory, sql_settings, written_first):
    memory = open_memory(**sql_settings, prices=PRICES)
    _, follower = (memory.cache.lookup(QUESTION, SCOPE) for _ in "12")
    if written_first:
        memory.drain()
    memory.cache.count_shared(follower, Usage(1000, 100))
    stats = memory.cache.stats(tenant="t")
    assert (stats.misses, stats.calls_avoided, stats.money_saved) == ({"absent": 1}, 1, pytest.approx(0.003))
    assert memory.cache.decision_counts(tenant="t") == {"miss": {"absent": 1}, "shared": {"shared": 1}}


@pytest.mark.parametrize(
    ("user", "options", "part"),
    [
        ("u2", {}, "user"),
        ("u1", {"system": "Be rude."}, "system prompt"),
        ("u1", {"parameters": {"temperature": 1}}, "parameters"),
    ],
)
def test_a_miss_says_which_part_of_the_request_differed(memory, user, options, part):
    memory.session("a", user="u1").chat(QUESTION, system="Be kind.")
    miss = memory.session("b", user=user).prepare(POLITE, **{"system": "Be kind."} | options).miss
    assert miss.differed == (part,) and part in miss.reason
    assert memory.cache.stats().differed == {part: 1}


@pytest.mark.parametrize("hurry", [False, True])
def test_counts_by_reason_agree_with_the_decisions_listed(open_memory, sql_settings, clock, hurry):
    memory = open_memory(**sql_settings)
    cache = memory.cache
    cache.store("Where is my invoice?", "Under Billing.", SCOPE, ttl=5)
    cache.store(QUESTION, "49 SAR.", SCOPE)
    clock(10)
    for question in ("Where is my invoice?", "What does the gold plan not cost?", "Who wrote Hamlet?"):
        cache.lookup(question, SCOPE, hurry=hurry)
    stats = cache.stats(tenant="t")
    assert (stats.misses, stats.near_misses) == ({"expired": 1, "negation": 1, "absent": 1}, {"negation": 1})
    assert cache.decision_counts(tenant="t") == {"miss": stats.misses}
    assert [row.question for row in cache.decisions(tenant="t", rule="expired")] == ["Where is my invoice?"]
    assert [row.rule for row in cache.decisions(tenant="t", text="HAMLET")] == ["absent"]
    clock(40 * 86400)
    memory.purge()
    assert cache.decisions(tenant="t") == []


def test_every_rule_of_the_verifier_is_a_miss_rule():
    source = "".join(path.read_text() for path in Path(hafiza.__file__).parent.glob("cache/*/*.py"))
    named = re.findall(r'(?:Conflict\(|Objection\(|Verdict\("(?:open|conflict)",)\s*"(\w+)"', source)
    assert "negation" in named and set(named) <= set(get_args(MissRule))
