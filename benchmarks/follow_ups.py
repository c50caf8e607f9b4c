"""How well follow-ups are told from questions that stand alone, and how many answers the cache declines.

python -m benchmarks.follow_ups DATA_FOLDER
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from benchmarks.pairs import LANGUAGES, share
from benchmarks.timing import print_table
from hafiza.cache.verifier import stands_alone, unfit_answer
from hafiza.text.terms import terms

# Questions without an answer get one that has a figure and no instructions, which is the worst case.
PLACEHOLDER = "Answer 12."


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def leans(row):
    """Whether the rewrite had to take a word from an earlier turn."""
    added = set(terms(row["rewritten"])) - set(terms(row["question"]))
    return not added.isdisjoint(terms(" ".join(row["earlier"])))


def passed(questions):
    return share([stands_alone(question) for question in questions])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    public = rows(data / "follow-ups-en.jsonl")
    written = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    table = [
        [
            name,
            passed(row["question"] for row in half if leans(row)),
            passed(row["question"] for row in half if row["question"] == row["rewritten"]),
        ]
        for name, half in (("MTRAG, half seen in tuning", public[::2]), ("MTRAG, other half", public[1::2]))
    ]
    table += [
        [f"{LANGUAGES[code]} help desk, model-labelled", passed(cases["leaning"]), passed(cases["alone"])]
        for code, cases in written.items()
    ]
    print_table(["Questions", "Follow-ups passed", "Complete questions passed"], table)

    table = []
    for path in sorted(data.glob("traffic-*.jsonl")):
        traffic = rows(path)
        reasons = Counter(unfit_answer(row["question"], row.get("answer", PLACEHOLDER)) for row in traffic)
        kept, now = reasons[None], reasons["the question is about the present moment"]
        declined = (f"{count / len(traffic):.1%}" for count in (now, len(traffic) - kept - now))
        table.append([path.stem, passed(row["question"] for row in traffic), *declined])
    print_table(["Traffic", "Stand alone", "Not kept: about the present", "Not kept: other rules"], table)


if __name__ == "__main__":
    main()
