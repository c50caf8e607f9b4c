"""A help desk's conversations through `session.chat`: greetings, personal prompts and follow-ups.

python -m benchmarks.help_desk DATA_FOLDER [--row NAME] [--orders N] [--vectors FOLDER]
"""

import random
import re
import time
from collections import Counter
from typing import NamedTuple

import hafiza
from benchmarks.timing import print_table
from benchmarks.traffic_streams import (
    clock,
    embedder_for,
    in_letters,
    orders,
    parser_for,
    requests_of,
    shares,
    spread,
)

QUESTIONS = 6000
JUDGE_CALLS_A_MODEL_CALL = 5


class Language(NamedTuple):
    """Alternatives are separated by bars."""

    data: str
    system: str
    names: str
    plans: str
    greetings: str
    companies: str
    follow_ups: str
    answers: str
    addressed: str


ROWS = {
    "English": Language(
        "traffic-banking-en",
        "You answer for Acme Bank.\n<personal>Customer: {name}. Plan: {plan}. Date: {date}.</personal>",
        "Sara|Omar|Lena|Tariq|Maya|Hugo|Nadia|Felix|Priya|Jonas|Amira|Diego|Chloe|Yusuf|Ingrid|Kofi",
        "basic|silver|gold",
        "Hello|Hi|Good morning|Hi there|Good evening|Hello, how are you?",
        "This is about a company account.|I am writing on behalf of my business.|I have a corporate account.",
        "How long does that take?|Is there a fee for that?|Can I do it in the app?|And if that fails?",
        "Open the app and follow the steps under {}.|The steps are in the app, under {}.|See {} in the app.",
        "{name}, here is what to do. {answer}",
    ),
    "Arabic": Language(
        "traffic-banking-ar",
        "أنت مساعد بنك أكمي.\n<personal>العميل: {name}. الباقة: {plan}. التاريخ: {date}.</personal>",
        "سارة|طارق|ليلى|يوسف|نادية|خالد|مريم|زياد|هدى|فيصل|رانيا|بلال|سلمى|ماجد|دانة|وليد",
        "الأساسية|الفضية|الذهبية",
        "مرحبا|السلام عليكم|صباح الخير|أهلا|مساء الخير|هلا، كيف الحال؟",
        "الموضوع يخص حساب شركة.|أكتب لكم نيابة عن مؤسستي.|عندي حساب تجاري.",
        "كم يستغرق ذلك؟|هل عليه رسوم؟|أقدر أسويها من التطبيق؟|وإذا ما نفع؟",
        "افتح التطبيق واتبع الخطوات في قسم {}.|الخطوات في التطبيق، في قسم {}.|راجع قسم {} في التطبيق.",
        "يا {name}، إليك الطريقة. {answer}",
    ),
}


class Desk:
    """A scripted model that answers from its prompt alone, and a judge who knows what each answer means."""

    def __init__(self, language, requests, chance):
        self.language, self.chance = language, chance
        self.names, self.plans = language.names.split("|"), language.plans.split("|")
        self.labels = {request["question"]: request["label"] for request in requests}
        self.by_plan = sorted(set(self.labels.values()))[::8]
        self.meanings = {}
        self.calls = Counter()

    def meaning(self, system, said):
        *earlier, question = said
        if question in self.language.greetings.split("|"):
            return "greeting"
        label = self.labels.get(question) or (*said[-2:],)
        plan = next((plan for plan in self.plans if plan in system), None) if label in self.by_plan else None
        # Told no plan, the model answers half of such questions as for the commonest one.
        if label in self.by_plan[::2]:
            plan = plan or self.plans[0]
        return label, plan, not set(earlier).isdisjoint(self.language.companies.split("|"))

    def model(self, messages):
        self.calls["model"] += 1
        system = messages[0]["content"]
        answer = self.chance.choice(self.language.answers.split("|")).format(in_letters(self.calls["model"]))
        name = next((name for name in self.names if name in system), None)
        if name and self.chance.random() < 0.3:
            answer = self.language.addressed.format(name=name, answer=answer)
        said = [message["content"] for message in messages if message["role"] == "user"]
        self.meanings[answer] = self.meaning(system, said)
        return answer

    def judge(self, question, fresh, cached):
        self.calls["judge"] += 1
        return self.meanings[fresh] == self.meanings[cached]

    def conversations(self, questions):
        """Each is a system prompt and what the customer says."""
        chance, language = self.chance, self.language

        def sometimes(share, texts):
            return [chance.choice(texts.split("|"))] if chance.random() < share else []

        while questions:
            count = chance.randint(1, 3)
            said = sometimes(0.7, language.greetings) + sometimes(0.1, language.companies)
            for question in questions[:count]:
                said += [question, *sometimes(0.25, language.follow_ups)]
            questions = questions[count:]
            plan, date = (
                chance.choices(self.plans, (6, 3, 1))[0],
                time.strftime("%F", time.gmtime(time.time())),
            )
            yield language.system.format(name=chance.choice(self.names), plan=plan, date=date), said


def replayed(language, requests, embedder, order):
    """Questions served, wrong hits, leaked names, and calls a turn: overall, then in the second half."""
    desk, outcomes, others, leaks, turns = Desk(language, requests, random.Random(order)), [], [], 0, 0
    settings = {"model": desk.model, "model_id": "desk", "judge": desk.judge, "max_wrong": 0.02}
    early = None

    def calls():
        return desk.calls["model"] + desk.calls["judge"] / JUDGE_CALLS_A_MODEL_CALL

    with clock(300) as tick, hafiza.Memory(":memory:", embedder=embedder, **settings) as memory:
        for number, (system, said) in enumerate(desk.conversations([one["question"] for one in requests])):
            session = memory.session(f"s{number}", tenant="bank", user=f"u{number}", security="public")
            for at, text in enumerate(said, 1):
                reply = session.chat(text, system=system)
                right = desk.meanings[reply.text] == desk.meaning(system, said[:at])
                served = reply.source != "model"
                leaks += served and re.search(language.names, reply.text) is not None
                turns += 1
                (outcomes if text in desk.labels else others).append(right if served else None)
                if text in desk.labels:
                    tick()
                if not served:
                    memory.drain()
            if early is None and len(outcomes) >= len(requests) / 2:
                early = calls(), turns
    hits, wrong = shares(outcomes)
    wrong += others.count(False) / (len(outcomes) - outcomes.count(None) or 1)
    return hits, wrong, leaks, calls() / turns, (calls() - early[0]) / (turns - early[1])


def measured(name, options):
    language = ROWS[name]
    requests = requests_of(options.data, language.data)[:QUESTIONS]
    embedder = embedder_for(language.data, "granite", options)
    results = [replayed(language, ordered, embedder, order) for order, ordered in orders(requests, options)]
    hits, wrong, leaks, calls, late = zip(*results, strict=True)
    return [
        name,
        spread(hits, ".1%"),
        spread(wrong, ".2%"),
        sum(leaks),
        spread(late, ".2f"),
        spread(calls, ".2f"),
    ]


def main():
    options = parser_for(__doc__, ROWS).parse_args()
    header = ["Help desk", "Questions served", "Wrong hits", "Names leaked", "Calls a turn", "From the start"]
    print_table(header, (measured(name, options) for name in options.row or ROWS))


if __name__ == "__main__":
    main()
