"""Printing. Results go to stdout and everything else to stderr; stored text cannot steer the terminal."""

import io
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

# Controls, and the two marks that reverse what follows. Half-spaces and other direction marks are spelling.
_UNSAFE = [*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), 0x202D, 0x202E]
_SPELLED_OUT = {code: f"\\u{code:04x}" for code in _UNSAFE}


def prepare_streams() -> None:
    """Pipes carry UTF-8 whatever the locale, and no character can fail to print."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def plain(text: str) -> str:
    return text.replace("\r\n", "\n").translate(_SPELLED_OUT)


def say(text: str = "", *, end: str = "\n") -> None:
    print(plain(text), end=end, flush=end != "\n")


def note(text: str) -> None:
    sys.stdout.flush()
    print(plain(text), file=sys.stderr)


def complain(problem: str) -> None:
    note("hafiza: " + " ".join(problem.split()))


def say_json(value: object) -> None:
    """Dataclasses print as objects. What `say` spells out is a JSON escape too, so the value is unchanged."""
    import json

    import msgspec

    say(json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row. Put free text last: right-to-left text would reorder the columns after it."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True))
        say("  ".join(padded).rstrip())


def excerpt(text: str, length: int = 70) -> str:
    line = " ".join(text[: length * 8].split())
    return line if len(line) <= length and len(text) <= length * 8 else line[: length - 1] + "…"


def when(seconds: float | None) -> str | None:
    """ISO 8601 in UTC, to the second."""
    return None if seconds is None else "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*time.gmtime(seconds))


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal. Call what this yields with each amount of work done."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(desc=plain(label), total=total, leave=False, unit="") as bar:
        yield cast(Callable[[int], None], bar.update)


def _cell(value: object) -> str:
    return "-" if value is None else " ".join(plain(str(value)).split())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (c for c in text if unicodedata.category(c) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)
