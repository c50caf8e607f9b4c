"""Reading each kind of document and cutting it into passages, at a usual size and at ten times that.

Embedding is left out: its cost depends on the number of passages alone.
"""

import csv
import io
import random
import time
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl

from benchmarks.commands import EXAMPLE
from benchmarks.timing import print_table
from hafiza.documents.files import file_text
from hafiza.documents.passages import passages_of
from tests.documents.readers.pdfs import SAMPLES, pdf_of

HEADER = ["Item", "Price", "Days", "Note"]


def sentences(count, words=40):
    rng = random.Random(0)
    with EXAMPLE.open(encoding="utf-8") as file:
        known = [word for row in csv.DictReader(file) for word in row["answer"].split() if word.isalpha()]
    return [" ".join(rng.choices(known, k=words)) + "." for _ in range(count)]


def rows(count):
    return [HEADER, *([f"item {at}", at / 4, at % 9, note] for at, note in enumerate(sentences(count, 5)))]


def delimited(count):
    csv.writer(text := io.StringIO()).writerows(rows(count))
    return text.getvalue().encode()


def excel(count):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows(count):
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def html(count):
    return (
        "<table>" + "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows(count))
    ).encode()


def changed(sample, change):
    """A sample with the parts that `change` gives in place of its own."""
    with ZipFile(SAMPLES / sample) as source, ZipFile(saved := io.BytesIO(), "w", ZIP_DEFLATED) as copy:
        parts = {name: source.read(name) for name in source.namelist()}
        for name, part in (parts | change(parts)).items():
            copy.writestr(name, part)
    return saved.getvalue()


def word(pages):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in sentences(10 * pages)).encode()
    name = "word/document.xml"
    return changed("policy.docx", lambda parts: {name: parts[name].replace(b"<w:body>", b"<w:body>" + body)})


def powerpoint(slides):
    def change(parts):
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/slide"
        new, ids, links = {}, "", ""
        for at, text in enumerate(sentences(slides), 1000):
            new[f"ppt/slides/slide{at}.xml"] = parts["ppt/slides/slide1.xml"].replace(b"first", text.encode())
            ids += f'<p:sldId id="{at}" r:id="s{at}"/>'
            links += f'<Relationship Id="s{at}" Type="{kind}" Target="slides/slide{at}.xml"/>'
        for name, end, more in (
            ("ppt/presentation.xml", b"</p:sldIdLst>", ids),
            ("ppt/_rels/presentation.xml.rels", b"</Relationships>", links),
        ):
            new[name] = parts[name].replace(end, more.encode() + end)
        return new

    return changed("plan.pptx", change)


def pdf(pages):
    lines = sentences(40 * pages, 10)
    lines = [
        line if line.isascii() else " ".join(w if w.isascii() else w[::-1] for w in line.split())
        for line in lines
    ]
    return pdf_of(*("\n".join(lines[at : at + 40]) for at in range(0, len(lines), 40)))


KINDS = [
    ("Word", "a.docx", word, 50, "pages"),
    ("PowerPoint", "a.pptx", powerpoint, 50, "slides"),
    ("Excel", "a.xlsx", excel, 5000, "rows"),
    ("CSV", "a.csv", delimited, 5000, "rows"),
    ("HTML table", "a.html", html, 5000, "rows"),
    ("PDF", "a.pdf", pdf, 50, "pages"),
]


def timed(data, name):
    start = time.process_time()
    count = sum(1 for _ in passages_of(name, file_text(data, name).text, lambda text: True))
    return f"{time.process_time() - start:.2f} s, {count:,} passages"


def main():
    table = []
    for kind, name, make, size, unit in KINDS:
        timed(make(2), name)  # imports the reader
        table.append([kind, f"{size:,} {unit}", timed(make(size), name), timed(make(10 * size), name)])
    print_table(["File", "Usual size", "CPU time", "At ten times the size"], table)


if __name__ == "__main__":
    main()
