import pytest

import hafiza
from hafiza.documents.files import file_text

FEES = "| City | Fee |\n|---|---|\n| عمّان | 3,5 |\n| Fez | 4 |"


def passages(memory, text):
    memory.documents.add("a.md", text)
    return memory.documents.search("city question", k=500)


@pytest.mark.parametrize(
    "text",
    [
        'City,Fee\nعمّان,"3,5"\nFez,4',
        "\ufeffsep=;\r\nCity;Fee;\r\nعمّان;3,5;\r\n;;\r\nFez;4;\r\n",
        "City\tFee\nعمّان\t3,5\nCity\tFee\nFez\t4\n",
    ],
)
def test_csv_reads_the_same_however_it_was_saved(text):
    assert file_text(text.encode(), "a.csv").text == FEES


def test_rows_above_the_header_are_not_taken_for_it():
    text = "Fees\nDate,1 May\nBy,Sara\nCity,Out,Back\nFez,3,4"
    assert file_text(text.encode(), "a.csv").text == (
        "### Fees\n\nDate | 1 May\n\nBy | Sara\n\n| City | Out | Back |\n|---|---|---|\n| Fez | 3 | 4 |"
    )


def test_names_over_groups_of_columns_join_the_header():
    text = file_text(b"Place,,Fee,\nCity,Land,Out,Back\nFez,Morocco,3,4", "a.csv").text
    assert text.startswith("| Place / City | Place / Land | Fee / Out | Fee / Back |\n")


def test_a_quotation_mark_that_is_never_closed_is_refused_with_its_line():
    with pytest.raises(hafiza.InvalidInput, match=r"a\.csv: line 2: not valid CSV"):
        file_text(b'a,b\n1,"2\n3,4\n', "a.csv")


@pytest.mark.parametrize("edge", ["|", ""])
def test_every_passage_of_a_table_has_its_header_and_whole_rows(memory, edge):
    rows = [f"town{number} | {number}" for number in range(90)]
    table = "\n".join(f"{edge}{row}{edge}" for row in ["City   | Fee", ":--|--:", *rows])
    found = passages(memory, f"# Delivery\nBefore.\n\n{table}\n\nAfter.")
    tables = [one.text.split("\n") for one in found if "town" in one.text]
    assert len(tables) > 3 and all(lines[0] == "| City | Fee |" for lines in tables)
    assert sorted(row for lines in tables for row in lines[2:]) == sorted(f"| {row} |" for row in rows)
    assert {one.text for one in found if "town" not in one.text} == {"# Delivery\nBefore.", "After."}
    assert all(one.heading == "Delivery" and len(one.text) <= 320 for one in found)


@pytest.mark.parametrize("names", [("Question", "Answer"), ("السؤال", "الجواب"), ("پرسش", "پاسخ")])
def test_each_question_and_its_whole_answer_is_one_passage(memory, names):
    rows = [
        ("Fees", "Five."),
        ("Hours", "Nine.\nFriday: ten."),
        ("Returns", "Bring the receipt. " * 40 + "End."),
    ]
    sheet = "\n".join(f'{question},"{answer}"' for question, answer in [names, *rows])
    found = passages(memory, file_text(sheet.encode(), "a.csv").text)
    assert {one.text for one in found} == {f"{names[0]}: {q}\n{names[1]}: {a}" for q, a in rows}


def test_a_sheet_of_questions_needs_no_header(memory):
    found = passages(memory, file_text(b"How much?,Five.\nWhen?,Nine.", "a.csv").text)
    assert {one.text for one in found} == {"How much?\nFive.", "When?\nNine."}


def test_each_part_of_a_very_long_answer_has_its_question(memory):
    sentences = [f"Step {number} is simple." for number in range(300)]
    found = passages(memory, f"| No | Question | Answer |\n|-|-|-|\n| 7 | How? | {' '.join(sentences)} |")
    assert len(found) > 3 and all(one.text.startswith("Question: How?\n") for one in found)
    assert all(any(sentence in one.text for one in found) for sentence in sentences)
