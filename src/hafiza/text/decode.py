"""The bytes of a saved file, as text."""

import io
from typing import IO, TextIO

import chardet

from hafiza.errors import InvalidInput

# Left to choose among all code pages, it garbles short Windows-1252 files.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1256"]
_STREAM_SAMPLE = 2**24
_UNREADABLE = "not text in UTF-8, UTF-16, Windows-1252 or Windows-1256: save it as UTF-8"


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32, Windows-1252 or Windows-1256, without the byte-order mark."""
    try:
        return data.decode(_encoding(data))
    except UnicodeDecodeError:
        raise InvalidInput(_UNREADABLE) from None


def open_text(file: IO[bytes]) -> TextIO:
    """`decode` for a seekable file, judged by its first 16 MiB. Every line ending is read as a line feed."""
    encoding = _encoding(file.read(_STREAM_SAMPLE))
    file.seek(0)
    return io.TextIOWrapper(file, encoding)


def _encoding(data: bytes) -> str:
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    if found["encoding"] is None:
        raise InvalidInput(_UNREADABLE)
    return found["encoding"]
