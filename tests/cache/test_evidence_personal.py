"""Turns with personal context: when they are served, and that nothing of one person reaches another."""

import itertools
import sqlite3
from contextlib import closing

import pytest

pytestmark = pytest.mark.usefixtures("audits")
FEE, LIMIT = "What is the transfer fee?", "What is the daily withdrawal limit?"
NAMES = ["Sara", "Omar", "Lena", "Tariq", "Maya", "Hugo", "Nadia", "Felix", "Priya", "Jonas", "Amira"]
DAY = 86400


class Desk:
    """Its model uses the customer's name. The limit depends on the plan, and a company pays another fee."""

    def __init__(self, open_memory, *, judged=True, **settings):
        self.without_context, self.fee = [], "Sending money is free of charge."
        self._people = enumerate(itertools.cycle(NAMES))
        judge = (lambda _, *both: len({text.rpartition("! ")[2] for text in both}) == 1) if judged else None
        self.memory = open_memory(model=self.model, model_id="m", judge=judge, **settings)

    def model(self, messages):
        prompt, question = " ".join(one["content"] for one in messages), messages[-1]["content"]
        name = next((name for name in NAMES if name in prompt), None)
        if name is None:
            self.without_context.append(question)
        if question == LIMIT:
            answer = "You may draw a large sum." if "gold" in prompt else "You may draw a small sum."
        elif question == FEE:
            answer = "Businesses pay a commission." if "company" in prompt else self.fee
        else:
            answer = "Open the app and choose Cards."
        return f"{name}! {answer}" if name else answer

    def ask(self, *said, plan="basic"):
        """A new customer's conversation, and its last reply."""
        number, name = next(self._people)
        self.session = self.memory.session(f"s{number}", tenant="acme", user=f"u{number}", security="public")
        for text in said:
            system = f"You answer for Acme.\n<personal>Customer: {name}. Plan: {plan}.</personal>"
            reply = self.session.chat(text, system=system)
            self.memory.drain()
        return reply

    def crowd(self, *said, **options):
        return [self.ask(*said, **options) for _ in range(8)]


@pytest.mark.parametrize("judged", [True, False])
def test_a_common_question_gets_one_answer_made_without_anyones_context(open_memory, judged):
    desk = Desk(open_memory, judged=judged)
    replies = desk.crowd("Good morning", FEE)
    assert [reply.source for reply in replies[:3]] == ["model"] * 3
    assert {reply.text for reply in replies if reply.source != "model"} == {desk.fee}
    assert replies[-1].source == "semantic"
    assert desk.without_context.count(FEE) == 1


def test_every_store_learns_from_personal_turns(open_memory, sql_settings):
    assert Desk(open_memory, **sql_settings).crowd(FEE)[-1].source == "semantic"


@pytest.mark.parametrize("judged", [True, False])
def test_an_answer_is_not_served_to_a_plan_that_has_never_had_it(open_memory, judged):
    desk = Desk(open_memory, judged=judged)
    assert desk.crowd(LIMIT)[-1].source == "semantic"
    assert all("large" in reply.text for reply in desk.crowd(LIMIT, plan="gold"))


def test_something_said_earlier_is_not_passed_over(open_memory):
    desk = Desk(open_memory)
    desk.crowd(FEE)
    assert all("commission" in reply.text for reply in desk.crowd("This is about a company account.", FEE))


def test_an_earlier_question_that_never_changed_an_answer_does_not_stop_a_hit(open_memory):
    desk = Desk(open_memory)
    desk.crowd(FEE)
    assert desk.crowd(LIMIT, FEE)[-1].source == "semantic"


def test_a_request_to_act_is_never_repeated_in_the_background(open_memory):
    desk = Desk(open_memory)
    desk.crowd("Freeze my card")
    assert desk.without_context == []


def test_one_person_asking_often_is_no_evidence(open_memory):
    desk = Desk(open_memory)
    for number in range(8):
        session = desk.memory.session(f"own{number}", tenant="acme", user="sara", security="public")
        session.chat(FEE, system=f"<personal>Customer: Sara. Visit: {number}.</personal>")
        desk.memory.drain()
    assert desk.without_context == []


def test_an_answer_in_demand_is_made_again_when_it_expires(open_memory, clock):
    desk = Desk(open_memory)
    desk.crowd(FEE)
    clock(DAY + 60)
    desk.ask(LIMIT)
    assert desk.ask(FEE).source == "semantic"
    assert desk.without_context.count(FEE) == 2


def test_a_changed_answer_takes_the_place_of_the_old(open_memory):
    desk = Desk(open_memory)
    desk.crowd(FEE)
    desk.fee = "Sending money costs a small commission."
    desk.memory.cache.invalidate(tenant="acme")
    replies = [desk.ask(FEE) for _ in range(2)]
    assert (replies[-1].source, replies[-1].text) == ("semantic", desk.fee)


def test_nothing_is_asked_again_for_someone_who_was_erased(open_memory, clock):
    desk = Desk(open_memory)
    desk.crowd(FEE)
    for number in range(8):
        open_memory().erase(tenant="acme", user=f"u{number}")
    clock(DAY + 60)
    desk.ask(LIMIT)
    assert desk.without_context.count(FEE) == 1


def test_the_listed_groups_show_no_personal_question(open_memory):
    desk = Desk(open_memory)
    desk.crowd(FEE)
    assert [group.questions for group in desk.memory.cache.groups(tenant="acme")] == [[]]


def test_an_answer_that_may_repeat_a_history_goes_with_any_session_of_its_user(open_memory, tmp_path):
    desk = Desk(open_memory)
    desk.ask("This is about a company account.", FEE)
    other = desk.memory.session("other", tenant="acme", user="u0", security="public")
    other.append({"role": "user", "content": "I run a company."})

    def answers():
        with closing(sqlite3.connect(tmp_path / "hafiza.db")) as db:
            return b" ".join(answer for (answer,) in db.execute("SELECT answer FROM hafiza_questions"))

    assert b"commission" in answers()
    other.delete()
    assert b"commission" not in answers()
