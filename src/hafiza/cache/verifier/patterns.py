"""The regular expressions of the language files, and the form of text that they are written for."""

import re
from functools import cache

from hafiza.text.fold import HALF_SPACE, fold
from hafiza.text.languages import language_files


@cache
def pattern(name: str) -> re.Pattern[str]:
    """Every language's patterns of one name, as whole words."""
    patterns = (fold(pattern) for file in language_files().values() for pattern in file["patterns"][name])
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


def plain(text: str) -> str:
    return " ".join(fold(text).replace(HALF_SPACE, " ").split())
