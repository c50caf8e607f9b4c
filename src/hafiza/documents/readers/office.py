"""Word, Excel, PowerPoint and OpenDocument files. This is the only file that uses anydoc."""

from collections.abc import Iterator, Sequence
from itertools import count

# Its other functions can send a file to a hosted service. These two are local.
from anydoc import (
    Block,
    ConvertError,
    EncryptedError,
    Inline,
    List,
    ResourceLimitError,
    Table,
    format_from_bytes,
    to_document,
)

from hafiza.core.archives import ZIP_MARK
from hafiza.documents.readers.grid import EMPTY, Cell, check_cells, sheet_text, table_text
from hafiza.documents.readers.office_parts import HIDDEN_SLIDE, LINE_BREAK, SLIDE, Prepared, prepared
from hafiza.documents.readers.result import FileText
from hafiza.errors import InvalidInput, LimitExceeded

_SHEETS = ("xlsx", "ods")
# Smaller ones are mostly logos and icons.
_LARGE_PICTURE = 50_000
_OLD_FORMATS = {
    "doc": "in this old format, hidden text and tracked deletions are read as text: save it as .docx",
    "rtf": "in this old format, hidden text and tracked deletions are read as text: save it as .docx",
    "ppt": "in this old format, tables lose their columns and hidden slides are read: save it as .pptx",
}
_PASSWORD_STREAM = "EncryptedPackage".encode("utf-16-le")
_PASSWORD = "it has a password: save it without one"
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def office_text(data: bytes) -> FileText:
    parts = prepared(data) if data.startswith(ZIP_MARK) else Prepared(data, [], [])
    if (kind := format_from_bytes(parts.data)) in (None, "pdf"):
        if _PASSWORD_STREAM in data:
            raise InvalidInput(_PASSWORD)
        raise InvalidInput(
            "not a Word, Excel, PowerPoint or OpenDocument file; if it is an archive, unpack it"
        )
    try:
        document = to_document(parts.data, kind)
    except EncryptedError:
        raise InvalidInput(_PASSWORD) from None
    except ResourceLimitError as error:
        raise LimitExceeded(f"it is too large to read: split it, or delete stray cells ({error})") from None
    except ConvertError as error:
        raise InvalidInput(f"it is damaged, or of a kind that cannot be read ({error})") from None
    writer = _Writer({note.id: note.blocks for note in document.notes}, kind in _SHEETS)
    blocks = list(writer.blocks(document.blocks))
    blocks = list(_slides(blocks)) if kind == "pptx" else blocks
    text = "\n\n".join([*parts.margins, *blocks, *writer.other_notes()]).replace(LINE_BREAK, "\n")
    warnings = parts.warnings + ([_OLD_FORMATS[kind]] if kind in _OLD_FORMATS else [])
    if pictures := sum(len(asset.data) > _LARGE_PICTURE for asset in document.assets):
        warnings.append(f"any words in its pictures and embedded objects ({pictures:,}) were not read")
    return FileText(text, tuple(warnings))


def _slides(blocks: list[str]) -> Iterator[str]:
    """Each slide that is shown, under its title or its number."""
    slides: list[list[str]] = [[SLIDE]]
    for block in blocks:
        if block.endswith((SLIDE, HIDDEN_SLIDE)):
            slides.append([block[-1]])
        else:
            slides[-1].append(block)
    for number, (mark, *slide) in enumerate(slides):
        if mark == SLIDE and slide:
            title = next((block for block in slide if block.startswith("## ")), f"## Slide {number}")
            yield from [title, *(block for block in slide if block is not title)]


class _Writer:
    def __init__(self, notes: dict[str, list[Block]], is_sheet: bool) -> None:
        self._notes = notes
        self._is_sheet = is_sheet
        self._cells = 0

    def blocks(self, blocks: Sequence[Block] | None, in_cell: bool = False) -> Iterator[str]:
        for block in blocks or ():
            if block.kind == "table" and (table := block.table):
                text = self._table(table, in_cell)
            elif block.kind == "list" and (items := block.list):
                text = "\n".join(self._items(items, in_cell))
            elif block.kind == "block_quote":
                text = "\n\n".join(self.blocks(block.blocks, in_cell))
            else:
                text = (block.text or self._inline(block.content)).strip()
            if text and block.kind == "heading" and not in_cell:
                text = f"{'#' * (block.level or 1)} {' '.join(text.split())}"
            if text:
                yield text

    def other_notes(self) -> Iterator[str]:
        while self._notes:
            yield from self.blocks(self._notes.pop(next(iter(self._notes))))

    def _inline(self, inlines: Sequence[Inline] | None) -> str:
        return "".join(map(self._piece, inlines or ()))

    def _piece(self, inline: Inline) -> str:
        match inline.kind:
            case "link":
                text, target = self._inline(inline.content), inline.target
                if target and target.kind == "external" and target.value.removeprefix("mailto:") != text:
                    return f"[{text}]({target.value})" if text.strip() else ""
                return text
            case "note_ref":  # beside what it qualifies, so that one passage holds both
                note = " ".join(self.blocks(self._notes.pop(inline.note_id or "", None), in_cell=True))
                return f" [{note}]" if note else ""
            case "line_break":
                return "\n"
            case "checkbox":
                return "☑ " if inline.checked else "☐ "
            case "image":
                return f" {alt} " if (alt := (inline.alt or "").strip()) else ""
        text, style = inline.text or "", inline.style
        return f"~~{text}~~" if style and style.strike and text.strip() else text

    def _items(self, items: List, in_cell: bool) -> Iterator[str]:
        for number, item in zip(count(items.start), items.items):
            if text := "\n".join(self.blocks(item.blocks, in_cell)):
                yield f"{item.marker_label or _marker(items.marker, number)} " + text.replace("\n", "\n  ")

    def _table(self, table: Table, in_cell: bool) -> str:
        grid = table.grid
        self._cells += sum(map(len, grid))
        check_cells(self._cells)
        if not self._is_sheet and (
            table.kind == "layout" or len(grid) == 1 or max(map(len, grid), default=0) == 1
        ):
            cells = (cell for row in grid for slot in row if (cell := slot.cell))
            return "\n\n".join(block for cell in cells for block in self.blocks(cell.blocks, in_cell))
        rows: list[list[Cell]] = []
        for slots in grid:
            rows.append(row := [])
            for slot in slots:
                if cell := slot.cell:
                    text = "\n".join(self.blocks(cell.blocks, in_cell=True)).replace(LINE_BREAK, "\n").strip()
                    row.append(Cell(text) if text else EMPTY)
                else:
                    row.append(rows[slot.origin_row or 0][slot.origin_col or 0])
        if in_cell:
            return "\n".join("; ".join(cell.text for cell in dict.fromkeys(row)) for row in rows)
        return sheet_text(rows) if self._is_sheet else table_text(rows, table.header_rows or None)


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    label = str(number)
    if kind.endswith("alpha") and 0 < number <= 26:
        label = chr(ord("a") + number - 1)
    elif kind.endswith("roman") and 0 < number < 4000:
        label = ""
        for letters, value in _ROMAN.items():
            times, number = divmod(number, value)
            label += letters * times
    return f"{label.upper() if kind.startswith('upper') else label}."
