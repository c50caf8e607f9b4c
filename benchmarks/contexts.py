"""Every context of real chats is within budget with its tool calls whole, whatever the summariser does."""

import json
import logging
import statistics
import sys
import time
from pathlib import Path

import hafiza
from benchmarks.timing import ms, print_table
from tests import fakes
from tests.sessions.test_context import assert_calls_are_whole, fail, tokens_of

BUDGET = 2000
SUMMARISERS = {
    "works": lambda messages: messages[-1]["content"][-400:],
    "raises": fail,
    "returns nothing": lambda messages: "",
    "returns far too much": lambda messages: "word " * 20_000,
}


def rows_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def chats_about(passages):
    """Ten passages make a chat: a question about each, answered with the passage."""
    turns = [[fakes.user(str(row["questions"][0])), fakes.assistant(row["text"])] for row in passages]
    return [
        [message for turn in turns[start : start + 10] for message in turn]
        for start in range(0, len(turns), 10)
    ]


def measure(chats, summarise):
    seconds, over, split, changed = [], 0, 0, 0
    with hafiza.Memory(
        ":memory:", budget=BUDGET, shorten=True, model=summarise, embedder=fakes.embed
    ) as memory:
        for number, chat in enumerate(chats):
            session = memory.session(str(number))
            for message in chat:
                session.append(message)
                start = time.perf_counter()
                context = session.context()
                seconds.append(time.perf_counter() - start)
                over += tokens_of(context.messages) > BUDGET
                try:
                    assert_calls_are_whole(context.messages)
                except (AssertionError, KeyError):
                    split += 1
                memory.drain()
            changed += session.messages() != chat
    return [f"{len(seconds):,}", over, split, changed, ms(statistics.median(seconds) * 1000)]


def main(data):
    logging.getLogger("hafiza").setLevel(logging.ERROR)
    chats = {
        "English, with tools": [row["messages"] for row in rows_of(data / "tool-chats-en.jsonl")],
        "Arabic": chats_about(rows_of(data / "passages-ar.jsonl")),
        "Persian": chats_about(rows_of(data / "passages-fa.jsonl")),
    }
    print_table(
        ["Chats", "The summariser", "Contexts", "Over budget", "Calls split", "Logs changed", "Median"],
        [[name, does, *measure(chats[name], SUMMARISERS[does])] for name in chats for does in SUMMARISERS],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
