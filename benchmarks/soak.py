"""The gateway under random faults: python -m benchmarks.soak [--seconds N] [--seed N] [STORE ...]

It exits with 1 if a message is lost or doubled, an answer crosses scopes or is stale, a request crashes,
a stall spreads, or memory grows. The seed fixes each user's choices and the order of faults, but not their
timing. Linux only.
"""

import argparse
import random
import signal
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.soak_ledger import FAULTS, Ledger
from benchmarks.soak_rig import STORES, running
from benchmarks.soak_stalls import Stalls
from benchmarks.soak_users import users
from benchmarks.timing import print_table

# Bounded caches and the allocator's pools are still filling in a short run.
MOST_GROWTH = 1.1


def soak(store, seconds, seed):
    ledger, dice, ending = Ledger(seed), random.Random(seed), threading.Event()
    with running(store, ledger.answer) as rig:
        rig.faults |= Stalls(rig, ledger).faults
        people, injected, memory = users(rig, ledger, seed), Counter(), []
        with ThreadPoolExecutor(len(people)) as pool:
            working = [pool.submit(person.work, ending) for person in people]
            try:
                start, waiting = time.monotonic(), []
                while time.monotonic() < start + seconds or len(injected) < len(rig.faults):
                    time.sleep(dice.uniform(1, 3))
                    memory.append(rig.spared_megabytes())
                    waiting = waiting or dice.sample(list(rig.faults), len(rig.faults))
                    injected[fault := waiting.pop()] += 1
                    rig.faults[fault](dice)
                memory.append(rig.spared_megabytes())
            finally:
                ending.set()
            for work in working:
                work.result()
        # What was acknowledged must also outlast a last crash of everything.
        rig.crash_servers()
        for person in people:
            person.audit()
        if not rig.stops_when_told():
            ledger.fault("Held up by another's stall", "the gateway outlasted SIGTERM")
        for trace in rig.tracebacks():
            ledger.fault("Crashed requests", trace)
    third = max(len(memory) // 3, 1)
    early, late = statistics.median(memory[third : 2 * third]), statistics.median(memory[-third:])
    column = {
        **{name: f"{count:,}" for name, count in ledger.counts.items()},
        "Faults": ", ".join(f"{count} {name}" for name, count in sorted(injected.items())),
        "Full disk by": rig.disk.kind,
        "A worker's memory, middle and last third": f"{early:.0f} MB, {late:.0f} MB",
    }
    exercised = ledger.counts["Acknowledged messages checked"] and (ledger.counts["Hits"] or store == "redis")
    return column, exercised and late <= early * MOST_GROWTH and not any(map(ledger.counts.get, FAULTS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", metavar="STORE", help=f"of {', '.join(STORES)}; by default all")
    parser.add_argument("--seconds", type=float, default=90, help="of traffic, shared among the stores")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.stores) - STORES.keys():
        parser.error(f"no such store: {min(unknown)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stores = options.stores or list(STORES)
    results = [soak(store, options.seconds / len(stores), options.seed) for store in stores]
    columns = [column for column, _ in results]
    print_table(
        ["", *map(STORES.get, stores)], [[name, *(column[name] for column in columns)] for name in columns[0]]
    )
    sys.exit(not all(sound for _, sound in results))


if __name__ == "__main__":
    main()
