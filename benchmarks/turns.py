"""Whole chat turns: the time that a caller waits, and the processor time spent in the background."""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import hafiza
from benchmarks.questions import ANSWER, real_questions
from benchmarks.timing import ms, print_table


def measured(questions, session_of):
    numbers = itertools.count()

    def model(messages):
        return f"{ANSWER}({next(numbers)})"

    with tempfile.TemporaryDirectory() as folder, hafiza.Memory(Path(folder, "h.db"), model=model) as memory:
        memory.session("warm-up").chat("How do I begin?")
        waits, processor, own = [], time.process_time(), time.thread_time()
        for number, question in enumerate(questions):
            start = time.perf_counter()
            memory.session(session_of(number), security="public").chat(question)
            waits.append((time.perf_counter() - start) * 1000)
            memory.drain()
        background = time.process_time() - processor - (time.thread_time() - own)
        summaries = len(memory.session("long").summaries())
    return [ms(statistics.median(waits)), ms(background * 1000 / len(questions)), summaries]


def main(data):
    rows = [
        [f"{count:,} {what}", *measured(real_questions(data, count), session_of)]
        for what, session_of in (("turns of one chat", lambda _: "long"), ("opening questions", str))
        for count in (200, 2000)
    ]
    print_table(["Work", "A turn", "Background CPU a turn", "Summaries"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
