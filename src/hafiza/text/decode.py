"""The bytes of a saved file, as text."""

import codecs
import io
from contextlib import suppress
from typing import IO, TextIO

from hafiza.errors import InvalidInput

# Left to choose among all code pages, the library garbles short Windows-1252 and Windows-1256 files.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1256"]


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32, Windows-1252 or Windows-1256, without the byte-order mark."""
    return data.decode(_encoding(io.BytesIO(data)))


def open_text(file: IO[bytes]) -> TextIO:
    """`decode` for a seekable file. Every kind of line ending is read as a line feed."""
    encoding = _encoding(file)
    file.seek(0)
    return io.TextIOWrapper(file, encoding)


def _encoding(file: IO[bytes]) -> str:
    # UTF-8 needs no guess. Asked anyway, the library reads a whole file into memory, and takes a short
    # line or one with terminal colours for UTF-16. A NUL shows that it really is UTF-16.
    with suppress(UnicodeDecodeError):
        if not any("\0" in text for text in codecs.iterdecode(iter(lambda: file.read(2**20), b""), "utf_8")):
            return "utf_8_sig"
    from charset_normalizer import from_bytes

    file.seek(0)
    # The default threshold takes ordinary Persian, with its half-spaces, for noise.
    match = from_bytes(file.read(), cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False).best()
    if match is None:
        raise InvalidInput("not text in UTF-8, UTF-16, Windows-1252 or Windows-1256: save it as UTF-8")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding
