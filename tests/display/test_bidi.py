import re

import pytest

from hafiza.display.bidi import direction, prose


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("PIN را چگونه تغییر دهم؟", "rtl"),
        ("ما هو Apple Pay Cash؟", "rtl"),
        ("What does سلام mean?", "ltr"),
        ("سلام is how you greet someone in Persian", "ltr"),
        ("123 - 456", None),
    ],
)
def test_a_line_takes_the_direction_of_most_of_its_words(line, expected):
    assert direction(line) == expected


def test_each_run_of_lines_has_its_direction_and_language():
    html = prose("Hello\nكيف حالك؟\n42\nWell\nچطوری؟ \u202e")
    assert re.findall(r'dir="(\w+)"(?: lang="(\w+)")?', html) == [
        ("ltr", ""),
        ("rtl", "ar"),
        ("ltr", ""),
        ("rtl", "fa"),
    ]
    assert "\u202e" not in html
