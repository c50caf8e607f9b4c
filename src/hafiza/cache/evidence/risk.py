"""How far a proposal can be trusted, as one audience's traffic has shown. No I/O.

A logistic model turns features into a score. For each cut in the score, the proposals whose outcome
became known give an upper bound on the share of wrong answers above it.
"""

import math
from array import array
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from hafiza.cache.evidence.judge import CAP_FOR_MISSES
from hafiza.cache.evidence.questions import Sample, packed, unpacked
from hafiza.cache.evidence.ranking import Features

KEPT_SAMPLES = 3000
CHECKS_FOR_ONE = 2.3
"""With none wrong, this many checks divided by a share show that share to be a bound."""

# The model is pulled toward these weights. They only order proposals: no hit is served on them alone.
_PRIOR = list(
    Features(
        constant=-1.3,
        support=1.3,
        second_support=-0.7,
        by_meaning=1.45,
        rival_by_meaning=-0.8,
        by_spelling=0.3,
        nearness=-0.35,
        margin=0.8,
        size=-0.2,
        length=0.3,
        unseen=-0.3,
        mean_pull=-0.35,
        record=-0.4,
        unproven_words=-0.3,
    )
)
_UNSEEN, _REPEATED = map(Features._fields.index, ("unseen", "repeated"))
_PULL = np.array([2.0 if name in ("constant", "personal") else 20.0 for name in Features._fields])
_CUTS = np.arange(1.0, 10, 0.1)
# Samples this far below a cut also show how well the model is calibrated there.
_BORROWED = 1.5
# Standard deviations in the upper bound: it holds 9 times in 10. Near its cap the judge can add few
# samples, and 4 times in 5 must do.
_NEAR_CAP = 0.9 * CAP_FOR_MISSES
_SURE, _SURE_UNTAUGHT = 1.28, 0.85
# However safe the rest are, no one hit may carry more than this many times `max_wrong`.
# While the judge is over its cap, a miss teaches nothing, so there is less to gain from one.
_MOST_SINGLE, _MOST_SINGLE_UNTAUGHT = 2.8, 4.5
# No score is taken to mean less risk than this.
_LEAST_RISK = 0.004

_AUDIT_ONE_IN, _EARLY_ONE_IN, _ALARMED_ONE_IN, _RAREST_AUDIT = 25, 10, 4, 99
_EARLY_AUDITS = 25
# The alarm is a running sum (CUSUM) of evidence that the odds of a wrong answer have grown this much.
_CHANGE = 20
_ALARMED, _CHANGED, _COMPLAINT = 5.0, 12.0, 1.5
# Lookups that may pass with no verdict, from a judge that is down or over its cap, before hits stop.
_MOST_UNCHECKED = 300
# A group that was proved wrong is doubted until it has been right so many times.
_DOUBT_A_WRONG, _MOST_DOUBT, _MOST_DOUBTED = 2, 8, 200
_STEADY, _REMEMBERED_CONFIRMATIONS = 0.012, 22
_EARLY_CALLS_A_MISS, _CALLS_A_MISS, _SCARCE_CALLS_A_MISS = 1.85, 1.42, 1.1
_EARLY_SAMPLES, _SCARCE = 1200, 0.15
_LEAST_CLEAR, _REMEMBERED_CLARITY = 0.45, 300


class RiskModel(msgspec.Struct):
    judged: bool = False
    """Whether the samples are a judge's verdicts, rather than local comparisons."""
    usable: int = 0
    """How many of the newest samples describe the present."""
    unfitted: int = 0
    weights: list[float] = msgspec.field(default_factory=_PRIOR.copy)
    bounds: bytes = b""
    audits: int = 0
    unchecked: int = 0
    alarm: float = 0
    since_calm: int = 0
    complaints: float = 0
    doubts: dict[str, int] = {}
    changing: float = 0
    """The recent share of clear questions whose answer differed from their group's expired one."""
    slips: float = 0.05
    """The recent share of confirmations in which the judge contradicted itself."""
    least_support: float = 0.1
    """What a group needs for the judge to be asked about it. It moves to hold the calls to their budget."""
    clear: float = 0
    """Without a judge, the recent share of questions that belonged clearly to one group."""
    grouped_at: int = 0
    """How many questions there were when the groups were last found anew, for want of a judge."""
    cap_used: float = 0
    """The share of the judge's cap that had gone at its last call."""

    @staticmethod
    def decoded(blob: bytes | None) -> "RiskModel":
        return unpacked(blob or b"", RiskModel) or RiskModel()

    def encoded(self) -> bytes:
        return packed(self)

    def risk(self, features: Sequence[float]) -> float:
        """The chance that the proposed answer is wrong."""
        return _risk(sum(weight * value for weight, value in zip(self.weights, features, strict=True)))

    def most_risk(self, max_wrong: float, *, judged: bool, unseen: bool = False) -> float | None:
        """The risk up to which proposals keep within `max_wrong` on average. None while none is known to."""
        if not self.bounds or self.is_unchecked or judged != self.judged or self.is_crowded:
            return None
        overall, with_unseen = np.frombuffer(self.bounds, "<f4").reshape(2, -1)
        times = _MOST_SINGLE if self.cap_used < CAP_FOR_MISSES else _MOST_SINGLE_UNTAUGHT
        # Unseen words need a record of their own, or the others' good one would carry them.
        safe = (overall <= max_wrong) & (with_unseen <= (2.5 * max_wrong if unseen else np.inf))
        return min(_risk(float(_CUTS[safe.argmax()])), times * max_wrong) if safe.any() else None

    def audit_period(self, group: str) -> int:
        """One would-be hit in this many goes to the model."""
        if doubt := self.doubts.get(group):
            return 2 if doubt <= _DOUBT_A_WRONG else 1
        if self.alarm > _ALARMED:
            return _ALARMED_ONE_IN
        period = _EARLY_ONE_IN if self.audits < _EARLY_AUDITS else _AUDIT_ONE_IN
        # As the calls that are kept for audits run out, audits thin out so that they last.
        left = min(max((1 - self.cap_used) / (1 - CAP_FOR_MISSES), 0.01), 1)
        return min(round(period / left), _RAREST_AUDIT)

    @property
    def is_unchecked(self) -> bool:
        return self.unchecked > _MOST_UNCHECKED

    @property
    def is_crowded(self) -> bool:
        """Whether most questions lie between groups. Words alone then cannot tell their answers apart."""
        return not self.judged and self.clear < _LEAST_CLEAR

    @property
    def is_steady(self) -> bool:
        return self.slips < _STEADY

    def note_confirmation(self, held: bool) -> None:
        self.slips += ((not held) - self.slips) / _REMEMBERED_CONFIRMATIONS

    def note_clarity(self, clear: bool, weight: int) -> None:
        self.clear += (clear - self.clear) * min(
            weight / min(self.grouped_at / 2 + 20, _REMEMBERED_CLARITY), 1
        )

    def note_calls(self, calls: int) -> None:
        # An early verdict serves the longest.
        usual = _EARLY_CALLS_A_MISS if self.usable < _EARLY_SAMPLES else _CALLS_A_MISS
        over = calls - (_SCARCE_CALLS_A_MISS if self.cap_used > _SCARCE else usual)
        self.least_support = min(max(self.least_support + over * 0.003, 0.04), 0.25)

    def note_outcome(self, group: str, *, right: bool) -> None:
        doubt = min(self.doubts.pop(group, 0) + (-1 if right else _DOUBT_A_WRONG), _MOST_DOUBT)
        if doubt > 0:
            self.doubts = dict([*self.doubts.items(), (group, doubt)][-_MOST_DOUBTED:])

    def note_complaint(self, samples: Sequence[Sample]) -> None:
        """A learned hit was called wrong. Its score is not known, so it counts above every cut."""
        self.complaints += 1
        self._watch(_COMPLAINT)
        self._fit(samples)

    def add(self, sample: Sample, earlier: Sequence[Sample]) -> None:
        """The model is fitted again every so often."""
        if sample.judged != self.judged:
            self.judged = sample.judged
            self._keep_only(0)
        self.usable = min(self.usable + 1, KEPT_SAMPLES)
        self.unfitted += 1
        self.audits += sample.weight > 1
        self.unchecked = 0
        self.complaints *= 1 - 1 / KEPT_SAMPLES
        if self.bounds:
            risk = max(self.risk(array("f", sample.features)), 0.005)
            self._watch(math.log((_CHANGE if sample.wrong else 1) / (1 + (_CHANGE - 1) * risk)))
        if self.unfitted > 8 + self.usable // 50 or (sample.wrong and sample.weight > 1):
            self._fit([*earlier, sample])

    def _watch(self, surprise: float) -> None:
        self.alarm = max(self.alarm + surprise, 0)
        self.since_calm = self.since_calm + 1 if self.alarm else 0
        if self.alarm > _CHANGED:
            self._keep_only(min(self.since_calm, self.usable))

    def _keep_only(self, count: int) -> None:
        self.usable, self.audits, self.alarm, self.since_calm, self.complaints = count, 0, 0, 0, 0
        self.weights, self.bounds = _PRIOR.copy(), b""

    def _fit(self, samples: Sequence[Sample]) -> None:
        usable = [one for one in samples[max(len(samples) - self.usable, 0) :] if one.judged == self.judged]
        if not usable:
            return
        features = np.frombuffer(b"".join([one.features for one in usable]), np.float32)
        rows = features.reshape(len(usable), -1).astype(np.float64)
        wrong, stands_for = np.array([(one.wrong, one.weight) for one in usable], np.float64).T
        weights = _fitted(rows, wrong, np.array(self.weights))
        scores, unseen = np.einsum("ni,i->n", rows, weights), rows[:, _UNSEEN] > 0
        # Greetings and other repeats are many and safe, and would hide the mistakes made on the rest.
        stands_for = np.where(rows[:, _REPEATED] > 0, 0.01, stands_for)
        sure = _SURE if self.cap_used < _NEAR_CAP else _SURE_UNTAUGHT
        bounds = [
            _bounds(scores, wrong, stands_for, self.complaints, sure),
            _bounds(scores[unseen], wrong[unseen], stands_for[unseen], 0, sure),
        ]
        self.weights, self.bounds, self.unfitted = weights.tolist(), np.array(bounds, "<f4").tobytes(), 0


def _risk(score: float) -> float:
    return (1 - math.tanh(score / 2)) / 2


def _risks(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((1 - np.tanh(scores / 2)) / 2)


def _fitted(
    features: NDArray[np.float64], wrong: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Newton's method, in short steps. Audits are picked by score alone, so samples need no weights here."""
    for _ in range(25):
        # Unlike a matrix product, einsum wakes no threads.
        risks = _risks(np.einsum("ni,i->n", features, weights))
        slope = np.einsum("ni,n->i", features, risks - wrong) - _PULL * (weights - _PRIOR)
        curve = np.einsum("ni,nj->ij", features * (risks * (1 - risks))[:, None], features)
        step = np.linalg.solve(curve + np.diag(_PULL), slope)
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
    sure: float,
) -> NDArray[np.float64]:
    """The model's risk over the lookups above each cut, times the most by which it may understate it.

    That factor compares the wrong samples with the number expected. Weighing each wrong audit by the
    lookups that it stands for would be as fair, but one unlucky audit would then stop every hit.
    """

    def above(values: NDArray[np.float64], lowered: float = 0) -> NDArray[np.float64]:
        bins = np.searchsorted(_CUTS - lowered, scores, side="right")
        return np.cumsum(np.bincount(bins, values, len(_CUTS) + 1)[:0:-1], dtype=np.float64)[::-1]

    risks = _risks(scores) + _LEAST_RISK
    found, expected = above(wrong, _BORROWED) + 1, above(risks, _BORROWED)
    # Wilson and Hilferty's approximation to the upper limit of a Poisson mean.
    most = found * (1 - 1 / (9 * found) + sure / (3 * np.sqrt(found))) ** 3
    wrong_lookups = most * above(risks * stands_for) / np.maximum(expected, 1e-9) + complaints
    lookups = above(stands_for)
    # However good they look, few checks prove little.
    least = CHECKS_FOR_ONE / np.maximum(above(np.ones_like(wrong), _BORROWED), 1e-9)
    return np.where(lookups > 0, np.maximum(wrong_lookups / np.maximum(lookups, 1e-9), least), np.inf)
