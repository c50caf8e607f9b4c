"""Finding the sentences of a message."""

import re
from collections.abc import Iterator

# A full stop ends a sentence unless it ends an initial or a title, or no space follows it.
_END = re.compile(
    r"(?<!\b[A-Za-z])(?<!\b(?:Dr|Mr|Ms|St|vs))(?<!\bMrs)\.[\"'”’»)]?(?=\s)|[!?؟۔…](?![!?؟…])[\"'”’»)]?|(?=\n)"
)
_MARKER = re.compile(r"\s*(?:[-*•]\s+)?")
_NOT_OWN = re.compile(
    r"```.*?(?:```|\Z)|\"\"\".*?(?:\"\"\"|\Z)|<<<.*?(?:>>>|\Z)|^[ \t]*>[^\n]*|`[^`\n]*`"
    r"|<([A-Za-z][\w-]*)[^<>]{0,200}>.*?</\1>"
    r"|\"[^\"]{0,2000}\"|“[^“”]{0,2000}”|«[^«»]{0,2000}»|(?<!\w)['‘][^\n]{1,300}?['’](?!\w)",
    re.DOTALL | re.MULTILINE,
)


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends, without the space and list markers around it."""
    start = 0
    for end in (*(match.end() for match in _END.finditer(text)), len(text)):
        if sentence := text[start:end].rstrip():
            marker = _MARKER.match(sentence)
            yield start + (marker.end() if marker else 0), start + len(sentence)
        start = end


def without_quotations(text: str) -> str:
    """The text with a `_` for each character of its quotations and code, so that places stay the same."""

    def blanked(match: re.Match[str]) -> str:
        ends_sentence = match[0].rstrip("\"'”’»")[-1:] in (".", "!", "?", "؟")
        return "_" * (len(match[0]) - 1) + ("!" if ends_sentence else "_")

    return _NOT_OWN.sub(blanked, text)
