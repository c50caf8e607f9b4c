"""The samples were made for these tests. python-pptx saved the slides, and LibreOffice the rest."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

import hafiza
from hafiza.documents.files import file_text
from hafiza.documents.readers import grid, office_parts

SAMPLES = Path(__file__).parent / "samples"
FEES = """| City | Fees / Express | Fees / Return |
|---|---|---|
| عمّان | 3<br>second \\| para | 11 |
| عمّان | 4 | 12 |"""


def sample(name):
    return file_text(SAMPLES / name, name)


def workbook(*rows, merged=()):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(saved)
    return file_text(saved.getvalue(), "a.xlsx")


def test_word_reads_as_it_is_shown_without_deleted_or_hidden_text():
    text, warnings = sample("policy.docx")
    assert text.startswith("Acme header 800 123\n\nFooter text\n\n# سياسة الإرجاع\n\n# Fees\n\n")
    assert "Returns take 14 days.~~ old price~~ 10³\n\n1. One\n2. Two\n\n- b" in text
    assert not warnings


@pytest.mark.parametrize("name", ["policy.docx", "policy.odt", "policy.doc"])
def test_merged_cells_and_paragraphs_keep_their_rows_and_columns(name):
    assert FEES in sample(name).text
    assert "a comment" not in sample(name).text


@pytest.mark.parametrize("name", ["policy.odt", "policy.doc"])
def test_a_format_whose_hidden_text_is_read_says_so(name):
    assert "hidden" in " ".join(sample(name).warnings)


def test_each_slide_that_is_shown_has_a_heading_and_its_notes_tables_and_charts():
    text, warnings = sample("plan.pptx")
    assert text.startswith("## Plan\n\n- first\n- second\n\nSpeaker note\n\n## Slide 2\n\ngrouped, no title")
    assert "| Plan | Price |\n|---|---|\n| Gold | 9 |" in text
    assert text.endswith("|  | Sales |\n|---|---|\n| Q1 | 1 |\n| Q2 | 2.5 |")
    assert warnings == ("plan.pptx: hidden slides were left out",)


@pytest.mark.parametrize("name", ["prices.xlsx", "prices.xls"])
def test_cells_read_as_they_are_shown_under_the_sheets_name_and_title(name):
    text = sample(name).text
    assert text.startswith("## Prices\n\n### Price list 2026\n\n| Item | VAT | Price | Since | Code |")
    assert "hot | 15% | 1,234.50 SAR | 2026-02-01 | 00123 |" in text
    assert text.endswith("| بكم؟ | ستة |\n| قديش؟ | ستة |")
    assert "hid" not in text and "secret" not in text


def test_what_a_workbook_does_not_give_is_named():
    said = " ".join(sample("prices.xlsx").warnings)
    assert all(part in said for part in ("hidden sheets", "rows or columns", "text boxes"))
    assert "formulas with no saved result" in workbook(["a", "b"], ["c", "=1+1"]).warnings[0]


def test_an_empty_row_parts_two_tables_only_if_a_header_follows():
    rows = (
        ["City", "Fee"],
        ["Fez", 3],
        [],
        ["Qom", 4],
        ["Oran", 5],
        [],
        ["Returns"],
        ["Item", "Days"],
        ["Tea", 9],
    )
    assert workbook(*rows).text.endswith(
        "| City | Fee |\n|---|---|\n| Fez | 3 |\n| Qom | 4 |\n| Oran | 5 |\n\n"
        "### Returns\n\n| Item | Days |\n|---|---|\n| Tea | 9 |"
    )


def test_a_header_of_two_rows_names_each_column_by_both():
    rows = ["City", "Fee"], [None, 2025, 2026], ["Fez", 3, 4]
    assert "| City | Fee / 2025 | Fee / 2026 |" in workbook(*rows, merged=["A1:A2", "B1:C1"]).text


def test_lines_in_a_cell_are_kept():
    assert "| How? | First.<br>Then. |" in workbook(["Q", "A"], ["How?", "First.\nThen."]).text


@pytest.mark.parametrize(
    ("module", "limit"),
    [(office_parts, "LARGEST_XML"), (office_parts, "LARGEST_UNPACKED"), (grid, "MOST_CELLS")],
)
def test_a_file_past_a_limit_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(hafiza.LimitExceeded, match=r"prices\.xlsx: "):
        sample("prices.xlsx")


def test_one_far_cell_does_not_fill_the_memory():
    with pytest.raises(hafiza.LimitExceeded, match="stray cells"):
        book, saved = openpyxl.Workbook(), io.BytesIO()
        book.active["A1"] = book.active["XFD1048576"] = "a"
        book.save(saved)
        file_text(saved.getvalue(), "a.xlsx")


def test_one_damaged_sheet_is_not_passed_over():
    with (
        zipfile.ZipFile(SAMPLES / "prices.xlsx") as whole,
        zipfile.ZipFile(saved := io.BytesIO(), "w") as cut,
    ):
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: 900 if name.endswith("/sheet1.xml") else None])
    with pytest.raises(hafiza.InvalidInput, match=r"damaged.*sheet1"):
        file_text(saved.getvalue(), "a.xlsx")


def test_a_damaged_file_or_another_archive_is_refused():
    with pytest.raises(hafiza.InvalidInput, match="damaged or cut short"):
        file_text((SAMPLES / "policy.docx").read_bytes()[:-200], "a.docx")
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("a.md", "text")
    with pytest.raises(hafiza.InvalidInput, match="unpack it"):
        file_text(saved.getvalue(), "a.zip")


def word(body):
    with (
        zipfile.ZipFile(SAMPLES / "policy.docx") as source,
        zipfile.ZipFile(saved := io.BytesIO(), "w") as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"<w:body>", f"<w:body>{body}".encode()))
    return file_text(saved.getvalue(), "a.docx")


def test_words_non_breaking_hyphens_and_ticks_are_read():
    tick = '<w:sym w:font="Wingdings" w:char="F0FC"/>'
    text, warnings = word(f"<w:p><w:r><w:t>3</w:t><w:noBreakHyphen/><w:t>5 days</w:t>{tick}</w:r></w:p>")
    assert "3-5 days✓" in text and not warnings


def test_a_tables_rows_and_cells_inside_content_controls_are_read():
    def cell(text):
        return f"<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>"

    def control(inside):
        return f'<w:sdt><w:sdtPr><w:id w:val="1"/></w:sdtPr><w:sdtContent>{inside}</w:sdtContent></w:sdt>'

    rows = f"<w:tr>{cell('City')}{cell('Fee')}</w:tr>" + control(
        f"<w:tr>{cell('Qom')}{control(cell(7))}</w:tr>"
    )
    assert "| City | Fee |\n|---|---|\n| Qom | 7 |" in word(f"<w:tbl>{rows}</w:tbl>").text


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        ('<w:p><w:r><w:sym w:font="Webdings" w:char="F021"/></w:r></w:p>', "symbol font"),
        ('<w:altChunk r:id="inserted"/>', "inserted from other files"),
    ],
)
def test_what_cannot_be_read_of_a_word_file_is_warned_of(body, warning):
    (said,) = word(body).warnings
    assert warning in said
