"""Cache hits on SQLite beside GPTCache (SQLite and FAISS), on the same questions and vectors."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hafiza
from benchmarks.questions import ANSWER, Questions, real_questions, reworded
from benchmarks.timing import ms, print_table
from hafiza.embedding.embedders import DEFAULT_EMBEDDER, open_embedder

ROOT = Path(__file__).parents[1]
SCOPE = hafiza.Scope(tenant="bench", model="gpt-4o-mini")
ROUNDS, CALLS = 6, 80


def timed(memory, questions, kind):
    seconds = []
    for question in questions:
        start = time.perf_counter()
        hit = memory.cache.lookup(question, SCOPE)
        if hit and hit.kind == kind:
            seconds.append(time.perf_counter() - start)
    assert len(seconds) > 0.8 * len(questions), f"only {len(seconds)} {kind} hits"
    return seconds


def measure(stored, vectors, near=None):
    """Median milliseconds: our semantic hit, our exact hit, their hit. Without `near`, both embed."""
    chosen = random.Random(0).sample(range(len(stored)), ROUNDS * CALLS)
    asked = [reworded(stored[number], time) for time, number in enumerate(chosen)]
    asked_vectors = near(vectors[chosen]) if near else vectors[chosen]
    known = dict(zip(stored + asked, [*vectors, *asked_vectors], strict=True))
    embedder = (lambda texts: [known[text] for text in texts]) if near else None
    with (
        tempfile.TemporaryDirectory() as name,
        hafiza.Memory(Path(name, "h.db"), embedder=embedder) as memory,
    ):
        job = {
            "stored": stored,
            "asked": asked,
            "answer": ANSWER,
            "model": None if near else DEFAULT_EMBEDDER,
        }
        Path(name, "job.json").write_text(json.dumps(job))
        np.savez(Path(name, "vectors.npz"), stored=vectors, asked=asked_vectors)
        command = [ROOT / ".peers-gptcache/bin/python", "-m", "benchmarks.peer_gptcache", name]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:
            for question in stored:
                memory.cache.store(question, ANSWER, SCOPE)
            rounds = []
            for start in range(0, len(asked), CALLS):
                memory.drain()
                batch = slice(start, start + CALLS)
                peer.stdin.write(json.dumps(asked[batch]).encode() + b"\n")
                peer.stdin.flush()
                theirs = json.loads(peer.stdout.readline())
                semantic = timed(memory, asked[batch], "semantic")
                rounds.append((semantic, timed(memory, [stored[n] for n in chosen[batch]], "exact"), theirs))
    return [statistics.median(np.concatenate(side)) * 1000 for side in zip(*rounds[1:], strict=True)]


def row(work, ours, theirs):
    return [work, ms(ours), ms(theirs), f"{theirs / ours:.1f}x"]


def main(data):
    questions, rows = Questions(data), []
    for size in (1000, 50_000):
        stored = list(map(questions.text, range(size)))
        semantic, exact, peer = measure(stored, questions.vectors(0, size), lambda v: questions.moved(v, 0.2))
        rows.append(row(f"Semantic hit, vectors given, {size:,} entries", semantic, peer))
        if size == 1000:
            rows.append(row("Exact hit, 1,000 entries", exact, peer))
    stored = real_questions(data, 1000)
    semantic, _, peer = measure(stored, open_embedder().embed(stored))
    rows.append(row("Semantic hit from text, 1,000 entries", semantic, peer))
    print_table(["Cache", "Hafiza", "GPTCache's semantic hit", "Faster by"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
