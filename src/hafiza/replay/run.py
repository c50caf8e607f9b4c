"""Playing a log's requests to both caches, and keeping the score."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from hafiza.cache.evidence.answers import likenesses
from hafiza.cache.results import Miss
from hafiza.errors import InvalidInput, ModelError
from hafiza.replay.caches import HafizaCache, Served, ThresholdCache
from hafiza.replay.report import Example, Report, Savings
from hafiza.replay.requests import Request, requests
from hafiza.transfer.stage import StagedSource

_EXAMPLES = 8
_CHECKPOINTS = 30
_BACKGROUND_ANSWERS = 12
_UNLIKE = 0.12
# Below this, a refusal surprises nobody.
_LOOK_ALIKE = 0.8


def replay(
    stage: StagedSource,
    settings: dict[str, Any],
    *,
    threshold: float = 0.9,
    standalone: bool = False,
    shared: bool = False,
    advance: Callable[[int], None] = lambda messages: None,
) -> Report:
    """`settings` are `Memory`'s. Its database and its models, other than the embedder, are not used."""
    ours = HafizaCache(settings)
    with ours.memory:
        score = _Score(ours, threshold)
        step = max(stage.size // _CHECKPOINTS, 1)
        for number, request in enumerate(requests(stage, standalone=standalone, shared=shared), 1):
            if request:
                score.play(request)
            if number % step == 0:
                score.checkpoint()
            advance(1)
    if not score.report.requests:
        raise InvalidInput("the log has no question that is followed by an answer")
    return score.finished()


class _Score:
    def __init__(self, ours: HafizaCache, threshold: float) -> None:
        self._ours, self._theirs = ours, ThresholdCache(ours.embedder, threshold)
        self._recent_answers: deque[str] = deque(maxlen=_BACKGROUND_ANSWERS)
        self._near_misses: Counter[str] = Counter()
        self._refusals: dict[str, Example] = {}
        self._users: set[str | None] = set()
        self.report = Report(threshold)

    def play(self, request: Request) -> None:
        report = self.report
        report.requests += 1
        report.tokens += request.tokens
        report.follow_ups += request.follows_up
        report.labelled &= request.label is not None
        self._users.add(request.user)
        if request.at is not None:
            report.ttl = self._ours.memory.settings.cache_ttl
            self._ours.expire(request.at - report.ttl)
            self._theirs.expire(request.at - report.ttl)
        if served := self._theirs.ask_and_keep(request):
            self._count(report.fixed_threshold, request, served)
        result = self._ours.ask(request)
        if isinstance(result, Miss):
            self._missed(request, result, tempting=served is not None)
            self._ours.keep(request, result)
        elif self._count(report.hafiza, request, result) and not result.exact:
            _offer(report.hits, _example(request, result), key=lambda one: one.similarity)
        self._recent_answers.append(request.answer)

    def checkpoint(self) -> None:
        report = self.report
        if report.requests not in (0, *report.checkpoints[-1:]):
            report.checkpoints.append(report.requests)
            for savings in (report.hafiza, report.fixed_threshold):
                savings.hit_rates.append((savings.hits - savings.wrong) / report.requests)

    def finished(self) -> Report:
        self.checkpoint()
        report = self.report
        report.users, report.near_misses = len(self._users - {None}), dict(self._near_misses.most_common())
        report.refusals = sorted(self._refusals.values(), key=lambda one: -one.similarity)[:_EXAMPLES]
        return report

    def _count(self, savings: Savings, request: Request, served: Served) -> bool:
        """Returns whether the hit looks right."""
        savings.hits += 1
        savings.exact_hits += served.exact
        savings.tokens += request.tokens
        earlier = served.earlier
        if request.label is not None and earlier.label is not None:
            right = request.label == earlier.label
        else:
            right = request.answer == earlier.answer or (
                likenesses(request.answer, [earlier.answer, *self._recent_answers])[0] >= _UNLIKE
            )
        if not right:
            savings.wrong += 1
            _offer(savings.wrong_examples, _example(request, served), key=lambda one: -one.similarity)
        return right

    def _missed(self, request: Request, miss: Miss, *, tempting: bool) -> None:
        if miss.rule == "error":  # in service that is a miss, and here it would falsify the figures
            raise ModelError(miss.reason)
        if miss.rule in ("absent", "invalidated", "length", "off"):
            return
        self._near_misses[miss.rule] += 1
        known = self._refusals.get(miss.rule)
        if miss.rule != "audit" and (tempting or known is None):
            one = self._ours.nearest_refused(request)
            if one and one.similarity > (known.similarity if known else _LOOK_ALIKE):
                example = Example(request.question, one.question, one.similarity, one.reason, one.answer)
                self._refusals[miss.rule] = example


def _example(request: Request, served: Served) -> Example:
    earlier = served.earlier
    return Example(request.question, earlier.question, served.similarity, served.reason, earlier.answer)


def _offer(examples: list[Example], example: Example, key: Callable[[Example], float]) -> None:
    """Keep the most telling few, one for each stored question."""
    if all(one.stored != example.stored for one in examples):
        examples[:] = sorted([*examples, example], key=key)[:_EXAMPLES]
