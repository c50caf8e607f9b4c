"""What a question says, in the form in which questions are compared."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from hafiza.cache.verifier.courtesy import between_courtesies, without_greeting, without_thanks
from hafiza.cache.verifier.pieces import (
    Piece,
    forget_pieces,
    is_rare,
    join_affixes,
    join_numbers,
    join_phrases,
    split,
)
from hafiza.cache.verifier.scan import Clause, quotations, scan
from hafiza.cache.verifier.vowels import Vowelled, vowelled_words
from hafiza.text.detect import UNKNOWN, detect, forget_votes
from hafiza.text.fold import fold
from hafiza.text.lexicon import Kind, Lexicon, lexicon
from hafiza.text.terms import forget_words, terms

# A longer text is a document, which nobody rewords; the limit also bounds what the caches hold.
LONGEST_QUESTION = 2000
_NOT_CONTENT = (Kind.LIGHT, Kind.NEGATION, Kind.QUESTION)
_UNSAID = {Kind.MARKER, Kind.MY, Kind.BUT, Kind.OBJECT, Kind.ARTICLE, Kind.FILLER, Kind.AUXILIARY}
_DIRECTIONS = ("from", "to", "than")
_WITH_DIGITS = {Kind.NUMBER, Kind.ONE, Kind.SCALE}


class Word(Struct, frozen=True, gc=False):
    term: str
    kind: Kind
    typed: str
    marker: str
    """The preposition or conjunction just before the word, by its English name."""
    role: str
    """The last preposition before the word in its clause."""
    clause: int
    phrase: str = ""


class Reading(Struct, frozen=True, eq=False, gc=False):
    question: str
    language: str
    terms: frozenset[str]
    """The canonical content terms, question words among them."""
    surface: tuple[str, ...]
    """Every token but the courtesy around the question, for when the very words matter."""
    courtesy: tuple[str, ...] = ()
    letters: str = ""
    """The question without its courtesy and spaces, to match words typed joined and apart."""
    words: tuple[Word, ...] = ()
    kinds: Mapping[str, Kind] = {}
    """The kind of every term in `words`, which also holds light words such as "was" and "it"."""
    symbols: tuple[str, ...] = ()
    quoted: tuple[str, ...] = ()
    negated: frozenset[str] = frozenset()
    """The terms that a negation bears on directly."""
    under_negation: frozenset[str] = frozenset()
    """All the terms of the clauses that have a negation."""
    objects: frozenset[str] = frozenset()
    articles: Mapping[str, str] = {}
    spellings: Mapping[str, str] = {}
    """Each word as typed, by its folded form."""
    rare: tuple[str, ...] = ()
    """The folded words that could be typos."""
    has_verb: bool = False
    """Whether a verb such as "is" or "do" was left out of `words`."""
    about_words: bool = False
    """Whether the very words matter: in a translation, say, or where all is grammar ("Who are we?")."""
    mine: frozenset[str] = frozenset()
    """For each "my", the direction of its phrase ("from", "to", "than"), or "" for any other."""
    inverted: bool = False
    """Whether it opens with a verb such as "is" or "do", as a yes-or-no question does."""
    has_capitals: bool = False
    vowelled: Vowelled = {}

    def as_typed(self, term: str) -> str:
        """The asker's own words for a term, to quote in a reason. A number is given by its value."""
        word = next((word for word in self.words if word.term == term), None)
        return word.phrase or word.typed if word and word.kind is not Kind.NUMBER else term


def read(question: str) -> Reading:
    """Read a question. Recent readings are remembered."""
    if len(question) > LONGEST_QUESTION:
        return Reading(question, UNKNOWN, frozenset(terms(question)), (question,))
    return _read(question)


def forget() -> None:
    """Drop every remembered question and word."""
    _read.cache_clear()
    forget_pieces()
    forget_votes()
    forget_words()


@lru_cache(maxsize=8192)
def _read(question: str) -> Reading:
    clauses = scan(question)
    plain = [token for clause in clauses for token in clause.tokens if token.shape == "word"]
    typed = [token.text for token in plain]
    language = detect(typed)
    if language == UNKNOWN:
        surface = tuple(token.text for clause in clauses for token in clause.tokens) or (question,)
        return Reading(question, language, frozenset(terms(question)), (surface[0].lower(), *surface[1:]))

    known = lexicon(language)
    # In A Question Typed Like This, or shouted, capitals say nothing.
    capitals_tell = len(typed) < 4 or sum([not word[0].isupper() for word in typed]) > len(typed) // 4
    capitals_tell = capitals_tell and not question.isupper()
    pieces = [
        [
            piece
            for at, token in enumerate(join_affixes(clause.tokens, known))
            for piece in split(token, known, capitals_tell and (at > 0 or token.text[1:2].isupper()))
        ]
        for clause in clauses
    ]
    first, last = between_courtesies(pieces, clauses, known)
    core = pieces[first:last]
    core[0] = without_greeting(core[0], known)
    if last == len(pieces):
        core[-1] = without_thanks(core[-1], known)

    draft = _Draft()
    for clause_pieces in core:
        draft.add_clause(_senses(clause_pieces, known))
    if not draft.words:
        draft.add_clause([piece._replace(kind=Kind.LIGHT, term=piece.text) for piece in core[0]])
    if clauses[last - 1].ending[-1:] != "?":
        last = len(clauses)
    kinds = {word.term: word.kind for word in draft.words}
    spellings = {token.folded: token.text for token in plain}
    negated, under_negation = _negations(draft.words)
    return Reading(
        question=question,
        language=language,
        terms=frozenset([term for term, kind in kinds.items() if kind is not Kind.LIGHT]),
        surface=_surface(clauses[first:last]),
        courtesy=_surface(clauses[:first] + clauses[last:]),
        letters=_letters(clauses[first:last], known),
        words=tuple(draft.words),
        kinds=kinds,
        symbols=_symbols(draft.words) if Kind.SYMBOL in kinds.values() else (),
        quoted=quotations(question),
        about_words=_is_about_words(draft.words, known),
        negated=negated,
        under_negation=under_negation,
        objects=frozenset(draft.objects),
        articles=draft.articles,
        spellings=spellings,
        rare=tuple([word for word in spellings if is_rare(known, word)]),
        has_verb=draft.has_verb,
        mine=frozenset(draft.mine),
        inverted=draft.inverted,
        has_capitals=question != question.lower(),
        vowelled=vowelled_words(question),
    )


def _is_about_words(words: list[Word], known: Lexicon) -> bool:
    has_subject = False
    for word in words:
        if word.marker and word.term in known.languages:
            return True
        if word.kind is not Kind.NAME and word.term in known.about_wording:
            return True
        has_subject = has_subject or (word.kind not in _NOT_CONTENT and word.term not in known.defining)
    return not has_subject


def _symbols(words: list[Word]) -> tuple[str, ...]:
    """Among other symbols, brackets are no mere punctuation."""
    return tuple([word.term for word in words if word.kind is Kind.SYMBOL or word.term in ("(", ")")])


def _surface(clauses: list[Clause]) -> tuple[str, ...]:
    return tuple([token.folded for clause in clauses for token in clause.tokens])


def _letters(clauses: list[Clause], known: Lexicon) -> str:
    apart = known.never_joins
    return "".join(
        [
            f" {text} " if shape != "word" else f" {folded} " if folded in apart else folded
            for clause in clauses
            for text, shape, folded in clause.tokens
        ]
    )


def _senses(pieces: list[Piece], known: Lexicon) -> list[Piece]:
    """A clause without its opening frame ("can you tell me"), with its phrases and numbers joined."""
    texts, at = [piece.text for piece in pieces], 0
    while (end := known.frames.end(texts, at)) > max(at, known.phrases.end(texts, at) - 1):
        at = end
    if at < len(pieces):
        pieces, texts = pieces[at:], texts[at:]
    asks = len(pieces) > 1 and pieces[0].text in known.asks_before_noun and _is_noun(pieces[1], known)
    pieces = join_phrases(pieces, texts, known)
    if asks and pieces[0].kind is Kind.NEGATION:
        pieces[0] = pieces[0]._replace(kind=Kind.QUESTION, term="what")
    if len(pieces) > 1 and pieces[0].text in known.wishing and fold(pieces[1].typed) in known.wished:
        pieces[0] = pieces[0]._replace(term="want")
    elif _is_verb_then_subject(pieces, known):
        pieces = [*pieces[1:], pieces[0]]
    return pieces if _WITH_DIGITS.isdisjoint([piece.kind for piece in pieces]) else join_numbers(pieces)


def _is_verb_then_subject(pieces: list[Piece], known: Lexicon) -> bool:
    """«ضاعت بطاقتي» is «بطاقتي ضاعت»."""
    kinds = [piece.kind for piece in pieces[1:3]]
    return len(pieces) == 3 and pieces[0].term in known.intransitive and kinds == [Kind.MY, Kind.PLAIN]


def _is_noun(piece: Piece, known: Lexicon) -> bool:
    is_verb_or_particle = piece.text.endswith("-") or piece.kind in (Kind.LIGHT, Kind.MARKER)
    return not is_verb_or_particle and known.is_noun(fold(piece.typed))


class _Draft:
    """The words of a question so far. Grammar words become attributes of the words that they govern."""

    def __init__(self) -> None:
        self.words: list[Word] = []
        self.objects: set[str] = set()
        self.articles: dict[str, str] = {}
        self.mine: set[str] = set()
        self.has_verb = self.inverted = False
        self._clause = 0
        self._marker = self._role = ""

    def add_clause(self, pieces: list[Piece]) -> None:
        for at, piece in enumerate(pieces):
            kind = piece.kind
            if kind not in _UNSAID:
                if not (piece.term == "-ing" and at and pieces[at - 1].term == "how"):
                    self._add(piece)
            elif kind is Kind.MARKER:
                self._mark(piece.term, opening=at == 0)
            elif kind is Kind.MY:
                self.mine.add(self._role if self._role in _DIRECTIONS else "")
            elif kind is Kind.BUT:
                self._end_clause()
            elif kind is Kind.OBJECT:
                self.objects.update(word.term for word in self.words[-1:])
            elif kind is Kind.ARTICLE:
                # Before no word it is a letter or a numeral: "a + b", "plan a", "Henry I".
                if at + 1 == len(pieces) or pieces[at + 1].kind in (Kind.SYMBOL, Kind.MARKER):
                    self._add(piece._replace(kind=Kind.LIGHT, term=piece.text))
                else:
                    self.articles[pieces[at + 1].term] = piece.term
            elif kind is Kind.FILLER or (kind is Kind.AUXILIARY and at + 1 < len(pieces)):
                self.has_verb = True
                self.inverted |= not self.words and piece.term != "please"
            else:
                # At the end it is the main verb: "what do enzymes do".
                self._add(piece._replace(kind=Kind.LIGHT))
        self._end_clause()

    def _mark(self, marker: str, *, opening: bool) -> None:
        self._keep_lone_marker()
        if marker == "if":
            self._clause += 1
        if not (opening and marker == "and"):
            self._marker = marker
        if marker not in ("and", "or", "of"):
            self._role = marker

    def _add(self, piece: Piece) -> None:
        _, kind, term, typed, phrase = piece
        self.words.append(Word(term, kind, typed, self._marker, self._role, self._clause, phrase))
        self._marker = ""

    def _keep_lone_marker(self) -> None:
        if marker := self._marker:
            self._marker = ""
            self._add(Piece(marker, Kind.LIGHT, marker, marker))

    def _end_clause(self) -> None:
        self._keep_lone_marker()
        self._role = ""
        self._clause += 1


def _negations(words: list[Word]) -> tuple[frozenset[str], frozenset[str]]:
    """A negation bears on the next content word of its clause, or else on the one before it."""
    clauses = {word.clause for word in words if word.kind is Kind.NEGATION}
    if not clauses:
        return frozenset(), frozenset()
    telling = [word for word in words if word.kind is Kind.NEGATION or word.kind not in _NOT_CONTENT]
    negated = set()
    for at, word in enumerate(telling):
        if word.kind is Kind.NEGATION:
            in_clause = at + 1 < len(telling) and telling[at + 1].clause == word.clause
            negated.add(telling[at + 1 if in_clause else max(at - 1, 0)].term)
    return frozenset(negated), frozenset(word.term for word in words if word.clause in clauses)
