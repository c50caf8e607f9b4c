"""The differences between two questions that no evidence may excuse."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from hafiza.cache.verifier.reading import Reading, Word
from hafiza.cache.verifier.vowels import differently_vowelled
from hafiza.text.fold import fold
from hafiza.text.lexicon import Kind, Lexicon

_RULES = {
    Kind.NUMBER: "number",
    Kind.ORDINAL: "number",
    Kind.DATE: "date",
    Kind.PERSON: "person",
    Kind.NAME: "name",
}
_SHORTEST_NEGATED = 3


class Conflict(NamedTuple):
    rule: str
    reason: str


class Pair(NamedTuple):
    """Two questions, and the terms of the first that the second lacks."""

    one: Reading
    other: Reading
    extra: set[str]
    lexicon: Lexicon


def _shown(reading: Reading, term: str) -> str:
    return f"“{reading.as_typed(term)}”"


def _particulars(pair: Pair) -> Conflict | None:
    """A number, date, person or name that only one of the questions has."""
    if found := [term for term in pair.extra if pair.one.kinds[term] in _RULES]:
        term = min(found)
        rule = _RULES[pair.one.kinds[term]]
        return Conflict(rule, f"Only one of the questions has the {rule} {_shown(pair.one, term)}.")
    return None


def _uncommon(pair: Pair) -> Word | None:
    """A word without a counterpart that few have seen, such as the name of a drug or a tool."""
    rare = pair.one.rare
    unmatched = (word for word in pair.one.words if word.term in pair.extra)
    return next((word for word in unmatched if fold(word.typed) in rare), None) if rare else None


def _units(pair: Pair) -> Conflict | None:
    """A unit conflicts when it counts something or the other question has another; "a few days" does not."""
    one, other = pair.one, pair.other
    units = {term for term in pair.extra if one.kinds[term] is Kind.UNIT}
    if not units:
        return None
    if not any(kind is Kind.UNIT and term not in one.kinds for term, kind in other.kinds.items()):
        units &= {word.term for before, word in pairwise(one.words) if before.kind is Kind.NUMBER}
    return (
        Conflict("unit", f"Only one of the questions has the unit {_shown(one, min(units))}.")
        if units
        else None
    )


def _opposites(pair: Pair) -> Conflict | None:
    one, other, extra, lexicon = pair
    theirs = other.kinds.keys()
    for term in sorted(extra):
        facing = [
            opposite
            for side, opposites in lexicon.opposites.get(term, ())
            if theirs.isdisjoint(side)
            for opposite in theirs & opposites
        ]
        if term.startswith(lexicon.negating_prefixes):
            bases = (term.removeprefix(prefix) for prefix in lexicon.negating_prefixes)
            plain = (lexicon.term(base) for base in bases if len(base) >= _SHORTEST_NEGATED and base != term)
            facing += [base for base in plain if base in theirs and base not in one.kinds]
        if facing:
            return Conflict("opposite", f"{_shown(one, term)} is opposed to {_shown(other, min(facing))}.")
    return None


def _negation(pair: Pair) -> Conflict | None:
    one, other = pair.one, pair.other
    if not one.negated:
        return None
    if not other.negated:
        # "Why was it declined" may well be "why wasn't it accepted".
        complains = any(term not in one.kinds for term in pair.lexicon.trouble & other.terms)
        if complains and other.terms.isdisjoint(one.negated):
            return None
        return Conflict("negation", "Only one of the questions is negated.")
    for term in sorted((one.negated - other.negated) & other.terms):
        if term not in other.under_negation or other.negated <= one.negated or not pair.extra:
            return Conflict("negation", f"Only one of the questions negates {_shown(one, term)}.")
    return None


_ONE_WAY: tuple[Callable[[Pair], Conflict | None], ...] = (_negation, _particulars, _units, _opposites)


def content_conflict(forwards: Pair, backwards: Pair) -> Conflict | None:
    """The first guard that the two questions' words fail."""
    asked, stored = forwards.one, forwards.other
    if asked.symbols != stored.symbols and sorted(asked.symbols) != sorted(stored.symbols):
        return Conflict("symbol", "The questions differ in their symbols or identifiers.")
    # Questions with the same terms can differ only in what they negate.
    for guard in _ONE_WAY if forwards.extra or backwards.extra else (_negation,):
        if conflict := guard(forwards) or guard(backwards):
            return conflict
    # Among other differences, a rare word is more often dialect than a name.
    lone = len(forwards.extra) == len(backwards.extra) == 1
    if lone and (one := _uncommon(forwards)) and (other := _uncommon(backwards)):
        return Conflict("name", f"“{one.typed}” and “{other.typed}” seem to name different things.")
    return None


def _is_defined(word: Word, reading: Reading, lexicon: Lexicon) -> bool:
    """Whether an ordinary word is itself what is asked about: "What is PATH?", "What does Map mean?"."""
    if (word.typed.lower(),) in lexicon.senses or word.typed.lower() in reading.rare:
        return False
    return reading.terms == {"what", word.term} or not lexicon.defining.isdisjoint(reading.terms)


def spelling_conflict(asked: Reading, stored: Reading, lexicon: Lexicon) -> Conflict | None:
    """A difference that folding hides: in a quotation, in vowels, or in case where case matters."""
    if asked.quoted and stored.quoted and asked.quoted != stored.quoted:
        return Conflict("quotation", "The questions quote different text.")
    if asked.vowelled and (vowelled := differently_vowelled(asked.vowelled, stored.vowelled)):
        return Conflict("spelling", f"The questions put different vowels on “{vowelled}”.")
    if not (asked.has_capitals or stored.has_capitals):
        return None
    both_cased = asked.has_capitals and stored.has_capitals
    theirs = {word.typed.lower(): word.typed for word in stored.words[1:]}
    for word in asked.words[1:]:
        typed, twin = word.typed, theirs.get(word.typed.lower(), word.typed)
        if typed == twin:
            continue
        # MB and Mb, CO and Co; but "gb" and "git" are only lazy.
        deliberate = not typed.islower() and not twin.islower()
        if (
            (deliberate and (word.kind is Kind.UNIT or len(typed) == 2) and word.kind is not Kind.LIGHT)
            or (both_cased and (typed.lower() in lexicon.by_case or _is_defined(word, asked, lexicon)))
            or (asked.symbols and both_cased and len(typed) == 1 and "=" in asked.symbols)
        ):
            return Conflict("symbol", f"“{typed}” and “{twin}” differ in case, which matters here.")
    return None
