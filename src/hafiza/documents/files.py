"""Find files in folders, and give each to the reader of its kind."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from hafiza.core.archives import ZIP_MARK
from hafiza.documents.readers.delimited import delimited_text
from hafiza.documents.readers.html import html_text
from hafiza.documents.readers.result import FileText
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.text.decode import decode

LARGEST_FILE = 50 * 2**20
_HTML = frozenset({".html", ".htm", ".xhtml"})
_DELIMITED = frozenset({".csv", ".tsv"})
_OFFICE = frozenset(
    ".docx .docm .dotx .doc .rtf .odt .xlsx .xlsm .xlsb .xls .ods .pptx .pptm .ppsx .ppt .odp".split()  # noqa: SIM905
)
SUFFIXES = _HTML | _DELIMITED | _OFFICE | {".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".pdf"}
_OFFICE_STARTS = (ZIP_MARK, b"\xd0\xcf\x11\xe0", b"{\\rtf")
_HTML_START = re.compile(
    r"\s*(?:<\?xml[^<>]*>\s*)?<(?:!doctype html|html|table|meta|head|body)\b", re.IGNORECASE
)


def find_files(path: str | os.PathLike[str]) -> Iterator[tuple[Path, str | None]]:
    """The file itself, or what is under a folder, sorted. With each is the reason to leave it out, if any."""
    path = Path(path)
    if not path.is_dir():
        yield path, None
        return
    for folder, folders, names in os.walk(path, onerror=_refuse_folder):
        skipped = {name for name in folders if name.startswith(".") or Path(folder, name).is_symlink()}
        folders[:] = sorted(set(folders) - skipped)
        for name in sorted([*names, *skipped]):
            yield Path(folder, name), _reason_to_skip(Path(folder, name))


def _reason_to_skip(path: Path) -> str | None:
    if path.name.startswith("."):
        return "it is hidden"
    if path.name.startswith("~$"):
        return "it is Office's lock on an open file"
    if path.is_symlink():
        return "it is a link, which could lead out of the folder"
    if path.suffix.lower() not in SUFFIXES:
        return "its name does not end like a document's; if it is text, add it by its own path"
    return None


def _refuse_folder(error: OSError) -> None:
    raise InvalidInput(f"{error.filename}: {error.strerror}") from error


def file_text(file: Path | bytes, filename: str) -> FileText:
    """The text of a file as Markdown. An error or a warning starts with `filename`."""
    try:
        data = file if isinstance(file, bytes) else _bytes(file)
        text, warnings = _text(data, Path(filename).suffix.lower())
        if not text.strip():
            raise InvalidInput("; ".join(("holds no text", *warnings)))
    except OSError as error:
        raise InvalidInput(f"{filename}: {error.strerror}") from error
    except InvalidInput as error:
        raise type(error)(f"{filename}: {error}") from error
    return FileText(text.strip(), tuple(f"{filename}: {warning}" for warning in warnings))


def _bytes(path: Path) -> bytes:
    if "\0" in str(path) or not stat.S_ISREG(path.stat().st_mode):
        raise InvalidInput("not a regular file")
    with path.open("rb") as file:
        return file.read(LARGEST_FILE + 1)


def _text(data: bytes, suffix: str) -> FileText:
    if len(data) > LARGEST_FILE:
        raise LimitExceeded(f"larger than {LARGEST_FILE // 2**20} MiB: split it")
    # These two readers are slow to import.
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        from hafiza.documents.readers.pdf import pdf_text

        return pdf_text(data)
    if data.startswith(_OFFICE_STARTS):
        from hafiza.documents.readers.office import office_text

        return office_text(data)
    text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
    # Many web applications export a page as ".doc" or ".xls", and tab-separated text as ".xls".
    if suffix in _HTML or (suffix in _OFFICE and _HTML_START.match(text)):
        return FileText(html_text(text))
    if suffix in _DELIMITED or (suffix == ".xls" and "\t" in text[:1000] and not text.startswith("<")):
        return FileText(delimited_text(text))
    if suffix in _OFFICE and text.strip():
        raise InvalidInput(f"not a {suffix} file, or a damaged one: open it, and save it again")
    return FileText(text)
