"""A grid of cells, from any kind of file, as Markdown tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from hafiza.core.limits import MAX_DOCUMENT_CHARACTERS
from hafiza.documents.tables import is_question, table_row
from hafiza.errors import LimitExceeded

MOST_CELLS = 2_000_000
_MOST_HEADER_ROWS = 4
_MOST_ROWS_ABOVE = 20
_LONGEST_REPEATED = 80
_FIGURE = re.compile(r"[^\d\n]{0,5}\d[\d\W]*[^\d\n]{0,6}")
_YEAR = re.compile(r"(?:1[349]|20)\d\d")


@dataclass(frozen=True, slots=True, eq=False)
class Cell:
    """A merged cell is the same object in each place that it covers."""

    text: str


EMPTY = Cell("")
Row = Sequence[Cell]


def check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise LimitExceeded(f"its tables have more than {MOST_CELLS:,} cells: split it")


def table_text(rows: Sequence[Row], header_rows: int | None = None) -> str:
    """`header_rows` is None where the file does not say. Titles above the header become paragraphs."""
    return "\n\n".join(_blocks([row for row in rows if _filled(row)], header_rows, ""))


def sheet_text(rows: Sequence[Row]) -> str:
    """A sheet may hold several tables, one below another, each under its title."""
    tables = list(_stacked(rows))
    check_cells(sum(len(table) * max(map(len, table), default=0) for table in tables))
    return "\n\n".join(block for table in tables for block in _blocks(table, None, "### "))


def _filled(row: Row) -> list[Cell]:
    return [cell for cell in dict.fromkeys(row) if cell.text]


def _columns(row: Row) -> set[int]:
    return {at for at, cell in enumerate(row) if cell.text}


def _figures(row: Row) -> set[int]:
    return {at for at, cell in enumerate(row) if _FIGURE.fullmatch(cell.text)}


def _stacked(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """An empty row parts two tables only if a header follows it."""
    table: list[Row] = []
    used: set[int] = set()
    for is_filled, group in groupby(rows, lambda row: bool(_filled(row))):
        if not is_filled:
            continue
        run = list(group)
        wide = [row for row in run if len(_filled(row)) > 1]
        if used and len(wide) > 1 and not _figures(wide[0]):
            last = next(row for row in reversed(table) if len(_filled(row)) > 1)
            names_figures = _columns(wide[0]) & _figures(wide[1]) and _columns(wide[0]) & _figures(last)
            if names_figures or _columns(wide[0]) - used:
                titles = len(table) - table.index(last) - 1
                yield table[: len(table) - titles]
                table, used = table[len(table) - titles :], set()
        table += run
        used.update(*map(_columns, wide))
    yield table


def _blocks(rows: list[Row], header_rows: int | None, title_mark: str) -> Iterator[str]:
    columns = sorted(set[int]().union(*map(_columns, rows)))
    check_cells(len(rows) * len(columns))
    rows = [[row[at] if at < len(row) else EMPTY for at in columns] for row in rows]
    titles = next((at for at, row in enumerate(rows) if _opens_table(row)), len(rows))
    if titles >= len(rows) - 1:
        yield from map(_line, rows)
        return
    if header_rows is None:
        titles = _header_start(rows, titles)
    for at, title in enumerate(map(_line, rows[:titles])):
        is_heading = title_mark and not at and "\n" not in title and len(title) <= _LONGEST_REPEATED
        yield (title_mark if is_heading else "") + title.removeprefix("# ")
    rows = rows[titles:]
    if header_rows is None or not titles < (header_rows or titles + 1) < titles + len(rows):
        header_rows = _header_rows(rows)
    else:
        header_rows = max(header_rows - titles, 0) and max(header_rows - titles, _header_rows(rows))
    columns_named = zip(*(_texts(row) for row in rows[:header_rows] or [[EMPTY] * len(columns)]), strict=True)
    names = [" / ".join(filter(None, dict.fromkeys(parts))) for parts in columns_named]
    lines, size = [table_row(names), "|" + "---|" * len(names)], 0
    header = [cell.text for cell in rows[0]] if header_rows else None
    for row in rows[header_rows:]:
        if [cell.text for cell in row] != header:  # as printed lists repeat it
            lines.append(table_row(_texts(row, is_note=len(_filled(row)) == 1)))
            if (size := size + len(lines[-1])) > MAX_DOCUMENT_CHARACTERS:
                raise LimitExceeded(
                    f"a table is longer than {MAX_DOCUMENT_CHARACTERS:,} characters: split it"
                )
    yield "\n".join(lines)


def _opens_table(row: Row) -> bool:
    """A title is alone in its row. So may be a header with an empty corner, but it fills the rest."""
    return len(_filled(row)) > 1 or (len(row) > 1 and not row[0].text and all(cell.text for cell in row[1:]))


def _line(row: Row) -> str:
    return " | ".join(cell.text for cell in _filled(row))


def _header_start(rows: list[Row], first: int) -> int:
    """Rows such as "Date | 1 May" may stand above the header. One that names groups of columns joins it."""
    width = len(rows[0])
    for at in range(first, min(first + _MOST_ROWS_ABOVE, len(rows) - 1)):
        if len(_columns(rows[at])) <= max(2, width // 2) and len(_columns(rows[at])) < width:
            continue
        if at == first or not all(_YEAR.fullmatch(rows[at][column].text) for column in _figures(rows[at])):
            break
        above = rows[at - 1]
        if len(_filled(above)) < 2 or _figures(above) or _columns(above) == {0, 1}:
            return at
        # CSV has no merged cells, so a group's name stands over its first column alone.
        group = EMPTY
        rows[at - 1] = [group := cell if cell.text else group for cell in above]
        return at - 1
    return first


def _header_rows(rows: list[Row]) -> int:
    first = rows[0]
    asks = [at for at, cell in enumerate(first) if is_question(cell.text)]
    if any(is_question(rows[1][at].text) for at in asks):
        return 0
    if len(first) == 2 and 1 in _figures(first) and not _YEAR.fullmatch(first[1].text):
        return 0
    count = 1
    while count < min(_MOST_HEADER_ROWS, len(rows) - 1) and _divides(rows[count - 1], rows[count]):
        count += 1
    return count


def _divides(above: Row, row: Row) -> bool:
    """Whether the row names the columns under a merged cell."""
    return any(
        above[at] is above[at - 1] and above[at].text and row[at] is not row[at - 1] and row[at].text
        for at in range(1, len(row))
    ) and (row[0] is above[0] or not row[0].text or not _figures(row) or not above[0].text)


def _texts(row: Row, is_note: bool = False) -> list[str]:
    """A merged cell is given in each of its places, except that a note across a row is given once."""
    return [
        "" if at and cell is row[at - 1] and (is_note or len(cell.text) > _LONGEST_REPEATED) else cell.text
        for at, cell in enumerate(row)
    ]
