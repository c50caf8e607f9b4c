"""The bytes of a saved file, as text."""

import io
import re
from typing import IO, TextIO

from charset_normalizer import from_bytes

from hafiza.errors import InvalidInput

# Left to choose among all code pages, the library garbles short Windows-1252 and Windows-1256 files.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1256"]
_STREAM_SAMPLE = 2**24


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32, Windows-1252 or Windows-1256, without the byte-order mark."""
    return data.decode(_encoding(data))


def open_text(file: IO[bytes]) -> TextIO:
    """`decode` for a seekable file, judged by its first 16 MiB. Every line ending is read as a line feed."""
    start = file.read(_STREAM_SAMPLE)
    # On to a space or a quote, so that no character is cut, in UTF-16 either.
    if rest := re.match(rb'[^\s"]*[\s"]', file.read(2**20)):
        start += rest[0] + b" " * ((len(start) + rest.end()) % 2)
    file.seek(0)
    return io.TextIOWrapper(file, _encoding(start))


def _encoding(data: bytes) -> str:
    # The default threshold takes ordinary Persian, with its half-spaces, for noise.
    found = [
        match.encoding
        for match in from_bytes(data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    ]
    if not found:
        raise InvalidInput("not text in UTF-8, UTF-16, Windows-1252 or Windows-1256: save it as UTF-8")
    return "utf_8_sig" if "utf_8" in found and (found[0] == "utf_8" or b"\0" not in data) else found[0]
