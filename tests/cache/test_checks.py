"""An answer that keeps being hit is checked against a fresh one."""

from itertools import count, cycle

import pytest

import hafiza

SCOPE = hafiza.Scope(tenant="t", model="m", security="public")
QUESTION, POLITE = "What does the gold plan cost?", "what does the gold plan cost, please"


def asked(cache, model, times, question=QUESTION, pass_on=lambda miss: miss, storing=None):
    """The rule of each miss, and None for each hit."""
    rules = []
    for _ in range(times):
        result = cache.lookup(question, SCOPE)
        rules.append(None if result else result.rule)
        if not result:
            (storing or cache).store(question, model(), SCOPE, miss=pass_on(result))
    return rules


def drifting(form="It costs {} riyals."):
    return map(form.format, count(40)).__next__


def test_checks_spare_the_first_hits_and_grow_rarer(memory):
    rules = asked(memory.cache, lambda: "It costs 49 riyals.", 170)
    assert [at for at, rule in enumerate(rules) if rule] == [0, 11, 32, 73, 154]
    assert memory.cache.stats(tenant="t").checks == 4


@pytest.mark.parametrize("question", [QUESTION, POLITE])
@pytest.mark.parametrize("pass_on", [lambda miss: miss, lambda miss: miss.ticket, lambda miss: None])
def test_a_question_whose_figures_change_stops_being_cached_in_every_process(open_memory, question, pass_on):
    cache, other, model = open_memory().cache, open_memory().cache, drifting()
    asked(cache, model, 1)
    rules = asked(cache, model, 14, question, pass_on, storing=other)
    assert rules == [None] * 10 + ["check"] + ["changing"] * 3
    assert asked(other, model, 2) == ["changing"] * 2


@pytest.mark.parametrize(
    ("question", "form"),
    [
        ("كم تكلفة الباقة الذهبية؟", "تكلفتها ٤{} ريالاً."),
        ("هزینه طرح طلایی چقدر است؟", "هزینه آن ۴{} تومان است."),
    ],
)
def test_it_stays_uncached_after_days_and_a_purge(memory, clock, question, form):
    model = drifting(form)
    assert asked(memory.cache, model, 13, question)[-2:] == ["check", "changing"]
    clock(30 * 86400)
    memory.purge()
    assert asked(memory.cache, model, 2, question) == ["changing"] * 2


def test_hits_in_other_processes_count_and_one_of_them_checks(open_memory, sql_settings):
    one, other = open_memory(**sql_settings), open_memory(**sql_settings)
    asked(one.cache, drifting(), 11)
    one.drain()
    assert other.cache.lookup(QUESTION, SCOPE).rule == "check"
    assert one.cache.lookup(QUESTION, SCOPE) and other.cache.lookup(QUESTION, SCOPE)
    one.cache.store(QUESTION, "It costs 77 riyals.", SCOPE)
    assert other.cache.lookup(QUESTION, SCOPE).rule == "changing"


def test_an_answer_that_is_only_worded_anew_stays_cached(memory):
    wordings = cycle(
        ["It costs 49 riyals.", "The price is ٤٩ riyals, and support is open 24 hours.", "49.00 SAR."]
    )
    assert set(asked(memory.cache, wordings.__next__, 80)) == {None, "absent", "check"}


def test_one_figure_among_steady_ones_is_caught_at_an_early_second_check(memory):
    forms = cycle(["With 15% tax it is {} riyals.", "It costs {} riyals, 15% tax included."])
    prices = count(40)
    rules = asked(memory.cache, lambda: next(forms).format(next(prices)), 18)
    assert list(filter(None, rules)) == ["absent", "check", "check", "changing"]


@pytest.mark.parametrize("hits_before", [5, 10])
def test_a_price_that_is_changed_by_invalidation_stays_cached(memory, hits_before):
    cache = memory.cache
    asked(cache, lambda: "It costs 49 riyals.", 1 + hits_before)
    cache.lookup(QUESTION, SCOPE)
    cache.invalidate(tenant="t", text="49")
    assert "changing" not in asked(cache, lambda: "It costs 59 riyals.", 40)
    assert cache.lookup(QUESTION, SCOPE).answer == "It costs 59 riyals."


def test_a_lookup_that_no_model_call_follows_is_never_a_check(memory):
    asked(memory.cache, drifting(), 11)
    assert memory.cache.explain(QUESTION, SCOPE).result
    assert all(memory.cache.lookup(QUESTION, SCOPE, only_if_cached=True) for _ in range(30))
    assert memory.cache.lookup(QUESTION, SCOPE).rule == "check"


def test_a_chat_stops_repeating_a_figure_that_no_word_list_knows(open_memory):
    model = drifting("The zorb index is {}.")
    memory = open_memory(model=lambda messages: model(), model_id="m")
    replies = [memory.session(f"s{n}", user="u").chat("What is the zorb index?") for n in range(15)]
    assert [reply.source for reply in replies[10:]] == ["exact", *["model"] * 4]
