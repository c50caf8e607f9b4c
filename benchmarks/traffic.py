"""Hits, wrong hits and judge calls on streams of labelled questions, as the days pass.

python -m benchmarks.traffic DATA_FOLDER [--row NAME] [--orders N] [--vectors FOLDER]
"""

import random
import zlib
from collections import defaultdict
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
from hafiza.cache.evidence.judge import DEFAULT_CAP

ENGLISH, ARABIC, ANSWERED = "traffic-banking-en", "traffic-banking-ar", "traffic-with-answers-en"


class Row(NamedTuple):
    title: str
    data: str
    count: int = 6000
    judge_errs: float | None = 0
    """The share of pairs on which the judge is wrong, or None for no judge."""
    model: str = "granite"
    a_day: int = 300
    cap: int | None = None
    revised_every: int | None = None
    """Questions between changes of the documents, each of which changes every answer."""
    orders: int = 5


ROWS = {
    "english": Row("Banking, English", ENGLISH),
    "arabic": Row("Banking, Arabic", ARABIC),
    "one-day": Row("Banking, English, 10,000 in a day, capped", ENGLISH, 10000, a_day=10001, cap=DEFAULT_CAP),
    "arabic-one-day": Row("Banking, Arabic, 10,000 in a day", ARABIC, 10000, a_day=10001),
    "answers": Row("Support, with answers", ANSWERED, judge_errs=None),
    "close": Row("Banking, English, made-up answers", ENGLISH, judge_errs=None),
    "minilm": Row("Banking, English, MiniLM", ENGLISH, model="minilm", orders=3),
    "minilm-arabic": Row("Banking, Arabic, MiniLM", ARABIC, model="minilm", orders=3),
    "erring-judge": Row("Banking, English", ENGLISH, judge_errs=0.05, orders=2),
    "revised": Row(
        "Banking, English, all answers change every five days", ENGLISH, revised_every=1500, orders=2
    ),
    "assistant": Row("Assistant", "traffic-assistant-en", orders=2),
    "uncapped": Row("Banking, English, 10,000 in a day", ENGLISH, 10000, a_day=10001, orders=1),
    "erring-one-day": Row("Banking, English, 10,000 in a day", ENGLISH, 10000, 0.05, a_day=10001, orders=1),
    "assistant-one-day": Row(
        "Assistant, 10,000 in a day", "traffic-assistant-en", 10000, a_day=10001, orders=1
    ),
}


def answers_for(requests, row):
    """Without a judge the words count, so an answer is then three other questions of the same label."""
    of_label, chance = defaultdict(list), random.Random(0)
    for request in requests:
        of_label[request["label"]].append(request["question"])
    for number, request in enumerate(requests):
        if row.judge_errs is None:
            yield request.get("answer") or " ".join(chance.choices(of_label[request["label"]], k=3))
        else:
            yield f"Open the app and follow the steps under {in_letters(number)}."


def replayed(row, requests, embedder):
    """Hits, wrong hits, judge calls a request, and the share of hits that were learned."""
    meaning, outcomes, judged = {}, [], []

    def judge(question, fresh, cached):
        judged.append(len(outcomes))
        errs = zlib.crc32(" ".join(sorted((fresh, cached))).encode()) % 1000 < row.judge_errs * 1000
        return (meaning[fresh] == meaning[cached]) != errs

    judging = {"judge": judge, "max_wrong": 0.02, "judge_calls_per_day": row.cap}
    settings = {} if row.judge_errs is None else judging
    with clock(row.a_day) as tick, hafiza.Memory(":memory:", embedder=embedder, **settings) as memory:
        for number, (request, answer) in enumerate(zip(requests, answers_for(requests, row), strict=True)):
            version = str(number // row.revised_every if row.revised_every else 0)
            scope = hafiza.Scope(tenant="bank", model="recorded", security="public", source_version=version)
            meaning[answer] = request["label"], version
            result = memory.cache.lookup(request["question"], scope)
            outcomes.append(meaning[result.answer] == meaning[answer] if result else None)
            if not result:
                memory.cache.store(request["question"], answer, scope, miss=result)
                memory.drain()
            tick()
        stats = memory.cache.stats(tenant="bank")
    half = len(requests) // 2
    return (
        *shares(outcomes),
        sum(at > half for at in judged) / (len(requests) - half),
        stats.learned_hits / (stats.exact_hits + stats.semantic_hits or 1),
    )


def measured(row, options):
    requests = requests_of(options.data, row.data)[: row.count]
    embedder = embedder_for(row.data, row.model, options)
    results = [replayed(row, ordered, embedder) for _, ordered in orders(requests, options, row.orders)]
    hits, wrong, calls, learned = zip(*results, strict=True)
    judge = {None: "none", 0: "labels"}.get(row.judge_errs) or f"labels, {row.judge_errs:.0%} wrong"
    bound = "1%" if row.judge_errs is None else "2%"
    return [
        row.title,
        judge,
        bound,
        len(hits),
        spread(hits, ".1%"),
        spread(wrong, ".2%"),
        spread(calls, ".2f"),
        f"{sum(learned) / len(learned):.0%}",
    ]


def main():
    options = parser_for(__doc__, ROWS).parse_args()
    header = [
        "Stream",
        "Judge",
        "max_wrong",
        "Orders",
        "Hits",
        "Wrong hits",
        "Judge calls a request",
        "Hits that were learned",
    ]
    print_table(header, (measured(ROWS[name], options) for name in options.row or ROWS))


if __name__ == "__main__":
    main()
