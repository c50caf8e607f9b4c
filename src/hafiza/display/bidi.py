"""Stored text as escaped HTML, with English, Arabic and Persian each in its own direction."""

import re
from html import escape
from itertools import groupby

STYLE = """
.prose { display: block; white-space: pre-wrap; text-align: start; }
.prose[dir="rtl"] { font-size: 1.07em; line-height: 1.75; }
"""

_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_LETTER = rf"(?!\d)[{_RTL}]"
_WORD = re.compile(rf"({_LETTER}[{_RTL}\u200c]*)|[^\W\d_]+")
_ARABIC_SCRIPT, _PERSIAN_LETTER = re.compile("[\u0621-\u064a]"), re.compile("[پچژگکی]")
_WEIGHED_CHARACTERS = 200
# Controls, which a browser would hide, and the two marks that would reverse what follows them.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]")
# After a Latin letter a browser keeps digits in order by itself, as in an IBAN.
_NUMBER = re.compile(rf"[A-Za-z][^{_RTL}\n]*|(\+?(?:\(\+?\d+\) ?)?\d+(?:(?:[ \u00a0./-]| ?\(\d+\) ?)\d+)*)")
_TWO_NUMBERS = re.compile(r"(?![0٠۰])\d+ \d+")
_QUOTED = re.compile(r'(")((?:[^"\\\n]|\\.)*+)("?)')
_PHRASE = re.compile(rf"((?:\b\d++ )?{_LETTER}(?:[\d\u200c +().,:/-]*+{_LETTER})*+(?:[ +(./-]{{0,2}}\d+)*+)")


def direction(line: str) -> str | None:
    """By its words, or None without any. `dir=auto` misreads a Persian line that starts with "PIN"."""
    words = [bool(word) for word in _WORD.findall(line, 0, _WEIGHED_CHARACTERS)]
    if not words:
        return None
    return "rtl" if sum(words) / len(words) > (0.24 if words[0] else 0.5) else "ltr"


def prose(text: str, most: int | None = None) -> str:
    """Cut at `most` characters, and with each run of lines a block in its own direction."""
    if most is not None and len(text) > most:
        text = text[:most].rstrip() + "…"
    text = _visible(text)
    if text.isascii():
        return f'<span class="prose" dir="ltr">{escape(text)}</span>'
    lines, current = [], "ltr"
    for line in text.split("\n"):
        current = direction(line) or current
        lines.append((current, line))
    runs = groupby(lines, key=lambda pair: pair[0])
    return "".join(_block("".join(f"{line}\n" for _, line in run), way) for way, run in runs)


def isolated(text: str) -> str:
    """An English sentence, or JSON, whose Arabic or Persian phrases leave what is around them in place."""
    text = _visible(text)
    if text.isascii():
        return escape(text)
    # Splitting gives what is outside quotes, then an opening quote, the quoted text and a closing quote.
    return "".join(
        _isolate(piece) if index % 4 == 2 and direction(piece) == "rtl" else _phrases(piece)
        for index, piece in enumerate(_QUOTED.split(text))
    )


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _block(text: str, way: str) -> str:
    language = ""
    if way == "rtl" and _ARABIC_SCRIPT.search(text):
        language = ' lang="fa"' if _PERSIAN_LETTER.search(text) else ' lang="ar"'
    return f'<span class="prose" dir="{way}"{language}>{_with_numbers(text)}</span>'


def _phrases(text: str) -> str:
    pieces = _PHRASE.split(text)
    return "".join(_isolate(piece) if index % 2 else escape(piece) for index, piece in enumerate(pieces))


def _isolate(text: str) -> str:
    return f'<bdi dir="rtl">{_with_numbers(text)}</bdi>'


def _with_numbers(text: str) -> str:
    """A telephone number, a card or a date is read from the left, and a browser would reverse its groups."""
    pieces, end = [], 0
    for found in _NUMBER.finditer(text):
        if (number := found[1]) and not number.isdecimal() and not _TWO_NUMBERS.fullmatch(number):
            pieces += [escape(text[end : found.start()]), f'<bdo dir="ltr">{number}</bdo>']
            end = found.end()
    return "".join(pieces) + escape(text[end:])
