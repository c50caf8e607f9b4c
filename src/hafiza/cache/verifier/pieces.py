"""Turn the tokens of a clause into pieces with a sense: affixes split off, phrases and numbers joined."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from hafiza.cache.verifier.scan import Token, token_of
from hafiza.text.lexicon import LONGEST_WORD, Kind, Lexicon, Sense
from hafiza.text.terms import script_of

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_AMOUNT = re.compile(r"\d{1,12}(?:\.\d{1,6})?")
_SIGNS = {
    **{sign: Sense(Kind.LIGHT, sign) for sign in "()/"},
    **{sign: Sense(Kind.UNIT, sign) for sign in "$€£¥₹%°"},
    "&": Sense(Kind.MARKER, "and"),
}
_FIRST_EMOJI = "\u2600"
_GRAMMAR = {Kind.QUESTION, Kind.LIGHT, Kind.FILLER, Kind.AUXILIARY, Kind.ARTICLE, Kind.MARKER}


class Piece(NamedTuple):
    text: str
    """Folded, without affixes."""
    kind: Kind
    term: str
    typed: str
    """The whole token that the piece came from."""
    phrase: str = ""
    """The tokens as typed, if the piece is a listed phrase."""


def join_affixes(tokens: list[Token], lexicon: Lexicon) -> list[Token]:
    """Attach the affixes that may be typed apart from their word, such as Persian می and ها."""
    if not lexicon.joins_next and not lexicon.joins_previous:
        return tokens
    joined = tokens[:1]
    for token in tokens[1:]:
        last = joined[-1]
        if (
            last.shape == token.shape == "word"
            and len(last.text) < LONGEST_WORD
            and (last.folded in lexicon.joins_next or token.folded in lexicon.joins_previous)
        ):
            joined[-1] = token_of(last.text + token.text, "word")
        else:
            joined.append(token)
    return joined


@lru_cache(maxsize=32768)
def split(token: Token, lexicon: Lexicon, capitals_tell: bool) -> tuple[Piece, ...]:
    """The pieces of one token. `capitals_tell` says that a capital letter here would mark a name."""
    typed, shape, text = token
    if shape == "number":
        text = text.replace(",", "") if _GROUPED_DIGITS.fullmatch(text) else text
        return (Piece(text, Kind.NUMBER, text, typed),)
    if shape != "word":
        default = Sense(Kind.LIGHT if shape == "symbol" and typed >= _FIRST_EMOJI else Kind.SYMBOL, typed)
        return (Piece(text, *(lexicon.senses.get((text,)) or _SIGNS.get(text, default)), typed),)
    if script_of(text) != lexicon.script:
        return (Piece(text, *lexicon.senses.get((text,), Sense(Kind.NAME, text)), typed),)
    *affixes, base = (
        Piece(part, *lexicon.senses.get((part,), Sense(Kind.PLAIN, part)), typed)
        for part in lexicon.parse(text).parts
    )
    if capitals_tell and typed != typed.lower():
        if base.kind is Kind.PLAIN and (base.text,) not in lexicon.senses:
            base = base._replace(kind=Kind.NAME)
        elif base.kind in _GRAMMAR and typed.isupper() and typed != "I" and not affixes:
            # US, IT, WHO, vitamin A, SQL's IN.
            dotted = lexicon.senses.get((".".join(text),)) if len(text) > 1 else None
            base = Piece(typed, *(dotted or Sense(Kind.NAME, typed)), typed)
    return (*affixes, base)


is_rare = lru_cache(maxsize=32768)(Lexicon.is_rare)


def join_phrases(pieces: list[Piece], texts: list[str], lexicon: Lexicon) -> list[Piece]:
    """Make one piece of each listed phrase, longest first. `texts` are those of the pieces."""
    joined, done = [], 0
    for at in range(len(pieces) - 1):
        if at >= done and (end := lexicon.phrases.end(texts, at)) > at:
            text = " ".join(texts[at:end])
            phrase = " ".join(dict.fromkeys([piece.typed for piece in pieces[at:end]]))
            joined += [*pieces[done:at], Piece(text, *lexicon.senses[tuple(texts[at:end])], text, phrase)]
            done = end
    return joined + pieces[done:]


def join_numbers(pieces: list[Piece]) -> list[Piece]:
    """Make one piece of each number, so that "twenty five thousand", "25k" and "25,000" are alike."""
    joined: list[Piece] = []
    at = 0
    while at < len(pieces):
        piece, end = pieces[at], at + 1
        if piece.kind in (Kind.NUMBER, Kind.ONE, Kind.SCALE) and _AMOUNT.fullmatch(piece.term):
            value, end = _amount(pieces, at)
            counts = end < len(pieces) and pieces[end].kind is Kind.UNIT
            if end > at + 1:
                piece = piece._replace(kind=Kind.NUMBER, term=f"{value.normalize():f}")
            else:
                # "One" is mostly a pronoun or an article.
                lone_one = piece.kind is Kind.ONE and not counts
                piece = piece._replace(kind=Kind.LIGHT if lone_one else Kind.NUMBER)
        if piece.kind is Kind.NUMBER and end < len(pieces) and pieces[end].term == "th":
            piece, end = piece._replace(kind=Kind.ORDINAL, term=f"{piece.term}th"), end + 1
        if piece.kind is Kind.NUMBER and joined and joined[-1].text in "$€£¥₹":
            joined.insert(-1, piece)
        else:
            joined.append(piece)
        at = end
    return joined


def _amount(pieces: list[Piece], start: int) -> tuple[Decimal, int]:
    """The value of the longest number that begins at `start`, and where it ends."""
    total, group = Decimal(0), Decimal(pieces[start].term)
    last_scale = Decimal("Infinity")
    if group >= 1000 and pieces[start].kind is Kind.SCALE:
        total, group, last_scale = group, total, group
    in_words = not pieces[start].text[0].isdigit()
    end = start + 1
    while end < len(pieces):
        linked = pieces[end].term == "and" and end + 1 < len(pieces)
        piece = pieces[end + linked]
        if piece.kind not in (Kind.NUMBER, Kind.ONE, Kind.SCALE) or piece.text[0].isdigit():
            break
        if not _AMOUNT.fullmatch(piece.term):
            break
        value = Decimal(piece.term)
        if piece.kind is Kind.SCALE and not linked and group and value < last_scale:
            if value >= 1000:
                total, group, last_scale = total + group * value, Decimal(0), value
            elif group < 100:
                group *= value
            else:
                break
        elif in_words and value < last_scale and _fits(group, value, linked):
            group += value
        else:
            break
        end += 1 + linked
    return total + group, end


def _fits(group: Decimal, value: Decimal, linked: bool) -> bool:
    """Whether `value` fills places that `group` leaves empty: "twenty five", or Arabic "five and twenty"."""
    if not value or value >= 1000:
        return False
    if value >= 100:
        return not group
    if group % 100 == 0:
        return True
    if value < 10:
        return group % 10 == 0 and group % 100 >= 20
    return group % 100 < 10 and value % 10 == 0 and linked == (value > 10)


def forget_pieces() -> None:
    """Empty the caches of words, which hold users' text."""
    token_of.cache_clear()
    split.cache_clear()
    is_rare.cache_clear()
