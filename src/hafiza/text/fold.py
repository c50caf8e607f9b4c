"""One spelling for text that people type in many ways."""

import re
import unicodedata

HALF_SPACE = "\u200c"

# Vowel marks, Quranic marks, tatweel, and invisible characters other than the Persian half-space.
_DECORATION = re.compile(
    "[\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06ed\u0640"
    "\u00ad\u061c\u200b\u200d-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe0f\ufeff]"
)
# Normalising a run of combining marks takes quadratic time, so long text is cut, at a space if it has one.
_LONGEST_PIECE = 256
_PIECE = re.compile(rf".{{1,{_LONGEST_PIECE}}}(?:\s|\Z)|.{{1,{_LONGEST_PIECE}}}", re.DOTALL)
_SIGNS = str.maketrans("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹٫٬،؛؟٪’‘ʼ“”‐‑−", "01234567890123456789.,,;?%'''\"\"---")
_LETTERS = tuple(zip("أإآٱىیئېےکڪةۀہھؤ", "اااايييييككههههو", strict=True))


def tidy(text: str) -> str:
    """Drop decoration and use ASCII digits and punctuation. Letters and their case stay as typed."""
    if text.isascii():
        return text
    pieces = _PIECE.findall(text) if len(text) > _LONGEST_PIECE else [text]
    composed = "".join([unicodedata.normalize("NFKC", piece) for piece in pieces])
    return _DECORATION.sub("", composed).translate(_SIGNS)


def fold(text: str) -> str:
    """`tidy`, in lower case, with one form for the Arabic and Persian letters that get swapped."""
    if text.isascii():
        return text.lower()
    return one_letter_form(tidy(text).casefold())


def fold_for_search(text: str) -> str:
    """`fold` without spaces or half-spaces, for `fold_for_search(wanted) in fold_for_search(text)`."""
    return "".join(fold(text).replace(HALF_SPACE, "").split())


def one_letter_form(text: str) -> str:
    # Many times faster on long text than `str.translate`.
    for letter, form in _LETTERS:
        text = text.replace(letter, form)
    return text
