import pytest

import hafiza
from hafiza.documents import files


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1256"])
def test_text_reads_the_same_however_it_was_saved(memory, tmp_path, encoding):
    text = "# الرسوم\nرسوم التحويل إلى الحسابات الأخرى هي ديناران فقط، وتخصم من الرصيد في نهاية الشهر."
    memory.documents.add_file(saved(tmp_path, "a.MD", text.replace("\n", "\r\n").encode(encoding)))
    assert memory.documents.get("a.MD").text == text


def test_bytes_are_read_by_their_file_name_and_an_unchanged_file_changes_nothing(memory):
    def add():
        return memory.documents.add_file(
            b"<p>Two <b>euros</b>", name="fees", filename="a.html", security="staff"
        )

    assert (add().changed, add().changed, add().name, add().warnings) == (True, False, "fees", ())
    document = memory.documents.get("fees")
    assert (document.text, document.security) == ("Two euros", "staff")


def test_a_page_that_an_application_saved_as_a_workbook_is_read(memory):
    memory.documents.add_file(b"<table><tr><th>a<th>b<tr><td>1<td>2</table>", name="a.xls")
    assert memory.documents.get("a.xls").text == "| a | b |\n|---|---|\n| 1 | 2 |"


@pytest.mark.parametrize(
    ("file", "cause"), [(b"text", "needs a name"), (7, "path or bytes"), ("none.md", "none.md")]
)
def test_what_is_no_file_is_refused(memory, file, cause):
    with pytest.raises(hafiza.InvalidInput, match=cause):
        memory.documents.add_file(file)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b" \n", "holds no text"),
        ("a.csv", b",,\n", "holds no text"),
        ("a.html", b"<script>x</script>", "holds no text"),
        ("a.txt", b"PK\x03\x04", "damaged"),
        ("a.docx", b"Access denied", "not a .docx file"),
        ("a.pdf", b"%PDF-1.4 cut off", "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(memory, tmp_path, name, data, cause):
    with pytest.raises(hafiza.InvalidInput, match=f"{name}: .*{cause}"):
        memory.documents.add_file(saved(tmp_path, name, data))
    assert memory.documents.list() == []


def test_a_file_past_the_limit_is_refused(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 3)
    with pytest.raises(hafiza.LimitExceeded):
        memory.documents.add_file(saved(tmp_path, "a.md", b"Fees"))
