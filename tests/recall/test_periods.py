from datetime import date

import pytest

from hafiza.context.recall.periods import periods_in

TODAY = date(2027, 1, 4)


@pytest.mark.parametrize(
    ("written", "plainly"),
    [
        ("twenty-two days ago", "22 days ago"),
        ("two nights ago", "2 days ago"),
        ("قبل خمسة وعشرين يوما", "25 days ago"),
        ("بیست و دو روز پیش", "22 days ago"),
        ("بالأسبوع الماضي", "last week"),
        ("الأسبوع يلي فات", "last week"),
        ("والشهر المنصرم", "last month"),
        ("بالأمس", "yesterday"),
        ("البارح", "yesterday"),
        ("قبل أمس", "the day before yesterday"),
        ("پانزدهم مهر", "۱۵ مهر"),
        ("بیست و یکم آذر", "۲۱ آذر"),
        ("اسفند گذشته", "اسفند ماه"),
    ],
)
def test_a_date_means_the_same_however_it_is_written(written, plainly):
    assert periods_in(written, TODAY) == periods_in(plainly, TODAY) != []
