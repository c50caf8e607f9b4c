"""The regular expressions of the language files, and the form of text that they are written for."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from hafiza.text.fold import HALF_SPACE, fold
from hafiza.text.languages import language_files

_FRAGMENT = re.compile(r"<(\w+)>")


def plain(text: str) -> str:
    """Folded, with single spaces between words and their parts."""
    return " ".join(fold(text).replace(HALF_SPACE, " ").split())


def matches(name: str, text: str) -> Iterator[re.Match[str]]:
    """Where the patterns of one name match whole words of a `plain` text."""
    for code in _languages_in(text):
        yield from _pattern(code, name).finditer(text)


def found(name: str, text: str) -> bool:
    return any(_pattern(code, name).search(text) for code in _languages_in(text))


def without(name: str, text: str) -> str:
    for code in _languages_in(text):
        text = _pattern(code, name).sub(" ", text)
    return text


def greetings(side: Literal["asked", "answered"], text: str) -> set[str]:
    """The kinds of greeting, such as "morning", that a `plain` question gives or an answer returns."""
    patterns = (_greetings(code, side) for code in _languages_in(text))
    return {match.lastgroup or "" for pattern in patterns for match in pattern.finditer(text)}


def _languages_in(text: str) -> list[str]:
    """Trying, and first compiling, the patterns of another script would only cost time."""
    return [code for code in language_files() if _alphabet(code).search(text)]


@cache
def _alphabet(code: str) -> re.Pattern[str]:
    return re.compile(f"[{fold(language_files()[code]['spelling']['alphabet'])}]")


@cache
def _pattern(code: str, name: str) -> re.Pattern[str]:
    file = language_files()[code]
    source = _FRAGMENT.sub(lambda match: file["fragments"][match[1]], "|".join(file["patterns"][name]))
    return _whole_words(fold(source))


@cache
def _greetings(code: str, side: str) -> re.Pattern[str]:
    kinds = language_files()[code]["returned_greetings"].items()
    return _whole_words("|".join(f"(?P<{kind}>{fold(sides[side])})" for kind, sides in kinds))


def _whole_words(source: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{source})(?!\w)")
