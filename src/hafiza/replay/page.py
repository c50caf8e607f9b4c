"""A replay's report as one HTML file, with no script and nothing to fetch."""

from html import escape
from importlib.resources import files

from hafiza import charts
from hafiza.charts import bar_chart, line_chart, percent
from hafiza.display import bidi
from hafiza.display.labels import rule_label
from hafiza.replay.report import Example, Report, amount

_QUOTED_CHARACTERS = 300
_RULES_CHARTED = 8


def page(report: Report, source: str) -> str:
    style = files("hafiza.replay").joinpath("page.css").read_text("utf-8") + charts.STYLE + bidi.STYLE
    sections = [_cards(report), _comparison(report), _charts(report)]
    sections += [_examples(title, examples) for title, examples in report.examples()]
    notes = "".join(f"<li>{bidi.isolated(note)}</li>" for note in report.notes())
    why = f'<p class="why">{escape(reason)}</p>' if (reason := report.why_little()) else ""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Hafiza replay: {escape(source)}</title>
<style>{style}</style>
<header><p class="brand">Hafiza <span lang="ar">حافظة</span></p>
<h1>What the cache would have saved</h1>
<p class="muted">A replay of {report.requests:,} requests from <bdi>{escape(source)}</bdi>.</p>
{why}</header>
<main>{"".join(sections)}<section><h2>How to read this</h2><ul>{notes}</ul></section></main>
</html>
"""


def _cards(report: Report) -> str:
    ours, theirs = report.hafiza, report.fixed_threshold
    cards = [
        (
            "Model calls saved",
            percent(ours.calls / report.requests),
            f"{ours.calls:,} of {report.requests:,}",
        ),
        ("Tokens saved", f"{ours.tokens:,}", f"of {report.tokens:,}"),
        (report.wrong_name, f"{ours.wrong:,}", f"against {theirs.wrong:,} with a fixed threshold"),
    ]
    if report.money is not None:
        cards.insert(2, ("Money saved, net", amount(ours.money or 0), f"of {amount(report.money)}"))
    shown = (
        f'<section>{name}<b>{value}</b><span class="muted">{detail}</span></section>'
        for name, value, detail in cards
    )
    return f'<div class="grid cards">{"".join(shown)}</div>'


def _comparison(report: Report) -> str:
    head = "".join(f'<th scope="col">{name}</th>' for name in report.names)
    rows = "".join(
        f'<tr><th scope="row">{name}</th><td>{ours}</td><td>{theirs}</td></tr>'
        for name, ours, theirs in report.rows()
    )
    return (
        '<section><h2>Beside a fixed similarity threshold</h2><table class="figures">'
        f"<thead><tr><td></td>{head}</tr></thead><tbody>{rows}</tbody></table></section>"
    )


def _charts(report: Report) -> str:
    rates = dict(zip(report.names, (report.hafiza.hit_rates, report.fixed_threshold.hit_rates), strict=True))
    title = f"Share of requests served so far, less {report.wrong_name.lower()}"
    drawn = {title: line_chart(title, [f"{count:,}" for count in report.checkpoints], rates, percent)}
    if report.near_misses:
        title = "Why a similar question was refused"
        drawn[title] = bar_chart(
            title,
            {rule_label(rule): count for rule, count in [*report.near_misses.items()][:_RULES_CHARTED]},
            series=2,
        )
    shown = (f"<section><h2>{title}</h2>{chart}</section>" for title, chart in drawn.items())
    return f'<div class="grid">{"".join(shown)}</div>'


def _examples(title: str, examples: list[Example]) -> str:
    return f"<section><h2>{title}</h2>{''.join(map(_example, examples))}</section>"


def _example(one: Example) -> str:
    why = bidi.isolated(one.reason[: 2 * _QUOTED_CHARACTERS])
    cells = {
        "Asked": bidi.prose(one.asked, _QUOTED_CHARACTERS),
        "Stored": bidi.prose(one.stored, _QUOTED_CHARACTERS),
        "Similarity": f"{one.similarity:.2f}",
        rule_label(one.rule) if one.rule else "Reason" if why else "Answer served": why
        or bidi.prose(one.answer, _QUOTED_CHARACTERS),
    }
    shown = (f"<div><dt>{escape(name)}</dt><dd>{cell}</dd></div>" for name, cell in cells.items())
    return f'<dl class="example">{"".join(shown)}</dl>'
