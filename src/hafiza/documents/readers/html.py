"""The text that a reader sees on an HTML page."""

import re
from collections import Counter
from dataclasses import dataclass, field
from html.parser import HTMLParser

from hafiza.documents.readers.grid import EMPTY, Cell, check_cells, table_text
from hafiza.errors import InvalidInput

_UNSEEN = frozenset({"script", "style", "template", "noscript", "svg", "nav", "select", "xml"})
_UNSEEN_ROLES = frozenset({"navigation", "menu", "menubar"})
_VOID = frozenset(
    ["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"]
)
_PARAGRAPHS = "p div section article main aside header footer blockquote pre ul ol dl table form figure hr"
_HEADINGS = {f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)}
_OPENING = {
    **dict.fromkeys([*_PARAGRAPHS.split(), "details", "address", "body", "caption"], "\n\n"),
    **_HEADINGS,
    **dict.fromkeys(["br", "tr", "td", "th", "dt", "dd", "summary", "figcaption"], "\n"),
    "title": "\n\n# ",
    "li": "\n- ",
}
_STRUCK = ("del", "s", "strike")
_AROUND_CONTENT = ("header", "footer", "aside")
# A restaurant's "menu" is content, so a name alone is not enough: a menu is also nearly all links.
_MENU_NAME = re.compile(r"nav|menu|breadcrumb|sidebar|footer|header|skip|pagination", re.IGNORECASE)
_MENU_HOLDERS = frozenset({"div", "ul", "ol", "menu", "section", "table", *_AROUND_CONTENT})
_LINK_SHARE = 0.8
_FEWEST_LINKS = 3
_DEEPEST_TABLE = 8
_WIDEST_SPAN = 1000
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SPACE = re.compile(r"\s+")
_BLANK_LINES = re.compile(r"\n{3,}")
_HEADING_MARK = re.compile(r"^#{1,6} ", re.MULTILINE)


@dataclass(slots=True)
class _Element:
    """One that is open, with how much had been read when it began."""

    tag: str
    attributes: dict[str, str | None]
    pieces: int
    letters: int
    linked: int
    links: int
    unseen: bool
    number: int | None = None
    """In a numbered list, that of its last item so far."""


@dataclass(slots=True)
class _Table:
    rows: list[dict[int, Cell]] = field(default_factory=list)
    spans: dict[int, tuple[Cell, int]] = field(default_factory=dict)
    """By column, a cell from above and the row before which it ends."""
    column: int = 0
    header_rows: int = 0
    names_rows: bool = False
    has_structure: bool = False

    def start_row(self) -> None:
        self.spans = {at: span for at, span in self.spans.items() if span[1] > len(self.rows)}
        self.rows.append({at: cell for at, (cell, _) in self.spans.items()})
        self.column = 0

    def add(self, cell: Cell, columns: int, rows: int) -> None:
        while self.column in self.rows[-1]:
            self.column += 1
        for at in range(self.column, self.column + columns):
            self.rows[-1][at] = cell
            self.spans[at] = cell, len(self.rows) - 1 + rows


class _Reader(HTMLParser):
    """It builds no tree, so deep nesting costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._stack: list[_Element] = []
        self._open = Counter[str]()
        self._tables: list[_Table] = []
        self._unseen = self._letters = self._linked = self._links = self._cells = 0
        self._content_began = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("td", "th", "tr", "tbody", "tfoot") and self._tables:
            self._close_inside(("tr", "table") if tag in ("td", "th") else ("table", "thead"), tag)
        elif tag in ("li", "p", "a") and self._stack and self._stack[-1].tag == tag:
            self._close()
        attributes = dict(attrs)
        if tag not in _VOID:
            unseen = tag in _UNSEEN or attributes.get("role") in _UNSEEN_ROLES
            counts = len(self.pieces), self._letters, self._linked, self._links
            self._stack.append(_Element(tag, attributes, *counts, unseen))
            self._open[tag] += 1
            self._unseen += unseen
        self._links += tag == "a"
        if tag == "table" or tag in _HEADINGS:
            for table in self._tables[-1:]:
                table.has_structure = True
        if tag == "table":
            self._tables.append(_Table())
        elif self._tables and (tag == "tr" or (tag in ("td", "th") and not self._tables[-1].rows)):
            self._count(len(self._tables[-1].spans))
            self._tables[-1].start_row()
        if tag in _OPENING and not self._unseen:
            self.pieces.append(self._item_mark() if tag == "li" else _OPENING[tag])
        elif tag == "img" and self._open["td"] and (alt := attributes.get("alt")):
            self.handle_data(f" {alt} ")  # tables say yes and no with icons

    def handle_endtag(self, tag: str) -> None:
        # A stray end tag inside a cell does not end the table around it.
        if self._open[tag] and (tag in ("table", "tr", "thead", "tbody") or not self._is_cell(tag)):
            while self._close() != tag:
                pass

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if not self._open["pre"]:
            data = _SPACE.sub(" ", data)
            if self.pieces and self.pieces[-1][-1].isspace():
                data = data.lstrip()
        if data:
            self.pieces.append(data.translate(_RAISED) if self._open["sup"] else data)
            letters = sum(map(str.isalnum, data))
            self._letters += letters
            self._linked += letters if self._open["a"] else 0
            if letters and not (self._open["a"] or self._open["title"] or self._is_around_content()):
                self._content_began = True

    def finish(self) -> None:
        while self._stack:
            self._close()

    def _item_mark(self) -> str:
        if len(self._stack) < 2 or (items := self._stack[-2]).tag != "ol":
            return _OPENING["li"]
        items.number = _span(items.attributes.get("start")) if items.number is None else items.number + 1
        return f"\n{items.number}. "

    def _is_around_content(self) -> bool:
        return any(self._open[tag] for tag in _AROUND_CONTENT)

    def _is_cell(self, ending: str) -> bool:
        return self._stack[-1].tag in ("td", "th") and ending not in ("td", "th")

    def _close_inside(self, holders: tuple[str, ...], opening: str) -> None:
        """End tags of cells and rows may be left out."""
        while self._stack[-1].tag not in holders or (self._stack[-1].tag == "thead" and opening != "tr"):
            self._close()

    def _count(self, cells: int) -> None:
        self._cells += cells
        check_cells(self._cells)

    def _close(self) -> str:
        element = self._stack.pop()
        tag, is_menu = element.tag, self._is_menu(element)
        self._open[tag] -= 1
        self._unseen -= element.unseen
        table = self._tables.pop() if tag == "table" else None
        if is_menu:
            del self.pieces[element.pieces :]
            self._letters, self._linked, self._links = element.letters, element.linked, element.links
        elif table:
            self._end_table(table, element)
        elif tag in ("td", "th") and 0 < len(self._tables) <= _DEEPEST_TABLE:
            self._end_cell(self._tables[-1], element)
        elif tag in _STRUCK and not any(map(self._open.get, _STRUCK)) and self._letters > element.letters:
            self.pieces.append(f"~~{self._take(element)}~~ ")
        if not self._unseen and (tag == "summary" or _OPENING.get(tag, "").startswith("\n\n")):
            self.pieces.append("\n" if tag == "summary" else "\n\n")
        return tag

    def _is_menu(self, element: _Element) -> bool:
        letters = self._letters - element.letters
        if element.tag not in _MENU_HOLDERS or self._linked - element.linked <= _LINK_SHARE * letters:
            return False
        names = f"{element.attributes.get('class')} {element.attributes.get('id')}"
        if element.tag in _AROUND_CONTENT or _MENU_NAME.search(names):
            return self._links - element.links > 1
        in_content = self._content_began or self._open["main"] or self._open["article"]
        return self._links - element.links >= _FEWEST_LINKS and (self._is_around_content() or not in_content)

    def _take(self, element: _Element) -> str:
        text = "".join(self.pieces[element.pieces :])
        del self.pieces[element.pieces :]
        return _tidy(text).strip()

    def _end_cell(self, table: _Table, element: _Element) -> None:
        columns, rows = (_span(element.attributes.get(name)) for name in ("colspan", "rowspan"))
        self._count(columns := min(columns or 1, _WIDEST_SPAN))
        cell = Cell(self._take(element))
        table.add(cell, columns, rows or 2**31)  # a span of 0 reaches the last row
        if element.tag == "th" or self._open["thead"]:
            table.header_rows += table.header_rows == len(table.rows) - 1 and not table.names_rows
        elif cell.text and table.header_rows == len(table.rows):
            table.header_rows, table.names_rows = table.header_rows - 1, True

    def _end_table(self, table: _Table, element: _Element) -> None:
        if len(self._tables) >= _DEEPEST_TABLE:
            return
        width = max((max(row) + 1 for row in table.rows if row), default=0)
        self._count(width * len(table.rows) - sum(map(len, table.rows)))
        grid = [[row.get(at, EMPTY) for at in range(width)] for row in table.rows]
        cells = dict.fromkeys(cell for row in grid for cell in row)
        is_marked = table.header_rows or table.names_rows
        is_small = sum(len(set(row.values())) > 1 for row in table.rows) < 3
        if element.attributes.get("role") == "presentation" or (
            table.has_structure and is_small and not is_marked
        ):
            text = "\n\n".join(cell.text for cell in cells)  # it only lays out the page
        else:
            plain = {cell: Cell(_in_cell(cell.text)) for cell in cells}
            text = table_text(
                [[plain[cell] for cell in row] for row in grid], table.header_rows if is_marked else None
            )
        caption = self._take(element)
        self.pieces.append(f"\n\n{caption}\n\n{text}")


def _span(value: str | None) -> int:
    digits = re.match(r"\s*([0-9]{1,6})", value or "")
    return int(digits[1]) if digits else 1


def _in_cell(text: str) -> str:
    """Without the marks of headings, and with the rows of an inner table as lines."""
    lines = [line for line in _HEADING_MARK.sub("", text).split("\n") if line and not line.startswith("|---")]
    return "\n".join(line[2:-2].replace(" | ", "; ") if line.startswith("| ") else line for line in lines)


def _tidy(text: str) -> str:
    return _BLANK_LINES.sub("\n\n", "\n".join(line.rstrip() for line in text.split("\n")))


def html_text(page: str) -> str:
    """Headings, lists and tables become Markdown. Navigation menus are left out."""
    reader = _Reader()
    try:
        # The last tag flushes the text. `close` would too, but takes quadratic time on broken markup.
        reader.feed(page + "<br>")
    except AssertionError as error:  # how html.parser refuses a marked section
        raise InvalidInput(f"broken HTML: {error}") from error
    reader.finish()
    return _tidy("".join(reader.pieces))
