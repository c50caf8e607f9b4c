"""What a prompt costs for a user with thousands of sessions: python -m benchmarks.recall_scale

Each session has a question and a reply of made-up talk, and one in ten also has a fact.
"""

import random
import tempfile
import time
from itertools import cycle

import hafiza
from benchmarks.timing import medians, ms, print_table
from hafiza.embedding.embedders import open_embedder

SESSIONS = 5000
THINGS = """invoice garden flight laptop recipe contract bicycle passport mortgage camera sofa lesson parcel
visa printer holiday budget wedding kitchen novel museum tablet licence ferry concert pension""".split()  # noqa: SIM905
PLACES = ["Oslo", "Doha", "Lima", "Cairo", "Shiraz", "Porto", "Kyoto", "Amman", "Tunis", "Quito"]
ACTS = ["repair", "book", "cancel", "compare", "insure", "choose", "pay for", "replace", "plan", "return"]


def question(chance):
    return (
        f"How do I {chance.choice(ACTS)} the {chance.choice(THINGS)} in {chance.choice(PLACES)} this spring?"
    )


def talk(chance, number):
    fact = f"I prefer a {chance.choice(THINGS)} from {chance.choice(PLACES)}. " * (number % 10 == 0)
    steps = (f"{chance.choice(ACTS)} the {chance.choice(THINGS)}" for _ in range(3))
    return (
        {"role": "user", "content": fact + question(chance)},
        {"role": "assistant", "content": f"First {', then '.join(steps)}. Quote reference {number}."},
    )


def main(embedder=None):
    chance, embedder = random.Random(0), open_embedder(embedder)
    embedder.load()
    with tempfile.TemporaryDirectory() as folder:
        with hafiza.Memory(f"{folder}/hafiza.db", embedder=embedder) as importer:
            for number in range(SESSIONS):
                at = time.time() - (SESSIONS - number) * 7200
                importer.session(f"s{number}", user="sara").append(*talk(chance, number), at=at)
        with hafiza.Memory(f"{folder}/hafiza.db", embedder=embedder, recall="user") as memory:
            session, asked = memory.session("new", user="sara"), cycle([question(chance) for _ in range(997)])
            start = time.perf_counter()
            session.context(next(asked))
            first = time.perf_counter() - start
            memory.drain()
            times = medians(
                {
                    "embed": lambda: embedder.embed([next(asked)]),
                    "context": lambda: session.context(next(asked)),
                },
                calls=40,
            )
    print_table(
        ["Sessions", "First question after the import", "`context`", "Embedding the question", "Ratio"],
        [
            [
                f"{SESSIONS:,}",
                ms(first * 1000),
                ms(times["context"]),
                ms(times["embed"]),
                f"{times['context'] / times['embed']:.1f}",
            ]
        ],
    )


if __name__ == "__main__":
    main()
