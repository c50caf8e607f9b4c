"""The overview: what the cache has saved, and at what risk."""

from itertools import accumulate

from markupsafe import Markup
from starlette.responses import Response

from hafiza import charts
from hafiza.cache.stats import Stats
from hafiza.console.display import moment
from hafiza.console.periods import HOUR, PERIODS, Period, chosen_period
from hafiza.console.request import PageRequest

_LATEST = 6


def show(request: PageRequest) -> Response:
    cache, period = request.memory.cache, chosen_period(request, "day")
    since = period.since
    steps = cache.hourly_stats(since=since, hours=period.step_hours)
    return request.page(
        "overview",
        periods=PERIODS,
        period=period,
        totals=cache.stats(since=since),
        trends=_trends(period, since, steps),
        latest=cache.decisions(since=since, paired=True, limit=_LATEST),
    )


def _trends(period: Period, since: int, active: dict[int, Stats]) -> list[Markup]:
    """Every step of the period has its place, with or without traffic."""
    step = period.step_hours * HOUR
    starts = range(since // step * step, since + period.hours * HOUR, step)
    labels = [moment(start).strftime(period.step_format) for start in starts]
    steps = [active.get(start) for start in starts]
    rates = {
        "All hits": [one.hit_rate if one and one.requests else None for one in steps],
        "Exact hits": [one.exact_hits / one.requests if one and one.requests else None for one in steps],
    }
    # A judge can cost more than has been saved so far, and the chart's axis starts at 0.
    saved = [max(total, 0) for total in accumulate(one.tokens_avoided if one else 0 for one in steps)]
    return [
        Markup(charts.line_chart("Hit rate over time", labels, rates, charts.percent)),
        Markup(charts.line_chart("Net tokens saved over time", labels, {"Tokens, running total": saved})),
    ]
