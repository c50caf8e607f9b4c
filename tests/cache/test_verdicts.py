"""What "right" and "wrong" change."""

from dataclasses import replace

import pytest

import hafiza

SCOPE = hafiza.Scope(tenant="t", model="m", security="public")
QUESTION, POLITE = "How do I reset my password?", "how do i reset my password, please"
MISSPELT, NEAR = "How do I reset my pasword?", "How do I reset my forgotten password?"
WRONG, BETTER = "Call the branch.", "Use the link on the sign-in page."


@pytest.fixture
def memory(open_memory, sql_settings):
    return open_memory(**sql_settings)


@pytest.fixture
def cache(memory):
    return memory.cache


def answers(cache, scope=SCOPE, **options):
    found = (cache.lookup(asked, scope, **options) for asked in (QUESTION, POLITE, MISSPELT))
    return {hit.answer if hit else None for hit in found}


def test_wrong_reaches_twins_other_prompts_and_the_model_repeating_itself(memory, cache, clock):
    other_prompt = {"context": {"system": "Be brief."}}
    for question in (QUESTION, POLITE, MISSPELT):
        cache.store(question, WRONG, SCOPE)
    cache.store(QUESTION, WRONG, SCOPE, **other_prompt)
    assert answers(cache) == {WRONG}
    cache.feedback(cache.lookup(QUESTION, SCOPE).id, tenant="t", right=False)
    assert answers(cache) == answers(cache, **other_prompt) == {None}
    for _ in ("at once", "after expiry"):
        for question in (QUESTION, POLITE, MISSPELT):
            assert cache.store(question, " call the branch", SCOPE) is None
        clock(3 * 86400)
        memory.purge()
    assert cache.store(QUESTION, BETTER, SCOPE)
    assert answers(cache) == {BETTER}


def test_the_same_text_still_answers_other_questions_and_other_people(cache):
    private = replace(SCOPE, security=None)
    ids = {user: cache.store(QUESTION, WRONG, private, user=user) for user in ("u1", "u2")}
    cache.feedback(ids["u1"], tenant="t", right=False)
    assert answers(cache, private, user="u2") == {WRONG}
    cache.store("How do I close my account?", WRONG, private, user="u1")
    assert cache.lookup("How do I close my account?", private, user="u1")


def test_a_shared_verdict_outlasts_the_erasure_of_whoever_asked(memory, cache):
    cache.feedback(cache.store(QUESTION, WRONG, SCOPE, user="u1"), tenant="t", right=False)
    memory.erase(tenant="t", user="u1")
    assert cache.store(POLITE, WRONG, SCOPE) is None


def test_right_on_a_near_miss_serves_that_wording_until_the_verdict_is_changed(cache):
    id = cache.store(QUESTION, BETTER, SCOPE)
    cache.store(NEAR, "Its own answer.", SCOPE, miss=cache.lookup(NEAR, SCOPE))
    cache.lookup(QUESTION, SCOPE)

    def judge(right):
        for _ in "12":
            cache.feedback(id, tenant="t", right=right, question=NEAR)
        (entry,) = cache.entries(tenant="t", id=id)
        shown = {row.question: row.verdict for row in cache.decisions(tenant="t", paired=True)}
        return shown, entry.marked_right, entry.marked_wrong

    assert judge(True) == ({NEAR: "right", QUESTION: None}, 1, 0)
    assert cache.lookup(NEAR, SCOPE).answer == BETTER
    assert judge(False) == ({NEAR: "wrong", QUESTION: None}, 0, 1)
    assert not cache.lookup(NEAR, SCOPE)
    assert cache.lookup(QUESTION, SCOPE).answer == BETTER


def test_the_id_of_a_confirmed_hit_names_its_pair(cache):
    cache.feedback(cache.store(QUESTION, BETTER, SCOPE), tenant="t", right=True, question=NEAR)
    cache.feedback(cache.lookup(NEAR, SCOPE).id, tenant="t", right=False)
    assert not cache.lookup(NEAR, SCOPE)
    assert cache.store(NEAR, BETTER, SCOPE) is None
    assert cache.lookup(QUESTION, SCOPE)


def test_right_cannot_overrule_a_hard_guard(cache):
    id, negated = cache.store(QUESTION, BETTER, SCOPE), "How do I not reset my password?"
    cache.lookup(negated, SCOPE)
    assert cache.decisions(tenant="t")[0].guarded
    with pytest.raises(hafiza.InvalidInput, match="negated"):
        cache.feedback(id, tenant="t", right=True, question=negated)


def test_a_decision_outlasts_its_answer_and_can_be_judged_but_not_its_author(memory, cache, clock):
    cache.store(QUESTION, WRONG, SCOPE, user="author")
    cache.lookup(POLITE, SCOPE, user="reader")
    memory.drain()
    clock(2 * 86400)
    memory.purge()
    (row,) = cache.decisions(tenant="t")
    assert (cache.entries(tenant="t"), row.stored_question, row.answer) == ([], QUESTION, WRONG)
    cache.feedback(row.entry, tenant="t", right=False, question=row.question)
    assert cache.store(QUESTION, WRONG, SCOPE) is None
    memory.erase(tenant="t", user="author")
    assert cache.decisions(tenant="t") == []


@pytest.mark.parametrize(("opening", "served"), [("Hello", True), ("I have a company account.", False)])
def test_right_holds_in_a_conversation_whose_context_does_not_bear_on_it(open_memory, model, opening, served):
    memory = open_memory(model=model)
    first = memory.session("a", user="u1", security="public").chat(QUESTION, system="Be kind.")
    memory.cache.feedback(first.id, right=True, question=NEAR)
    session = memory.session("b", user="u2", security="public")
    system = "Be kind.\n<personal>Customer: Sara.</personal>"
    session.chat(opening, system=system)
    assert (session.chat(NEAR, system=system).text == first.text) is served
