"""Answers that repeat something from their own question, and so do not suit another."""

import re
from functools import cache

from hafiza.cache.verifier.patterns import greetings, matches, plain
from hafiza.cache.verifier.reading import read
from hafiza.text.fold import fold
from hafiza.text.languages import entries, language_files
from hafiza.text.lexicon import Kind

_DETAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+|\d+(?:[.,]\d+)*|[^\W\d_]+")


def _details(text: str) -> set[str]:
    return {detail.replace(",", "") for detail in _DETAIL.findall(text)}


def echo_conflict(asked: str, stored_question: str, answer: str) -> str | None:
    """A reason, if the answer returns a greeting or repeats a detail of its question that `asked` lacks.

    The reason leaves the detail out, since it is shown to whoever asked.
    """
    question = plain(stored_question)
    lacking = _details(question) - _details(plain(asked))
    if not lacking:
        return None
    greeted = greetings("asked", question)
    if greeted and (greeted - greetings("asked", plain(asked))) & greetings("answered", plain(answer)):
        return "The answer returns a greeting from its own question, which this one lacks."
    # A term that both questions have is no secret, however each of them spells it.
    reading, shared = read(stored_question), read(asked).kinds
    lacking -= {plain(word.typed).replace(",", "") for word in reading.words if word.term in shared}
    private = {detail for detail in lacking if not detail.isalpha()}
    for word in reading.words:
        if word.kind is Kind.NAME and word.term not in shared:
            private |= _details(plain(word.typed))
            # As typed it may carry a prefix that the answer leaves off.
            private.add(word.term)
            lacking.add(word.term)
    # Where there are no capitals, a word that few have seen is likely a name.
    private.update(reading.rare)
    for match in matches("personal", question):
        private |= _details(" ".join(filter(None, match.groups()))) - _grammar_words()
    if not reading.words:
        private.update(fold(word) for word in _DETAIL.findall(stored_question)[1:] if word.istitle())
    if private := private & lacking:
        repeated = _details(plain(answer))
        # Arabic attaches "and", "to" and "with" to a name.
        if not private.isdisjoint(repeated | {word[1:] for word in repeated if word[0] in "ولب"}):
            return "The answer repeats a name, number or address from its own question, which this one lacks."
    return None


@cache
def _grammar_words() -> frozenset[str]:
    files = language_files().values()
    return frozenset(word for file in files for word in entries(file["detect"]["telling_words"]))
