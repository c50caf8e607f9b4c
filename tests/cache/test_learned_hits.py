"""Checks, verdicts and costs reach the hits that rest on evidence."""

from itertools import count

import pytest

from hafiza.protocols.completion import Usage
from tests.cache.traffic import ANSWERS, INVOICE, LESSONS, PARCEL, SCOPE, same_text, teach, unasked
from tests.upstream import Upstream

ASKED = unasked(INVOICE)


def same_need(question, fresh, cached):
    return fresh[:20] == cached[:20]


@pytest.fixture
def taught(open_memory, audits):
    memory = open_memory(judge=same_need, max_wrong=0.1)
    teach(memory, answer=lambda need: f"{ANSWERS[need]} It costs 5 riyals.")
    return memory


def test_a_learned_hit_that_was_marked_wrong_never_returns(taught, clock):
    cache = taught.cache
    question, hit = next((one, hit) for one in ASKED if (hit := cache.lookup(one, SCOPE)))
    cache.feedback(hit.id, tenant=SCOPE.tenant, right=False)
    assert cache.lookup(hit.question, SCOPE).answer == hit.answer
    assert not cache.lookup("hello, " + question, SCOPE)
    clock(2 * 86400)
    taught.purge()
    assert cache.store(question, hit.answer, SCOPE) is None


@pytest.mark.parametrize("judge", [same_text, None])
def test_a_group_whose_figures_change_stops_serving_them(open_memory, audits, judge):
    taught = open_memory(judge=judge, max_wrong=0.1)
    teach(taught, answer=lambda need: f"{ANSWERS[need]} It costs 5 riyals.")
    prices, served = count(6), []
    for number, question in enumerate(ASKED):
        audits.forced = number % 10 == 9
        if result := taught.cache.lookup(question, SCOPE):
            served.append(question)
        else:
            answer = f"{ANSWERS[INVOICE]} It costs {next(prices)} riyals."
            taught.cache.store(question, answer, SCOPE, miss=result)
            taught.drain()
    assert len(served) >= 8
    assert not set(served) & set(ASKED[40:])
    # A judge that finds so many mistakes stops all learned hits, until they prove safe again.
    assert judge or taught.cache.lookup(unasked(PARCEL)[0], SCOPE)


def test_savings_are_net_of_a_model_judge(open_memory):
    prices = {"judge": {"input": 1, "output": 1}, SCOPE.model: {"input": 1000, "output": 1000}}
    with Upstream() as upstream:
        memory = open_memory(judge="judge", base_url=upstream.url, api_key="unused", prices=prices)
        teach(memory, LESSONS[:12], usage=Usage(900, 100))
    memory.cache.lookup(LESSONS[0][0], SCOPE)
    stats = memory.cache.stats(tenant=SCOPE.tenant)
    assert stats.money_spent == pytest.approx((1000 - stats.tokens_avoided) / 1e6) and stats.money_spent > 0
    assert stats.money_saved == pytest.approx(1 - stats.money_spent)
