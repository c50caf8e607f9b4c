"""Keeping the score of a replay."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace

from hafiza.cache.evidence.answers import likenesses
from hafiza.cache.results import Miss
from hafiza.cache.stats import Stats, cost
from hafiza.core.json import digest
from hafiza.memory import Memory
from hafiza.replay.caches import ScratchCache, SharedEmbedder, StoredAnswer, ThresholdCache
from hafiza.replay.report import Example, Report, Savings
from hafiza.replay.requests import LoggedRequest

_EXAMPLES = 8
_RECENT_ANSWERS = 12
_UNLIKE = 0.12
# A usual rewording. Below this, a refusal surprises nobody.
_LOOK_ALIKE = 0.8
_NO_REFUSAL = ("absent", "expired", "invalidated", "length", "off")
_HELD_BACK = ("audit", "check")
_UNNAMED_MODEL = "the log's model"


class Score:
    """Fills in a `Report`. `model` is the setting, for replies whose model the log does not name."""

    def __init__(self, report: Report, memory: Memory, embedder: SharedEmbedder, model: object) -> None:
        self._report, self._ttl, self._prices = report, memory.settings.cache_ttl, memory.settings.prices
        only_priced = next(iter(self._prices)) if len(self._prices) == 1 else None
        self._default_model = model if isinstance(model, str) else only_priced or _UNNAMED_MODEL
        self._ours, self._theirs = ScratchCache(memory), ThresholdCache(embedder, report.threshold)
        self._embedder = embedder
        self._asked_by_anyone = ThresholdCache(embedder, _LOOK_ALIKE)
        self._recent_answers: deque[str] = deque(maxlen=_RECENT_ANSWERS)
        self._near_misses: Counter[str] = Counter()
        self._refusals: dict[str, Example] = {}
        self._askers: dict[str, bool] = {}
        self._unpriced: set[str] = set()
        if self._prices:
            report.money = report.hafiza.money = report.fixed_threshold.money = 0

    def play(self, request: LoggedRequest) -> None:
        report, caller, model = self._report, request.caller, str(request.model or self._default_model)
        report.requests += 1
        report.tokens += request.usage.total_tokens
        price = self._cost(request, model)
        if report.money is not None:
            report.money += price
        if asker := request.asker:
            self._askers[asker] = caller.user is not None
        if request.question is None or not request.is_whole:
            return
        report.follow_ups += request.follows_up
        if request.at is not None:
            report.ttl = self._ttl
            for cache in (self._theirs, self._asked_by_anyone):
                cache.expire(request.at - self._ttl)
        content = request.messages[-1]["content"]
        media = [part for part in content if "text" not in part] if isinstance(content, list) else []
        context = digest(request.messages[:-1], media, request.parameters)
        scope = caller.tenant, caller.security, caller.domain, asker, model, context
        if tempting := self._theirs.ask_and_keep(request, scope):
            self._count(report.fixed_threshold, request, tempting, price)
        other = self._asked_by_anyone.ask_and_keep(request, caller.tenant) if asker else None
        result = self._ours.ask_and_keep(request, model)
        if not isinstance(result, StoredAnswer):
            report.asked_by_others += other is not None and other.asker != asker
            if result is not None:
                self._missed(request, result)
        elif self._count(report.hafiza, request, result, price) and not result.exact:
            # A hit by words reports no similarity of its own.
            result = replace(result, similarity=self._embedder.similarity(request.question, result.question))
            _keep_example(report.hits, _example(request, result), key=lambda one: one.similarity)
        self._recent_answers.append(request.answer)

    def checkpoint(self) -> None:
        report = self._report
        if report.requests not in (0, *report.checkpoints[-1:]):
            report.checkpoints.append(report.requests)
            for savings in (report.hafiza, report.fixed_threshold):
                savings.hit_rates.append((savings.hits - savings.wrong) / report.requests)

    def finish(self, of_tenants: list[Stats]) -> None:
        """Takes what the cache spent off its savings."""
        self.checkpoint()
        report, ours = self._report, self._report.hafiza
        for stats in of_tenants:
            ours.judge_calls += stats.judge_calls
            ours.background_calls += stats.background_calls
            ours.held_back += stats.audits + stats.checks
            if ours.money is not None:
                ours.money -= stats.money_spent or 0
            report.approved_hits += stats.approved_hits
            report.differed = dict((Counter(report.differed) + Counter(stats.differed)).most_common())
            report.learning += stats.learning
            self._unpriced.update(stats.unpriced if self._prices else ())
        report.users, report.unpriced = sum(self._askers.values()), sorted(self._unpriced)
        report.sessions = len(self._askers) - report.users
        report.near_misses = dict(self._near_misses.most_common())
        report.refusals = sorted(self._refusals.values(), key=lambda one: -one.similarity)[:_EXAMPLES]

    def _cost(self, request: LoggedRequest, model: str) -> float:
        if price := self._prices.get(model):
            return cost(request.usage, price)
        self._unpriced.update([model] if self._prices else ())
        return 0

    def _count(self, savings: Savings, request: LoggedRequest, served: StoredAnswer, price: float) -> bool:
        """Returns whether the hit looks right."""
        savings.hits += 1
        savings.exact_hits += served.exact
        savings.tokens += request.usage.total_tokens
        if savings.money is not None:
            savings.money += price
        if not self._report.labelled:
            others = [served.answer, *self._recent_answers]
            right = request.answer == served.answer or likenesses(request.answer, others)[0] >= _UNLIKE
        elif request.label and served.label:
            right = request.label == served.label
        else:
            savings.unchecked += 1
            return True
        if not right:
            savings.wrong += 1
            _keep_example(savings.wrong_examples, _example(request, served), key=lambda one: -one.similarity)
        return right

    def _missed(self, request: LoggedRequest, miss: Miss) -> None:
        if miss.rule in (*_NO_REFUSAL, *_HELD_BACK) or (near := miss.nearest) is None:
            return
        self._near_misses[miss.rule] += 1
        known = self._refusals.get(miss.rule)
        if near.similarity > (known.similarity if known else _LOOK_ALIKE):
            asked = request.question or ""
            self._refusals[miss.rule] = Example(
                asked, near.question, near.similarity, near.reason, near.answer, miss.rule
            )


def _example(request: LoggedRequest, served: StoredAnswer) -> Example:
    return Example(request.question or "", served.question, served.similarity, served.reason, served.answer)


def _keep_example(examples: list[Example], example: Example, key: Callable[[Example], float]) -> None:
    """Keep the most telling few, one for each stored question."""
    if all(one.stored != example.stored for one in examples):
        examples[:] = sorted([*examples, example], key=key)[:_EXAMPLES]
