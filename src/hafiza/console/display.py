"""The templates, and how they write stored text, numbers and times."""

import time
from datetime import datetime, timedelta

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hafiza import charts
from hafiza.console import transcript
from hafiza.display import bidi
from hafiza.display.labels import rule_label

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def prose(text: str, most: int | None = None) -> Markup:
    return Markup(bidi.prose(text, most))


def isolated(text: str) -> Markup:
    return Markup(bidi.isolated(text))


def moment(seconds: float) -> datetime:
    """In UTC. `fromtimestamp` cannot reach the years that imported history may have."""
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)


def when(seconds: float) -> Markup:
    at, age = moment(seconds), time.time() - seconds
    amount = next((f"{abs(age) // size:.0f} {unit}" for unit, size in _UNITS if abs(age) >= size), None)
    if abs(age) > 30 * 86400:
        label = at.date().isoformat()
    else:
        label = "just now" if amount is None else f"{amount} ago" if age > 0 else f"in {amount}"
    stamp = at.isoformat(" ", "seconds")
    return Markup(f'<time datetime="{stamp}Z" title="{stamp} UTC">{label}</time>')


def count(number: float, noun: str = "", plural: str = "") -> str:
    return f"{number:,.0f} {noun if number == 1 or not noun else plural or noun + 's'}".rstrip()


def as_sentence(text: str) -> str:
    """A file's name at the start keeps its case."""
    first = text[:1] if "." in text.partition(" ")[0] else text[:1].upper()
    return first + text[1:].rstrip(".") + "."


templates = Environment(
    loader=PackageLoader("hafiza.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    prose=prose,
    isolated=isolated,
    when=when,
    count=count,
    money=lambda amount: f"{amount:,.{4 if 0 < abs(amount) < 0.1 else 2}f}",
    rule=lambda name: rule_label(str(name)),
    is_past=lambda seconds: seconds <= time.time(),
    blocks=transcript.blocks,
    origin=transcript.origin,
    replaced=transcript.replaced,
    percent=charts.percent,
    number=charts.number,
    sentence=lambda text: isolated(as_sentence(text)),
)
