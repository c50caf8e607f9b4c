"""The stretches of time that a question means by "last week", «قبل شهرين» or «مهر ۱۴۰۳»."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

from hafiza.text.fold import HALF_SPACE, fold


class Period(NamedTuple):
    first: date
    last: date


def _table(listing: dict[str, int]) -> dict[str, int]:
    return {word: value for words, value in listing.items() for word in fold(words).split("|")}


def _any_of(table: dict[str, int]) -> str:
    return "|".join(sorted(table, key=len, reverse=True))


_DAYS_IN = _table(
    {
        "day|days|night|nights|يوم|أيام|يوما|روز|شب": 1,
        "week|weeks|weekend|أسبوع|أسابيع|أسبوعا|هفته": 7,
        "fortnight": 14,
        "month|months|شهر|أشهر|شهور|شهرا|ماه": 30,
        "year|years|سنة|سنوات|سنين|عام|أعوام|سال": 365,
    }
)
_TWO_OF = _table({"يومين": 1, "أسبوعين": 7, "شهرين": 30, "سنتين|عامين": 365})
_NUMBERS = _table(
    {
        "a|an|one|یک|یه": 1,
        "two|a couple of|couple of|دو": 2,
        "three|a few|few|several|ثلاثة|ثلاث|تلات|كم|بضعة|عدة|سه|چند": 3,
        "four|أربعة|أربع|چهار": 4,
        "five|خمسة|خمس|پنج": 5,
        "six|ستة|ست|شش": 6,
        "seven|سبعة|سبع|هفت": 7,
        "eight|ثمانية|ثماني|هشت": 8,
        "nine|تسعة|تسع|نه": 9,
        "ten|عشرة|عشر|ده": 10,
        "eleven|أحد عشر|یازده": 11,
        "twelve|اثني عشر|دوازده": 12,
        "thirteen|ثلاثة عشر|سیزده": 13,
        "fourteen|أربعة عشر|چهارده": 14,
        "fifteen|خمسة عشر|پانزده|پونزده": 15,
        "sixteen|ستة عشر|شانزده|شونزده": 16,
        "seventeen|سبعة عشر|هفده": 17,
        "eighteen|ثمانية عشر|هجده": 18,
        "nineteen|تسعة عشر|نوزده": 19,
        "twenty|عشرين|بیست": 20,
        "thirty|ثلاثين|سی": 30,
        "forty|أربعين|چهل": 40,
    }
)
_DAYS_AGO = _table(
    {
        "earlier today|this morning|صباح اليوم|اليوم الصبح|امروز صبح": 0,
        "yesterday|last night|أمس|البارحة|البارح|الليلة الماضية|مبارح|امبارح|دیروز|دیشب": 1,
        "day before yesterday|أول أمس|قبل أمس|أول البارح|أول البارحة|أول امبارح|أول مبارح|پریروز|پریشب": 2,
    }
)
_WEEKDAYS = _table(
    {
        "monday|الاثنين|الاتنين|دوشنبه|دو شنبه": 0,
        "tuesday|الثلاثاء|سهشنبه|سه شنبه": 1,
        "wednesday|الأربعاء|چهارشنبه|چهار شنبه": 2,
        "thursday|الخميس|پنجشنبه|پنج شنبه": 3,
        "friday|الجمعة|جمعه": 4,
        "saturday|السبت|شنبه": 5,
        "sunday|الأحد|یکشنبه|یک شنبه": 6,
    }
)
_SOLAR_MONTHS = fold("فروردین اردیبهشت خرداد تیر مرداد شهریور مهر آبان آذر دی بهمن اسفند").split()
# These are also names and everyday words, so they count only beside a word or number that makes them a date.
_AMBIGUOUS = fold("تیر مهر آذر دی بهمن اسفند").split()
_YEARS_BACK = 10

_UNIT, _NUMBER = _any_of(_DAYS_IN), _any_of(_NUMBERS)
_AND = re.compile(" و ?|[ -]")
_COUNT = rf"\d{{1,3}}|(?:{_NUMBER})(?:(?:{_AND.pattern})(?:{_NUMBER}))?"
_PAST = fold(
    "(?:الماضي|الفائت|الفايت|السابق|الفات|المنصرم)ة?|(?:اللي|يلي|الي) (?:فات|راح|طاف|مضى|مرق)ت?"
    "|(?:ی )?(?:پیش|قبل|قبلی|گذشته)"
)
# Arabic joins "and", "in" and "for" to the next word.
_JOINED = re.compile(r"\b(?:[وف]?(?:بال|لل)|[وف]ال)(?=\w{3})")
_LATELY = re.compile(rf"\b(?:the other day|{fold('قبل فترة قصيرة|هذاك اليوم|اون روز')})\b")
_NAMED_DAY = re.compile(rf"\b({_any_of(_DAYS_AGO)})\b")
_WEEKDAY = re.compile(rf"\b(?:last ({_any_of(_WEEKDAYS)})|({_any_of(_WEEKDAYS)}) (?:{_PAST}))\b")
_AGO = re.compile(
    rf"\b(?:({_COUNT}) ({_UNIT}) (?:ago|back|{fold('پیش|قبل')})"
    rf"|(?:قبل|منذ|من) (?:({_COUNT}) )?({_UNIT}|{_any_of(_TWO_OF)})(?! (?:{_PAST})))\b"
)
_WITHIN = re.compile(
    rf"\b(?:(?:past|the last|{fold('آخر')}) (?:({_COUNT}) )?({_UNIT}|{_any_of(_TWO_OF)})(?! of)"
    rf"|({_COUNT}) ({_UNIT}) {fold('(?:اخیر|گذشته)')})\b"
)
_PREVIOUS = re.compile(rf"\b(?:(?:last|previous) ({_UNIT})|(?:ال)?({_UNIT}) (?:{_PAST})|(پارسال))\b")
_PRESENT = re.compile(rf"\b(?:this |{fold('این |هذا ال|هال')})(week|month|{fold('أسبوع|شهر|هفته|ماه')})\b")
_SOLAR = re.compile(
    rf"\b(?:(\d\d?|(?:{_NUMBER})(?: و (?:{_NUMBER}))?(?= ?ا?م ))(?: ?ا?م)? "
    rf"|({fold('در|تو|توی|ماه|اول|اوایل|اواسط|اواخر|آخر')}) )?"
    rf"({'|'.join(_SOLAR_MONTHS)})( ?ماه| گذشته| پیش)?(?: (?:سال )?(1[34]\d\d|پارسال|امسال))?\b"
)
_SOLAR_IN_FIGURES = re.compile(r"\b(1[34]\d\d)[/-](\d\d?)[/-](\d\d?)\b")


def periods_in(question: str, today: date) -> list[Period]:
    """People are loose about how long ago a thing was, so most periods have some slack."""
    text = fold(question).replace(HALF_SPACE, " ").replace("\u0654", "")
    text = _JOINED.sub("ال", text).replace(fold("الأمس"), fold("أمس"))
    if solar := list(_solar_periods(text, today)):
        return solar
    with suppress(OverflowError):
        return [
            Period(today - timedelta(most), today - timedelta(least))
            for most, least in _days_ago(text, today)
        ]
    return []


def _days_ago(text: str, today: date) -> Iterator[tuple[int, int]]:
    """The most and the least of each period."""
    for name in _NAMED_DAY.findall(text):
        yield _DAYS_AGO[name], _DAYS_AGO[name]
    if _LATELY.search(text):
        yield 10, 1
    for names in _WEEKDAY.findall(text):
        days = (today.weekday() - _WEEKDAYS["".join(names)] - 1) % 7 + 1
        yield days, days
    for groups in _WITHIN.findall(text):
        yield _length(*groups)[0], 0
    text = _WITHIN.sub("", text)
    for groups in _AGO.findall(text):
        days, unit = _length(*groups)
        slack = max(unit // 2, 1)
        yield days + slack, max(days - slack, 0)
    for names in _PREVIOUS.findall(_AGO.sub("", text)):
        match _DAYS_IN.get("".join(names), 365):
            case 7:  # a week starts on different days in different places
                yield today.weekday() + 9, min(today.weekday() + 1, 4)
            case 30:
                yield today.day + 30, min(today.day, 15)
            case 365:
                yield today.timetuple().tm_yday + 364, min(today.timetuple().tm_yday, 180)
    for name in _PRESENT.findall(text):
        yield 6 if _DAYS_IN[name] == 7 else 30, 0


def _length(*groups: str) -> tuple[int, int]:
    """In days, of the whole and of its unit."""
    count, unit = groups[0] or groups[2], groups[1] or groups[3]
    if unit in _TWO_OF:
        return 2 * _TWO_OF[unit], _TWO_OF[unit]
    return _number(count) * _DAYS_IN[unit], _DAYS_IN[unit]


def _number(written: str) -> int:
    """One, if nothing is written."""
    if written.isdecimal():
        return int(written)
    return _NUMBERS.get(written) or sum(_NUMBERS.get(word, 0) for word in _AND.split(written)) or 1


def _solar_periods(text: str, today: date) -> Iterator[Period]:
    named = [
        (year, _SOLAR_MONTHS.index(month) + 1, day)
        for day, before, month, after, year in _SOLAR.findall(text)
        if month not in _AMBIGUOUS or day or before or after or year
    ]
    named += [(year, int(month), day) for year, month, day in _SOLAR_IN_FIGURES.findall(text)]
    if not named:
        return
    from persiantools.jdatetime import JalaliDate

    solar: Any = JalaliDate  # which has no types
    now = solar(today).year
    for written, month, day in named:
        year = int(written) if written.isdecimal() else now - (written == "پارسال")
        for each in [year] if written else range(now - _YEARS_BACK, now + 1):
            with suppress(ValueError):
                first = solar(each, month, _number(day)).to_gregorian()
                yield Period(first, first + timedelta(1 if day else solar.days_in_month(month, each) - 1))
