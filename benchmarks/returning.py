"""What a returning user's prompt holds of their past: python -m benchmarks.returning DATA_FOLDER

The folder holds returning-history-en.jsonl and returning-questions-en.jsonl, from LongMemEval, and
preferences-en.jsonl, from PrefEval. The odd-numbered lines were tuned on, and the even ones are held out.
"""

import json
import sys
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from unittest.mock import patch

import numpy as np

import hafiza
from benchmarks.baselines import Bm25
from benchmarks.timing import print_table
from hafiza.text.tokens import tokenizer_for

USER, BUDGET, AT_A_TIME = "sara", 3000, 5


def lines(folder, name):
    return [json.loads(line) for line in (Path(folder) / name).read_text("utf-8").splitlines()]


def add(memory, name, sessions):
    opened = [memory.session(f"{name} {number}", user=USER) for number in range(len(sessions))]
    for session, past in zip(opened, sessions, strict=True):
        messages = [{"role": one["role"], "content": one["content"]} for one in past["messages"]]
        session.append(*messages, at=past["at"])
    memory.session("now", user=USER).context("Index it.")
    memory.drain()
    return opened


@contextmanager
def added(memory, sessions):
    opened = add(memory, "added", sessions)
    yield
    for session in opened:
        session.delete()


def prompt(memory, question, now):
    with patch("time.time", now.replace(tzinfo=UTC).timestamp):
        context = memory.session("now", user=USER).context(question)
    return "\n".join(message["content"] for message in context.messages)


def by_bm25(sessions):
    """A function from a question to the best whole messages that fit the budget."""
    texts = [message["content"] for session in sessions for message in session["messages"]]
    score, costs = Bm25(texts), [tokenizer_for().count(text) + 2 for text in texts]

    def found(question):
        room, kept = BUDGET, []
        for row in np.argsort(-score(question)):
            if costs[row] <= room:
                room -= costs[row]
                kept.append(texts[row])
        return "\n".join(kept)

    return found


def questions(memory, history, items):
    """For each question, whether all of its evidence is in Hafiza's prompt, and in BM25's."""
    for item in items:
        said = (message for session in item["sessions"] for message in session["messages"])
        evidence = [message["content"].strip() for message in said if message.get("has_answer")]
        asked = datetime.strptime(item["asked"], "%Y/%m/%d (%a) %H:%M")
        with added(memory, item["sessions"]):
            ours = prompt(memory, item["question"], asked)
        theirs = by_bm25(history + item["sessions"])(item["question"])
        if evidence:
            yield [all(text in found for text in evidence) for found in (ours, theirs)]


def preferences(memory, history, items):
    """The same for each preference. Each is a session of its own, dated among those of the history."""
    topics, days = defaultdict(list), sorted(session["at"] for session in history)
    for item in items:
        topics[item["topic"]].append(item)
    mixed = [item for row in zip_longest(*topics.values()) for item in row if item]
    for start in range(0, len(mixed), AT_A_TIME):
        group = mixed[start : start + AT_A_TIME]
        sessions = [
            {
                "at": days[place * len(days) // AT_A_TIME],
                "messages": [{"role": "user", "content": item["preference"]}],
            }
            for place, item in enumerate(group)
        ]
        plain = by_bm25(history + sessions)
        with added(memory, sessions):
            for item in group:
                ours = prompt(memory, item["question"], datetime.fromisoformat(days[-1]))
                yield [item["preference"].strip() in found for found in (ours, plain(item["question"]))]


def main(folder, embedder=None):
    history, rows = lines(folder, "returning-history-en.jsonl"), []
    with hafiza.Memory(":memory:", recall="user", embedder=embedder) as memory:
        add(memory, "history", history)
        for label, measure, name in (
            ("Preference reaches the prompt", preferences, "preferences-en.jsonl"),
            ("Question has all its evidence", questions, "returning-questions-en.jsonl"),
        ):
            items = lines(folder, name)
            held_out, tuned = (np.array(list(measure(memory, history, items[half::2]))) for half in (1, 0))
            shares = [f"{share:.1%}" for half in (held_out, tuned) for share in half.mean(axis=0)]
            rows.append([label, len(held_out), *shares])
    print_table(["", "Held out: cases", "Hafiza", "BM25", "Tuned on: Hafiza", "BM25"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
