"""The glyphs of a PDF, page by page, within limits."""

import io
import logging
import re
import zlib
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from pdfminer.pdfdevice import PDFTextDevice
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdffont import PDFFont, PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import LITERALS_FLATE_DECODE, PDFStream, resolve1
from pdfminer.utils import Matrix, decode_text

from hafiza.documents.readers.glyphs import Glyph, page_text
from hafiza.documents.readers.legibility import UNKNOWN, looks_garbled, without_gibberish
from hafiza.documents.readers.result import FileText
from hafiza.documents.readers.truetype import font_tables, glyph_letters, glyph_of, is_kashida
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.text.fold import fold

MOST_PAGES = 2000
LARGEST_STREAM = 16 * 2**20
_KASHIDA = "\u0640"
_MOST_LOST = 0.25
# A page that is mostly a picture, with no more text than a running head.
_PICTURE_SHARE, _RUNNING_HEAD = 0.5, 100
_ARABIC = re.compile("[\u0621-\u064a\u066e-\u06d3]")
_NO_LETTER = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffe\uffff]")
# Word's bullets and tick boxes, which Symbol and Wingdings keep among the private characters.
_SYMBOLS = str.maketrans("\uf020\uf0b7\uf0a7\uf0d8\uf076\uf0fc\uf0fb\uf0a8\uf06f\uf0fe\uf0fd", " ••••✓✗☐☐☑☒")
_MOST_NAMED = 12
_LOST_LETTERS = f"the fonts do not name some letters, which are marked {UNKNOWN}"
_LEFT_OUT = "lines were left out, because their fonts do not say which letters they draw"
_GARBLED = "many words look garbled, as when a font names the wrong letters"

# Its warnings about font metrics do not bear on the text, and would otherwise go to stderr.
logging.getLogger("pdfminer").addHandler(logging.NullHandler())


class _Document(PDFDocument):
    """Refuses a stream that inflates past the limit, before pdfminer inflates all of it."""

    def getobj(self, objid: int) -> object:
        found = super().getobj(objid)
        if isinstance(found, PDFStream) and (data := found.rawdata) and "Width" not in found:
            if found.decipher:
                data = found.decipher(objid, found.genno or 0, data, found.attrs)
            for name, _ in found.get_filters():
                if name not in LITERALS_FLATE_DECODE:
                    break
                data = zlib.decompressobj().decompress(data, LARGEST_STREAM + 1)
                if len(data) > LARGEST_STREAM:
                    raise LimitExceeded(f"a part of the PDF unpacks to over {LARGEST_STREAM // 2**20} MiB")
        return found


class _Fonts(PDFResourceManager):
    """Asks the embedded font about a glyph for which the PDF names no letter, or a wrong one."""

    def __init__(self) -> None:
        super().__init__()
        self._specs: dict[PDFFont, Mapping[str, object]] = {}
        self._embedded: dict[PDFFont, tuple[dict[bytes, bytes], dict[int, list[str]]]] = {}
        self._texts: dict[tuple[PDFFont, int], str] = {}

    def get_font(self, objid: object, spec: Mapping[str, object]) -> PDFFont:
        font = super().get_font(objid, spec)
        self._specs.setdefault(font, spec)  # of a composite font, the inner one comes first
        return font

    def text(self, font: PDFFont, cid: int) -> str:
        if (font, cid) not in self._texts:
            self._texts[font, cid] = self._text(font, cid)
        return self._texts[font, cid]

    def _text(self, font: PDFFont, cid: int) -> str:
        try:
            stated = _NO_LETTER.sub(UNKNOWN, font.to_unichr(cid).translate(_SYMBOLS))
        except PDFUnicodeNotDefined:
            stated = UNKNOWN
        drawn = self._drawn(font, cid)
        if not drawn or (stated and fold(stated) in map(fold, drawn)):
            return stated
        if drawn == [_KASHIDA] and stated.isascii() and stated.strip():  # such as an underscore
            return stated
        # Word names the wrong letters for the glyphs of justified Arabic.
        unsure = not stated or UNKNOWN in stated or "ToUnicode" not in self._specs[font]
        return drawn[0] if unsure or _ARABIC.match(drawn[0]) else stated

    def _drawn(self, font: PDFFont, cid: int) -> list[str]:
        if not isinstance(program := resolve1(font.descriptor.get("FontFile2")), PDFStream):
            return []
        if font not in self._embedded:
            tables = font_tables(program.get_data())
            self._embedded[font] = tables, glyph_letters(tables) if font.is_multibyte() else {}
        tables, letters = self._embedded[font]
        glyph = cid if font.is_multibyte() else glyph_of(tables, cid)
        if isinstance(numbers := resolve1(self._specs[font].get("CIDToGIDMap")), PDFStream):
            glyph = int.from_bytes(numbers.get_data()[2 * cid : 2 * cid + 2])
        return letters.get(glyph) or ([_KASHIDA] if glyph and is_kashida(tables, glyph) else [])


class _Glyphs(PDFTextDevice):
    """Collects what a page draws. A span with `ActualText` counts as one glyph with that text."""

    def __init__(self, fonts: _Fonts) -> None:
        super().__init__(fonts)
        self._fonts = fonts
        self.picture_area = 0.0
        self.glyphs: list[Glyph] = []
        self._spans: list[tuple[int, object]] = []

    def begin_tag(self, tag: object, props: object = None) -> None:
        self._spans.append((len(self.glyphs), props.get("ActualText") if isinstance(props, dict) else None))

    def end_tag(self) -> None:
        first, actual = self._spans.pop() if self._spans else (0, None)
        if isinstance(actual, bytes) and (span := self.glyphs[first:]):
            left, right = min(glyph.left for glyph in span), max(glyph.right for glyph in span)
            widest = max(span, key=lambda glyph: glyph.right - glyph.left)
            self.glyphs[first:] = [widest._replace(text=decode_text(actual), left=left, right=right)]

    def render_image(self, name: str, stream: PDFStream) -> None:
        if self.ctm:
            self.picture_area += abs(self.ctm[0] * self.ctm[3] - self.ctm[1] * self.ctm[2])

    def render_char(
        self, matrix: Matrix, font: PDFFont, fontsize: float, scaling: float, rise: float, cid: int, *_: Any
    ) -> float:
        text = self._fonts.text(font, cid)
        advance = font.char_width(cid) * fontsize * scaling
        # Measure along and across the baseline, so that turned pages read like upright ones.
        direction = complex(matrix[0], matrix[1])
        scale = abs(direction) or 1.0
        place = complex(matrix[4], matrix[5]) * direction.conjugate() / scale
        size = abs(fontsize * complex(matrix[2], matrix[3]))
        self.glyphs.append(Glyph(text, place.real, place.real + advance * scale, place.imag, size))
        return advance


def _pages(data: bytes) -> list[tuple[str, bool]]:
    """The text of each, and whether it is a scan."""
    pages = []
    for page in PDFPage.create_pages(_Document(PDFParser(io.BytesIO(data)))):
        pages.append(page)
        if len(pages) > MOST_PAGES:
            raise LimitExceeded(f"more than {MOST_PAGES:,} pages: split it")
    resources, texts = _Fonts(), []
    for page in pages:
        device = _Glyphs(resources)
        PDFPageInterpreter(resources, device).process_page(page)
        text, (left, bottom, right, top) = page_text(device.glyphs), page.mediabox
        is_picture = device.picture_area > _PICTURE_SHARE * abs((right - left) * (top - bottom))
        texts.append(
            (text, (is_picture and len(text) < _RUNNING_HEAD) or (device.picture_area > 0 and not text))
        )
    return texts


def pdf_text(data: bytes) -> FileText:
    """The text of all pages, in reading order."""
    try:
        pages = _pages(data)
    except LimitExceeded:
        raise
    except PDFEncryptionError as error:
        raise InvalidInput("the PDF is encrypted: save a copy without the password") from error
    except Exception as error:  # on a damaged file pdfminer raises nearly any built-in error
        raise InvalidInput(f"not a PDF, or a damaged one ({type(error).__name__})") from error
    texts, faults = [], dict[str, list[int]]()
    for number, (text, is_scan) in enumerate(pages, 1):
        text, fault = _legible(text)
        texts.append(text)
        if fault := fault or ("a picture, whose words were not read" if is_scan else ""):
            faults.setdefault(fault, []).append(number)
    warnings = tuple(
        f"{_named(numbers)}: {fault}. Run OCR on the file, or add the one it was made from"
        for fault, numbers in faults.items()
    )
    if any(texts):
        return FileText("\n\n".join(filter(None, texts)), warnings)
    if any(text for text, _ in pages):
        numbers = [number for number, (text, _) in enumerate(pages, 1) if text]
        raise InvalidInput(
            f"{_named(numbers)}: the fonts do not say which letters they draw. Run OCR on it first"
        )
    raise InvalidInput("the PDF holds no text: if it is a scan, run OCR on it first")


def _legible(page: str) -> tuple[str, str]:
    """What is worth keeping of a page, and what is wrong with it."""
    page = without_gibberish(page)
    if UNKNOWN not in page:
        return page, _GARBLED if looks_garbled(page) else ""
    # A few lost letters leave a line readable, and marking them keeps one word from passing for another.
    lines = page.split("\n")
    kept = [line for line in lines if line.count(UNKNOWN) <= max(2, _MOST_LOST * len(line))]
    page = "\n".join(kept).strip()
    if not any(map(str.isalpha, page)):
        return "", _LEFT_OUT
    if looks_garbled(page):
        return page, _GARBLED
    return page, _LEFT_OUT if len(kept) < len(lines) else _LOST_LETTERS


def _named(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    named = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_NAMED]]
    more = f" and {sum(map(len, runs[_MOST_NAMED:]))} more" if runs[_MOST_NAMED:] else ""
    return f"page{'s' * (len(numbers) > 1)} {', '.join(named)}{more}"
