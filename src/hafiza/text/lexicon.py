"""A language file, made ready for looking up words and phrases."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from functools import cache
from typing import Any, NamedTuple

from hafiza.text.fold import fold
from hafiza.text.frequency import common_words, frequency_in
from hafiza.text.languages import entries, groups, language_files, spell_out
from hafiza.text.typos import Slips

LONGEST_WORD = 30
_MOST_AFFIXES = 3
_PHRASE_END = " "
# Frequencies are on the Zipf scale, where a step is a factor of ten.
_REAL_WORD = 2.0
_LEAST_COMMON = 3.0
_COMMON_BASE = 4.0
_TYPO_IS_RARER_BY = 2.0
_BASE_IS_COMMONER_BY = 0.5
_NOUN_WITH_ARTICLE_IS_RARER_BY = 0.8
_SHORTEST_UNSEEN = 7


class Kind(StrEnum):
    """What a word does in a question. These are the keys of a language file's [words] table."""

    PLAIN = auto()
    QUESTION = auto()
    LIGHT = auto()
    FILLER = auto()
    AUXILIARY = auto()
    ARTICLE = auto()
    MY = auto()
    MARKER = auto()
    OBJECT = auto()
    BUT = auto()
    NEGATION = auto()
    NUMBER = auto()
    ONE = auto()
    SCALE = auto()
    ORDINAL = auto()
    UNIT = auto()
    DATE = auto()
    PERSON = auto()
    NAME = auto()
    SYMBOL = auto()


class Sense(NamedTuple):
    kind: Kind
    term: str


class Parse(NamedTuple):
    """A word taken apart: its affixes, written as words, and then its base."""

    parts: tuple[str, ...]
    known: bool


class _Affix(NamedTuple):
    pattern: re.Pattern[str]
    parts: str
    base: str
    unless: str = ""


class Phrases:
    """A set of phrases, searched for the longest one at a position."""

    def __init__(self, phrases: Iterable[tuple[str, ...]]) -> None:
        self._tree: dict[str, Any] = {}
        for phrase in phrases:
            node = self._tree
            for part in phrase:
                node = node.setdefault(part, {})
            node[_PHRASE_END] = {}

    def end(self, parts: Sequence[str], start: int) -> int:
        """Where the longest phrase that begins at `start` ends; `start` if there is none."""
        found, node = start, self._tree
        while start < len(parts) and parts[start] in node:
            node = node[parts[start]]
            start += 1
            if _PHRASE_END in node:
                found = start
        return found


class Lexicon:
    """One language's words, phrases, affixes and opposites, with the frequencies of its common words."""

    def __init__(self, code: str, file: dict[str, Any]) -> None:
        spelling, lists = file["spelling"], file["lists"]
        self.code = code
        self.script: str = file["script"]
        self.free_order: bool = file["free_order"]
        self.joins_next = frozenset(entries(spelling.get("joins_next", "")))
        self.joins_previous = frozenset(entries(spelling.get("joins_previous", "")))
        self.never_joins = frozenset(entries(spelling.get("never_joins", "")))
        self.by_case = frozenset(entries(spelling.get("by_case", "")))
        keyboard, sounds, shapes = (
            entries(spelling[key]) for key in ("keyboard", "sound_alike", "look_alike")
        )
        self._slips = Slips(keyboard, sounds, shapes, fold(spelling["endings"]))
        self.plural: str = spelling.get("plural", "")
        self._all_words: str = spelling["all_words"]
        self._article = fold(spelling.get("article", ""))
        self.asks_before_noun = frozenset(entries(spelling.get("asks_before_noun", "")))
        self.wishing = frozenset(entries(spelling.get("wishing", "")))
        self.wished = frozenset(entries(spelling.get("wished", "")))
        self._frequency = common_words(code)
        self._affixes = [_Affix(re.compile(fold(rule[0])), *map(fold, rule[1:])) for rule in file["affixes"]]
        self._respelt = {
            written: tuple(meant.split("_"))
            for meant, forms in (group.split("=") for group in groups(file["respell"]))
            for written in spell_out(forms)
        }
        listed = self._listed(file["words"])
        self._words = {entry: sense for entry, sense in listed.items() if " " not in entry}
        self._parts_of = cache(lambda word: self._take_apart(word, _MOST_AFFIXES, guess=True) or (word,))
        self.senses = {self._phrase(entry): sense for entry, sense in listed.items()}
        self.phrases = Phrases(phrase for phrase in self.senses if len(phrase) > 1)

        thanks = [self._phrase(entry) for entry in entries(lists["thanks"])]
        self.courtesy = Phrases([*thanks, *map(self._phrase, entries(lists["greetings"]))])
        self.thanks_backwards = Phrases(phrase[::-1] for phrase in thanks)
        self.frames = Phrases(map(self._phrase, entries(lists["frames"])))
        self.about_wording = self._terms(entries(lists["about_wording"]))
        self.polite = self._terms(entries(lists["polite"]))
        self.polite_grammar = self._terms(entries(lists["polite_grammar"]))
        self.languages = self._terms(entries(lists["languages"]))
        self.defining = self._terms(entries(lists["defining"]))
        self.amounts = self._terms(entries(lists["amounts"]))
        self.acquiring = self._terms(entries(lists["acquiring"]))
        self.intransitive = self._terms(entries(lists["intransitive"]))
        self.resumptive = self._terms(entries(lists["resumptive"]))
        self.trouble = self._terms(entries(lists["trouble"]))
        self.ordered = self._terms(entries(lists["ordered"]))
        self.pointers = self._terms(entries(lists["pointers"]))
        self.relative = self._terms(entries(lists["relative"]))
        self.dummy_subject = self._terms(entries(lists["dummy_subject"]))
        self.aspects = self._terms(entries(lists["aspects"]))
        self.negating_prefixes = tuple(entries(lists["negating_prefixes"]))
        self.opposites: dict[str, list[tuple[frozenset[str], frozenset[str]]]] = {}
        for group in groups(lists["opposites"]):
            sides = [spell_out(side) for side in group.split("|")]
            # After an article a word is left whole, though alone it may seem to have an affix.
            self._oppose([self._terms(side).union(map(self.term, side)) for side in sides])

    def parse(self, word: str) -> Parse:
        """Take a folded word apart."""
        if len(word) > LONGEST_WORD:
            return Parse((word,), known=False)
        if parts := self._take_apart(word, _MOST_AFFIXES, guess=False):
            return Parse(parts, known=True)
        return Parse(self._take_apart(word, _MOST_AFFIXES, guess=True) or (word,), known=False)

    def frequency(self, word: str) -> float:
        """A folded word's frequency on the Zipf scale; 0 unless it is common."""
        return self._frequency.get(word, 0)

    def is_noun(self, word: str) -> bool:
        """Whether a folded word has the attached article, or often takes it."""
        with_article = self._frequency.get(self._article + word, 0)
        return word.startswith(self._article) or (
            with_article > max(self._frequency.get(word, 0) - _NOUN_WITH_ARTICLE_IS_RARER_BY, 0)
        )

    def term(self, word: str) -> str:
        """The term of a word that has no affixes."""
        sense = self.senses.get((word,))
        return sense.term if sense else word

    def is_rare(self, word: str) -> bool:
        """Whether a folded word could be a typo. One may come apart by chance, into a base that is rare."""
        if len(word) > LONGEST_WORD or word in self._frequency:
            return False
        parts, known = self.parse(word)
        return not known or 0 < self._frequency.get(parts[-1], 0) < _COMMON_BASE

    def is_typo(self, typed: str, meant: str) -> bool:
        """Whether a rare word is a slip for `meant`, and no word in its own right."""
        if not self._slips.explain(typed, meant):
            return False
        mine, theirs = self.parse(typed), self.parse(meant)
        if mine.known and mine.parts[-1] == theirs.parts[-1]:
            return False
        frequency = frequency_in(self._all_words, typed)
        if theirs.known:
            usual = self._frequency.get(meant, _LEAST_COMMON)
            return frequency < min(_REAL_WORD, usual - _TYPO_IS_RARER_BY)
        # Two long words that nobody has seen are one word, unless a letter was replaced: Acmetra, Acmetro.
        rearranged = len(typed) != len(meant) or sorted(typed) == sorted(meant)
        unseen_twins = rearranged and len(typed) >= _SHORTEST_UNSEEN
        return not frequency and (unseen_twins or frequency_in(self._all_words, meant) > 0)

    def _take_apart(self, word: str, depth: int, *, guess: bool) -> tuple[str, ...] | None:
        if word in self._respelt:
            return self._respelt[word]
        if word in self._words:
            return (word,)
        for affix in self._affixes if depth else ():
            match = affix.pattern.fullmatch(word)
            if not match or (affix.unless and affix.unless.format(word) in self._frequency):
                continue
            *affixes, base = affix.parts.format(word, *match.groups("")).split()
            rest: tuple[str, ...] | None
            if affix.base == "listed":
                rest = (base,) if base in self._words else None
            elif affix.base == "whole":
                known = base in self._words or base in self._frequency or word in self._frequency
                rest = self._respelt.get(base, (base,))
                return (*affixes, *rest) if known or guess or base in self._respelt else None
            elif affix.base == "commoner" and not self._is_commoner(base, word):
                continue
            else:
                rest = self._take_apart(base, depth - 1, guess=guess)
            if rest or (guess and affix.base == "any"):
                return (*affixes, *(rest or (base,)))
        return (word,) if word in self._frequency else None

    def _is_commoner(self, base: str, word: str) -> bool:
        """Tells an inflected form from a word that only looks like one, which is common in its own right."""
        frequency = self._frequency.get(word)
        return not frequency or self._frequency.get(base, 0) >= frequency + _BASE_IS_COMMONER_BY

    @staticmethod
    def _listed(words: dict[str, str]) -> dict[str, Sense]:
        listed = {}
        for kind, listing in words.items():
            for group in groups(listing):
                label, _, synonyms = group.rpartition("=")
                spelt = spell_out(synonyms)
                listed.update(dict.fromkeys(spelt, Sense(Kind(kind), label or spelt[0])))
        return listed

    def _phrase(self, entry: str) -> tuple[str, ...]:
        return tuple(part for word in entry.split() for part in self._parts_of(word))

    def _terms(self, listed: Iterable[str]) -> frozenset[str]:
        return frozenset(
            self.senses[phrase].term if phrase in self.senses else self.term(phrase[-1])
            for phrase in map(self._phrase, listed)
        )

    def _oppose(self, sides: list[frozenset[str]]) -> None:
        everything = frozenset().union(*sides)
        for side in sides:
            for term in side:
                self.opposites.setdefault(term, []).append((side, everything - side))


@cache
def lexicon(code: str) -> Lexicon:
    """The lexicon of a language that has a file. The first call loads its common words."""
    return Lexicon(code, language_files()[code])
