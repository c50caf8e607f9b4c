"""JSON values and CSV rows from text of any size, each with the line that it starts on.

What cannot be read is yielded as an `InvalidInput` if reading can go on after it, and raised if not.
"""

import csv
import json
import re
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, TextIO

from hafiza.core.json import loads
from hafiza.core.limits import MAX_MESSAGE_BYTES
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.transfer.names import holds_messages

MAX_VALUE_CHARACTERS = 128 * 2**20
_CHUNK = 2**20
_LINES_ABOVE_HEADER = 50
_DELIMITERS = ",;\t|؛،"
_GAP = re.compile(r"[\s\ufeff]*")
# A title such as "[Confidential]" is no JSON.
_JSON_START = re.compile(r'[\s\ufeff]*(?:\{\s*["}]|\[\s*[\[\]{])')


def is_json(text: TextIO) -> bool:
    start = text.read(_CHUNK)
    text.seek(0)
    return bool(_JSON_START.match(start))


def json_values(text: TextIO) -> Iterator[tuple[int, int, Any]]:
    """(line, array, value). An outer array is taken apart, and `array` then tells which it was."""
    lines = [line for line in text.read(_CHUNK).split("\n") if line.strip()][:2]
    text.seek(0)
    is_object = [line[0] == "{" and not isinstance(_line_value(line), InvalidInput) for line in lines]
    # A damaged first line does not hide that the file has a value on each.
    by_lines = is_object[0] or (is_object[-1] and not lines[0].lstrip().startswith("["))
    return _json_lines(text) if by_lines else _JsonStream(text).values()


def _lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_VALUE_CHARACTERS), ""), 1):
        if len(line) == MAX_VALUE_CHARACTERS:
            raise _too_long(number)
        yield line


def _too_long(line: int) -> LimitExceeded:
    return LimitExceeded(f"line {line}: a line or JSON value is over {MAX_VALUE_CHARACTERS // 2**20} MiB")


def _json_lines(text: TextIO) -> Iterator[tuple[int, int, Any]]:
    for number, line in enumerate(_lines(text), 1):
        if line := line.strip("\ufeff \t\n"):  # joined files bring their byte-order marks
            yield number, 0, _line_value(line)


def _line_value(line: str) -> Any:
    try:
        return loads(line.encode())
    except (ValueError, RecursionError) as error:
        return _not_json(error)


def _not_json(error: Exception) -> InvalidInput:
    if isinstance(error, json.JSONDecodeError):
        return InvalidInput(f"not valid JSON ({error.msg.lower().removesuffix(' at')})")
    return LimitExceeded("the JSON is nested too deeply, or holds too long a number")


class _JsonStream:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._decode = json.JSONDecoder().raw_decode
        self._buffer, self._at, self._line = "", 0, 1

    def values(self) -> Iterator[tuple[int, int, Any]]:
        arrays = count(1)
        while opening := self._peek():
            if opening != "[":
                yield self._line, 0, self._value()
                continue
            self._at, array = self._at + 1, next(arrays)
            while self._peek() != "]":
                yield self._line, array, self._value()
                if self._peek() not in (",", "]"):
                    raise InvalidInput(f"line {self._line}: not valid JSON (expecting ',' or ']')")
                self._at += self._peek() == ","
            self._at += 1

    def _peek(self) -> str:
        while True:
            gap = _GAP.match(self._buffer, self._at)
            assert gap
            self._move(gap.end())
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # Only an open string, or an error at the very end, can be the buffer's fault.
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if not (cut and self._more()):
                    self._move(error.pos)
                    raise InvalidInput(f"line {self._line}: {_not_json(error)}") from None
            except (ValueError, RecursionError) as error:
                raise LimitExceeded(f"line {self._line}: {_not_json(error)}") from None
            else:
                self._move(end)
                return value

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        held = len(self._buffer) - self._at
        if held >= MAX_VALUE_CHARACTERS:
            raise _too_long(self._line)
        if more := self._text.read(max(held, _CHUNK)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def csv_rows(text: TextIO) -> Iterator[tuple[int, dict[str, str] | InvalidInput]]:
    """Whatever stands above the header is passed over, Excel's `sep=` line included."""
    csv.field_size_limit(MAX_MESSAGE_BYTES)
    lines = _lines(text)
    above, delimiter, header = _header(lines)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise InvalidInput(f"line {above}: two columns have the same name")
    # Someone who types a space after each comma of the header does so in every row.
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    header = [name.strip() for name in header]
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    last = max(index for index, name in enumerate(header) if name)
    while True:
        line = above + reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InvalidInput(f"line {line}: not valid CSV ({error}); check its quotation marks") from None
        if cells is None:
            return
        if not "".join(cells).strip() or [cell.strip("\ufeff ") for cell in cells] == header:
            continue
        if len(cells) <= last or "".join(cells[last + 1 :]).strip():
            advice = f"; put text that holds {delimiter!r} in quotes" if len(cells) > last else ""
            yield line, InvalidInput(f"the row has {len(cells)} cells, and the header {last + 1}{advice}")
        else:
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    first, delimiters = "", _DELIMITERS
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        if declared := re.match(r'"?sep=(.)', line):
            delimiters = declared[1] + delimiters
            continue
        first = first or line.strip()[:200]
        splits = {mark: next(csv.reader([line[:10_000]], delimiter=mark), []) for mark in delimiters}
        delimiter, names = max(splits.items(), key=lambda split: len(split[1]))
        if holds_messages(names):
            return number, delimiter, names
    if not first:
        raise InvalidInput("it is empty")
    raise InvalidInput(
        "neither JSON nor a table with the columns role and content, or question and answer:"
        f" it starts {first!r:.80}"
    )
