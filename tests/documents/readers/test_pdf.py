import struct

import pytest

import hafiza
from hafiza.documents.files import file_text
from hafiza.documents.readers import pdf
from tests.documents.readers.pdfs import SAMPLES, pdf_of

GIBBERISH = "W¼½UÐ ð¹—²³Œ ËÆ¡ŽŠÝK dœŽW¼d ÊU½œ«b W¹œU²"


def drawn(*pages, **options):
    return file_text(pdf_of(*pages, **options), "a.pdf")


def words(*numbers):
    return struct.pack(f">{len(numbers)}H", *numbers)


def truetype(**tables):
    directory, at = b"", 12 + 16 * len(tables)
    for name, table in tables.items():
        directory += struct.pack(">4sLLL", name.encode(), 0, at, len(table))
        at += len(table)
    return words(1, 0, len(tables), 0, 0, 0) + directory + b"".join(tables.values())


def cmap(glyphs):
    """With a glyph array, and a segment for each character."""
    codes, count = sorted(map(ord, glyphs)), len(glyphs)
    segments = *codes, 0, *codes, *[0] * count, *[2 * count] * count, *(glyphs[chr(code)] for code in codes)
    return words(0, 1, 3, 1, 0, 12, 4, 0, 0, 2 * count, 0, 0, 0, *segments)


def test_a_pdf_comes_out_in_reading_order():
    arabic = " ".join(["دينار"[::-1], "250", "السعر"[::-1]])
    assert drawn(f"Fees are low.\n{arabic}\n\ufee1\ufefc\ufeb3") == (
        "Fees are low.\nالسعر 250 دينار\nسلام",
        (),
    )


def test_ranges_dates_and_phone_numbers_read_as_they_were_typed():
    """Chromium printed each long number twice: as Arabic text lays it out, and forced left to right."""
    assert file_text(SAMPLES / "chromium.pdf", "a.pdf").text.split("\n") == [
        "مدة التوصيل 3-5 أيام عمل و ٣-٥ أيام و ۱۰-۲۰ روز",
        "اتصل على الرقم 800 123 4567 للدعم",
        "اتصل على الرقم 800 123 4567 للدعم",
        "اتصل +966 11 234 5678 أو +966 11 234 5678 الآن",
        "تلفن 021-88776655 یا 021-88776655 است",
        "خصم 15% حتى 2026-03-01 من 9:30-17:00 بسعر 1,250.50 ريال (شامل الضريبة).",
        "3-5 أيام فقط لجهاز iPhone 15 Pro الجديد في 2024-2025 م",
        "البطاقة 4539 1488 0343 6467 أو 4539 1488 0343 6467 فقط",
        "وزير الصناعة والكهرباء في المملكة منذ عام 1445هـ",
        "نص غامق مكرر Bold all",
        "Call 800 123 4567 in 3-5 days, مدة 3-5 أيام ok.",
    ]


def test_overprinted_letters_are_read_once_and_double_letters_twice():
    assert drawn("All fees 1100", again=50.4).text == "All fees 1100"


def test_kashidas_go_also_where_the_pdf_does_not_name_them():
    assert drawn("حقـــق المـــال 1445هـ"[::-1].replace("5441", "1445")).text == "حقق المال 1445هـ"
    text, warnings = file_text(SAMPLES / "justified.pdf", "a.pdf")
    assert "ستستمر خلال السنوات المقبلة بإذن الله تعالى\n" in text and not warnings


def test_lost_letters_are_marked_and_their_pages_named():
    text, warnings = drawn("Fine.", "وزير الكهرباء"[::-1], "الكل هنا"[::-1], named={"ك": ""})
    assert "وزير ال\ufffdهرباء" in text
    assert len(warnings) == 1 and warnings[0].startswith("a.pdf: pages 2-3: ") and "OCR" in warnings[0]


@pytest.mark.parametrize("stated", ["", "\0", "و"])
@pytest.mark.parametrize(
    "tables",
    [
        {"cmap": cmap({"ل": 3, "\ufedb": 2})},
        {"post": words(2, 0, *[0] * 14, 3, 0, 0, 258) + b"\x0cuni0643.init"},
        {"cmap": cmap({"ك": 9}), "GSUB": words(1, 0, 0, 0, 10, 1, 4, 1, 0, 1, 8, 2, 8, 1, 2, 1, 1, 9)},
    ],
)
def test_a_letter_that_the_pdf_lacks_or_has_wrong_is_taken_from_its_font(tables, stated):
    assert drawn("كلب"[::-1], named={"ك": stated}, font=truetype(**tables)) == ("كلب", ())


def test_a_legacy_fonts_gibberish_is_refused_or_left_out():
    with pytest.raises(hafiza.InvalidInput, match=r"a\.pdf: page 1: .*OCR"):
        drawn(GIBBERISH)
    text, warnings = drawn("Annual report", f"Contents\n{GIBBERISH}")
    assert text == "Annual report\n\nContents" and "page 2: lines were left out" in warnings[0]


@pytest.mark.parametrize(
    "line", ["Příliš žluťoučký kůň úpěl ďábelské ódy", "½ × ¼ ≈ ⅛ ± 2°", "Çağrı şöyle öğüt"]
)
def test_accents_and_signs_are_not_gibberish(line):
    assert drawn(line) == (line, ())


def test_a_font_that_names_the_wrong_letters_is_noticed():
    line = "تقدم الشركة خدمات التوصيل داخل المدينة خلال يومين ويمكن للعميل"
    line += " إرجاع المنتج واستعادة المبلغ كاملا بعد موافقة الإدارة"
    assert not drawn(line[::-1]).warnings
    assert "garbled" in drawn(line[::-1], named={"ا": "خ", "م": "ه", "ل": "ي"}).warnings[0]


def test_a_scanned_page_is_named_and_an_empty_one_is_not():
    assert drawn("Text.", "", None).warnings[0].startswith("a.pdf: page 3: a picture")
    with pytest.raises(hafiza.InvalidInput, match=r"no text.*OCR"):
        drawn(None)


@pytest.mark.parametrize("limit", ["LARGEST_STREAM", "MOST_PAGES"])
def test_a_pdf_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(pdf, limit, 0)
    with pytest.raises(hafiza.LimitExceeded):
        drawn("Fees are low.")
