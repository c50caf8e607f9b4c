"""How far a proposal can be trusted, as one tenant's traffic in one domain has shown. No I/O.

A sample is a proposal whose outcome became known. A logistic model turns features into a score, and for
each cut in the score the samples give an upper bound on the share of wrong answers above it.
"""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hafiza.cache.evidence.neighbourhood import Features
from hafiza.stores.protocols.evidence import KEPT_SAMPLES

# The model is pulled toward these weights. They only order proposals: no hit is served on them alone.
_PRIOR = [
    {"constant": -1.5, "support": 2.0, "rival_support": -1.0, "vote": 0.5, "strongest_pull": -0.5}.get(
        name, 0.0
    )
    for name in Features._fields
]
_PULL = 3.0
_CUTS = np.arange(1.5, 10, 0.1)
# Standard deviations in the upper bound: it holds 9 times in 10.
_SURE = 1.28
# No score is taken to mean less risk than this.
_LEAST_RISK = 0.002
_UNSEEN = Features._fields.index("unseen")

_AUDIT_ONE_IN, _EARLY_ONE_IN, _ALARMED_ONE_IN = 20, 8, 4
_EARLY_AUDITS = 40
# The alarm is a running sum (CUSUM) of evidence that the odds of a wrong answer have grown this much.
_CHANGE = 20
_ALARMED, _CHANGED, _COMPLAINT = 4.0, 11.0, 1.5
# Lookups that may pass with no verdict, from a judge that is down or over its cap, before hits stop.
_MOST_UNCHECKED = 300

CALLS_A_MISS = 2
_MOST_CREDIT = 60
_STEADY, _REMEMBERED_CONFIRMATIONS = 0.01, 40


class Sample(NamedTuple):
    wrong: bool
    weight: int
    """How many lookups it stands for."""
    features: Sequence[float]

    def encoded(self) -> bytes:
        return array("f", [self.wrong, self.weight, *self.features]).tobytes()


COMPLAINT = Sample(True, 0, [0] * len(Features._fields))
"""A learned hit that feedback called wrong. Its score is not known, so it counts above every cut."""


class Lesson(msgspec.Struct):
    judged: bool = False
    """Whether the samples are a judge's verdicts, rather than local comparisons."""
    usable: int = 0
    """How many of the newest samples describe the present."""
    unfitted: int = 0
    audits: int = 0
    unchecked: int = 0
    alarm: float = 0
    since_calm: int = 0
    credit: int = 0
    """Judge calls that misses have earned and not used."""
    slips: float = 0.05
    """The recent share of confirmations in which the judge contradicted itself."""
    weights: list[float] = msgspec.field(default_factory=_PRIOR.copy)
    bounds: bytes = b""
    """For each cut, the bound over all proposals, those without unseen words, and those with."""

    @staticmethod
    def decoded(body: bytes | None) -> "Lesson":
        return Lesson() if body is None else _decode(body)

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def score(self, features: Sequence[float]) -> float:
        """The log-odds that the proposed answer is right."""
        return sum(weight * value for weight, value in zip(self.weights, features, strict=True))

    def bar(self, max_wrong: float, *, judged: bool) -> "Bar | None":
        """What a proposal must reach, or None while no score is known to be safe."""
        if not self.bounds or self.unchecked > _MOST_UNCHECKED or (judged and not self.judged):
            return None
        overall, seen, unseen = np.frombuffer(self.bounds, "<f4").reshape(3, -1)
        # Unseen words need a record of their own, or the others' good one would carry them.
        for safe, any_word in (
            ((overall <= max_wrong) & (unseen <= 2 * max_wrong), True),
            (seen <= max_wrong, False),
        ):
            if safe.any():
                return Bar(float(_CUTS[safe.argmax()]), any_word)
        return None

    def audit_period(self, doubt: int) -> int:
        """One would-be hit in this many goes to the model."""
        if doubt:
            return 2 if doubt <= DOUBT_A_WRONG else 1
        if self.alarm > _ALARMED:
            return _ALARMED_ONE_IN
        return _EARLY_ONE_IN if self.audits < _EARLY_AUDITS else _AUDIT_ONE_IN

    @property
    def is_steady(self) -> bool:
        return self.slips < _STEADY

    def account(self, calls: int, confirmations: Sequence[bool]) -> None:
        """Note a miss on which the judge was called so many times, and which of its verdicts held."""
        self.credit = min(self.credit + CALLS_A_MISS - calls, _MOST_CREDIT)
        for held in confirmations:
            self.slips += ((not held) - self.slips) / _REMEMBERED_CONFIRMATIONS

    def takes(self, *, judged: bool) -> bool:
        """Whether a sample from that source belongs here. A judge's stay until it has long been silent."""
        return judged or not self.judged or self.unchecked > _MOST_UNCHECKED

    def add(self, sample: Sample, newest: Callable[[int], list[bytes]], *, judged: bool) -> None:
        """Take in a sample that the store already has. The model is fitted again every so often."""
        if judged != self.judged:
            self.judged = judged
            self._keep_only(0)
        self.usable = min(self.usable + 1, KEPT_SAMPLES)
        self.unfitted += 1
        self.audits += sample.weight > 1
        if sample.weight:
            self.unchecked = 0
        self._watch(sample)
        if self.unfitted > 8 + self.usable // 50 or (sample.wrong and sample.weight != 1):
            self._fit(np.frombuffer(b"".join(newest(self.usable)), np.float32).reshape(-1, 2 + len(_PRIOR)))

    def _watch(self, sample: Sample) -> None:
        if not self.bounds:
            return
        if sample.weight:
            risk = max(1 / (1 + math.exp(min(self.score(sample.features), 30))), 0.005)
            surprise = math.log((_CHANGE if sample.wrong else 1) / (1 + (_CHANGE - 1) * risk))
        else:
            surprise = _COMPLAINT
        self.alarm = max(self.alarm + surprise, 0)
        self.since_calm = self.since_calm + 1 if self.alarm else 0
        if self.alarm > _CHANGED:
            self._keep_only(min(self.since_calm, self.usable))

    def _keep_only(self, count: int) -> None:
        self.usable, self.audits, self.alarm, self.since_calm = count, 0, 0, 0
        self.weights, self.bounds = _PRIOR.copy(), b""

    def _fit(self, samples: NDArray[np.float32]) -> None:
        complaints = int((samples[:, 1] == 0).sum())
        rows = samples[samples[:, 1] > 0].astype(np.float64)
        wrong, stands_for, features = rows[:, 0], rows[:, 1], rows[:, 2:]
        weights = _fitted(features, wrong, np.array(self.weights))
        scores, unseen = features @ weights, features[:, _UNSEEN] > 0
        bounds = [
            _bounds(scores[kind], wrong[kind], stands_for[kind], complaints * kind.mean() if len(rows) else 0)
            for kind in (np.ones(len(rows), bool), ~unseen, unseen)
        ]
        self.weights, self.bounds, self.unfitted = weights.tolist(), np.array(bounds, "<f4").tobytes(), 0


class Bar(NamedTuple):
    score: float
    any_word: bool
    """Whether a question may have words that its group has not seen."""


DOUBT_A_WRONG = 3
"""A group that was proved wrong is doubted until it has been right so many times."""

_decode = msgspec.msgpack.Decoder(Lesson).decode


def _risks(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((1 - np.tanh(scores / 2)) / 2)


def _fitted(
    features: NDArray[np.float64], wrong: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Newton's method, in short steps. Audits are picked by score alone, so samples need no weights here."""
    for _ in range(25):
        risks = _risks(features @ weights)
        slope = features.T @ (risks - wrong) - _PULL * (weights - _PRIOR)
        # Unlike a matrix product, einsum wakes no threads.
        curve = np.einsum("ni,nj->ij", features * (risks * (1 - risks))[:, None], features)
        step = np.linalg.solve(curve + _PULL * np.eye(len(weights)), slope)
        length = float(np.abs(step).max())
        weights = weights + step / max(length, 1)
        if length < 0.05:
            break
    return weights


def _bounds(
    scores: NDArray[np.float64],
    wrong: NDArray[np.float64],
    stands_for: NDArray[np.float64],
    complaints: float,
) -> NDArray[np.float64]:
    """The model's risk over the lookups above each cut, times the most by which it may understate it.

    That factor compares the wrong samples with the number expected. Weighing each wrong audit by the
    lookups that it stands for would be as fair, but one unlucky audit would then stop every hit.
    """
    bins = np.searchsorted(_CUTS, scores, side="right")

    def above(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.cumsum(np.bincount(bins, values, len(_CUTS) + 1)[:0:-1], dtype=np.float64)[::-1]

    risks = _risks(scores) + _LEAST_RISK
    found, expected, lookups = above(wrong) + 1, above(risks), above(stands_for)
    # Wilson and Hilferty's approximation to the upper limit of a Poisson mean.
    most = found * (1 - 1 / (9 * found) + _SURE / (3 * np.sqrt(found))) ** 3
    wrong_lookups = most * above(risks * stands_for) / np.maximum(expected, 1e-9) + complaints
    return np.where(lookups > 0, wrong_lookups / np.maximum(lookups, 1), np.inf)
