r"""The rules of each language, read from the files in `languages`.

A rule is a regular expression over whole words of folded text, with four additions:

    {name}    one of the file's `names`
    ~         a space, a half-space, a hyphen or nothing
    [[...]]   words that belong to the fact's subject; the rest of a match is only its cue
    (...)     does not capture

A cue with `single` has one value at a time, such as a home, so a newer statement supersedes the older.
One with `changes` does that only beside a word of change, such as "now". Any other is superseded only by
a statement about the same subject. With `by_subject`, the marked words name the topic: a favourite colour.
With `compound`, they are one word however they are spaced. A lower `priority` comes first in the profile.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hafiza.core.json import without
from hafiza.stores.protocols.facts import Kind
from hafiza.text.fold import HALF_SPACE, fold, one_letter_form

_NAME = re.compile(r"\{([a-z_]+)\}")
_GROUP = re.compile(r"(?<!\\)\((?!\?)")
_WORD = re.compile(r"[\w']+")
# Persian marks a possessive with a hamza that is seldom typed.
_SPACES = str.maketrans({HALF_SPACE: " ", "\u0654": None})


@dataclass(frozen=True, slots=True)
class Cue:
    pattern: re.Pattern[str]
    topic: str
    kind: Kind
    priority: int
    single: bool = False
    changes: bool = False
    by_subject: bool = False
    compound: bool = False


class Language:
    """Patterns are compiled on first use, since most users write in one language."""

    def __init__(self, file: dict[str, Any]) -> None:
        self._file = file
        self._lists: dict[str, re.Pattern[str]] = {}
        self._cues: list[Cue] = []
        self.script = re.compile(file["script"])
        self.verb_last: bool = file.get("verb_last", False)
        self.implied: list[str] = file.get("implied", [])
        """What a later clause may leave out: "I am vegan and live in Dubai"."""

    def __getitem__(self, name: str) -> re.Pattern[str]:
        """One of the file's lists of words, such as `question` or `secret`."""
        if name not in self._lists:
            self._lists[name] = self._compiled(self._file[name])
        return self._lists[name]

    @property
    def cues(self) -> list[Cue]:
        if not self._cues:  # not a cached_property, whose lock a fork could copy while it is held
            self._cues = [
                Cue(self._compiled(pattern), **without(cue, "patterns"))
                for cue in self._file["cues"]
                for pattern in cue["patterns"]
            ]
        return self._cues

    def _compiled(self, pattern: str) -> re.Pattern[str]:
        while _NAME.search(pattern):
            pattern = _NAME.sub(lambda name: self._file["names"][name[1]], pattern)
        pattern = _GROUP.sub("(?:", one_letter_form(pattern.replace("\n", "")))
        pattern = pattern.replace("[[", "(").replace("]]", ")").replace("~", "[ -]?")
        # A match may end inside a word only where a lookahead has checked the rest, as after Arabic "ب".
        return re.compile(rf"(?<!\w)(?:{pattern})(?:(?!\w)|(?<!\w)|(?<= [بل]))")


@cache
def _files() -> list[dict[str, Any]]:
    paths = sorted(Path(__file__).with_name("languages").glob("*.toml"))
    return [tomllib.loads(path.read_text("utf-8")) for path in paths]


@cache
def _languages() -> list[Language]:
    return [Language(file) for file in _files()]


@cache
def _spellings() -> dict[str, str]:
    return {short: full for file in _files() for short, full in file.get("spellings", {}).items()}


def plain(text: str) -> str:
    """Text as the rules read it: folded, with single spaces, and with contractions spelled out."""
    spellings, folded = _spellings(), " ".join(fold(text).translate(_SPACES).split())
    return _WORD.sub(lambda word: spellings.get(word[0], word[0]), folded)


def languages_of(plain_text: str) -> list[Language]:
    """Every language whose script the text uses. Arabic and Persian are told apart by their cues alone."""
    return [language for language in _languages() if language.script.search(plain_text)]


def says(plain_text: str, name: str) -> bool:
    """Whether the text has a word of that list, in any language."""
    return any(language[name].search(plain_text) for language in languages_of(plain_text))
