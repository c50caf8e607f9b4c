"""CSV and TSV files, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress

from hafiza.core.limits import MAX_MESSAGE_BYTES
from hafiza.documents.readers.grid import Cell, check_cells, sheet_text
from hafiza.errors import InvalidInput

_DELIMITERS = "\t;,|؛،"
_DECLARED = re.compile(r'"?sep=(.)[^\n]*\n')
_SAMPLE = 2**16


def delimited_text(text: str) -> str:
    csv.field_size_limit(MAX_MESSAGE_BYTES)
    declared = _DECLARED.match(text)
    delimiter = (
        declared[1] if declared else max(_DELIMITERS, key=lambda mark: _evenness(text[:_SAMPLE], mark))
    )
    # Tab-separated files are often written with no quoting at all.
    strict = delimiter != "\t"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, cells, line = [], 0, 1
    try:
        for row in reader:
            check_cells(cells := cells + max(len(row), 1))
            rows.append([Cell(cell.strip("\ufeff").strip()) for cell in row])
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"line {line}: not valid CSV ({error}); check its quotation marks") from None
    return sheet_text(rows[bool(declared) :])


def _evenness(sample: str, delimiter: str) -> tuple[int, int]:
    """How many rows the delimiter cuts into the same number of cells, and that number."""
    widths = Counter[int]()
    with suppress(csv.Error):
        widths.update(map(len, csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
