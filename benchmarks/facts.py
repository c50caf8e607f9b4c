"""How many facts the rules find, and how much junk they pick: python -m benchmarks.facts"""

import tomllib
from pathlib import Path

import hafiza
from benchmarks.timing import print_table


def share_picked(memory, messages):
    picked = 0
    for message in messages:
        memory.session("s", user="sara").append({"role": "user", "content": message})
        picked += bool(memory.facts.list(user="sara"))
        memory.session("s", user="sara").delete()
    return f"{picked} of {len(messages)}"


def main():
    cases = tomllib.loads(Path(__file__).with_name("facts_cases.toml").read_text("utf-8"))
    with hafiza.Memory(":memory:", recall="user") as memory:
        rows = [
            [
                language,
                *(
                    share_picked(memory, lists[kind].splitlines()[half::2])
                    for half in (1, 0)
                    for kind in lists
                ),
            ]
            for language, lists in cases.items()
        ]
    print_table(
        ["Language", "Held out: facts found", "junk picked", "Tuned on: facts found", "junk picked"], rows
    )


if __name__ == "__main__":
    main()
