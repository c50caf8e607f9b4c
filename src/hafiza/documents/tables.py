"""Markdown tables: writing their rows, and cutting them into passages that each name the columns."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from hafiza.search.chunking import chunks

# A row stays whole up to this length. The embedder may read only its start, but all its words are searched.
LONGEST_ROW = 2000
_LONGEST_LABEL = 200

TABLE = re.compile(
    r"^(?P<header>(?!#{1,6} )(?=[^\n]*\|)[^\n]+)\n"
    r"(?=[^\n]*\|)(?=[^\n]*-)[-|: \t\r]+"
    r"(?P<rows>(?:\n(?=[^\n]*\|)[^\n]+)++)",
    re.MULTILINE,
)
_BAR = re.compile(r"(?<!\\)\|")
_BREAK = re.compile(r"<br ?/?>")
_QUESTIONS = re.compile(
    r"\b(?:questions?|faqs?|q|س|(?:ال)?(?:س[ؤو]ال|[أا]سئلة)|س[ؤو]الات|پرسش)\b", re.IGNORECASE
)


def table_row(cells: Sequence[str]) -> str:
    escaped = ("<br>".join(filter(None, cell.replace("|", "\\|").split("\n"))) for cell in cells)
    return f"| {' | '.join(escaped)} |"


def is_question(cell: str) -> bool:
    return cell.endswith(("?", "؟"))


def table_passages(table: re.Match[str], fits: Callable[[str], bool], longest: int) -> Iterator[str]:
    """Short rows go several to a passage, under the header. A question, or a long row, is a passage alone."""
    names = _cells(table["header"])
    head = f"{table_row(names)}\n|{'---|' * len(names)}\n" if any(names) else ""
    of_questions = any(_QUESTIONS.search(name) for name in names)
    labels = [f"{' '.join(name.split())[:_LONGEST_LABEL]}: " if name else "" for name in names]
    for name in names:
        if len(name) > _LONGEST_LABEL:  # its label has only the start
            yield from (name[chunk.start : chunk.end] for chunk in chunks(name, fits, longest))
    held, is_empty = "", True
    for line in table["rows"][1:].split("\n"):
        if not any(cells := _cells(line)):
            continue
        row, is_empty = table_row(cells), False
        alone = of_questions or any(map(is_question, cells)) or len(head) + len(row) > longest
        if held and (alone or len(held) + len(row) >= longest or not fits(f"{held}\n{row}")):
            yield held
            held = ""
        if alone:
            yield from _labelled(labels, cells)
        else:
            held = f"{held}\n{row}" if held else head + row
    if held:
        yield held
    if is_empty:
        yield from _labelled([], [cell or "-" for cell in names])


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|")
    cells = _BAR.split(inner[:-1] if inner.endswith("|") and not inner.endswith("\\|") else inner)
    return [_BREAK.sub("\n", cell.strip().replace("\\|", "|")) for cell in cells]


def _labelled(labels: list[str], cells: list[str]) -> Iterator[str]:
    """Each cell after its column's name. Each part of a very long row starts with what the row is about."""
    fields = [(label, cell) for label, cell in zip_longest(labels[: len(cells)], cells, fillvalue="") if cell]
    if len(whole := "\n".join(map("".join, fields))) <= LONGEST_ROW:
        yield whole
        return
    asking = (field for field in fields if is_question(field[1]) or _QUESTIONS.search(field[0]))
    subject = "".join(next(asking, fields[0]))
    held = start = subject[:_LONGEST_LABEL]
    for label, cell in fields:
        if label + cell == start:
            continue
        for chunk in chunks(cell, lambda _: True):
            part = label + cell[chunk.start : chunk.end]
            if held != start and len(held) + len(part) > LONGEST_ROW // 2:
                yield held
                held = start
            held += f"\n{part}"
    yield held
