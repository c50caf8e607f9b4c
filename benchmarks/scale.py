"""The SQLite cache with 500,000 entries in one scope, and with 10,000 tenants."""

import itertools
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import hafiza
from benchmarks.questions import Questions, reworded
from benchmarks.timing import medians, ms, print_table, resident

ANSWER = "Open Settings."
ASKED, STEP = 500, 10_000


def scope(number, tenants):
    return hafiza.Scope(tenant=f"tenant-{number % tenants}", model="gpt-4o-mini")


def opened(path, vectors, **settings):
    given = {"embedder": lambda texts: [vectors[text] for text in texts], "embedder_id": "given"}
    return hafiza.Memory(path, **given, **settings)


def fill(path, questions, size, tenants):
    """Returns rewordings to ask: the number, text and vector of each, and its ten nearest questions."""
    known = {}
    numbers = np.random.default_rng(1).choice(size, ASKED, replace=False)
    vectors = np.concatenate([questions.vectors(start, start + STEP) for start in range(0, size, STEP)])
    with opened(path, known, max_wrong=0) as memory:  # learning would take most of the time
        for number, vector in enumerate(vectors):
            known.clear()
            known[text := questions.text(number)] = vector
            memory.cache.store(text, ANSWER, scope(number, tenants))
        # A deployment looks up before it stores, and a lookup is what builds and saves the index.
        known[text := reworded(text, 0)] = vector
        memory.cache.explain(text, scope(0, tenants))
    for thread in threading.enumerate():
        if thread.name == "hafiza-save-index":
            thread.join()
    asked = []
    for number, vector in zip(numbers.tolist(), questions.moved(vectors[numbers], 0.2), strict=True):
        own = vectors[number % tenants :: tenants]
        nearest = np.argsort(own @ vector)[::-1][:10] * tenants + number % tenants
        asked.append((number, questions.text(number), vector, list(map(questions.text, nearest.tolist()))))
    return asked


def look_up(path, asked, size, tenants):
    """Runs in a new process, as after a restart."""
    texts = [(reworded(text, time), number, vector) for time in range(8) for number, text, vector, _ in asked]
    known = {text: vector for text, _, vector in texts}
    with opened(path, known, min_similarity=0.6) as memory:  # which makes each lookup search the vectors
        warm_up = hafiza.Scope(tenant="other", model="gpt-4o-mini")
        memory.cache.store(texts[0][0], ANSWER, warm_up)
        memory.cache.lookup(texts[ASKED][0], warm_up)
        before, start = resident(), time.perf_counter()
        memory.cache.explain(texts[0][0], scope(texts[0][1], tenants))  # which always searches the vectors
        first = (time.perf_counter() - start) * 1000
        for tenant in range(tenants):
            memory.cache.lookup(texts[0][0], scope(tenant, tenants))
        memory.drain()
        held = resident() - before
        upcoming = itertools.cycle(texts)

        def lookup():
            text, number, _ = next(upcoming)
            memory.cache.lookup(text, scope(number, tenants))

        median = medians({"lookup": lookup}, calls=ASKED)["lookup"]
        best, ten = [], []
        for (text, number, _), (*_, nearest) in zip(texts, asked, strict=False):
            found = [one.question for one in memory.cache.explain(text, scope(number, tenants)).candidates]
            best.append(nearest[0] in found)
            ten += [question in found for question in nearest[: len(found)]]
    return [ms(median), f"{np.mean(best):.1%}", f"{np.mean(ten):.1%}", f"{held / size:,.0f} B", ms(first)]


def main(data):
    questions, rows = Questions(data), []
    for size, tenants in ((50_000, 1), (500_000, 1), (100_000, 10_000)):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            path = Path(folder, "hafiza.db")
            asked = fill(path, questions, size, tenants)
            figures = fresh.submit(look_up, path, asked, size, tenants).result()
        rows.append([f"{size:,}", f"{tenants:,}", *figures])
    print_table(
        ["Entries", "Tenants", "Lookup", "Recall at 1", "Recall at 10", "Memory an entry", "First lookup"],
        rows,
    )


if __name__ == "__main__":
    main(sys.argv[1])
