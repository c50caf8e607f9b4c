"""What the cache's counters add up to."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hafiza.protocols.completion import Usage
from hafiza.settings import Price

# Times are counted in buckets that grow by a fifth, so percentiles add up across processes and hours.
_BUCKETS_A_DOUBLING = 4
_LONGEST_MODEL_NAME = 200

Ledger = Literal["saved", "spent", "shadow"]


@dataclass(frozen=True, slots=True)
class ShadowStats:
    """What `cache="shadow"` would have served."""

    hits: int
    agreed: int
    """Those whose fresh answer said the same."""
    differed: int
    tokens: int
    money: float | None
    """What they would have saved, less what the cache spent. None without prices."""


@dataclass(frozen=True, slots=True)
class Stats:
    requests: int
    exact_hits: int
    semantic_candidates: int
    """Lookups in which a stored question in other words was near."""
    semantic_hits: int
    learned_hits: int
    """The semantic hits that rested on evidence."""
    approved_hits: int
    """The hits, of any kind, on approved answers."""
    shared_calls: int
    """Requests that were given the answer of another's model call."""
    hit_rate: float
    """Hits and shared calls, as a share of requests."""
    calls_avoided: int
    """Hits and shared calls, less judge and background calls. An audit or a check is a miss."""
    tokens_avoided: int
    money_saved: float | None
    """At the `prices` that are set now, less `money_spent`. None without prices."""
    money_spent: float | None
    """On judge and background calls."""
    unpriced: list[str]
    """The models that have no price, and so are in neither sum."""
    judge_calls: int
    judge_failures: int
    """Calls that raised, or gave no yes or no."""
    background_calls: int
    """Calls for an answer without personal context, which others may be shown."""
    audits: int
    checks: int
    changing: int
    """Questions that stopped being cached because their figures change."""
    marked_wrong: int
    wrong_rate: float | None
    """The share of wrong answers among learned hits, as audits estimate it. None before the first audit."""
    wrong_rate_interval: tuple[float, float] | None
    misses: dict[str, int]
    near_misses: dict[str, int]
    """The misses that had a near question, by the rule that refused it."""
    differed: dict[str, int]
    """Misses of a question that was answered before, by the part of the request that differed."""
    shadow: ShadowStats
    learning: list[str]
    """For each scope and domain, what has been learned or why nothing has."""
    stored: int
    expiries: int
    invalidations: int
    milliseconds: dict[str, dict[str, float]]
    """p50, p95 and p99 of the embedding, database and total time of lookups."""


def time_counter(name: str, seconds: float) -> str:
    return f"time:{name}:{round(math.log2(max(seconds, 1e-6) * 1e6) * _BUCKETS_A_DOUBLING)}"


def token_counters(ledger: Ledger, model: str, usage: Usage) -> dict[str, int]:
    """Tokens are counted and priced when read, so prices can be set or corrected later."""
    name = model[:_LONGEST_MODEL_NAME]
    return {f"{ledger}:in:{name}": usage.prompt_tokens, f"{ledger}:out:{name}": usage.completion_tokens}


def cost(usage: Usage, price: Price) -> float:
    return (usage.prompt_tokens * price.input + usage.completion_tokens * price.output) / 1e6


def summed(
    counters: Iterable[tuple[int, str, int]],
    prices: Mapping[str, Price] | None = None,
    learning: Sequence[str] = (),
) -> Stats:
    totals: Counter[str] = Counter()
    for _, name, value in counters:
        totals[name] += value
    answered = totals["exact"] + totals["semantic"] + totals["shared"]
    near = _under("near:", totals)
    wrong_rate, interval = _wrong_rate(totals)
    money, unpriced = _priced(totals, prices or {})
    spent_tokens = totals["judge_tokens"] + totals["background_tokens"]
    return Stats(
        requests=totals["requests"],
        exact_hits=totals["exact"],
        semantic_candidates=totals["candidates"],
        semantic_hits=totals["semantic"],
        learned_hits=totals["learned"],
        approved_hits=totals["approved"],
        shared_calls=totals["shared"],
        hit_rate=answered / (totals["requests"] or 1),
        calls_avoided=answered - totals["judge_calls"] - totals["background_calls"],
        tokens_avoided=totals["tokens"] - spent_tokens,
        money_saved=money["saved"] - money["spent"] if prices else None,
        money_spent=money["spent"] if prices else None,
        unpriced=unpriced,
        judge_calls=totals["judge_calls"],
        judge_failures=totals["judge_failures"],
        background_calls=totals["background_calls"],
        audits=totals["miss:audit"],
        checks=totals["miss:check"],
        changing=totals["changing"],
        marked_wrong=max(totals["marked_wrong"], 0),
        wrong_rate=wrong_rate,
        wrong_rate_interval=interval,
        misses=dict((Counter(_under("miss:", totals)) + Counter(near)).most_common()),
        near_misses=near,
        differed=_under("differed:", totals),
        shadow=ShadowStats(
            hits=totals["shadow"],
            agreed=totals["shadow_agreed"],
            differed=totals["shadow_differed"],
            tokens=sum(_under("shadow:", totals).values()),
            money=money["shadow"] - money["spent"] if prices else None,
        ),
        learning=list(learning),
        stored=totals["stored"],
        expiries=totals["expiries"],
        invalidations=totals["invalidations"],
        milliseconds={
            name: _percentiles(_under(f"time:{name}:", totals)) for name in ("embedding", "database", "total")
        },
    )


def _priced(totals: Counter[str], prices: Mapping[str, Price]) -> tuple[dict[str, float], list[str]]:
    money, unpriced = dict.fromkeys(("saved", "spent", "shadow"), 0.0), set()
    for ledger in money:
        for name, tokens in _under(f"{ledger}:", totals).items():
            side, _, model = name.partition(":")
            if price := prices.get(model):
                money[ledger] += cost(Usage(tokens, 0) if side == "in" else Usage(0, tokens), price)
            else:
                unpriced.add(model)
    return money, sorted(unpriced)


def _wrong_rate(totals: Counter[str]) -> tuple[float | None, tuple[float, float] | None]:
    """Wilson's 95% interval, over as many equal audits as the weighted ones are worth."""
    if not totals["audited"]:
        return None, None
    rate, count = (
        totals["audited_wrong"] / totals["audited"],
        totals["audited"] ** 2 / totals["audited_squares"],
    )
    pull = 1.96**2 / count
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = ((rate + pull / 2 + side) / (1 + pull) for side in (-reach, reach))
    return rate, (max(0.0, min(low, rate)), min(1.0, max(high, rate)))


def _under(prefix: str, totals: Counter[str]) -> dict[str, int]:
    return {
        name.removeprefix(prefix): value
        for name, value in totals.most_common()
        if name.startswith(prefix) and value > 0
    }


def _percentiles(buckets: Mapping[str, int]) -> dict[str, float]:
    found: dict[str, float] = {}
    count, seen = sum(buckets.values()), 0
    for bucket in sorted(buckets, key=int):
        seen += buckets[bucket]
        for percentile in (50, 95, 99):
            if seen * 100 >= count * percentile:
                found.setdefault(f"p{percentile}", round(2 ** (int(bucket) / _BUCKETS_A_DOUBLING) / 1000, 3))
    return found
