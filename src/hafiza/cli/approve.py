"""Approved answers from a sheet, as people save it: CSV, TSV, or a workbook."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hafiza.cache.approved import checked_length, checked_questions
from hafiza.core.limits import MAX_LABELS, checked_names
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.memory import Memory
from hafiza.text.decode import decode
from hafiza.text.fold import fold_for_search
from hafiza.transfer.names import fields_of, holds_messages
from hafiza.transfer.text_files import csv_rows

MAX_SHEET_BYTES = 32 * 2**20
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_COLUMNS = {
    fold_for_search(name): column
    for column, names in {
        "sources": "source sources المصدر المصادر منبع منابع",
        "security": "security securityscope security_scope",
        "domain": "domain",
    }.items()
    for name in names.split()
}
_NUMBERING = re.compile(r"[\s_#-]*\d+$")

Row = tuple[str, dict[str, Any]]
"""Where a row is, and its cells by column."""


@dataclass(slots=True)
class SheetAnswer:
    answer: str
    security: str | None
    domain: str | None
    questions: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


def approve_sheet(
    memory: Memory, path: Path, *, tenant: str, security: str | None = None, domain: str | None = None
) -> tuple[int, int]:
    """Approve all of a sheet, or if any row is at fault none of it. Returns the answers and questions."""
    answers = read_sheet(path, security, domain)
    for one in answers:
        memory.cache.approve(
            one.questions,
            one.answer,
            tenant=tenant,
            security=one.security,
            domain=one.domain,
            sources=one.sources,
        )
    return len(answers), sum(len(one.questions) for one in answers)


def read_sheet(path: Path, security: str | None = None, domain: str | None = None) -> list[SheetAnswer]:
    """Rows with the same answer and scope become one. `security` and `domain` are for rows without theirs."""
    answers: dict[object, SheetAnswer] = {}
    first_seen: dict[object, tuple[str, SheetAnswer]] = {}
    place = ""
    try:
        for place, cells in _rows(path):
            row = _answer_in(cells, security, domain)
            scope = row.security, row.domain
            one = answers.setdefault((row.answer, scope), SheetAnswer(row.answer, *scope))
            one.sources += [source for source in row.sources if source not in one.sources]
            for question in row.questions:
                if (question, scope) not in first_seen:
                    first_seen[question, scope] = place, one
                    one.questions.append(question)
                elif (earlier := first_seen[question, scope])[1] is not one:
                    raise InvalidInput(f"{question!r:.60} has another answer in {earlier[0]}")
            if len(one.questions) > MAX_LABELS:
                checked_questions(one.questions)
            place = ""
    except InvalidInput as error:
        raise type(error)(f"{path}: {place and place + ': '}{error}") from None
    if not answers:
        raise InvalidInput(f"{path}: it has no rows with a question and an answer")
    return list(answers.values())


def _answer_in(cells: dict[str, Any], security: str | None, domain: str | None) -> SheetAnswer:
    columns = fields_of(tuple(cells))
    if not columns.keys() >= {"question", "answer"}:
        raise InvalidInput("the table needs the columns question and answer")
    # "Question 2" holds another wording.
    asking = [name for name in cells if name == columns["question"] or _is_numbered_question(name)]
    others = {
        _OTHER_COLUMNS[bare]: name for name in cells if (bare := fold_for_search(name)) in _OTHER_COLUMNS
    }

    def text(name: str | None) -> str:
        if not isinstance(cell := cells.get(name or "", ""), str):
            raise InvalidInput(f"the {name} is a number or a date, whose format would be lost; make it text")
        return cell.replace("\r\n", "\n").strip()

    answer, questions = text(columns["answer"]), list(filter(None, map(text, asking)))
    if not answer or not questions:
        raise InvalidInput(
            f"the {'question' if answer else 'answer'} is empty; fill it in, or delete the row"
        )
    row = SheetAnswer(
        checked_length("the answer", answer),
        text(others.get("security")) or security,
        text(others.get("domain")) or domain,
        checked_questions(questions),
        [source.strip() for source in re.split("[;؛\n]", text(others.get("sources"))) if source.strip()],
    )
    checked_names(security=row.security, domain=row.domain)
    return row


def _is_numbered_question(name: str) -> bool:
    stem = _NUMBERING.sub("", name)
    return stem != name and "question" in fields_of((stem,))


def _rows(path: Path) -> Iterator[Row]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SHEET_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"it cannot be read: {error.strerror}") from None
    if len(data) > MAX_SHEET_BYTES:
        raise LimitExceeded(f"a sheet can have at most {MAX_SHEET_BYTES // 2**20} MiB")
    if data.startswith(_WORKBOOK_STARTS):
        yield from _workbook_rows(data)
        return
    for line, cells in csv_rows(io.StringIO(decode(data), newline=None)):
        if isinstance(cells, InvalidInput):
            raise InvalidInput(f"line {line}: {cells}")
        yield f"line {line}", cells


def _workbook_rows(data: bytes) -> Iterator[Row]:
    """Of every visible sheet that has the columns. A merged cell counts in each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
        has_merges = b"opendocument" not in data[:100]  # those of OpenDocument cannot be read
        sheets = [book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in shown]
        grids = [
            (sheet, sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges if has_merges else [])
            for sheet in sheets
        ]
    except CalamineError as error:
        raise InvalidInput(f"it is not a workbook that can be read: {error}") from None
    for sheet, grid, merged in grids:
        for (top, left), (bottom, _) in merged:
            for cells in grid[top + 1 : bottom + 1]:
                cells[left : left + 1] = grid[top][left : left + 1]
        header: list[str] = []
        for number, cells in enumerate(grid, 1):
            texts = [str(cell).strip() for cell in cells]
            if not header:
                header = texts if holds_messages(texts) else []
                if len(named := [name for name in header if name]) > len(set(named)):
                    raise InvalidInput(f"sheet {sheet.name!r}, row {number}: two columns have the same name")
            elif any(texts) and texts != header:
                row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
                yield f"sheet {sheet.name!r}, row {number}", row
