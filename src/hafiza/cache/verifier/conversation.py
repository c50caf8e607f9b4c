"""What a message owes to the conversation around it."""

from hafiza.cache.verifier.courtesy import is_polite
from hafiza.cache.verifier.pieces import split
from hafiza.cache.verifier.reading import read
from hafiza.cache.verifier.scan import scan
from hafiza.text.lexicon import lexicon


def is_pleasantry(text: str) -> bool:
    """Whether a message is only a greeting, thanks or the reply to one."""
    reading = read(text)
    if not reading.words:
        return False
    known = lexicon(reading.language)
    clauses = ([piece for token in one.tokens for piece in split(token, known, False)] for one in scan(text))
    return all(is_polite(clause, known) for clause in clauses)


def stands_alone(question: str) -> bool:
    """Whether a question can be understood without the turns before it."""
    reading = read(question)
    return len(reading.terms) > 2 and reading.kinds.keys().isdisjoint(("it", "that", "this", "they"))
