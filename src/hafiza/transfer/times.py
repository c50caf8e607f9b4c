"""Times as databases, logs and spreadsheets write them."""

import re
import warnings
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

from hafiza.errors import InvalidInput
from hafiza.text.fold import tidy

Order = Literal["dmy", "mdy"]

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_DATE = re.compile(r"(?<![\d:+-])(\d{1,4})([/.-]) ?(\d{1,2})\2 ?(\d{1,4})(?![\d:])")
_HALVES = {"AM": re.compile(r"ق[. ]*ظ\.?|صباحا|صبح|\bص\b"), "PM": re.compile(r"ب[. ]*ظ\.?|مساء|عصر|\bم\b")}
# "UTC+3" means three hours ahead, and dateutil reads it as POSIX does, three behind.
_ZONE_NAME = re.compile(r"(?:UTC|GMT) ?(?=[+-])")
_UNITS_A_SECOND = (1, 1e3, 1e6, 1e9)
_YEAR_5138 = 1e11
# The years 1954 to 2119 as Excel counts days, and as SQLite's julianday() does.
_EXCEL_DAYS, _JULIAN_DAYS = range(20_000, 80_000), range(2_434_000, 2_496_000)
_EXCEL_EPOCH, _JULIAN_DAY_1970 = datetime(1899, 12, 30), 2_440_587.5
# Until 2042 no conversation can bear a year of both calendars.
_SOLAR_HIJRI_YEARS, _LUNAR_HIJRI_YEARS = range(1300, 1421), range(1421, 1501)


class Timestamp(NamedTuple):
    """Seconds since 1970, if the day is written first and if the month is. Mostly they are equal."""

    dmy: float
    mdy: float


class TimeReader:
    """Reads the times of one source, and learns from them whether it writes the day or the month first."""

    def __init__(self, zone: tzinfo = UTC, order: Order | None = None) -> None:
        self._zone = zone
        self._given = order
        self._seen: set[Order] = set()
        self._doubt: str | None = None

    def read(self, value: object, where: str) -> Timestamp:
        try:
            if isinstance(value, str):
                return self._written(tidy(value).strip(), where)
            if isinstance(value, int | float) and not isinstance(value, bool):
                return _sure(_counted(value))
        except (ValueError, OverflowError, Warning):
            pass
        raise InvalidInput(f"cannot read the time {value!r:.60}: write it as 2024-01-31T14:05:00Z")

    def order(self) -> Order:
        """Which reading holds, once every time has been read."""
        if self._doubt and len(self._seen) != 1:
            raise InvalidInput(f"{self._doubt} can be day/month or month/day: add --dates dmy or --dates mdy")
        return self._given or next(iter(self._seen), "dmy")

    def _written(self, text: str, where: str) -> Timestamp:
        if _NUMBER.fullmatch(text):
            number = float(text.replace(",", "."))
            if int(number) in _EXCEL_DAYS:
                return _sure(self._seconds(_EXCEL_EPOCH + timedelta(seconds=round(number * 86400))))
            if len(text) == 14 and text.isdigit():
                text = f"{text[:8]}T{text[8:]}"
            elif len(text) != 8:
                return _sure(_counted(number))
        try:
            if (moment := datetime.fromisoformat(text)).year > _LUNAR_HIJRI_YEARS[-1]:
                return _sure(self._seconds(moment))
        except ValueError:
            pass
        for half, pattern in _HALVES.items():
            if pattern.search(text):
                text = f"{pattern.sub('', text)} {half}"
        if not (found := _DATE.search(text)):
            return _sure(self._in_words(text))
        rest = f"{text[: found.start()]} {text[found.end() :].removeprefix('T')}".strip(" ,-")
        days = self._days(found[1], found[3], found[4])
        readings = [self._on(day, rest) for day in days]
        if days[0] != days[-1]:
            self._doubt = self._doubt or f"{where}: the date {found[0]}"
        return Timestamp(readings[0], readings[-1])

    def _days(self, first: str, second: str, third: str) -> list[date]:
        """The dates that three numbers can mean: with the day first, then with the month first."""
        if len(first) == 4:
            return [_gregorian(int(first), int(second), int(third))]
        year, one, other = int(third) + (2000 if len(third) <= 2 else 0), int(first), int(second)
        readings: dict[Order, tuple[int, int]] = {"dmy": (other, one), "mdy": (one, other)}
        if self._given:
            return [_gregorian(year, *readings[self._given])]
        possible = {order: reading for order, reading in readings.items() if reading[0] <= 12}
        if not possible:
            raise ValueError
        if len(possible) == 1:
            self._seen.update(possible)
        return [_gregorian(year, *reading) for reading in possible.values()]

    def _on(self, day: date, clock: str) -> float:
        try:
            return self._seconds(datetime.fromisoformat(f"{day} {clock or '00'}"))
        except ValueError:
            return self._seconds(_parsed(f"{day} {clock}", _EXCEL_EPOCH))

    def _in_words(self, text: str) -> float:
        # What the text leaves out comes from the default, so a whole date reads alike under two.
        moment, again = (_parsed(text, default) for default in (datetime(2000, 1, 1), datetime(2004, 3, 3)))
        if moment != again or moment.year <= _LUNAR_HIJRI_YEARS[-1]:
            raise ValueError
        return self._seconds(moment)

    def _seconds(self, moment: datetime) -> float:
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()


def _sure(seconds: float) -> Timestamp:
    return Timestamp(seconds, seconds)


def _counted(number: float) -> float:
    if int(number) in _JULIAN_DAYS:
        return round((number - _JULIAN_DAY_1970) * 86400, 3)
    for units in _UNITS_A_SECOND:
        if 0 <= number / units < _YEAR_5138:
            return number / units
    raise ValueError


def _parsed(text: str, default: datetime) -> datetime:
    from dateutil import parser

    if len(text) > 100:
        raise ValueError
    # It only warns of a zone that it does not know, and then leaves it out.
    with warnings.catch_warnings(action="error"):
        return parser.parse(_ZONE_NAME.sub("", text), default=default)


def _gregorian(year: int, month: int, day: int) -> date:
    if year in _SOLAR_HIJRI_YEARS:
        from persiantools.jdatetime import JalaliDate

        converted: date = JalaliDate(year, month, day).to_gregorian()  # type: ignore[no-untyped-call]
        return converted
    if year in _LUNAR_HIJRI_YEARS:
        from hijridate import Hijri

        return date.fromordinal(Hijri(year, month, day).to_gregorian().toordinal())
    return date(year, month, day)
