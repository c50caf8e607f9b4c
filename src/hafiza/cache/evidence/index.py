"""One audience's questions and groups in memory, with a search of them by meaning and spelling. No I/O."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hafiza.cache.evidence.contexts import ContextRecord
from hafiza.cache.evidence.questions import BUCKETS, Question, Sample
from hafiza.embedding.int8 import Codes, Floats, dots, quantised

_WIDTH = 512
# The share of similarity that comes from spelling, which holds up in dialects where embeddings do not.
_SPELLING = 0.42
_NEIGHBOURS = 56
_RIDGE = 0.2
# More copies of one wording would crowd its rivals out of the neighbourhood.
_COPIES = 3
# Everything is weighed again whenever the index has grown by this much.
_GROWTH = 1.2
_AT_ONCE = 512


@dataclass(slots=True)
class Members:
    """A group: questions that share an answer, oldest first."""

    id: str
    questions: list[Question] = field(default_factory=list)
    approved: list[Question] = field(default_factory=list)
    prompt_words: set[int] = field(default_factory=set)
    """The words of the personal prompts under which its answer was given."""
    terms: Counter[int] = field(default_factory=Counter)
    differs: Counter[str] = field(default_factory=Counter)
    """Other groups, and how often an answer of theirs was found to differ from one of this."""
    mistakes: int = 0
    expected_mistakes: float = 0
    """Among the questions that were proposed for it."""

    def newest(self) -> Iterator[Question]:
        return reversed(self.questions)


class Rarity:
    """Turns sets of hashed words, or of runs of letters, into vectors in which rare ones count most."""

    def __init__(self, sets: Sequence[bytes], power: float) -> None:
        having = np.bincount(np.frombuffer(b"".join(sets), np.uint16), minlength=BUCKETS)
        weights = np.log((len(sets) + 2) / (having + 1)) ** power
        weights[BUCKETS // 2 :] *= -1  # so that two in one place cancel as often as they add up
        self._weights = weights.astype(np.float16)

    def vectors(self, sets: Sequence[bytes], width: int = _WIDTH) -> Floats:
        hashes = np.frombuffer(b"".join(sets), np.uint16)
        places = np.repeat(np.arange(len(sets)) * width, [len(one) // 2 for one in sets]) + hashes % width
        return unit(np.bincount(places, self._weights[hashes], len(sets) * width).reshape(-1, width))


def unit(rows: NDArray[np.number]) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return np.asarray(rows / np.maximum(lengths, 1e-9)[:, None], np.float32)


class Index:
    def __init__(self) -> None:
        self.questions: dict[str, Question] = {}
        self.groups: dict[str, Members] = {}
        self.terms: Counter[int] = Counter()
        self.contexts = ContextRecord()
        self.samples: list[Sample] = []
        self._rows: list[Question] = []
        self._copies: dict[tuple[int, str], deque[int]] = {}
        self._codes: Codes = np.empty((0, 0), np.int8)
        self._scales: Floats = np.empty(0, np.float32)

    def update(self, changed: Sequence[Question]) -> None:
        """Take in questions that are new, or have moved to another group."""
        moved = any(question.id in self.questions for question in changed)
        self.questions.update((question.id, question) for question in changed)
        if moved or len(self.questions) > len(self._codes):
            self._rebuild()
        elif changed:
            self._add(changed)

    def neighbours(self, asked: Question) -> list[tuple[Question, float, float]]:
        """The nearest questions, nearest first, each with its similarity and its share in explaining `asked`.

        The shares are those of kernel ridge regression. Unlike votes, they count near-duplicates once.
        """
        count = len(self._rows)
        if not count or len(asked.vector) != len(self._centre):
            return []
        code, scale = self._coded([asked])
        near = dots(code, self._codes[:count])[0] * self._scales[:count] * scale
        rows = np.argpartition(-near, _NEIGHBOURS)[:_NEIGHBOURS] if count > _NEIGHBOURS else np.arange(count)
        rows = rows[self._scales[rows] > 0]
        rows = rows[np.argsort(-near[rows])]
        codes, scales, near = self._codes[rows], self._scales[rows], near[rows]
        if not len(rows):
            return []
        kernel = (dots(codes, codes) * scales * scales[:, None]) ** 2
        kernel.flat[:: len(rows) + 1] += _RIDGE
        shares = np.linalg.solve(kernel, np.maximum(near, 0) ** 2)
        return list(
            zip([self._rows[row] for row in rows.tolist()], near.tolist(), shares.tolist(), strict=True)
        )

    def _rebuild(self) -> None:
        everything = list(self.questions.values())
        some = everything[:: len(everything) // 2000 + 1]
        # Embedders differ in how alike they find unrelated texts, and taking out the mean removes that.
        self._centre = _vectors(some).sum(axis=0) / (len(some) + 2)
        self._spelling = Rarity([question.spelling for question in some], 0.6)
        self.answers = Rarity([question.answer for question in some], 1)
        capacity = int(len(everything) * _GROWTH) + 1
        self._codes = np.zeros((capacity, len(self._centre) + _WIDTH), np.int8)
        self._scales = np.zeros(capacity, np.float32)
        self.groups, self.terms, self._rows, self._copies = {}, Counter(), [], {}
        self.contexts, self.samples = ContextRecord(), []
        for start in range(0, len(everything), _AT_ONCE):
            self._add(everything[start : start + _AT_ONCE])
        # An answer that its context changed says nothing about its question.
        for row, question in enumerate(self._rows):
            if question.context and self.contexts.changes_answers(question.context):
                self._scales[row] = 0

    def _add(self, questions: Sequence[Question]) -> None:
        span = slice(len(self._rows), len(self._rows) + len(questions))
        self._codes[span], self._scales[span] = self._coded(questions)
        for row, question in enumerate(questions, span.start):
            self._rows.append(question)
            self._join(question)
            if question.repeat:
                self._scales[row] = 0
                continue
            copies = self._copies.setdefault((question.wording, question.group), deque())
            copies.append(row)
            if len(copies) > _COPIES:
                self._scales[copies.popleft()] = 0

    def _join(self, question: Question) -> None:
        group = self._group(question)
        group.questions.append(question)
        if question.repeat:
            return
        if question.approved:
            group.approved.append(question)
        if question.context:
            group.prompt_words.update(*question.context.prompt)
        if question.sample:
            self.samples.append(question.sample)
        group.terms.update(question.terms)
        self.terms.update(question.terms)
        for id in question.differs:
            if other := self.questions.get(id):
                group.differs[other.group] += 1
                self._group(other).differs[question.group] += 1
        compared = self.questions.get(question.compared or "")
        self.contexts.add(question, compared)
        if compared and question.sample:
            proposed = self._group(compared)
            proposed.mistakes += not question.agreed
            proposed.expected_mistakes += 1 - question.expected

    def _group(self, question: Question) -> Members:
        return self.groups.get(question.group) or self.groups.setdefault(
            question.group, Members(question.group)
        )

    def _coded(self, questions: Sequence[Question]) -> tuple[Codes, Floats]:
        meaning = unit(_vectors(questions) - self._centre) * (1 - _SPELLING) ** 0.5
        spelling = self._spelling.vectors([question.spelling for question in questions]) * _SPELLING**0.5
        return quantised(np.concatenate((meaning, spelling), axis=1))


def cosine(one: Question, other: Question) -> float:
    """As the embedder gave it."""
    first, second = _vectors([one, other])
    return min(float(first @ second), 1.0)


def _vectors(questions: Sequence[Question]) -> Floats:
    codes = np.frombuffer(b"".join([question.vector for question in questions]), np.int8)
    return unit(codes.reshape(len(questions), -1).astype(np.float32))
