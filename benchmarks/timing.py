"""Timing things side by side, measuring memory, and printing the result."""

import resource
import statistics
import time
from pathlib import Path


def medians(contenders, *, calls=200, rounds=5, between=lambda: None):
    """Median milliseconds of each callable. They take turns, so that a busy moment costs them all alike."""
    samples = {name: [] for name in contenders}
    for round_ in range(rounds + 1):
        for name, call in contenders.items():
            for _ in range(calls):
                start = time.perf_counter()
                call()
                if round_:  # the first only warms up
                    samples[name].append(time.perf_counter() - start)
                between()
    return {name: statistics.median(seconds) * 1000 for name, seconds in samples.items()}


def resident(pid="self"):
    """The bytes of memory that a process holds."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()


def ms(milliseconds):
    return f"{milliseconds:,.0f} ms" if milliseconds >= 100 else f"{milliseconds:.3g} ms"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
