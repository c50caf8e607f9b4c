"""Decides from their words alone whether two questions may share an answer. Nothing here does I/O."""

from hafiza.cache.verifier.echo import echo_conflict
from hafiza.cache.verifier.follow_ups import stands_alone
from hafiza.cache.verifier.pleasantries import is_pleasantry
from hafiza.cache.verifier.reading import Reading, forget, read
from hafiza.cache.verifier.unfit import about_now, asks_to_act, figures_of, unfit_answer
from hafiza.cache.verifier.verdict import Verdict, compare, words_key

__all__ = [
    "Reading",
    "Verdict",
    "about_now",
    "asks_to_act",
    "compare",
    "echo_conflict",
    "figures_of",
    "forget",
    "is_pleasantry",
    "read",
    "stands_alone",
    "unfit_answer",
    "words_key",
]
