"""Read text, Markdown, HTML and PDF files, and find them in folders."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hafiza.documents.html import html_text
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.text.decode import decode

LARGEST_FILE = 50 * 2**20
_HTML = frozenset({".html", ".htm", ".xhtml"})
SUFFIXES = _HTML | {".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".pdf"}


class FileText(NamedTuple):
    text: str
    warnings: tuple[str, ...] = ()


def find_files(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The file itself, or the documents under a folder, sorted.

    In a folder, hidden names are passed over, and so are links, which could lead out of it.
    """
    path = Path(path)
    if not path.is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path, onerror=_refuse_folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            file = Path(folder, name)
            if file.suffix.lower() in SUFFIXES and not name.startswith(".") and not file.is_symlink():
                yield file


def _refuse_folder(error: OSError) -> None:
    raise InvalidInput(f"{error.filename}: {error.strerror}") from error


def read_file(path: str | os.PathLike[str]) -> str:
    return file_text(Path(path), str(path)).text


def file_text(file: Path | bytes, filename: str) -> FileText:
    """The text of a file as Markdown. An error or a warning starts with `filename`."""
    try:
        text, warnings = _text(
            file if isinstance(file, bytes) else _bytes(file), Path(filename).suffix.lower()
        )
    except OSError as error:
        raise InvalidInput(f"{filename}: {error.strerror}") from error
    except InvalidInput as error:
        raise type(error)(f"{filename}: {error}") from error
    return FileText(text, tuple(f"{filename}: {warning}" for warning in warnings))


def _bytes(path: Path) -> bytes:
    if not stat.S_ISREG(path.stat().st_mode):
        raise InvalidInput("not a regular file")
    with path.open("rb") as file:
        return file.read(LARGEST_FILE + 1)


def _text(data: bytes, suffix: str) -> FileText:
    if len(data) > LARGEST_FILE:
        raise LimitExceeded(f"larger than {LARGEST_FILE // 2**20} MiB: split it")
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        from hafiza.documents.pdf import pdf_text  # slow to import

        return FileText(pdf_text(data))
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")):
        raise InvalidInput("an office file or archive: save it as text, Markdown, HTML or PDF")
    text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
    text = (html_text(text) if suffix in _HTML else text).strip()
    if not text:
        raise InvalidInput("holds no text")
    return FileText(text)
