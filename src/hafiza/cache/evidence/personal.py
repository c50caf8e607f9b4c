"""What a turn tells the cache about its personal context."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from hafiza.cache.verifier import is_pleasantry, read
from hafiza.protocols.completion import Usage
from hafiza.text.lexicon import Kind
from hafiza.text.terms import terms

_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|\n")
_LABEL = re.compile(r"\b[^\W\d]{1,30}+\s?[:=]")


class SharedAnswer(NamedTuple):
    """An answer that was made without personal context, so that others may be shown it."""

    text: str
    sources: Sequence[str] = ()
    fields: Mapping[str, Any] | None = None
    usage: Usage | None = None


class Personal(NamedTuple):
    prompt: str
    """The text between `<personal>` and `</personal>`."""
    said: Sequence[str]
    """The user's earlier words other than pleasantries, with any summary, recalled turns and facts."""
    person: str
    """A hash of who is asking."""
    answer_for_all: Callable[[], SharedAnswer | None] | None = None
    """Asks the model the same question without any of the above. It is called in the background."""


def sentences(personal: Personal) -> list[str]:
    """What was said, a sentence at a time."""
    found = (sentence.strip() for text in personal.said for sentence in _SENTENCE_END.split(text))
    return list(dict.fromkeys(filter(None, found)))


def is_question(sentence: str) -> bool:
    reading = read(sentence)
    opens_as_one = bool(reading.words) and reading.words[0].kind is Kind.QUESTION
    return sentence.endswith(("?", "؟")) or reading.inverted or opens_as_one


def bears_on(personal: Personal, question: str, answer: str) -> bool:
    """Whether the context could change an answer, where nothing has been learned about either.

    It could if the person has stated anything, or if the question or answer speaks of what the prompt does.
    """
    if not all(is_question(sentence) or is_pleasantry(sentence) for sentence in sentences(personal)):
        return True
    # "Customer: Sara" says nothing of customers, so a label counts only when the question asks about it.
    values = _LABEL.sub(" ", personal.prompt)
    return not (
        _words(values).isdisjoint(terms(answer)) and _words(personal.prompt).isdisjoint(terms(question))
    )


def _words(text: str) -> set[str]:
    return {term for term in terms(text) if not term.isdigit()}
