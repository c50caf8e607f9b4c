import io

import pytest

from hafiza.errors import InvalidInput
from hafiza.text.decode import decode, open_text

ARABIC = "رسوم التحويل ثلاثة دنانير في كل مرة"
PERSIAN = "کارت‌هاي گم‌شده را مي‌توانيد از برنامه مسدود کنيد."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("", "utf-8"),
        ("\x1b[31m\x07 سلام \x01\x02", "utf-8"),
        ("It’s a café, £5 – no more", "cp1252"),
        *(
            (text, encoding)
            for text in (ARABIC, PERSIAN)
            for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1256")
        ),
    ],
)
def test_text_comes_back_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)) == text
    assert open_text(io.BytesIO(text.encode(encoding))).read() == text


def test_bytes_that_are_no_text_are_refused():
    with pytest.raises(InvalidInput, match="save it as UTF-8"):
        decode(bytes(range(255, 0, -1)) * 9)


def test_utf_8_after_a_long_start_in_ascii_is_read_rightly():
    data = b"an English line\n" * 2**20 + ARABIC.encode()
    assert open_text(io.BytesIO(data)).read().endswith(ARABIC) and decode(data).endswith(ARABIC)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("My phone is missing. €5", "utf-8"), ("How do I pay my bill?\n" * 9 + ARABIC + "\nThanks\n", "cp1256")],
)
def test_a_few_letters_outside_ascii_are_enough(text, encoding):
    assert decode(text.encode(encoding)) == text
