"""Put the glyphs of a page in reading order.

A PDF places glyphs from left to right whatever the script. Reversing Arabic letter by letter breaks
ligatures (لا), numbers and Latin words, so a line is reordered glyph by glyph and run by run.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product
from math import floor
from typing import NamedTuple

from hafiza.documents.readers.numbers import numbers_joined

# In font sizes: a gap that is a space, one that parts columns, and a step that is a new line.
_SPACE, _COLUMN, _LINE = 0.17, 1.0, 0.7
# In points: how far the second print of a bold letter can be from the first.
_OVERPRINT = 1.0
# A paragraph starts after a step this many times the page's usual one.
_PARAGRAPH = 1.25
# Over a line's kinds of glyph: R right-to-left, L left-to-right, D digit, S sign, N space or the like.
_LEFT_TO_RIGHT_RUN = re.compile(r"(?:D{1,20}S){0,8}D{0,20}L(?:[NS]{0,4}[LD])*")
_RIGHT_TO_LEFT_RUN = re.compile(r"R(?:[NSD]{0,40}R)*")
_KINDS = {"R": "R", "AL": "R", "L": "L", "EN": "D", "AN": "D", "ET": "S", "CS": "S", "ES": "S"}
_SHAPED = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
# A kashida only stretches a word. One is kept where it ends an abbreviation or a prefix, as in "هـ".
_KASHIDA = re.compile("ـ+(?=[\u0621-\u063f\u0641-\u0652\u066e-\u06d3\ufffd])|(?<=[^\\W\\dهبلكجف])ـ+")
_BRACKETS = re.compile(r"[()\[\]«»]")
_MIRROR = str.maketrans("()[]«»", ")(][»«")


class Glyph(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float


def page_text(glyphs: list[Glyph]) -> str:
    """Lines come in the order in which they are drawn, which keeps columns apart."""
    lines = list(_lines(_printed_once(glyphs)))
    shown = [_left_to_right(line) for line in lines]
    kinds = "".join(_kind(glyph) for line in shown for glyph in line)
    right_to_left = kinds.count("R") > kinds.count("L")
    steps = [abs(above[0].baseline - below[0].baseline) for above, below in pairwise(lines)]
    usual = sorted(steps)[len(steps) // 4] if steps else 0.0
    text: list[str] = []
    for number, line in enumerate(shown):
        if number:
            text.append("\n\n" if steps[number - 1] > _PARAGRAPH * usual else "\n")
        in_brackets = bool(number) and _BRACKETS.findall(text[-2])[-1:] in (["("], ["["], ["«"])
        text.append(" ".join(_reading_order(line, right_to_left, in_brackets).split()))
    plain = _SHAPED.sub(lambda shaped: unicodedata.normalize("NFKC", shaped[0]), "".join(text))
    return _KASHIDA.sub("", plain).strip()


def _printed_once(glyphs: list[Glyph]) -> list[Glyph]:
    """A font that has no bold is made bold by printing it again, a hair aside."""
    kept, places = [], dict[tuple[str, int, int], Glyph]()
    for glyph in glyphs:
        # The two nearest squares each way hold every place within reach.
        x, y = glyph.left / (2 * _OVERPRINT), glyph.baseline / (2 * _OVERPRINT)
        reach = min(_OVERPRINT, (glyph.right - glyph.left) / 2)
        for key in product([glyph.text], (round(x) - 1, round(x)), (round(y) - 1, round(y))):
            first = places.get(key)
            if first and max(abs(first.left - glyph.left), abs(first.baseline - glyph.baseline)) < reach:
                break
        else:
            if glyph.text:
                places[glyph.text, floor(x), floor(y)] = glyph
                kept.append(glyph)
    return kept


def _is_mark(glyph: Glyph) -> bool:
    return all(unicodedata.category(character) == "Mn" for character in glyph.text)


def _lines(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    line: list[Glyph] = []
    for glyph in glyphs:
        if line and not _is_mark(glyph) and abs(glyph.baseline - line[0].baseline) > _LINE * glyph.size:
            yield line
            line = []
        line.append(glyph._replace(baseline=line[0].baseline) if line else glyph)
    if line:
        yield line


def _left_to_right(line: list[Glyph]) -> list[str]:
    """The glyphs as they stand, with spaces in the gaps. Loose vowel marks have no sure place, and go."""
    letters = sorted((glyph for glyph in line if not _is_mark(glyph)), key=lambda g: g.left + g.right)
    shown = [glyph.text for glyph in letters[:1]]
    for before, glyph in pairwise(letters):
        if (gap := glyph.left - before.right) > _SPACE * glyph.size:
            shown.append("\t" if gap > _COLUMN * glyph.size else " ")
        shown.append(glyph.text)
    return shown


@lru_cache(maxsize=4096)
def _kind(glyph: str) -> str:
    kinds = (_KINDS.get(unicodedata.bidirectional(character)) for character in glyph)
    return next(filter(None, kinds), "N")


def _reading_order(shown: list[str], page_is_right_to_left: bool, in_brackets: bool) -> str:
    letters = "".join(kind for kind in map(_kind, shown) if kind in "RL")
    if "R" not in letters:
        return "".join(shown)
    ends = letters[0] + letters[-1]
    if ends == "RR" or (ends != "LL" and page_is_right_to_left) or 2 * letters.count("R") > len(letters):
        return _reversed(shown, in_brackets)
    for run in _RIGHT_TO_LEFT_RUN.finditer("".join(map(_kind, shown))):
        start, end = run.span()
        shown[start:end] = [_reversed(shown[start:end], False)] + [""] * (end - start - 1)
    return "".join(shown)


def _reversed(shown: list[str], in_brackets: bool) -> str:
    pieces, done = [], 0
    kinds = "".join(map(_kind, shown))
    for run in _LEFT_TO_RIGHT_RUN.finditer(kinds):
        pieces += [*numbers_joined(shown[done : run.start()]), "".join(shown[run.start() : run.end()])]
        done = run.end()
    text = "".join(reversed(pieces + numbers_joined(shown[done:])))
    # Some programs record a bracket as it is meant, and others as it is drawn.
    first = _BRACKETS.search(text)
    return text.translate(_MIRROR) if first and (first[0] in ")]»") != in_brackets else text
