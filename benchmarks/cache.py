"""Cache hits on SQLite beside GPTCache (SQLite and FAISS), on the same questions and vectors."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import hafiza
from benchmarks.questions import ANSWER, Questions, real_questions, reworded
from benchmarks.timing import ms, print_table
from hafiza.embedding.embedders import DEFAULT_EMBEDDER, open_embedder

ROOT = Path(__file__).parents[1]
SCOPE = hafiza.Scope(tenant="bench", model="gpt-4o-mini", security="public")
ROUNDS, CALLS = 6, 80
LEARNED_FROM = 3000


@contextmanager
def gptcache(stored, vectors, given=None):
    """Yields a function that times its hits on some questions. It embeds them, unless `given` has vectors."""
    with tempfile.TemporaryDirectory() as folder:
        job = {"stored": stored, "asked": list(given or ()), "answer": ANSWER}
        Path(folder, "job.json").write_text(json.dumps(job | {"model": None if given else DEFAULT_EMBEDDER}))
        np.savez(Path(folder, "vectors.npz"), stored=vectors, asked=list((given or {}).values()))
        command = [ROOT / ".peers-gptcache/bin/python", "-m", "benchmarks.peer_gptcache", folder]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

            def timed(questions):
                peer.stdin.write(json.dumps(questions).encode() + b"\n")
                peer.stdin.flush()
                return json.loads(peer.stdout.readline())

            timed([])  # until it has loaded
            yield timed


@contextmanager
def new_memory(**settings):
    with tempfile.TemporaryDirectory() as folder, hafiza.Memory(Path(folder, "h.db"), **settings) as memory:
        yield memory


def side_by_side(memory, peer, asked, is_wanted=lambda hit: hit.kind == "semantic"):
    """Median milliseconds of each, on those of the questions that got the wanted kind of hit."""
    rounds, step = [], len(asked) // ROUNDS
    for start in range(0, step * ROUNDS, step):
        memory.drain()
        ours = {}
        for question in asked[start : start + step]:
            began = time.perf_counter()
            hit = memory.cache.lookup(question, SCOPE)
            seconds = time.perf_counter() - began
            if hit and is_wanted(hit):
                ours.setdefault(question, seconds)
        assert len(ours) > CALLS / 2, f"only {len(ours)} hits"
        rounds.append((list(ours.values()), peer(list(ours))))
    # The first round only warms up.
    return [statistics.median(np.concatenate(side)) * 1000 for side in zip(*rounds[1:], strict=True)]


def rewordings(stored):
    chosen = random.Random(0).sample(range(len(stored)), ROUNDS * CALLS)
    return chosen, [reworded(stored[number], time) for time, number in enumerate(chosen)]


def rewording_from_text(data, embedder):
    stored = real_questions(data, 1000)
    with new_memory() as memory, gptcache(stored, embedder.embed(stored)) as peer:
        for question in stored:
            memory.cache.store(question, ANSWER, SCOPE)
        return side_by_side(memory, peer, rewordings(stored)[1])


def learned_from_text(data, embedder):
    lines = (Path(data) / "traffic-banking-en.jsonl").read_text("utf-8").splitlines()
    requests = [json.loads(line) for line in lines[: LEARNED_FROM + 4 * ROUNDS * CALLS]]
    with new_memory(judge=lambda question, fresh, cached: fresh == cached, max_wrong=0.02) as memory:
        for request in requests[:LEARNED_FROM]:
            if not (miss := memory.cache.lookup(request["question"], SCOPE)):
                answer = f"{ANSWER}See the page on {request['label']}."
                memory.cache.store(request["question"], answer, SCOPE, miss=miss)
                memory.drain()
        stored = [entry.question for entry in memory.cache.entries(tenant=SCOPE.tenant, limit=LEARNED_FROM)]
        asked = [request["question"] for request in requests[LEARNED_FROM:]]
        with gptcache(stored, embedder.embed(stored)) as peer:
            return len(stored), side_by_side(memory, peer, asked, lambda hit: hit.id != hit.entry)


def search_by_vector(questions, size, embedder):
    stored, vectors = list(map(questions.text, range(size))), questions.vectors(0, size)
    chosen, asked = rewordings(stored)
    given = dict(zip(asked, questions.moved(vectors[chosen], 0.2), strict=True))
    known = dict(zip(stored, vectors, strict=True)) | given

    def embed(texts):
        return [known[text] if text in known else embedder.embed([text])[0] for text in texts]

    # With a floor this high, the words alone are not enough and the vectors are searched.
    with new_memory(embedder=embed, min_similarity=0.6, max_wrong=0) as memory:
        for question in stored:
            memory.cache.store(question, ANSWER, SCOPE)
        with gptcache(stored, vectors, given) as peer:
            return side_by_side(memory, peer, asked)


def row(work, ours, theirs):
    return [work, ms(ours), ms(theirs), f"{theirs / ours:.1f}x"]


def main(data):
    embedder, questions = open_embedder(), Questions(data)
    rows = [
        row(
            "A rewording that the verifier accepts, from text, 1,000 entries",
            *rewording_from_text(data, embedder),
        )
    ]
    size, times = learned_from_text(data, embedder)
    rows.append(row(f"A learned hit, from text, {size:,} entries", *times))
    for size in (1000, 50_000):
        rows.append(
            row(
                f"A search by vector, vectors given, {size:,} entries",
                *search_by_vector(questions, size, embedder),
            )
        )
    print_table(["Semantic hit", "Hafiza", "GPTCache", "Faster by"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
