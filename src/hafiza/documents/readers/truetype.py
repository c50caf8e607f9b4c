"""Which letters a TrueType font's glyphs draw, by the font's own tables.

pdfminer misreads character maps that have a glyph array, and fontTools would add 20 MB for so little.
"""

import io
import struct
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from pdfminer.encodingdb import name2unicode
from pdfminer.pdffont import TrueTypeFont

_TABLES = (b"cmap", b"post", b"GSUB", b"head", b"loca", b"glyf")
_MOST_ENTRIES = 100_000
_STANDARD_NAMES = 258
_SINGLE, _ALTERNATE, _LIGATURE, _EXTENSION = 1, 3, 4, 7
_LONGEST_CHAIN = 4
_LONGEST_LIGATURE = 8


def font_tables(font: bytes) -> dict[bytes, bytes]:
    places = TrueTypeFont("", io.BytesIO(font)).tables
    return {name: font[start : start + size] for name, (start, size) in places.items() if name in _TABLES}


def is_kashida(tables: dict[bytes, bytes], glyph: int) -> bool:
    """Whether the glyph is a flat stroke on the baseline that reaches its neighbour."""
    try:
        em, long_offsets = _words(tables[b"head"], 18, 1)[0], _words(tables[b"head"], 50, 1)[0]
        form, size, scale = (">2I", 4, 1) if long_offsets else (">2H", 2, 2)
        start, end = struct.unpack_from(form, tables[b"loca"], size * glyph)
        _, left, bottom, _, top = struct.unpack_from(">5h", tables[b"glyf"], scale * start)
    except (KeyError, struct.error):
        return False
    return bool(
        start < end and left <= 0 and -0.05 * em <= bottom <= 0.02 * em and 0.03 * em < top < 0.15 * em
    )


def glyph_of(tables: dict[bytes, bytes], code: int) -> int:
    """The glyph that a one-byte code draws, or 0."""
    cmap = tables.get(b"cmap", b"")
    with suppress(struct.error, IndexError):
        for at in _subtables(cmap, (1, 0)):
            if _words(cmap, at, 1) == (0,):
                return cmap[at + 6 + code]
            if _words(cmap, at, 1) == (6,) and code >= (first := _words(cmap, at + 6, 1)[0]):
                return _counted(cmap, at + 8)[code - first]
    return 0


def glyph_letters(tables: dict[bytes, bytes]) -> dict[int, list[str]]:
    """By glyph number. One shape can stand for several letters, such as the Arabic and the Persian yeh."""
    letters: dict[int, list[str]] = {}
    # Embedding often cuts a table short. What was read until then still holds.
    for name, read in ((b"cmap", _characters), (b"post", _names)):
        with suppress(struct.error):
            for glyph, text in islice(read(tables.get(name, b"")), _MOST_ENTRIES):
                text = unicodedata.normalize("NFKC", text).strip() or " "
                if glyph and text.isprintable() and text not in letters.setdefault(glyph, [])[:8]:
                    letters[glyph].append(text)
    letters = {glyph: texts for glyph, texts in letters.items() if texts}
    rules: list[tuple[int, tuple[int, ...]]] = []
    with suppress(struct.error):
        rules.extend(islice(_substitutions(tables.get(b"GSUB", b"")), _MOST_ENTRIES))
    for _ in range(_LONGEST_CHAIN):
        derived: dict[int, set[str]] = {}
        for glyph, sources in rules:
            if glyph not in letters and sources and all(source in letters for source in sources):
                derived.setdefault(glyph, set()).add("".join(letters[source][0] for source in sources))
        # A shape that different letters turn into, such as one without its dots, stays unknown.
        letters |= {
            glyph: [*texts]
            for glyph, texts in derived.items()
            if len(texts) == 1 and len(min(texts)) <= _LONGEST_LIGATURE
        }
    return letters


def _words(table: bytes, at: int, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f">{count}H", table, at)


def _counted(table: bytes, at: int, each: int = 1) -> tuple[int, ...]:
    return _words(table, at + 2, each * _words(table, at, 1)[0])


def _subtables(cmap: bytes, *encodings: tuple[int, int]) -> Iterator[int]:
    for platform, encoding, high, low in zip(*[iter(_counted(cmap, 2, 4))] * 4, strict=True):
        if (platform, encoding) in encodings:
            yield high << 16 | low


def _characters(cmap: bytes) -> Iterator[tuple[int, str]]:
    for at in _subtables(cmap, (3, 1), (0, 3), (0, 1), (0, 0)):
        if _words(cmap, at, 1) == (4,):
            size = _words(cmap, at + 6, 1)[0]
            ends = _words(cmap, at + 14, size // 2)
            starts, deltas, offsets = (_words(cmap, at + 16 + size * n, size // 2) for n in (1, 2, 3))
            for n, (start, end, delta, offset) in enumerate(zip(starts, ends, deltas, offsets, strict=True)):
                codes = range(start, min(end + 1, 0xFFFF))
                glyphs = _words(cmap, at + 16 + 3 * size + 2 * n + offset, len(codes)) if offset else codes
                for code, glyph in zip(codes, glyphs, strict=True):
                    yield (glyph + delta) & 0xFFFF if glyph else 0, chr(code)
            return


def _names(post: bytes) -> Iterator[tuple[int, str]]:
    if _words(post, 0, 2) != (2, 0):
        return
    indexes = _counted(post, 32)
    at, names = 34 + 2 * len(indexes), list[str]()
    while at < len(post) and len(names) < _MOST_ENTRIES:
        names.append(post[at + 1 : at + 1 + post[at]].decode("latin-1"))
        at += 1 + post[at]
    for glyph, index in enumerate(indexes):
        # The name of a ligature does not say in which order its parts are read.
        if 0 <= index - _STANDARD_NAMES < len(names) and "_" not in names[index - _STANDARD_NAMES]:
            with suppress(KeyError, ValueError):
                if len(text := name2unicode(names[index - _STANDARD_NAMES])) == 1:
                    yield glyph, text


def _substitutions(gsub: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each glyph that shaping can put in, with the glyphs that it replaces."""
    lookups = _words(gsub, 8, 1)[0]
    for lookup in (lookups + offset for offset in _counted(gsub, lookups)):
        for at in (lookup + offset for offset in _counted(gsub, lookup + 4)):
            yield 0, ()  # so that empty tables count towards the limit
            if (kind := _words(gsub, lookup, 1)[0]) == _EXTENSION:
                _, kind, high, low = _words(gsub, at, 4)
                at += high << 16 | low
            if kind in (_SINGLE, _ALTERNATE, _LIGATURE):
                yield from _rules(gsub, at, kind)


def _rules(gsub: bytes, at: int, kind: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    form, coverage, delta = _words(gsub, at, 3)
    for n, glyph in enumerate(_covered(gsub, at + coverage)):
        if kind == _SINGLE:
            yield (glyph + delta) & 0xFFFF if form == 1 else _words(gsub, at + 6 + 2 * n, 1)[0], (glyph,)
            continue
        yield 0, ()
        group = at + _words(gsub, at + 6 + 2 * n, 1)[0]
        for entry in _counted(gsub, group):
            if kind == _ALTERNATE:
                yield entry, (glyph,)
            else:
                ligature, parts = _words(gsub, group + entry, 2)
                fits = 0 < parts <= _LONGEST_LIGATURE
                yield ligature, (glyph, *_words(gsub, group + entry + 4, parts - 1)) if fits else ()


def _covered(gsub: bytes, at: int) -> Iterator[int]:
    if _words(gsub, at, 1) == (1,):
        yield from _counted(gsub, at + 2)
        return
    ranges = _counted(gsub, at + 2, 3)
    for first, last in zip(ranges[::3], ranges[1::3], strict=True):
        yield from range(first, max(first, last) + 1)
