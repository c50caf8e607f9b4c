"""Telling a question that is complete in itself from one that leans on earlier turns."""

from hafiza.cache.verifier.patterns import found, plain
from hafiza.cache.verifier.reading import Reading, Word, read
from hafiza.text.lexicon import Kind, Lexicon, lexicon

_CONTENT = (Kind.PLAIN, Kind.NAME)
_YOURS = ("your", "-تان")
_SHORTEST_STATEMENT = 3


def stands_alone(question: str) -> bool:
    """Whether a question names its own subject and points to nothing said before. In doubt, it does not."""
    reading = read(question)
    if not reading.words or found("leaning", plain(question)):
        return False
    known = lexicon(reading.language)
    content = {word.term for word in reading.words if word.kind in _CONTENT}
    # "What is the fee?" names an aspect of something, and not the thing.
    subjects = [word for word in reading.words if word.kind in _CONTENT and word.term not in known.aspects]
    # One word is enough where it says whose, or with a unit: "your branches", «ساعات العمل».
    is_narrowed = reading.mine or any(word.term in _YOURS or word.kind is Kind.UNIT for word in reading.words)
    if not subjects or len(content) + bool(is_narrowed) < 2:
        return False
    # Where a sentence needs no "is" or "do", only a short one can be told from a fragment.
    if (len(content) < _SHORTEST_STATEMENT or not known.free_order) and _is_fragment(reading, known):
        return False
    return not any(_points_back(at, reading, subjects[0], known) for at in range(len(reading.words)))


def _is_fragment(reading: Reading, known: Lexicon) -> bool:
    """A bare phrase such as "for business accounts" continues an earlier question."""
    is_sentence = reading.has_verb or reading.mine or not known.trouble.isdisjoint(reading.terms)
    return not is_sentence and {Kind.QUESTION, Kind.LIGHT, Kind.NEGATION}.isdisjoint(reading.kinds.values())


def _points_back(at: int, reading: Reading, subject: Word, known: Lexicon) -> bool:
    """Whether the word at `at` is a pronoun with nothing in its own message to stand for."""
    words = reading.words
    word = words[at]
    if word.term not in known.pointers:
        return False
    before, after = words[:at], words[at + 1 :]
    if subject in before:
        if subject.clause < word.clause:
            return False
        # "A payment that I made", "my card broke and it", «العملات التي أستخدمها».
        since = before[before.index(subject) + 1 :]
        relative = word.term in known.relative and not word.marker and bool(after)
        if (
            relative
            or word.marker == "and"
            or any(one.term in known.relative or one.marker == "and" for one in since)
        ):
            return False
    # "How long does it take to get a card?"
    dummy = word.term == "it" and any(one.term in known.dummy_subject for one in after[:1])
    return not (dummy and subject in after)
