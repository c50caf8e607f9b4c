"""Whether the answer to one question also answers another."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from hafiza.cache.verifier.grammar import OPTIONAL_QUESTION_WORDS, agree
from hafiza.cache.verifier.guards import Conflict, Pair, content_conflict, spelling_conflict
from hafiza.cache.verifier.reading import LONGEST_QUESTION, Reading, Word, read
from hafiza.cache.verifier.roles import commute, swapped_roles
from hafiza.cache.verifier.typos import corrected
from hafiza.text.detect import UNKNOWN
from hafiza.text.lexicon import lexicon

_MOST_UNMATCHED_IF_ALIKE = 2
_MOST_SHOWN = 8


class Verdict(NamedTuple):
    kind: Literal["same", "conflict", "open"]
    """"same" may be served, "conflict" never, and "open" only on evidence."""
    rule: str
    reason: str
    added: frozenset[str] = frozenset()
    """The asked question's terms that have no counterpart in the stored one."""
    dropped: frozenset[str] = frozenset()
    """The stored question's terms that have no counterpart in the asked one."""


_SAME = Verdict("same", "same", "Every word is accounted for.")


def compare(asked: Reading, stored: Reading) -> Verdict:
    """Judge an asked question against a stored one, from their words alone."""
    if max(len(asked.question), len(stored.question)) > LONGEST_QUESTION and asked.surface != stored.surface:
        reason = f"A question of over {LONGEST_QUESTION:,} characters matches only the very same text."
        return _refuse(Conflict("length", reason), asked, stored)
    if asked.language != stored.language:
        reason = f"The questions are in different languages ({asked.language}, {stored.language})."
        return _refuse(Conflict("language", reason), asked, stored)
    if asked.language == UNKNOWN:
        reason = "Hafiza has no rules for this language, so only the very same words match."
        return (
            _SAME if asked.surface == stored.surface else _refuse(Conflict("language", reason), asked, stored)
        )

    known = lexicon(asked.language)
    # Where both quote the words in question, the rest is free to vary.
    literal = not (asked.quoted and stored.quoted) and any(
        one.about_words or one.quoted for one in (asked, stored)
    )
    # Two different courtesies may be what the questions are about: "Hello, in French?"
    if literal and asked.courtesy and stored.courtesy and asked.courtesy != stored.courtesy:
        verbatim = False
    else:
        verbatim = asked.surface == stored.surface if literal else asked.letters == stored.letters
    # A comma can move a negation: "No, cancel it".
    negated_alike = asked.negated == stored.negated or not (asked.negated and stored.negated)
    if verbatim and negated_alike and asked.symbols == stored.symbols:
        conflict = spelling_conflict(asked, stored, known)
        return _refuse(conflict, asked, stored) if conflict else _SAME

    if not literal:
        asked = corrected(asked, stored)
        stored = corrected(stored, asked)
    added, dropped = asked.kinds.keys() - stored.kinds.keys(), stored.kinds.keys() - asked.kinds.keys()
    conflict = content_conflict(Pair(asked, stored, added, known), Pair(stored, asked, dropped, known))
    if conflict := conflict or spelling_conflict(asked, stored, known):
        return _refuse(conflict, asked, stored)

    new, missing = asked.terms & added, stored.terms & dropped
    words = commute(asked.words, stored.words) if known.ordered.isdisjoint(asked.terms) else asked.words
    if not literal and agree(words, asked, stored, known):
        return _SAME
    alike = len(new) + len(missing) <= _MOST_UNMATCHED_IF_ALIKE
    if conflict := _role_conflict(words, asked, stored, alike=alike):
        return _refuse(conflict, asked, stored)
    if new or missing:
        shown = [
            (asked if term in new else stored).as_typed(term) for term in sorted(new | missing)[:_MOST_SHOWN]
        ]
        unmatched = ", ".join(dict.fromkeys(shown))
        return Verdict("open", "words", f"These words have no counterpart: {unmatched}.", new, missing)
    if literal:
        return Verdict("open", "wording", "The questions are about their very words, and those differ.")
    return Verdict("open", "grammar", "The questions have the same words in another order, tense or form.")


def words_key(question: str) -> str | None:
    """A text that is equal for nearly all questions that `compare` finds the same, typos aside.

    It only proposes: questions with one key may still conflict. None for a question too long to be reworded.
    """
    if len(question) > LONGEST_QUESTION:
        return None
    reading = read(question)
    telling = sorted(reading.terms - OPTIONAL_QUESTION_WORDS) if reading.words else ()
    return " ".join([reading.language, *(telling or reading.surface)])


def _refuse(conflict: Conflict, asked: Reading, stored: Reading) -> Verdict:
    return Verdict("conflict", *conflict, asked.terms - stored.terms, stored.terms - asked.terms)


def _role_conflict(words: Sequence[Word], asked: Reading, stored: Reading, *, alike: bool) -> Conflict | None:
    if asked.symbols != stored.symbols:
        return Conflict("order", "The questions have their symbols in another order.")
    if (
        alike
        and (asked.objects - stored.objects) & stored.terms
        and (stored.objects - asked.objects) & asked.terms
    ):
        return Conflict("order", "The questions mark different words as the object.")
    if swapped := swapped_roles(words, stored.words, alike=alike):
        named = " and ".join(f"“{asked.as_typed(term)}”" for term in dict.fromkeys(swapped))
        return Conflict("order", f"The questions give different roles to {named}.")
    return None
