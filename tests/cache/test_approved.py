"""Approved answers."""

from dataclasses import replace

import pytest

import hafiza

SCOPE = hafiza.Scope(tenant="t", model="m", security="public")
QUESTIONS, ANSWER = ["What is the transfer fee?", "كم رسوم التحويل؟"], "25 SAR."
REWORDED = ["what's the transfer fee, please", "لو سمحت كم رسوم التحويل", "What is the tranfser fee?"]


def answers(cache, scope=SCOPE, **options):
    found = (cache.lookup(asked, scope, **options) for asked in (*QUESTIONS, *REWORDED))
    return {hit.answer if hit else None for hit in found}


@pytest.fixture
def stored(open_memory, sql_settings):
    return open_memory(**sql_settings, max_entries=2)


def test_it_serves_rewordings_under_any_model_and_prompt_and_never_lapses(stored, clock):
    cache = stored.cache
    cache.store(REWORDED[0], "The model's guess.", SCOPE)
    cache.approve(QUESTIONS, ANSWER, tenant="t", security="public")
    for number in range(4):
        cache.store(f"What is plan {number}?", "A plan.", SCOPE)
    assert answers(cache) == {ANSWER}
    clock(400 * 86400)
    stored.purge()
    assert answers(cache, replace(SCOPE, model="other", domain="cards"), context=["a prompt"]) == {ANSWER}
    assert (
        answers(cache, replace(SCOPE, security="staff"))
        == answers(cache, replace(SCOPE, tenant="u"))
        == {None}
    )
    assert not cache.lookup("What is the transfer fee for 500 riyals?", SCOPE)


def test_it_is_edited_and_withdrawn_under_one_id(stored):
    cache = stored.cache
    id = cache.approve(QUESTIONS, "20 SAR.", tenant="t", security="public", sources=["fees.md"])
    assert answers(cache) == {"20 SAR."}
    stored.drain()
    cache.edit_approved(id, tenant="t", answer=ANSWER)
    (found,) = cache.approved(tenant="t", text="٢٥")
    assert (found.id, found.questions, found.security, found.sources) == (
        id,
        QUESTIONS,
        "public",
        ["fees.md"],
    )
    assert answers(cache) == {ANSWER}
    cache.withdraw_approved(id, tenant="t")
    assert (answers(cache), cache.approved(tenant="t")) == ({None}, [])
    with pytest.raises(hafiza.NotFound):
        cache.edit_approved(id, tenant="t", answer="Back.")


def test_it_goes_with_its_source_or_the_id_of_any_hit(memory):
    memory.documents.add("fees.md", "Transfers cost 25 SAR.", tenant="t")
    memory.cache.approve(QUESTIONS, ANSWER, tenant="t", sources=["fees.md"])
    memory.documents.add("fees.md", "Transfers cost 30 SAR.", tenant="t")
    assert answers(memory.cache) == {None}
    memory.cache.approve(QUESTIONS, ANSWER, tenant="t")
    memory.cache.invalidate(tenant="t", id=memory.cache.lookup(QUESTIONS[0], SCOPE).id)
    assert answers(memory.cache) == {None}


def test_the_narrower_scope_wins_and_neither_a_check_nor_a_refresh_displaces_it(memory):
    cache = memory.cache
    cache.approve(QUESTIONS, ANSWER, tenant="t", security="public")
    cache.approve(QUESTIONS, "Free.", tenant="t")
    cache.store(QUESTIONS[0], "A guess.", SCOPE, miss=cache.lookup(QUESTIONS[0], SCOPE, refresh=True))
    assert all(answers(cache) == {ANSWER} for _ in range(12))
    assert answers(cache, replace(SCOPE, security=None), user="u1") == {"Free."}


@pytest.mark.parametrize(
    ("opening", "served"), [("Good morning", True), ("This is about a company account.", False)]
)
def test_personal_context_stops_it_only_if_it_could_bear_on_it(memory, opening, served):
    memory.cache.approve(QUESTIONS, ANSWER, tenant="t", security="public")
    session = memory.session("s", tenant="t", user="u1", security="public")
    system = "You answer for Acme.\n<personal>Customer: Sara. Plan: gold. Date: 2027-01-04.</personal>"
    session.chat(opening, system=system)
    assert (session.chat(REWORDED[0], system=system).text == ANSWER) is served


@pytest.mark.parametrize(("questions", "answer"), [([], "A."), ([" "], "A."), ([7], "A."), (["Q?"], "")])
def test_an_empty_question_or_answer_is_refused(memory, questions, answer):
    with pytest.raises(hafiza.InvalidInput):
        memory.cache.approve(questions, answer)
