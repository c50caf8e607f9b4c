"""The periods that figures and lists cover. They begin on the hour, as the cache's counters do."""

import time
from typing import NamedTuple

from hafiza.console.request import PageRequest

HOUR = 3600


class Period(NamedTuple):
    name: str
    label: str
    hours: int
    step_hours: int
    step_format: str

    @property
    def since(self) -> int:
        return (int(time.time()) // HOUR - self.hours + 1) * HOUR


PERIODS = [
    Period("day", "24 hours", 24, 1, "%H:%M"),
    Period("week", "7 days", 7 * 24, 6, "%b %d %H:%M"),
    Period("month", "30 days", 30 * 24, 24, "%b %d"),
]


def chosen_period(request: PageRequest, default: str) -> Period:
    periods = {period.name: period for period in PERIODS}
    return periods.get(request["period"], periods[default])
