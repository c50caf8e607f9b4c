"""Hits and wrong hits on streams of labelled questions, beside the best fixed threshold in hindsight.

python -m benchmarks.traffic DATA_FOLDER [--row NAME] [--shuffle SEED] [--drain-every N] [--vectors FOLDER]
"""

import argparse
import json
import random
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hafiza
from benchmarks.timing import print_table
from hafiza.embedding.embedders import open_embedder

SCOPE = hafiza.Scope(tenant="benchmark", model="recorded", security="public")
THRESHOLDS = (0.8, 0.85, 0.88, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99)


class Row(NamedTuple):
    data: str
    judge_errs: float | None
    """The share of pairs on which the judge is wrong, or None for no judge."""
    max_wrong: float


ROWS = {
    "answers": Row("traffic-with-answers-en", None, 0.01),
    "banking-en": Row("traffic-banking-en", 0, 0.02),
    "banking-ar": Row("traffic-banking-ar", 0, 0.02),
    "assistant": Row("traffic-assistant-en", 0, 0.02),
    "erring-judge": Row("traffic-banking-en", 0.05, 0.02),
}


def embedded(name, requests, folder):
    file = folder / f"{name}.npy"
    if not file.exists():
        np.save(file, open_embedder().embed([request["question"] for request in requests]))
    return np.load(file)


def shares(outcomes):
    """From None for each miss and a bool for each hit: hits in the second half, and wrong hits in all."""
    hits, late = [right for right in outcomes if right is not None], outcomes[len(outcomes) // 2 :]
    return sum(right is not None for right in late) / len(late), hits.count(False) / (len(hits) or 1)


def through_hafiza(row, requests, vectors, drain_every, folder):
    vector_of = {request["question"]: vector for request, vector in zip(requests, vectors, strict=True)}
    answers = [request.get("answer", f"Answer {number}.") for number, request in enumerate(requests)]
    label_of = {answer: request["label"] for answer, request in zip(answers, requests, strict=True)}

    def judge(question, fresh, cached):
        errs = zlib.crc32(" ".join(sorted((fresh, cached))).encode()) % 1000 < row.judge_errs * 1000
        return (label_of[fresh] == label_of[cached]) != errs

    outcomes, stored = [], 0
    with hafiza.Memory(
        Path(tempfile.mkdtemp(dir=folder)) / "hafiza.db",
        embedder=lambda texts: [vector_of[text] for text in texts],
        judge=None if row.judge_errs is None else judge,
        max_wrong=row.max_wrong,
    ) as memory:
        for request, answer in zip(requests, answers, strict=True):
            result = memory.cache.lookup(request["question"], SCOPE)
            outcomes.append(label_of[result.answer] == request["label"] if result else None)
            if not result:
                memory.cache.store(request["question"], answer, SCOPE, miss=result)
                stored += 1
                if stored % drain_every == 0:
                    memory.drain()
        memory.drain()
        return outcomes, memory.cache.stats(tenant=SCOPE.tenant)


def best_threshold(requests, vectors, max_wrong):
    """Each threshold has a cache of its own, which stores its misses."""
    labels = np.array([request["label"] for request in requests])
    kept = np.zeros((len(THRESHOLDS), len(requests)), bool)
    outcomes = [[] for _ in THRESHOLDS]
    for start in range(0, len(requests), 500):
        for at, row in enumerate(vectors[start : start + 500] @ vectors[: start + 500].T, start):
            near = np.flatnonzero(row[:at] >= THRESHOLDS[0])
            near = near[np.argsort(-row[near])]
            for threshold, own, results in zip(THRESHOLDS, kept, outcomes, strict=True):
                found = near[own[near]][:1]
                own[at] = not (len(found) and row[found[0]] >= threshold)
                results.append(None if own[at] else bool(labels[found[0]] == labels[at]))
    results = [(*shares(one), threshold) for one, threshold in zip(outcomes, THRESHOLDS, strict=True)]
    if within := [result for result in results if result[1] <= max_wrong]:
        return "{2}: {0:.1%} / {1:.2%}".format(*max(within))
    return "none; at best {2}: {0:.1%} / {1:.2%}".format(*min(results, key=lambda result: result[1]))


def measured(row, options, scratch):
    lines = (options.data / f"{row.data}.jsonl").read_text("utf-8").splitlines()
    requests = [json.loads(line) for line in lines]
    vectors = embedded(row.data, requests, options.vectors or scratch)
    if options.shuffle is not None:
        order = random.Random(options.shuffle).sample(range(len(requests)), len(requests))
        requests, vectors = [requests[at] for at in order], vectors[order]
    began = time.process_time()
    outcomes, stats = through_hafiza(row, requests, vectors, options.drain_every, scratch)
    seconds = time.process_time() - began
    judge = "none" if row.judge_errs is None else f"labels, {row.judge_errs:.0%} wrong"
    interval = stats.wrong_rate_interval
    return [
        row.data,
        judge,
        row.max_wrong,
        "{:.1%} / {:.2%}".format(*shares(outcomes)),
        best_threshold(requests, vectors, row.max_wrong),
        "{:.1%} ({:.1%} to {:.1%})".format(stats.wrong_rate, *interval) if interval else "none",
        f"{stats.judge_calls / outcomes.count(None):.2f}",
        f"{seconds / len(requests) * 1000:.1f} ms",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--row", choices=ROWS, action="append", help="run only this row")
    parser.add_argument("--shuffle", type=int, metavar="SEED", help="replay in another order")
    parser.add_argument("--drain-every", type=int, default=1, metavar="N", help="stores between drains")
    parser.add_argument("--vectors", type=Path, help="a folder in which to keep embeddings between runs")
    options = parser.parse_args()
    header = ["Data", "Judge", "max_wrong", "Hafiza: hits / wrong", "Best fixed threshold"]
    header += ["Wrong, as audits estimate", "Judge calls a miss", "CPU a request"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, [measured(ROWS[name], options, Path(scratch)) for name in options.row or ROWS])


if __name__ == "__main__":
    main()
