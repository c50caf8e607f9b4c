"""Which digits and signs of a right-to-left line are read together, from left to right.

Unicode's rule is that points, colons and slashes join digits, while after an Arabic letter hyphens and spaces
do not. Authors often override it to make a phone number look right, and a PDF does not record that they did.
"""

import re

_NUMBER = re.compile(r"[$€£]?\d+(?:[.,:/٫٬،]\d+)*[$€£]?")
_GROUPS = re.compile(
    r"(?<![\d.,:/٫٬])\+?(?:\(\d{1,5}\)|\d+)(?:[ ‐-](?:\(\d{1,5}\)|\d+)){1,7}(?![\d+]|[.,:/٫٬]\d)"
)
_PERCENT = "%٪"
_PHONE_DIGITS = range(7, 20)
_CARD_DIGITS = 16


def numbers_joined(shown: list[str]) -> list[str]:
    """Glyphs as they stand from left to right, with those of each number made one piece."""
    line = "".join(glyph if len(glyph) == 1 else "0" if glyph.isdecimal() else "ا" for glyph in shown)
    last_letter = max((at for at, glyph in enumerate(line) if glyph.isalpha()), default=-1)
    ends = {number.start(): number.end() for number in _NUMBER.finditer(line)}
    for groups in _GROUPS.finditer(line):
        opens_line = groups.start() > last_letter or line.startswith("\t", groups.end())
        if _reads_as_shown(groups[0], opens_line):
            ends[groups.start()] = groups.end()
    pieces, at = [], 0
    while at < len(shown):
        end = ends.get(at, at + 1)
        piece = "".join(shown[at:end])
        # On whichever side it is drawn, a percent sign is read after its number.
        if at in ends and end < len(line) and line[end] in _PERCENT:
            piece, end = piece + shown[end], end + 1
        pieces.append(piece)
        at = end
    return pieces


def _reads_as_shown(text: str, opens_line: bool) -> bool:
    groups = ["".join(str(int(digit)) for digit in group) for group in re.findall(r"\d+", text)]
    sizes = [len(group) for group in groups]
    if " " not in text and len(groups) == 3 and max(sizes) == 4 and sorted(sizes)[1] <= 2:
        return sizes[0] == 4  # of a date's two readings, the year first cannot be mistaken
    if sum(sizes) in _PHONE_DIGITS:
        if text.startswith("+"):
            return True
        if (shown := _likeness(groups)) != (turned := _likeness(groups[::-1])):
            return shown > turned
    if not opens_line or " " in text:
        return False
    # Hyphens join digits that no letter comes before, but the line may go on from the one above.
    return len(groups) != 2 or (sizes[0], groups[0]) <= (sizes[1], groups[1])


def _likeness(groups: list[str]) -> tuple[bool, ...]:
    """How much the groups, in this order, are like a card or phone number."""
    digits = "".join(groups)
    return (
        len(digits) == _CARD_DIGITS and bool(re.match("4|5[0-8]|6[0-3]", digits)),
        len(groups) > 2 and len(groups[0]) < len(groups[-1]),
        bool(re.match("00?[1-9]|[89]00|920", groups[0])) and len(groups[0]) <= 5,
    )
