"""How often document search puts the right passage first: python -m benchmarks.passages DATA_FOLDER

The folder holds passages-{en,ar}.jsonl (XQuAD) and passages-fa.jsonl (PersianQA). For questions that the
passages do not answer it holds traffic-banking-{en,ar}.jsonl (Banking77, ArBanking77) and pairs-fa.jsonl
(ParsiNLU).

The constants of relevance were tuned on the even-numbered passages and unrelated questions. The figures in
brackets are for the odd-numbered ones alone.
"""

import json
import sys
from functools import cache
from pathlib import Path
from statistics import mean

import numpy as np

import hafiza
from benchmarks.baselines import Bm25, Dense
from benchmarks.timing import print_table
from hafiza.embedding.embedders import DEFAULT_EMBEDDER, open_embedder

# The questions of XQuAD are translations of each other, about the same passages.
LANGUAGES = {
    "en": ("English", "ar", "traffic-banking-en", "question"),
    "ar": ("Arabic", "en", "traffic-banking-ar", "question"),
    "fa": ("Persian", None, "pairs-fa", "a"),
}
UNRELATED = 300
EMBEDDERS = {
    "Default": DEFAULT_EMBEDDER,
    "MiniLM": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


class Remembering(hafiza.Embedder):
    """Keeps the vectors of questions, since every contender asks for the same ones."""

    identity = "remembering"

    def __init__(self, name):
        embedder = open_embedder(name)
        self.fits, self.embed_passages = embedder.fits, embedder.embed_passages
        self._one = cache(lambda text: embedder.embed([text])[0])

    def embed(self, texts):
        return np.array(list(map(self._one, texts)))


def rows(folder, name):
    with (Path(folder) / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def questions(passages):
    return [(question, row) for row, passage in enumerate(passages) for question in passage["questions"]]


def measure(memory, embed, folder, language):
    title, other, unrelated, field = LANGUAGES[language]
    passages = rows(folder, f"passages-{language}")
    texts, asked = [passage["text"] for passage in passages], questions(passages)
    for row, text in enumerate(texts):
        memory.documents.add(f"p{row}", text, tenant=language)
    strays = [(row[field], number) for number, row in enumerate(rows(folder, unrelated)[:UNRELATED])]
    session = memory.session("s", tenant=language)

    def share(pairs, test):
        results = [(test(question, row), row % 2) for question, row in pairs]
        return f"{mean(ok for ok, _ in results):.1%} ({mean(ok for ok, odd in results if odd):.1%})"

    def first(score):
        return lambda question, row: int(score(question).argmax()) == row

    def searched(question, row):
        return memory.documents.search(question, tenant=language, k=1)[0].document == f"p{row}"

    def quoted(question, row):
        return f"p{row}" in session.context(question).sources

    return [
        title,
        len(asked),
        *(share(asked, test) for test in (first(Dense(texts, embed)), first(Bm25(texts)), searched, quoted)),
        share(questions(rows(folder, f"passages-{other}")), quoted) if other else "",
        share(strays, lambda question, _: bool(session.context(question).sources)),
    ]


def main(folder):
    table = []
    for title, name in EMBEDDERS.items():
        with hafiza.Memory(":memory:", embedder=(embedder := Remembering(name))) as memory:
            table += [[title, *measure(memory, embedder.embed, folder, language)] for language in LANGUAGES]
    header = ["Embedder", "Passages", "Questions", "Top-1: dense only", "BM25 only", "Hafiza"]
    in_turns = [
        "Right passage in the turn",
        "Same, asked in the other language",
        "Unrelated question gets a passage",
    ]
    print_table([*header, *in_turns], table)


if __name__ == "__main__":
    main(sys.argv[1])
