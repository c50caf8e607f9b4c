"""Messages that are only greetings, thanks or the replies to them."""

import re
from functools import cache

from hafiza.cache.verifier.patterns import plain
from hafiza.text.fold import HALF_SPACE, fold, tidy
from hafiza.text.languages import entries, language_files
from hafiza.text.lexicon import Kind, Phrases, lexicon
from hafiza.text.terms import script_of

_LONGEST = 300
_LONGEST_NAME = 2
# On the Zipf scale. Most first names are rarer, and "urgent", "refund" and their like are listed or commoner.
_TOO_COMMON_FOR_A_NAME = 4.0
_TOKEN = re.compile(r"\w+(?:'\w+)?|[.!?]")
_STOPS = frozenset(".!?")
_SET_PHRASES = ("greetings", "thanks", "small_talk", "offers")


def is_pleasantry(text: str, *, names: bool = True) -> bool:
    """Whether a message is only a greeting, thanks or an offer of help, perhaps with the other's name.

    Telling a name is a guess. With `names=False` there is none: every word must be a listed one.
    """
    if len(text) > _LONGEST:
        return False
    typed = _TOKEN.findall(tidy(text).replace(HALF_SPACE, " "))
    words = [fold(word) for word in typed]
    unlisted: list[list[int]] = []
    at, greeted, may_name, offers = 0, False, False, False
    while at < len(words):
        if (end := _phrases(*_SET_PHRASES).end(words, at)) > at:
            offers = offers or _phrases("offers").end(words, at) == end
            greeted = may_name = True
        elif words[at] in _STOPS:
            # "Hi, fees?" asks something; the stop of "Mr." ends nothing.
            if words[at] == "?" and unlisted and unlisted[-1][-1] == at - 1:
                return False
            may_name = may_name and _is_title(words[at - 1])
        elif (end := _phrases("interjections").end(words, at)) == at:
            if not (names and may_name):
                return False
            if not unlisted or unlisted[-1][-1] != at - 1:
                unlisted.append([])
            unlisted[-1].append(at)
        at = max(end, at + 1)
    return greeted and all(_is_name([typed[at] for at in name], offers=offers) for name in unlisted)


def _is_name(typed: list[str], *, offers: bool) -> bool:
    """Before an offer of help, the words after a greeting are the customer's name unless they cannot be."""
    words = [word for word in typed if not _is_title(fold(word))]
    if len(words) > _LONGEST_NAME or any(word.islower() and offers for word in words):
        return False
    likely = offers or len(words) < len(typed)
    return all(_may_be_name(word, likely=likely) for word in words)


def _may_be_name(word: str, *, likely: bool) -> bool:
    folded, script = fold(word), script_of(word)
    lexicons = [lexicon(code) for code, file in language_files().items() if file["script"] == script]
    kinds = {known.senses[(folded,)].kind for known in lexicons if (folded,) in known.senses}
    if kinds or not lexicons:
        return Kind.NAME in kinds or (likely and word.istitle())
    return likely or (
        word.istitle()
        and all(known.frequency(folded) < _TOO_COMMON_FOR_A_NAME for known in lexicons)
        and all(known.parse(folded).parts == (folded,) for known in lexicons)
    )


def _is_title(word: str) -> bool:
    return _phrases("titles").end([word], 0) == 1


@cache
def _phrases(*lists: str) -> Phrases:
    listings = (file["lists"][name] for file in language_files().values() for name in lists)
    return Phrases(tuple(plain(entry).split()) for listing in listings for entry in entries(listing))
