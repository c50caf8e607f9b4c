"""Runs benchmarks, each in a process of its own, and writes their tables and chart into the docs."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from hafiza.charts import STYLE, bar_chart

ROOT = Path(__file__).parents[1]
PAGE, CHART = ROOT / "docs/benchmarks.md", ROOT / "docs/benchmarks.svg"
SLOT = re.compile(r"<!-- (\w+)( needs data)? -->\n(.*?)<!-- end -->", re.DOTALL)
# Each bar's label, its benchmark, and how its row begins.
BARS = {
    "Async history turn, SQLite": ("history", "History turn, 100 messages, async"),
    "Async history turn, Redis": ("redis", "History turn, no persistence, async"),
    "Async history turn, PostgreSQL": ("postgres", "History turn, 100 messages, async"),
    "Agents SDK session, SQLite": ("agents", "Read 20 items"),
    "Learned hit, from text": ("cache", "A learned hit"),
    "Search by vector, 1,000": ("cache", "A search by vector, vectors given, 1,000"),
    "Gateway, stored miss": ("gateway", "Miss that is stored"),
    "Gateway, exact hit": ("gateway", "Chat Completions: exact hit, latency"),
}


def record(name, arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
    print(result.stdout, end="", flush=True)
    if result.returncode:
        sys.exit(f"the benchmark {name} failed, so its table is unchanged")

    def filled(slot):
        return (
            f"<!-- {name}{slot[2] or ''} -->\n\n{result.stdout}<!-- end -->" if slot[1] == name else slot[0]
        )

    PAGE.write_text(SLOT.sub(filled, PAGE.read_text("utf-8")), "utf-8")


def draw():
    tables = {name: table for name, _, table in SLOT.findall(PAGE.read_text("utf-8"))}
    ratios = {
        label: float(row[1])
        for label, (name, start) in BARS.items()
        if (row := re.search(rf"^\| {re.escape(start)}.* ([\d.]+)x \|$", tables[name], re.MULTILINE))
    }
    chart = bar_chart("Times faster than the peer", ratios, "{:.1f}x".format)
    # A file has no page to take its font and colours from, and may be shown on a dark one.
    style = f"<style>{STYLE} svg {{ color: #222; background: #fff; font-family: sans-serif; }}</style>"
    CHART.write_text(chart.replace(">", f' xmlns="http://www.w3.org/2000/svg">{style}', 1) + "\n", "utf-8")


def main():
    needs_data = {name: bool(needs) for name, needs, _ in SLOT.findall(PAGE.read_text("utf-8"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(needs_data)}")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    if unknown := set(options.names) - needs_data.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    for name in options.names or needs_data:
        if needs_data[name] and not options.data:
            print(f"{name} is skipped: it needs the data folder\n", file=sys.stderr)
        else:
            record(name, [options.data.resolve()] if needs_data[name] else [])
    draw()


if __name__ == "__main__":
    main()
