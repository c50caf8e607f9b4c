"""Small charts as inline SVG, with no script. `STYLE`, or a page's own CSS, gives them their colours.

Widths are shares of the chart's, and nothing is scaled, so text keeps its size on a phone.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import pairwise

Format = Callable[[float], str]

STYLE = """
.chart { display: block; flex: none; width: 100%; overflow: visible; direction: ltr; font-size: 13px; }
.chart.lines { width: calc(100% - 64px); margin: 0 6px 0 58px; }
.chart text { fill: currentColor; }
.chart .tick { opacity: .7; }
.chart .grid { stroke: currentColor; opacity: .14; }
.chart .line { stroke: var(--series); stroke-width: 2.25; }
.chart .bar, .chart .dot { fill: var(--series); }
.chart .series-0 { --series: #0d9488; }
.chart .series-1 { --series: #d97706; }
.chart .series-2 { --series: #6366f1; }
.chart .series-3 { --series: #db2777; }
@media (max-width: 1100px) { .chart .spare { display: none; } }
"""

_WIDTH = 560
_LABEL_CHARACTERS = 60
_CHARACTER_WIDTH = 7


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def line_chart(
    title: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]], format: Format = number
) -> str:
    """A line for each series: for each label a value of at least 0, or None for a gap. No title is drawn."""
    top, bottom, last = 36, 200, len(labels) - 1
    ticks = _ticks(max((value or 0 for values in series.values() for value in values), default=0))
    xs = [100 * index / max(last, 1) for index in range(len(labels))]

    def y(value: float) -> float:
        return round(bottom - (bottom - top) * value / ticks[-1], 1)

    shapes = []
    for tick in ticks:
        shapes.append(f'<line class="grid" x1="0" x2="100%" y1="{y(tick)}" y2="{y(tick)}"/>')
        shapes.append(_text("-8", y(tick) + 4, format(tick), "tick", "end"))
    # A phone has room for three labels.
    kinds = {last * quarter // 4: "tick spare" if quarter % 2 else "tick" for quarter in (1, 3, 0, 2, 4)}
    for index, kind in kinds.items() if labels else ():
        anchor = "start" if index == 0 else "end" if index == last else "middle"
        shapes.append(_text(f"{xs[index]:.1f}%", bottom + 20, labels[index], kind, anchor))
    legend = -48
    for index, (name, values) in enumerate(series.items()):
        shapes.append(f'<g class="series-{index % 4}">')
        shapes += [
            f'<line class="line" x1="{x1:.2f}%" y1="{y(first)}" x2="{x2:.2f}%" y2="{y(second)}"/>'
            for (x1, first), (x2, second) in pairwise(zip(xs, values, strict=True))
            if first is not None and second is not None
        ]
        shapes += [
            f'<circle class="dot" cx="{x:.2f}%" cy="{y(value)}" r="2.5">'
            f"<title>{escape(f'{name}, {label}: {format(value)}')}</title></circle>"
            for x, label, value in zip(xs, labels, values, strict=True)
            if value is not None
        ]
        shapes.append(f'<circle class="dot" cx="{legend + 5}" cy="12" r="5"/></g>')
        shapes.append(_text(str(legend + 15), 16, name, "legend", "start"))
        legend += len(name) * _CHARACTER_WIDTH + 32
    return _svg(title, "lines", bottom + 28, shapes)


def bar_chart(title: str, values: Mapping[str, float], format: Format = number, series: int = 0) -> str:
    """A bar under its label for each value of at least 0, in the order given. `series` picks the colour."""
    scale = 80 / (max(values.values(), default=0) or 1)
    shapes = []
    for row, (name, value) in enumerate(values.items()):
        top, length = row * 40 + 20, value * scale
        label = name if len(name) <= _LABEL_CHARACTERS else name[: _LABEL_CHARACTERS - 1] + "…"
        shapes += [
            _text("1%", top - 5, label, "label", "start"),
            f'<rect class="bar series-{series % 4}" x="1%" y="{top}" width="{length:.1f}%" height="14" '
            f'rx="3"><title>{escape(f"{name}: {format(value)}")}</title></rect>',
            _text(f"{length + 2.5:.1f}%", top + 12, format(value), "value", "start"),
        ]
    return _svg(title, "rows", len(values) * 40 + 4, shapes)


def _ticks(highest: float) -> list[float]:
    """Round steps from 0 to at least `highest`."""
    highest = highest or 1
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= highest)
    return [index * step for index in range(math.ceil(highest / step - 1e-9) + 1)]


def _text(x: str, y: float, text: str, kind: str, anchor: str) -> str:
    return f'<text class="{kind}" x="{x}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(title: str, kind: str, height: int, shapes: Sequence[str]) -> str:
    return (
        f'<svg class="chart {kind}" width="{_WIDTH}" height="{height}" role="img" '
        f'aria-label="{escape(title)}">{"".join(shapes)}</svg>'
    )
