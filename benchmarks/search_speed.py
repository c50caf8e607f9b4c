"""Recall and document search beside the embedding of the question: python -m benchmarks.search_speed

The texts are made-up words with Zipf's frequencies, and random vectors stand in for theirs. Questions go
through the default embedder.
"""

import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np

import hafiza
from benchmarks.timing import medians, ms, print_table
from hafiza.embedding.embedders import open_embedder

MESSAGES, DOCUMENTS, PASSAGES_EACH = 10_000, 2_000, 50
# The commonest words are left out, as stop words would be.
RANKS = np.arange(30, 30_000)
ASKED = [
    "When did we decide to move the launch to Lisbon?",
    "What was the budget for the spring campaign?",
    "How long does a password reset link stay valid?",
    "Which supplier sent the damaged parts last month?",
]

random = np.random.default_rng(0)
embedder = open_embedder()
vocabulary = np.array(
    ["".join(letters) for letters in random.choice(list("abcdefghiklmnoprstu"), (len(RANKS), 7))]
)
# The words of the questions range from the commonest to the rare.
vocabulary = vocabulary.astype(object)
asked_words = " ".join(ASKED).replace("?", "").split()
vocabulary[random.permutation(np.geomspace(1, 5000, len(asked_words)).astype(int))] = asked_words


def texts(count, words):
    drawn = random.choice(vocabulary, (count, words), p=1 / RANKS / (1 / RANKS).sum())
    return [" ".join(row) + "." for row in drawn]


def embed(batch):
    if len(batch) == 1 and batch[0] in ASKED:
        return embedder.embed(batch)
    return random.standard_normal((len(batch), 384), np.float32)


def opened(path):
    return hafiza.Memory(path, embedder=embed, embedder_id="stand-in")


def fill(path):
    with opened(path) as memory:
        session = memory.session("s", tenant="chat")
        for day in range(MESSAGES // 50):
            roles = zip(cycle(["user", "assistant"]), texts(50, 12))
            session.append(*({"role": role, "content": text} for role, text in roles), at=day * 86400)
        session.recall(ASKED[0])
        for number in range(DOCUMENTS):
            memory.documents.add(
                f"d{number}", "".join(f"# Part\n{text}\n" for text in texts(PASSAGES_EACH, 45))
            )


def timed(call):
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def main():
    questions = cycle(ASKED)
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder) / "hafiza.db")
        with opened(Path(folder) / "hafiza.db") as memory:
            session = memory.session("s", tenant="chat")
            search = f"`documents.search`, {DOCUMENTS * PASSAGES_EACH:,} passages"
            work = {
                f"`context`, {MESSAGES:,} messages": lambda: session.context(next(questions)),
                f"`recall`, {MESSAGES:,} messages": lambda: session.recall(next(questions)),
                search: lambda: memory.documents.search(next(questions)),
            }
            context = next(iter(work))
            once = {f"First {name} after a restart": timed(work[name]) for name in (context, search)}
            times = medians(
                {"Embedding the question": lambda: embedder.embed([next(questions)]), **work}, calls=20
            )
            after = []
            for number, text in enumerate(texts(20, 45)):
                memory.documents.add(f"new{number}", text)
                after.append(timed(work[search]))
            times |= {"The same search, just after a document is added": np.median(after), **once}
    unit = times["Embedding the question"]
    print_table(
        ["Work", "Time", "In embeddings"], [[name, ms(t), f"{t / unit:.1f}"] for name, t in times.items()]
    )


if __name__ == "__main__":
    main()
