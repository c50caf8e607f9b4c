"""Words of time and Gregorian dates, in English, Arabic and Persian. Days are those of UTC."""

import re
import time
from calendar import timegm
from datetime import date, timedelta
from typing import NamedTuple

from hafiza.text.fold import fold

_MONTHS = (
    "january|jan|يناير|كانون الثاني|ژانویه",
    "february|feb|فبراير|شباط|فوریه",
    "march|مارس|آذار",
    "april|apr|أبريل|نيسان|آوریل",
    "may|مايو|أيار|مه",
    "june|يونيو|حزيران|ژوئن",
    "july|يوليو|تموز|ژوئیه|جولای",
    "august|aug|أغسطس|شهر آب|اوت|آگوست",
    "september|sept|sep|سبتمبر|أيلول|سپتامبر",
    "october|oct|أكتوبر|تشرين الأول|اکتبر",
    "november|nov|نوفمبر|تشرين الثاني|نوامبر",
    "december|dec|ديسمبر|كانون الأول|دسامبر",
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NUMBERS = {name: number for number, names in enumerate(_MONTHS, 1) for name in fold(names).split("|")}
_DAY = r"([12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
_WRITTEN = re.compile(rf"\b(?:{_DAY}(?: of)? ?)?({'|'.join(_NUMBERS)})\b(?:\.? {_DAY}\b)?")
_ISO = re.compile(r"\b((?:19|20)\d\d)-(0[1-9]|1[0-2])-([12]\d|3[01]|0[1-9])\b")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_MAY_AS_VERB = re.compile(r"\b(?:i|you|we|he|she|it|they|that) may\b|\bmay(?= (?:i|we|be|have|not|\w+ be)\b)")

_TIME = re.compile(
    fold(
        r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:year|month|week|weekend)s?"
        r"|(?:last|next|this) (?:night|morning|summer|winter|\w+day)"
        r"|أمس|البارحة|مبارح|اليوم|غدا|بكرة|منذ|مؤخرا|(?:ال)?(?:أسبوع|شهر|سنة|عام)|الماضي\w?|القادم\w?"
        r"|دیروز|دیشب|امروز|امشب|فردا|اخیرا|پارسال|هفته|ماه|سال)\b"
    )
)
_WHEN = re.compile(
    fold(
        r"^(?:when|how long|کی)\b|\b(?:(?:what|which) (?:year|month|day|date)"
        r"|متى|إمتى|منذ كم|أي (?:يوم|شهر|سنة)|چه (?:زمان|وقت|روز|سال|ماه|تاریخ|مدت)ی?)\b"
    )
)


class Dates(NamedTuple):
    """What a question names. `days` are counted from 1970."""

    years: list[int]
    months: list[int]
    days: list[int]


def day_of(seconds: float) -> date:
    return date(1970, 1, 1) + timedelta(days=seconds // 86400)


def dated_label(label: str) -> str:
    """For a quotation with dates in it, which mean little to a model that does not know today's."""
    today = day_of(time.time())
    return f"{label} (today is {_WEEKDAYS[today.weekday()]} {today})"


def tells_time(text: str) -> bool:
    return bool(_TIME.search(fold(text)))


def asks_when(question: str) -> bool:
    return bool(_WHEN.search(fold(question)))


def dates_in(question: str, this_year: int) -> Dates:
    text = _MAY_AS_VERB.sub("", fold(question))
    years = [int(year) for year in _YEAR.findall(text)]
    named = [(int(year), int(month), int(day)) for year, month, day in _ISO.findall(text)]
    named += [
        (years[0] if years else this_year, _NUMBERS[month], int(before or after or 0))
        for before, month, after in _WRITTEN.findall(text)
    ]
    days = [timegm((*one, 0, 0, 0)) // 86400 for one in named if one[2]]
    return Dates(years, [month for _, month, _ in named], days)
