from zoneinfo import ZoneInfo

import pytest

from hafiza import InvalidInput
from hafiza.transfer.times import TimeReader

AFTERNOON = 1706711400  # 2024-01-31T14:30:00Z


@pytest.mark.parametrize(
    "written",
    [
        AFTERNOON,
        AFTERNOON * 1000,
        str(AFTERNOON * 10**6),
        2460341.1041666665,
        "45322.6041666667",
        "45322,6041666667",
        "2024-01-31T18:00:00+03:30",
        "2024-01-31 14:30:00 UTC",
        "2024-01-31 17:30 GMT+3",
        "20240131143000",
        "31.01.2024 14:30",
        "1/31/24 2:30 PM",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "January 31, 2024 2:30 pm",
        "31-Jan-24 14:30",
        "٣١\u200f/١\u200f/٢٠٢٤ ٢:٣٠ م",
        "02:30 م 2024/01/31",
        "۱۴۰۲/۱۱/۱۱ ۰۲:۳۰ ب.ظ",
        "1402-11-11T14:30:00",
        "19/07/1445 14:30",
    ],
)
def test_one_moment_in_many_spellings(written):
    assert TimeReader().read(written, "line 1") == (AFTERNOON, AFTERNOON)


@pytest.mark.parametrize(
    "written", ["14:30", "March 5", "31/31/2024", "2024-01-31 14:30 XYZ", "1e999", -5, True, [1]]
)
def test_what_is_no_whole_time_is_refused(written):
    with pytest.raises(InvalidInput, match="cannot read the time"):
        TimeReader().read(written, "line 1")


def test_a_zone_applies_only_to_times_without_one():
    clock = TimeReader(ZoneInfo("Asia/Tehran"))
    assert clock.read("2024-01-31 18:00", "") == clock.read("2024-01-31T14:30Z", "") == (AFTERNOON, AFTERNOON)


@pytest.mark.parametrize(
    ("later", "options", "day"),
    [
        ("13/02/2024", [], 1),
        ("02/13/2024", [], -29),
        ("", ["--dates", "mdy"], -29),
        ("", ["--dates", "dmy"], 1),
    ],
)
def test_a_later_row_or_an_option_settles_an_ambiguous_date(cli, memory, later, options, day):
    cli("import", *options, input=f"chat,role,text,Date,Time\ns,user,a,01/02/2024,14:30\ns,user,b,{later},\n")
    assert memory.session("s").page()[0].at == AFTERNOON + day * 86400


def test_rows_that_disagree_settle_nothing():
    clock = TimeReader()
    for written in ("01/02/2024", "13/02/2024", "02/13/2024"):
        clock.read(written, "line 2")
    with pytest.raises(InvalidInput, match="--dates"):
        clock.order()
