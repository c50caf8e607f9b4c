"""Finding the greetings and thanks around a question."""

from hafiza.cache.verifier.pieces import Piece
from hafiza.cache.verifier.scan import Clause
from hafiza.text.lexicon import Kind, Lexicon


def _courtesy_end(pieces: list[Piece], known: Lexicon) -> int:
    texts, at = [piece.text for piece in pieces], 0
    while (end := known.courtesy.end(texts, at)) > at:
        at = end
    return at


def _is_polite(clause: list[Piece], known: Lexicon) -> bool:
    """Whether a clause is set phrases, and then only words of politeness: "Hi, any help appreciated"."""
    rest = clause[_courtesy_end(clause, known) :]
    return not rest or (
        all(piece.term in known.polite or piece.term in known.polite_grammar for piece in rest)
        and (len(rest) < len(clause) or any(piece.term in known.polite for piece in rest))
    )


def between_courtesies(pieces: list[list[Piece]], clauses: list[Clause], known: Lexicon) -> tuple[int, int]:
    """The clauses from the first to the last that says more than hello or thanks; all, if none does."""
    if len(pieces) == 1:
        return 0, 1
    telling = [
        at
        for at, clause in enumerate(pieces)
        if not _is_polite(clause, known) or (at and clauses[at - 1].ending == ":")
    ]
    return (telling[0], telling[-1] + 1) if telling else (0, len(pieces))


def without_greeting(pieces: list[Piece], known: Lexicon) -> list[Piece]:
    end = _courtesy_end(pieces, known)
    # In "Hello Kitty" and "hello in French" the greeting is the subject.
    return pieces if end == len(pieces) or pieces[end].kind in (Kind.NAME, Kind.MARKER) else pieces[end:]


def without_thanks(pieces: list[Piece], known: Lexicon) -> list[Piece]:
    backwards, at = [piece.text for piece in reversed(pieces)], 0
    while (end := known.thanks_backwards.end(backwards, at)) > at:
        at = end
    # "The meaning of thanks" is about thanks.
    return pieces if at == len(pieces) or pieces[-at - 1].kind is Kind.MARKER else pieces[: len(pieces) - at]
