"""How much of the evidence for a question recall finds: python -m benchmarks.recall DATA_FOLDER

The folder holds long-conversations-en.json, conversations of LoCoMo (snap-research/LoCoMo).
"""

import json
import sys
from collections import defaultdict
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path

import numpy as np

import hafiza
from benchmarks.baselines import Bm25, Dense, embed_once
from benchmarks.timing import print_table
from hafiza.text.tokens import tokenizer_for

TUNED_ON = 3
RECALLED, CONTEXT = 1000, 3000


def sittings(conversation):
    for name in takewhile(conversation.__contains__, (f"session_{number}" for number in count(1))):
        yield (
            datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y"),
            conversation[name],
        )


def logged(memory, sample, *, names):
    conversation, session = sample["conversation"], memory.session(f"{sample['sample_id']} {names}")
    for at, turns in sittings(conversation):
        messages = [
            {
                "role": "user" if turn["speaker"] == conversation["speaker_a"] else "assistant",
                "content": turn["text"],
                "_turn": turn["dia_id"],
            }
            | ({"name": turn["speaker"]} if names else {})
            for turn in turns
        ]
        session.append(*messages, at=at)
    session.recall("Index it.")
    memory.drain()
    return session


def contenders(memory, sample, embed):
    """The text of each turn, and functions from a question to the ids of the turns that they bring."""
    named, unnamed = logged(memory, sample, names=True), logged(memory, sample, names=False)
    log = named.messages()
    costs = np.array([tokenizer_for().message(message) for message in log])
    said = {message["_turn"]: message["content"].strip() for message in log}
    labelled = [f"{message['name']}: {message['content']}" for message in log]

    def plain(score, budget):
        def find(question):
            order = np.argsort(-score(question))
            return {log[row]["_turn"] for row in order[np.cumsum(costs[order]) <= budget]}

        return find

    def recall(session):
        return lambda question: {message["_turn"] for message in session.recall(question, RECALLED)}

    def context(session):
        def find(question):
            prompt = "\n".join(message["content"] for message in session.context(question).messages)
            return {id for id, text in said.items() if text in prompt}

        return find

    scores = {"Last messages": lambda _: np.arange(len(log)), "Dense only": Dense(labelled, embed)}
    scores["BM25 only"] = Bm25(labelled)
    return said, {
        **{(RECALLED, name): plain(score, RECALLED) for name, score in scores.items()},
        (RECALLED, "`recall`"): recall(named),
        (RECALLED, "`recall`, messages without `name`"): recall(unnamed),
        **{(CONTEXT, name): plain(score, CONTEXT) for name, score in scores.items()},
        (CONTEXT, "`context`"): context(named),
        (CONTEXT, "`context`, messages without `name`"): context(unnamed),
    }


def shares(results):
    found, wanted = np.array(results).T
    return f"{(found / wanted).mean():.1%}", f"{found.sum() / wanted.sum():.1%}"


def main(folder, embedder=None):
    samples = json.loads((Path(folder) / "long-conversations-en.json").read_text("utf-8"))
    embed, results = embed_once(), defaultdict(lambda: ([], []))
    with hafiza.Memory(":memory:", budget=CONTEXT, embedder=embedder) as memory:
        for number, sample in enumerate(samples):
            said, finders = contenders(memory, sample, embed)
            for item in sample["qa"]:
                if item["category"] <= 4 and (evidence := said.keys() & set(item["evidence"])):
                    for name, find in finders.items():
                        found = evidence & find(item["question"])
                        results[name][number >= TUNED_ON].append((len(found), len(evidence)))
    print_table(
        ["Tokens", "Method", "Held out: mean by question", "pooled", "Tuned on: mean by question", "pooled"],
        [
            [f"{tokens:,}", name, *shares(rest), *shares(tuned)]
            for (tokens, name), (tuned, rest) in results.items()
        ],
    )


if __name__ == "__main__":
    main(sys.argv[1])
