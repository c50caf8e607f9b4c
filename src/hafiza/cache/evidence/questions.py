"""A question as the learner remembers it: numbers and hashes, and none of its text."""

import re
import zlib
from array import array
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hafiza.cache.verifier import read
from hafiza.core.background import log
from hafiza.core.int8 import to_int8
from hafiza.core.json import to_bytes
from hafiza.stores.blobs import BlobFormat
from hafiza.stores.protocols.evidence import Exchange, NewQuestion
from hafiza.text.fold import fold

T = TypeVar("T")

BUCKETS = 2**14
"""Runs of letters, and the words of answers, are hashed to this many places."""

_WORD = re.compile(r"\w{1,30}")
_SPELLED_CHARACTERS = 600
_FORMAT = BlobFormat(2)


class Sample(msgspec.Struct, array_like=True, frozen=True):
    """A proposal whose outcome became known."""

    wrong: bool
    weight: int
    """How many lookups it stands for: more than one if it was an audit."""
    features: bytes
    judged: bool


class Link(NamedTuple):
    """To an earlier question that is near and has a like answer."""

    id: str
    likeness: float
    weight: float


class Context(msgspec.Struct, array_like=True, frozen=True):
    """The personal context of a turn."""

    prompt: tuple[tuple[int, ...], ...]
    """The words of each phrase of the personal prompt."""
    said: frozenset[int]


class Question(msgspec.Struct, array_like=True):
    wording: int
    vector: bytes
    spelling: bytes
    terms: tuple[int, ...]
    """In the order in which they were said."""
    clauses: tuple[int, ...]
    """The clause of each term."""
    asker: str | None = None
    context: Context | None = None

    id: str = ""
    group: str = ""
    answer: bytes = b""
    figures: frozenset[int] = frozenset()
    entry: str | None = None
    partition: str = ""
    expires: float = 0
    approved: bool = False
    repeat: bool = False
    """Whether it is a personal turn's question, asked again without the context."""
    presumed: str | None = None
    """The member that it joined on its wording alone, because the group's answer seemed to have changed."""
    compared: str | None = None
    """The member of the proposed group with whose answer its own was compared."""
    agreed: bool = False
    expected: float = 0
    """The chance, beforehand, that the two would agree."""
    differs: tuple[str, ...] = ()
    """All the questions whose answers were found to differ from its own."""
    sample: Sample | None = None
    links: tuple[Link, ...] | None = None
    """None if a judge or an operator placed it."""

    def has_words_of(self, other: "Question") -> bool:
        return self.wording == other.wording or (self.terms == other.terms and bool(self.terms))

    def stored(self, exchange: Exchange) -> NewQuestion:
        details, personal = packed(self), bool(self.context or self.repeat)
        return NewQuestion(
            self.id,
            self.group,
            exchange,
            details,
            self.entry,
            self.expires,
            personal,
            bool(self.context and self.context.said),
        )

    @staticmethod
    def decoded(details: bytes, group: str) -> "Question | None":
        if question := unpacked(details, Question):
            question.group = group
        return question


def packed(value: msgspec.Struct) -> bytes:
    return _FORMAT.marked(msgspec.msgpack.encode(value))


def unpacked(blob: bytes, kind: type[T]) -> T | None:
    """None for a blob of another release, or a damaged one. What it held is learned again."""
    try:
        return msgspec.msgpack.decode(body, type=kind) if (body := _FORMAT.body_of(blob)) else None
    except msgspec.DecodeError as error:
        log.warning("something that the cache learned cannot be read: %s", error)
        return None


def hashed(text: str) -> int:
    return zlib.crc32(to_bytes(text))


def bucketed(texts: Iterable[str]) -> bytes:
    return array("H", sorted({hashed(text) % BUCKETS for text in texts})).tobytes()


def terms_of(text: str) -> dict[int, int]:
    """In the order in which they were said, each with the number of its clause."""
    reading = read(text)
    clauses = {word.term: word.clause for word in reversed(reading.words)}
    said = [word.term for word in reading.words if word.term in reading.terms]
    return {hashed(term): clauses.get(term, 0) for term in (*said, *sorted(reading.terms))}


@lru_cache(maxsize=16384)
def letter_runs(word: str) -> frozenset[int]:
    padded = f" {word} "
    runs = (padded[at : at + length] for length in (2, 3, 4) for at in range(len(padded) - length + 1))
    return frozenset(hashed(run) % BUCKETS for run in runs)


def described(text: str, vector: NDArray[np.float32]) -> Question:
    words = _WORD.findall(fold(text[:_SPELLED_CHARACTERS]))
    spelling = array("H", set().union(*map(letter_runs, words))).tobytes()
    terms, codes = terms_of(text), to_int8(vector)[0].tobytes()
    return Question(hashed(" ".join(words)), codes, spelling, tuple(terms), tuple(terms.values()))
