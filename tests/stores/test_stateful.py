"""Random operations by two `Memory` instances on one store, checked against plain dictionaries."""

import itertools
import random
import re
from dataclasses import dataclass, field

import pytest

import hafiza
from tests import fakes
from tests.fakes import assistant, user

TENANTS, USERS, SESSIONS = ["acme", "Acme", "شركة"], [None, "u1", "u2"], ["s", "s:1"]
QUESTIONS = ["How do I reset my password?", "كيف ألغي الطلب؟", "هزینه ارسال چقدر است؟"]
COURTESIES = ["Please, ", "من فضلك ", "لطفا "]
BUDGET = 300


def marks(value):
    return set(re.findall(r"mark\d+", str(value)))


def summarise(messages):
    return " ".join(sorted(marks(messages))[-5:])


@dataclass
class Log:
    user: str | None
    messages: list = field(default_factory=list)


@dataclass
class Answer:
    id: str
    text: str
    user: str | None
    source: str


class Run:
    """Every text holds a mark of its own, so that one which turns up in the wrong place is seen."""

    def __init__(self, memories, seed):
        self.memories, self.random, self.numbers = memories, random.Random(seed), itertools.count()
        self.logs, self.answers = {}, {}
        self.hits = self.summaries = 0

    @property
    def memory(self):
        return self.random.choice(self.memories)

    def text(self):
        return f"mark{next(self.numbers)} " + "and so on " * self.random.randrange(12)

    def some_session(self):
        key = self.random.choice(TENANTS), self.random.choice(SESSIONS)
        log = self.logs.get(key) or Log(self.random.choice(USERS))
        return key, log, self.memory.session(key[1], tenant=key[0], user=log.user)

    def some_question(self):
        tenant, asker = self.random.choice(TENANTS), self.random.choice(USERS)
        security, number = self.random.choice([None, "public"]), self.random.randrange(len(QUESTIONS))
        scope = hafiza.Scope(tenant=tenant, model="m", security=security)
        return (tenant, security, None if security else asker, number), scope, asker

    def withdraw(self, covered):
        self.answers = {key: answer for key, answer in self.answers.items() if not covered(key, answer)}

    def append(self):
        key, log, session = self.some_session()
        new = [role(self.text()) for _ in range(self.random.randint(1, 4)) for role in (user, assistant)]
        for _ in range(self.random.randint(1, 2)):
            session.append(*new, idempotency_key=new[0]["content"])
        self.logs.setdefault(key, log).messages += new

    def intrude(self):
        key, _, _ = self.some_session()
        if key in self.logs:
            stranger = self.memory.session(key[1], tenant=key[0], user="stranger")
            with pytest.raises(hafiza.AccessDenied):
                self.random.choice([stranger.messages, stranger.delete, lambda: stranger.recall("mark")])()

    def remove_turn(self):
        _, log, session = self.some_session()
        assert session.remove_last_turn() == log.messages[-2:]
        del log.messages[-2:]

    def delete(self):
        key, _, session = self.some_session()
        assert session.delete() == (self.logs.pop(key, None) is not None)

    def read(self):
        _, log, session = self.some_session()
        assert session.messages() == log.messages
        context = session.context(f"and so on mark{self.random.randrange(next(self.numbers) + 1)}x")
        assert context.tokens <= BUDGET
        summaries = session.summaries()
        assert marks([context.messages[:-1], summaries]) <= marks(log.messages)
        self.summaries += bool(summaries)

    def drain(self):
        self.memory.drain()

    def erase(self):
        tenant, gone = self.random.choice(TENANTS), self.random.choice(USERS)
        self.memory.erase(tenant=tenant, user=gone, everything=gone is None)
        self.logs = {
            key: log for key, log in self.logs.items() if key[0] != tenant or gone not in (None, log.user)
        }
        self.withdraw(lambda key, answer: key[0] == tenant and gone in (None, answer.user))

    def store(self):
        key, scope, asker = self.some_question()
        text, source, cache = self.text(), self.random.choice("ab"), self.memory.cache
        id = cache.store(QUESTIONS[key[-1]], text, scope, user=asker, sources=[source], miss=self.miss(key))
        self.answers[key] = Answer(id, text, asker, source)
        assert id

    def miss(self, key):
        tenant, security, asker, number = key
        scope = hafiza.Scope(tenant=tenant, model="m", security=security)
        return self.memory.cache.lookup(QUESTIONS[number], scope, user=asker, refresh=True)

    def look_up(self):
        key, scope, asker = self.some_question()
        question = self.random.choice(["", COURTESIES[key[-1]]]) + QUESTIONS[key[-1]]
        hit, expected = self.memory.cache.lookup(question, scope, user=asker), self.answers.get(key)
        assert (hit.answer if hit else None) == (expected.text if expected else None)
        self.hits += bool(hit)

    def invalidate(self):
        tenant, source = self.random.choice(TENANTS), self.random.choice("ab")
        self.memory.cache.invalidate(tenant=tenant, source=source)
        self.withdraw(lambda key, answer: (key[0], answer.source) == (tenant, source))

    def mark_wrong(self):
        if self.answers:
            key = self.random.choice(list(self.answers))
            self.memory.cache.feedback(self.answers.pop(key).id, tenant=key[0], right=False)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_store_agrees_with_a_simple_model(open_memory, store_settings, seed):
    memories = [open_memory(**store_settings, budget=BUDGET, model=fakes.Model(summarise)) for _ in range(2)]
    run, has_cache = Run(memories, seed), memories[0].store.keeps_cache
    weights = {run.append: 12, run.read: 12, run.drain: 4, run.remove_turn: 4}
    weights |= {run.intrude: 2, run.delete: 1, run.erase: 1}
    if has_cache:
        weights |= {run.store: 10, run.look_up: 20, run.invalidate: 2, run.mark_wrong: 1}
    for step in run.random.choices(list(weights), list(weights.values()), k=300):
        step()
    for (tenant, id), log in run.logs.items():
        assert run.memory.session(id, tenant=tenant, user=log.user).messages() == log.messages
    assert run.summaries and bool(run.hits) == has_cache
