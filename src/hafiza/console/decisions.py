"""What became of each lookup, and an operator's verdicts on them."""

from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from starlette.responses import Response

from hafiza.cache.stats import Stats
from hafiza.console.periods import PERIODS, Period, chosen_period
from hafiza.console.request import PageRequest, Rows
from hafiza.errors import InvalidInput
from hafiza.stores.protocols.cache import Decision, Entry

# Each tab has its label, and what it asks the cache for.
_TABS: dict[str, tuple[str, dict[str, Any]]] = {
    "": ("Hits and near-misses", {"paired": True}),
    "exact": ("Exact", {"outcome": "exact"}),
    "semantic": ("Semantic", {"outcome": "semantic"}),
    "near": ("Near-misses", {"outcome": "miss", "paired": True}),
    "miss": ("All misses", {"outcome": "miss"}),
    "shared": ("Shared calls", {"outcome": "shared"}),
}
# The refusals that only lack someone's word that the two questions share an answer.
_OPEN_TO_A_VERDICT = ("words", "wording", "grammar", "evidence", "unseen", "feedback", "audit", "check")


class Pair(NamedTuple):
    """A lookup, and the answer that it got or nearly got, if that may still be served."""

    decision: Decision
    live: Entry | None

    @property
    def question(self) -> str:
        """For a hidden field, in which a browser would change line breaks and NUL."""
        # An exact hit is the entry's own question, of which the decision may hold only the start.
        return "" if self.decision.rule == "exact" else quote(self.decision.question, errors="surrogatepass")

    @property
    def may_be_right(self) -> bool:
        """After a miss, "right" is offered only if the question would then get the answer."""
        decision = self.decision
        return decision.outcome != "miss" or (
            self.live is not None and not decision.guarded and decision.rule in _OPEN_TO_A_VERDICT
        )


def index(request: PageRequest) -> Response:
    period, tab = chosen_period(request, "month"), request["outcome"]
    if tab not in _TABS:
        raise InvalidInput(f"outcome must be one of {', '.join(filter(None, _TABS))}")
    rule, text, cache = request["rule"] or None, request["q"].strip() or None, request.memory.cache
    counted = listed = None
    if not text and "paired" not in _TABS[tab][1]:
        by_rule = cache.decision_counts(since=period.since).get(tab, {})
        listed = by_rule.get(rule, 0) if rule else sum(by_rule.values())
        counted = _counted(cache.stats(since=period.since), tab, rule)
    return request.page(
        "decisions",
        periods=PERIODS,
        period=period,
        tabs={name: label for name, (label, _) in _TABS.items()},
        rows=_pairs(request, period, rule=rule, text=text, **_TABS[tab][1]),
        listed=listed,
        counted=counted,
    )


def shadow(request: PageRequest) -> Response:
    period = chosen_period(request, "month")
    return request.page(
        "shadow",
        periods=PERIODS,
        period=period,
        totals=request.memory.cache.stats(since=period.since),
        rows=_pairs(request, period, outcome="shadow"),
    )


def judge(request: PageRequest) -> Response:
    if (verdict := request["verdict"]) not in ("right", "wrong"):
        raise InvalidInput("the verdict must be right or wrong")
    try:
        question = unquote(request["question"], errors="surrogatepass") or None
    except UnicodeDecodeError:
        raise InvalidInput("the question is not percent-encoded UTF-8") from None
    response = request.back(verdict)
    request.memory.cache.feedback(request["entry"], right=verdict == "right", question=question)
    return response


def _pairs(request: PageRequest, period: Period, **wanted: Any) -> Rows[Pair]:
    cache = request.memory.cache

    def fetch(limit: int, offset: int) -> list[Pair]:
        made = cache.decisions(since=period.since, limit=limit, offset=offset, **wanted)
        live = {id: cache.entries(id=id, live=True) for id in {one.entry for one in made if one.entry}}
        return [Pair(one, next(iter(live.get(one.entry or "", ())), None)) for one in made]

    return request.rows(fetch)


def _counted(totals: Stats, outcome: str, rule: str | None) -> int:
    """The figure that the overview shows for a list."""
    if outcome == "miss":
        return totals.misses.get(rule, 0) if rule else sum(totals.misses.values())
    hits = {"exact": totals.exact_hits, "semantic": totals.semantic_hits, "shared": totals.shared_calls}
    return 0 if rule else hits[outcome]
