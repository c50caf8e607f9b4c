"""Cut a text into pieces that an embedder reads whole."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# However wide the embedder's window is, a passage should stay a small part of a prompt.
LONGEST_CHUNK = 900
_LONGEST_HEADING = 200

_STRUCTURE = re.compile(
    r"^ {0,3}(?:(?P<fence>```|~~~)(?![^\n`]*`)|(?P<hashes>#{1,6})[ \t]+(?P<title>\S[^\n]*))"
    r"|^(?P<underlined>[^\s#`~=-][^\n]*)\n(?P<line>={3,}|-{3,})[ \t\r]*$",
    re.MULTILINE,
)
_PARAGRAPH_END = re.compile(r"\n[ \t\r]*\n")
# From the best place for a cut to the worst.
_BREAKS = (
    _PARAGRAPH_END,
    re.compile(r"(?<!\b\w)[.!?؟۔…][\"'”’»)\]]{0,3}\s|[!?؟۔]\s|[。！？]|\n(?=[-*+•|]|\d{1,3}[.)] )"),
    re.compile(r"\n"),
    re.compile(r"[,;:،؛]\s"),
    re.compile(r"\s"),
)
_VISIBLE = re.compile(r"\S")


@dataclass(frozen=True, slots=True)
class Chunk:
    """A slice of the text, with the headings above it. `continues` if it starts inside a paragraph."""

    start: int
    end: int
    heading: str
    continues: bool


class Section(NamedTuple):
    """Where its headings start, where its body does, its end, and the headings above it."""

    start: int
    body: int
    end: int
    heading: str


def chunks(text: str, fits: Callable[[str], bool], longest: int = LONGEST_CHUNK) -> Iterator[Chunk]:
    """Every visible character of `text`, once and in order, in slices that fit."""
    for section in sections(text):
        yield from section_chunks(text, section, fits, longest)


def section_chunks(text: str, section: Section, fits: Callable[[str], bool], longest: int) -> Iterator[Chunk]:
    start, body, end, heading = section
    continues = False
    while visible := _VISIBLE.search(text, start, end):
        start = visible.start()
        # The rest of a long paragraph stays apart from the next one, which has its own subject.
        rest = _PARAGRAPH_END.search(text, start, min(end, start + longest)) if continues else None
        stop = rest.end() if rest else end
        cut, at_paragraph = _cut(text, start, max(start, body), stop, fits, longest)
        yield Chunk(start, start + len(text[start:cut].rstrip()), heading, continues)
        start, continues = cut, not at_paragraph


def sections(text: str) -> Iterator[Section]:
    """A heading with no body joins the next section."""
    trail: dict[int, str] = {}
    start = body = 0
    fence = ""
    for match in _STRUCTURE.finditer(text):
        if match["fence"] and fence in ("", match["fence"]):
            fence = "" if fence else match["fence"]
        elif not fence:
            if visible := _VISIBLE.search(text, body, match.start()):
                yield Section(start, visible.start(), match.start(), " > ".join(trail.values()))
                start = match.start()
            level = len(match["hashes"]) if match["hashes"] else 1 + match["line"].startswith("-")
            trail = {above: title for above, title in trail.items() if above < level}
            trail[level] = (match["title"] or match["underlined"]).strip()[:_LONGEST_HEADING]
            body = match.end()
    visible = _VISIBLE.search(text, body)
    yield Section(start, visible.start() if visible else body, len(text), " > ".join(trail.values()))


def _cut(
    text: str, start: int, body: int, end: int, fits: Callable[[str], bool], longest: int
) -> tuple[int, bool]:
    """Where the chunk from `start` ends, and whether a paragraph ends there too."""

    def last_that_fits(cuts: Sequence[int]) -> int:
        count = bisect_left(cuts, True, key=lambda cut: not fits(text[start:cut].rstrip()))
        return cuts[count - 1] if count else 0

    limit = min(end, start + longest)
    if limit == end and last_that_fits([end]):
        return end, True
    # A heading is cut off from its first sentence only when the two cannot fit together.
    for floor in dict.fromkeys((body, start)):
        for pattern in _BREAKS:
            if cut := last_that_fits([match.end() for match in pattern.finditer(text, floor, limit)]):
                return cut, pattern is _PARAGRAPH_END
    return last_that_fits(range(start + 1, limit + 1)) or start + 1, False
