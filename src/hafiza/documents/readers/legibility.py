"""Telling text from what a font with a wrong or private encoding makes of it."""

import re

from hafiza.text.fold import fold
from hafiza.text.frequency import common_words

UNKNOWN = "\ufffd"

# Fonts from before Unicode put Arabic shapes in the places of these.
_UPPER_HALF = re.compile("[\xa1-\u02ff‚„†‡‰‹›™∂∆∏∑√∞∫≈≠≤≥◊⁄]")
_NO_WORD_HAS = re.compile(r"[a-zß-ÿœšž][A-ZÀ-ÞŒŠŽŸ]|[^\W\d][¡-©«-´¶-¹»-¿×÷†‡‰‹›∂∆∏∑√∞∫≈≠≤≥◊⁄]+[^\W\d]")
_LATIN_WORD = re.compile(r"(?<!\S)(?=\S{0,40}[A-Za-z]\S{0,40}[A-Za-z])[!-~]{4,40}(?!\S)")
_UNSPEAKABLE = re.compile(r"^[^aeiouyAEIOUY]+$|[a-z][A-Z]+[a-z]?[A-Z]|[A-Za-z][\\^`|~$#\[\]{}]+[A-Za-z]")
_ARABIC_WORD = re.compile(r"(?<![\w\ufffd])[\u0621-\u064a\u067e-\u06d3]{4,}(?![\w\ufffd])")
_FEWEST_WORDS = 15


def without_gibberish(page: str) -> str:
    """The letters of each line that a legacy font turned into Latin signs become unknown ones."""
    lines = page.split("\n")
    suspect = [len(_UPPER_HALF.findall(line)) > 0.3 * len(line.replace(" ", "")) for line in lines]
    signs = "\n".join(line for line, is_suspect in zip(lines, suspect, strict=True) if is_suspect)
    if len(_NO_WORD_HAS.findall(signs)) < max(3, len(signs) / 40):
        return page
    return "\n".join(
        re.sub(r"\S", UNKNOWN, line) if is_suspect else line
        for line, is_suspect in zip(lines, suspect, strict=True)
    )


def looks_garbled(page: str) -> bool:
    """Whether too many of its words are none, as when a font names the wrong letter for some glyphs."""
    latin = _LATIN_WORD.findall(page)
    if len(latin) >= _FEWEST_WORDS and sum(bool(_UNSPEAKABLE.search(word)) for word in latin) > 0.4 * len(
        latin
    ):
        return True
    words = set(_ARABIC_WORD.findall(fold(page)))
    if len(words) < _FEWEST_WORDS:
        return False
    arabic, persian = common_words("ar"), common_words("fa")
    return sum(word in arabic or word in persian for word in words) < 0.5 * len(words)
