"""Answers that do not follow from the request alone, and so must not be kept."""

import re

from hafiza.cache.verifier.patterns import pattern, plain

# A refusal comes first; later on, "I can't" is a caveat to an answer.
_OPENING = 240
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


def unfit_answer(question: str, answer: str, supplied: str = "") -> str | None:
    """Why the answer must not be given again, if it must not. `supplied` is the rest of the prompt."""
    if about_now(question):
        return "the question is about the present moment"
    if is_refusal(answer):
        return "the answer is a refusal"
    return None


def about_now(question: str) -> bool:
    """Whether the answer depends on when the question is asked."""
    return pattern("now").search(pattern("not_now").sub(" ", plain(question))) is not None


def is_refusal(answer: str) -> bool:
    """Whether the model declined, or said that it cannot answer."""
    return pattern("refusal").search(plain(answer[:_OPENING])) is not None


def asks_to_act(question: str) -> bool:
    """Whether an agent might take this as an order."""
    return not {"?"} & set(plain(question))


def figures_of(answer: str) -> frozenset[str]:
    """The numbers and references in an answer."""
    return frozenset(figure.replace(",", "") for figure in _FIGURE.findall(plain(answer)))
