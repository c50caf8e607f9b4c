"""The XML inside a zipped Office file: its limit, and mending what anydoc would misread or pass over."""

import html
import io
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

from hafiza.core.archives import open_archive
from hafiza.errors import InvalidInput

LARGEST_XML = 64 * 2**20
LARGEST_UNPACKED = 256 * 2**20
# Private characters, which pass through anydoc as they are.
LINE_BREAK, SLIDE, HIDDEN_SLIDE = "\U000f0000", "\U000f0001", "\U000f0002"

# No pattern can run past the next element of its own kind, which keeps each one linear.
_RUN = re.compile(
    r"<w:rPr>((?:(?!</?w:rPr>)<[^<>]*+>\s*+)*+)</w:rPr>((?:<w:\w+/>|<w:t\b[^<>]*+>[^<]*+</w:t>)++)"
)
_HIDDEN_RUN = re.compile(r'<w:vanish(?: w:val="(?:1|true|on)")? ?/>')
_WORD_TEXT = re.compile(r"(<w:t(?: [^<>]*+)?>)([^<]*+)")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_FIXED_HYPHEN = re.compile(r"<w:noBreakHyphen ?/>")
_SYMBOL = re.compile(r"<w:sym [^<>]*+(?<=/)>")
# By font, and the last byte of the code.
_SYMBOLS = {
    "Wingdings": dict(zip(b"\xfc\xfb\xfe\xfd\xa8\x6f\xe0\xdf\x4a", "✓✗☑☒☐☐→←☺", strict=True)),
    "Wingdings 2": dict(zip(b"\x50\x4f\x52\x54\xa3", "✓✗☑☒☐", strict=True)),
    "Symbol": dict(zip(b"\xa3\xb3\xb1\xb0\xb4\x6d\x2d\xb7\xd6", "≤≥±°×μ-•√", strict=True)),
}
_UNKNOWN_SYMBOL = "<w:t>\ufffd</w:t>"
_CONTROL_AROUND_CELLS = re.compile(r"<w:sdtContent>\s*+(?:<w:bookmark[^<>]*+>\s*+)*+<w:t[rc][ >]")
_CONTROL = re.compile(
    r"<w:(sdt(?:End)?Pr)>(?:[^<]++|<(?!/?w:sdt(?:End)?Pr>))*+</w:\1>|</?w:sdt(?:Content|Pr|EndPr)? ?/?>"
)
_CELL_TEXT = re.compile(r"<t(?: [^<>]*+)?>[^<]*+")
_NEW_LINE = re.compile(r"(?:_x000D_)?(?:\r?\n|&#10;|&#xA;|_x000A_)", re.IGNORECASE)
_COMMENT_OR_PAGE = re.compile(
    r"<office:annotation[ >](?:[^<]++|<(?!/?office:annotation[ >]))*+</office:annotation>"
    r"|<text:page-number>[^<]*+</text:page-number>"
)
_SHAPES = re.compile(r"<p:grpSpPr ?/>|</p:grpSpPr>")
_NOT_SHOWN = r'<p:sld [^<>]*\bshow="(?:0|false)"'
_MARK_SHAPE = (
    '<p:sp><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/><p:nvPr><p:ph type="title"/></p:nvPr></p:nvSpPr>'
    "<p:spPr/><p:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></p:txBody></p:sp>"
)
_WARNINGS = [
    ("word/*.xml", _UNKNOWN_SYMBOL, "some signs of a symbol font are not known, and are marked \ufffd"),
    (
        "word/*.xml",
        "<w:altChunk ",
        "text inserted from other files was left out: open it in Word, and save it",
    ),
    ("xl/workbook.xml", r'state="(?:hidden|veryHidden)"', "hidden sheets were left out"),
    (
        "xl/worksheets/*.xml",
        r'<(?:row|col) [^<>]*hidden="(?:1|true)"',
        "hidden or filtered rows or columns were left out",
    ),
    (
        "xl/worksheets/*.xml",
        r'<c (?![^<>]*t="str")[^<>]*+><f>[^<]*+</f>(?:<v ?/>|<v></v>)?</c>',
        "formulas with no saved result are empty: open the file in a spreadsheet, and save it",
    ),
    ("xl/drawings/*.xml", "<a:t>", "text boxes were left out: put their text in cells"),
    ("content.xml", 'text-position="super', "raised digits are read as plain ones: save it as .docx"),
    ("ppt/slides/*.xml", _NOT_SHOWN, "hidden slides were left out"),
    (
        "content.xml",
        r'table:display="false"|table:visibility="(?:collapse|filter)"|text:display="none"|presentation:visibility="hidden"',
        "its hidden parts were read too: delete them, or save it as .docx, .xlsx or .pptx",
    ),
]


class Prepared(NamedTuple):
    """The mended file, the text of Word's page headers and footers, and what is not read as it is shown."""

    data: bytes
    margins: list[str]
    warnings: list[str]


def prepared(data: bytes) -> Prepared:
    """Raises `LimitExceeded` before anything is unpacked, and `InvalidInput`."""
    mended, margins, warnings = io.BytesIO(), list[str](), list[str]()
    with (
        open_archive(io.BytesIO(data), LARGEST_XML, _is_markup),
        open_archive(io.BytesIO(data), LARGEST_UNPACKED) as archive,
        ZipFile(mended, "w") as copy,
    ):
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name.endswith(".xml"):
                xml = part.decode(errors="surrogateescape")
                for names, mend in _MENDS.items():
                    if fnmatchcase(name, names):
                        _check_whole(name, part)
                        xml = mend(xml)
                warnings += [
                    say for names, sign, say in _WARNINGS if fnmatchcase(name, names) and re.search(sign, xml)
                ]
                if name.startswith(("word/header", "word/footer")):
                    margins += _margin(xml)
                part = xml.encode(errors="surrogateescape")
            copy.writestr(name, part)
    return Prepared(mended.getvalue(), list(dict.fromkeys(margins)), list(dict.fromkeys(warnings)))


def _check_whole(name: str, part: bytes) -> None:
    """anydoc would pass over a damaged sheet or slide without a word."""
    try:
        expat.ParserCreate().Parse(part, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InvalidInput(f"it is damaged ({name!r:.80}: {error})") from None


def _is_markup(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels", "html"))


def _as_shown(run: re.Match[str]) -> str:
    """Hidden text goes, and a raised digit is kept from joining the number before it."""
    if _HIDDEN_RUN.search(run[1]):
        return ""
    if 'w:val="superscript"' in run[1]:
        return _WORD_TEXT.sub(
            lambda text: text[0] if "&" in text[2] else text[1] + text[2].translate(_RAISED), run[0]
        )
    return run[0]


def _symbol(element: re.Match[str]) -> str:
    given = dict(re.findall(r' w:(font|char)="([^"]*)"', element[0]))
    code = re.fullmatch("(?:F0|00)?([0-9A-F]{2})", given.get("char", "").upper())
    sign = code and _SYMBOLS.get(given.get("font", ""), {}).get(int(code[1], 16))
    return f"<w:t>{sign}</w:t>" if sign else _UNKNOWN_SYMBOL


def _word(xml: str) -> str:
    """anydoc passes over non-breaking hyphens, symbols, and a table's rows inside a content control."""
    xml = _SYMBOL.sub(_symbol, _FIXED_HYPHEN.sub("<w:t>-</w:t>", xml))
    if _CONTROL_AROUND_CELLS.search(xml):
        xml = _CONTROL.sub("", xml)
    return _RUN.sub(_as_shown, xml) if "<w:vanish" in xml or "superscript" in xml else xml


def _cells(xml: str) -> str:
    return _CELL_TEXT.sub(lambda text: _NEW_LINE.sub(LINE_BREAK, text[0]), xml)


def _slide(xml: str) -> str:
    mark = _MARK_SHAPE.format(HIDDEN_SLIDE if re.search(_NOT_SHOWN, xml) else SLIDE)
    return _SHAPES.sub(lambda start: start[0] + mark, xml, count=1)


def _margin(xml: str) -> list[str]:
    """Its paragraphs, but for the one that numbers the page."""
    paragraphs = (part.replace("<w:tab/>", "<w:t> <") for part in xml.split("</w:p>"))
    texts = {part: "".join(text for _, text in _WORD_TEXT.findall(part)).strip() for part in paragraphs}
    return [
        html.unescape(text).encode(errors="replace").decode()
        for part, text in texts.items()
        if text and ("PAGE" not in part or len(text) > len("Page 100 of 100"))
    ]


_MENDS: dict[str, Callable[[str], str]] = {
    "word/*.xml": _word,
    "xl/sharedStrings.xml": _cells,
    "xl/worksheets/*.xml": _cells,
    "ppt/slides/*.xml": _slide,
    "content.xml": lambda xml: _COMMENT_OR_PAGE.sub("", xml),
}
