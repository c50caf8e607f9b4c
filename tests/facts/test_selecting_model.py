import json
import re

import pytest

from hafiza.text.tokens import tokenizer_for
from tests.fakes import assistant, user


class Selector:
    """Replies with what `choose` makes of the numbers of the sentences that it is shown."""

    def __init__(self, choose):
        self.choose = choose
        self.prompts = []

    def __call__(self, messages):
        self.prompts.append(messages[-1]["content"])
        numbers = {text: int(number) for number, text in re.findall(r"(?m)^(\d+)\. (.*)", self.prompts[-1])}
        reply = self.choose(numbers)
        return reply if isinstance(reply, str) else f"```json\n{json.dumps({'facts': reply})}\n```"


def said(memory, *texts, session="s1", **options):
    memory.session(session, user="sara", **options).append(*map(user, texts), assistant("I am a model."))
    memory.drain()
    return [fact.text for fact in memory.facts.list(user="sara")]


def test_the_model_selects_among_the_sentences_and_says_what_they_replace(open_memory):
    milk, oats = "Milk does not agree with me.", "Milk is fine these days."

    def choose(numbers):
        if oats in numbers:
            return [{"number": numbers[oats], "kind": "preference", "replaces": [numbers[milk]]}]
        return [{"number": numbers[milk], "kind": "constraint", "text": "Invented."}]

    memory = open_memory(recall="user", fact_model=(selector := Selector(choose)))
    assert said(memory, f"I love Mondays. {milk} Why?", "My PIN is 4821.", "I have asthma.") == [
        "I have asthma.",
        milk,
    ]
    assert not re.search("4821|Why|a model", selector.prompts[0])
    assert said(memory, oats, session="s2") == ["I have asthma.", oats]
    memory.session("s2", user="sara").delete()
    assert milk in [fact.text for fact in memory.facts.list(user="sara")]


@pytest.mark.parametrize(
    "reply",
    [
        "The user lives on Mars.",
        '{"facts": ["The user lives on Mars."]}',
        '{"facts": [{"number": 1',
        [{"number": 99}],
        [{"number": 0}],
        [{"number": 1, "kind": "order"}],
        [{"number": 1, "replaces": [2]}],
    ],
    ids=str,
)
def test_after_an_unsound_reply_the_rules_choice_stands_and_nothing_is_paid_twice(open_memory, reply, caplog):
    memory = open_memory(recall="user", fact_model=(selector := Selector(lambda _: reply)))
    assert said(memory, "The sky is grey.", "I live in Dubai.") == ["I live in Dubai."]
    memory.drain()
    assert len(selector.prompts) == 1 and "unsound" in caplog.text


def test_what_a_failing_model_left_is_reviewed_after_a_restart(open_memory):
    def fails(_):
        raise ConnectionError("away")

    assert said(open_memory(recall="user", fact_model=fails), "I love Mondays.") == ["I love Mondays."]
    memory = open_memory(recall="user", fact_model=Selector(lambda _: []))
    memory.session("new", user="sara").context("Hello")
    memory.drain()
    assert memory.facts.list(user="sara") == []


def test_there_is_about_one_call_for_a_thousand_tokens_across_sessions(open_memory):
    memory = open_memory(recall="user", fact_model=(selector := Selector(lambda _: [])))
    text = "The garden needed a good deal of work again this spring. " * 8
    for number in range(60):
        said(memory, text, session=f"s{number}")
    thousands = 60 * tokenizer_for().count(text) // 1000
    assert thousands - 1 <= len(selector.prompts) <= thousands + 3


def test_the_model_never_sees_two_security_scopes_at_once(open_memory):
    memory = open_memory(recall="user", fact_model=(selector := Selector(lambda _: [{"number": 1}])))
    memory.session("a", user="sara", security="hr").append(user("I work at Acme."))
    said(memory, "I live in Dubai.", session="b", security="shop")
    assert [("Acme" in prompt) + ("Dubai" in prompt) for prompt in selector.prompts] == [1, 1]
