"""One audience's questions and groups in memory, with a search of them by meaning and spelling. No I/O."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hafiza.cache.evidence.contexts import ContextRecord
from hafiza.cache.evidence.questions import BUCKETS, Question, Sample
from hafiza.core.int8 import Codes, Floats, dots, quantised

_WIDTH = 512
# The share of similarity that comes from spelling, which holds up in dialects where embeddings do not.
_SPELLING = 0.38
_NEIGHBOURS = 48
_RIDGES = np.array([0.2, 0.2, 0.2, 1.5], np.float32)[:, None, None]
_FORECAST_WIDTH = 1024
# More copies of one wording would crowd its rivals out of the neighbourhood.
_COPIES = 3
# Everything is weighed again whenever the index has grown by this much.
_GROWTH = 1.2
_AT_ONCE = 512
_FEW_ANSWERS = 10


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


class Neighbour(NamedTuple):
    """The shares are its part in explaining a question, by kernel ridge regression.

    Unlike votes, they count near-duplicates once.
    """

    question: Question
    nearness: float
    share: float
    meaning_share: float
    spelling_share: float
    smooth_share: float


class _View:
    """A vector for each question."""

    def __init__(self, capacity: int, width: int) -> None:
        self._codes: Codes = np.zeros((capacity, width), np.int8)
        self._scales: Floats = np.zeros(capacity, np.float32)

    def put(self, start: int, vectors: Floats) -> None:
        span = slice(start, start + len(vectors))
        self._codes[span], self._scales[span] = quantised(vectors)

    def cosines(self, vector: Floats, count: int) -> Floats:
        code, scale = quantised(vector)
        return np.asarray(dots(code, self._codes[:count])[0] * self._scales[:count] * scale)

    def among(self, rows: NDArray[np.intp]) -> Floats:
        return among(self._codes[rows], self._scales[rows])


def among(codes: Codes, scales: Floats) -> Floats:
    """The cosine of each two rows."""
    return np.asarray(dots(codes, codes) * scales * scales[:, None])


class Index:
    def __init__(self) -> None:
        self.questions: dict[str, Question] = {}
        self.groups: dict[str, Members] = {}
        self.terms: Counter[int] = Counter()
        self.contexts = ContextRecord()
        self.samples: list[Sample] = []
        self._rows: list[Question] = []
        self._copies: dict[tuple[int, str], deque[int]] = {}
        self._ranked = np.zeros(0, np.bool_)

    def update(self, changed: Sequence[Question]) -> None:
        """Take in questions that are new, or have moved to another group."""
        new = [question for question in changed if question.id not in self.questions]
        self.questions.update((question.id, question) for question in changed)
        if not changed:
            return
        width = len(changed[-1].vector)
        if len(self.questions) > len(self._ranked) or any(
            len(one.vector) != len(self._centre) for one in changed
        ):
            # An embedder that kept its name may have changed its width.
            self.questions = {id: one for id, one in self.questions.items() if len(one.vector) == width}
            self._weigh()
            self._regroup()
            return
        self._encode(new, len(self._rows))
        if len(new) < len(changed):
            self._regroup()
        else:
            self._add(new)

    def neighbours(self, asked: Question) -> list[Neighbour]:
        """The nearest questions, nearest first."""
        count = len(self._rows)
        if not count or len(asked.vector) != len(self._centre):
            return []
        meaning, spelling = (
            view.cosines(vector, count)
            for view, vector in zip(self._views, self._vectors([asked]), strict=True)
        )
        near = np.where(self._ranked[:count], _blended(meaning, spelling), -2)
        rows = np.argpartition(-near, _NEIGHBOURS)[:_NEIGHBOURS] if count > _NEIGHBOURS else np.arange(count)
        rows = rows[self._ranked[rows]]
        rows = rows[np.argsort(-near[rows])]
        if not len(rows):
            return []
        among = [view.among(rows) for view in self._views]
        both = _blended(*among)
        kernels = np.array([both, *among, both]) ** 2 + _RIDGES * np.eye(len(rows), dtype=np.float32)
        targets = np.maximum([near[rows], meaning[rows], spelling[rows], near[rows]], 0) ** 2
        shares = np.linalg.solve(kernels, targets[..., None])[..., 0].tolist()
        questions = [self._rows[row] for row in rows.tolist()]
        return list(map(Neighbour, questions, near[rows].tolist(), *shares))

    def forecast(self, neighbours: Sequence[Neighbour]) -> Floats:
        """The words that an answer is expected to have, from those of the neighbours' answers."""
        answers = self.answers.vectors([one.question.answer for one in neighbours], _FORECAST_WIDTH)
        shares = np.array([one.smooth_share for one in neighbours], np.float32)
        return unit(np.einsum("i,ij->j", shares, answers - self._usual_answer)[None]).ravel()

    def forecast_for(self, member: Question) -> Floats:
        if (known := self._forecasts.get(member.id)) is None:
            # The neighbours of a changed answer all have the old one, as do those of any question.
            around = [
                one for one in self.neighbours(member) if not (member.presumed and one.question is member)
            ]
            known = self._forecasts[member.id] = quantised(self.forecast(around)[None])
        return np.asarray(known[0][0] * known[1][0])

    def _weigh(self) -> None:
        everything = list(self.questions.values())
        some = everything[:: len(everything) // 2000 + 1]
        # Embedders differ in how alike they find unrelated texts, and taking out the mean removes that.
        self._centre = _meanings(some).sum(axis=0) / (len(some) + 2)
        self._spelling = Rarity([question.spelling for question in some], 0.6)
        self.answers = Rarity([question.answer for question in some], 1)
        usual = self.answers.vectors([one.answer for one in some[:: len(some) // 300 + 1]], _FORECAST_WIDTH)
        self._usual_answer = usual.sum(axis=0) / (len(usual) + _FEW_ANSWERS)
        self._forecasts: dict[str, tuple[Codes, Floats]] = {}
        capacity = int(len(everything) * _GROWTH) + 1
        self._views = _View(capacity, len(self._centre)), _View(capacity, _WIDTH)
        self._ranked = np.ones(capacity, np.bool_)
        self._encode(everything, 0)

    def _encode(self, questions: Sequence[Question], first_row: int) -> None:
        for start in range(0, len(questions), _AT_ONCE):
            for view, vectors in zip(
                self._views, self._vectors(questions[start : start + _AT_ONCE]), strict=True
            ):
                view.put(first_row + start, vectors)

    def _regroup(self) -> None:
        self._ranked[:] = True
        self.groups, self.terms, self._rows, self._copies = {}, Counter(), [], {}
        self.contexts, self.samples = ContextRecord(), []
        self._add(list(self.questions.values()))
        # An answer that its context changed says nothing about its question.
        for row, question in enumerate(self._rows):
            if question.context and self.contexts.changes_answers(question.context):
                self._ranked[row], question.sample = False, None
        self.samples = [question.sample for question in self._rows if question.sample]

    def _add(self, questions: Sequence[Question]) -> None:
        for row, question in enumerate(questions, len(self._rows)):
            self._rows.append(question)
            self._join(question)
            if question.repeat:
                self._ranked[row] = False
                continue
            copies = self._copies.setdefault((question.wording, question.group), deque())
            copies.append(row)
            if len(copies) > _COPIES:
                self._ranked[copies.popleft()] = False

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

    def _vectors(self, questions: Sequence[Question]) -> tuple[Floats, Floats]:
        return _meanings(questions) - self._centre, self._spelling.vectors(
            [one.spelling for one in questions]
        )


def _blended(meaning: Floats, spelling: Floats) -> Floats:
    return (1 - _SPELLING) * meaning + _SPELLING * spelling


def cosine(one: Question, other: Question) -> float:
    """As the embedder gave it."""
    first, second = _meanings([one, other])
    return min(float(first @ second), 1.0)


def _meanings(questions: Sequence[Question]) -> Floats:
    codes = np.frombuffer(b"".join([question.vector for question in questions]), np.int8)
    return unit(codes.reshape(len(questions), -1).astype(np.float32))
