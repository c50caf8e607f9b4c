"""Approving a sheet, searching, and exporting decisions."""

import csv
import io

import openpyxl
import pytest

import hafiza

SCOPE = hafiza.Scope(tenant="default", model="m", security="public")
SHEET = [
    ["Question", "Question 2", "Answer", "Sources"],
    ["What is the transfer fee?", "How much is a transfer?", "25 SAR,\nat most.", "fees.md; faq.md"],
    ["كم رسوم التحويل؟", "", "25 SAR,\nat most.", ""],
    ["Where is my invoice?", "", "Under Billing.", ""],
]
pytestmark = pytest.mark.usefixtures("upstream")


def saved(path, rows, encoding="utf-8-sig", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def workbook(path, rows, merge=None):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    sheet = book.create_sheet("FAQ")
    for row in rows:
        sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "save",
    [
        saved,
        lambda path, rows: saved(path, [["Our FAQ"], [], *rows], "cp1256", delimiter=";"),
        lambda path, rows: saved(path, rows, "utf-16", delimiter="\t"),
        lambda path, rows: workbook(path, [["Our FAQ"], *rows], merge="C3:C4"),
    ],
)
def test_a_sheet_is_approved_however_it_was_saved_and_twice_is_once(cli, tmp_path, open_memory, save):
    for _ in "12":
        result = cli("cache", "approve", save(tmp_path / "faq", SHEET), "--security", "public")
        assert result.out == "Approved 2 answers for 4 questions.\n", result.err
    _, fee = cli("cache", "approved", "--json").json
    assert (fee["security"], fee["sources"]) == ("public", ["fees.md", "faq.md"])
    assert open_memory().cache.lookup("لو سمحت كم رسوم التحويل", SCOPE).answer == "25 SAR,\nat most."
    assert cli("cache", "invalidate", "--id", fee["id"]).code == 0
    assert len(cli("cache", "approved", "--json").json) == 1


@pytest.mark.parametrize(
    ("save", "row", "cause"),
    [
        (saved, ["Who are you?", "", "", ""], "line 7: the answer is empty"),
        (saved, ["Where is my invoice?", "", "Elsewhere.", ""], "another answer in line 6"),
        (workbook, ["What is the tax?", "", 0.15, ""], "row 5: the Answer is a number"),
    ],
)
def test_a_faulty_row_is_named_and_nothing_is_approved(cli, tmp_path, save, row, cause):
    assert cause in cli("cache", "approve", save(tmp_path / "faq", [*SHEET, row])).error
    assert cli("cache", "approved", "--json").json == []


def test_answers_are_found_and_invalidated_by_their_text(cli, open_memory):
    open_memory().cache.store("What does it cost?", "It is $۴۹.", SCOPE)
    assert len(cli("cache", "list", "--text", "$49", "--json").json) == 1
    assert cli("cache", "invalidate", "--text", "$49").out == "Invalidated 1 answer.\n"


def test_exported_decisions_hold_no_formula(cli, open_memory):
    memory, typed = open_memory(), ['=HYPERLINK("x")', " @SUM(1)", "كم الرسوم؟"]
    for question in typed:
        memory.cache.lookup(question, SCOPE)
    memory.drain()
    rows = csv.DictReader(io.StringIO(cli("cache", "decisions").out.removeprefix("\ufeff")))
    assert [row["question"] for row in rows] == [typed[2], "'" + typed[1], "'" + typed[0]]
    assert cli("cache", "decisions", "--format", "jsonl", "--text", "hyperlink").json["question"] == typed[0]
