"""Reading a file, a SQLite table or Redis lists into a `Stage`."""

import re
import shutil
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from hafiza.core.json import loads
from hafiza.core.limits import checked_name
from hafiza.errors import InvalidInput
from hafiza.stores.urls import redacted
from hafiza.text.decode import open_text
from hafiza.transfer.names import fields_of, holds_messages
from hafiza.transfer.records import DocumentLine, Interpreter, Life, Piece
from hafiza.transfer.stage import Stage
from hafiza.transfer.text_files import csv_rows, is_json, json_values
from hafiza.transfer.times import Clock

_SQLITE = b"SQLite format 3\0"
_WRONG_KINDS = {
    b"PK\x03\x04": "a workbook or an archive: save it as CSV UTF-8, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook: save it as CSV UTF-8",
    b"\x1f\x8b": "compressed: unpack it",
    _SQLITE: "a SQLite database: name its file, rather than pipe it",
}
_LIST_PAGE = 1000

Reading = tuple[str, Callable[[], Sequence[Piece | DocumentLine]]]
"""Where a row is, and how to interpret it."""


def shown(source: str) -> str:
    return "standard input" if source == "-" else redacted(source) if "://" in source else source


def is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


class Reader:
    """With `on_bad`, it is told of each row that cannot be read, and reading goes on."""

    def __init__(
        self,
        stage: Stage,
        clock: Clock,
        *,
        table: str = "messages",
        prefix: str = "chat:",
        on_bad: Callable[[str], None] | None = None,
    ) -> None:
        self._stage, self._clock, self._on_bad = stage, clock, on_bad
        self._table, self._prefix = table, prefix
        self._interpreter = Interpreter(clock)
        self.unused = self._interpreter.unused
        self.skipped = 0

    def read(self, source: str, advance: Callable[[int], None] = lambda rows: None) -> None:
        try:
            for where, interpret in self._readings(source):
                try:
                    for item in interpret():
                        self._stage.add(item)
                except InvalidInput as error:
                    if self._on_bad is None:
                        raise type(error)(f"{where}: {error}") from None
                    self._on_bad(f"{shown(source)}, {where}: {error}")
                    self.skipped += 1
                advance(1)
            self._stage.finish(self._clock.order())
        except InvalidInput as error:
            joint = "," if re.match(r"(line|row|key) ", str(error)) else ":"
            raise type(error)(f"{shown(source)}{joint} {error}") from None

    def _readings(self, source: str) -> Iterator[Reading]:
        if source.lower().startswith(("redis://", "rediss://")):
            yield from self._lists(source)
            return
        if "://" in (path := source.removeprefix("sqlite:///")):
            raise InvalidInput("give a file or a Redis URL; another Hafiza store is read by `hafiza export`")
        with sys.stdin.buffer if source == "-" else Path(path).open("rb") as file:
            if source == "-" or not file.seekable():
                with TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    yield from self._file(copy)
            elif is_sqlite(Path(path)):
                yield from self._database(Path(path))
            else:
                yield from self._file(file)

    def _file(self, file: IO[bytes]) -> Iterator[Reading]:
        file.seek(0)
        start = file.read(len(_SQLITE))
        for mark, kind in _WRONG_KINDS.items():
            if start.startswith(mark):
                raise InvalidInput(f"it is {kind}")
        if not start:  # as the export of an empty store is
            return
        file.seek(0)
        with open_text(file) as text:
            if is_json(text):
                for line, array, value in json_values(text):
                    yield f"line {line}", partial(self._value, value, f"line {line}", array)
            else:
                for line, cells in csv_rows(text):
                    yield f"line {line}", partial(self._row, cells, f"line {line}")

    def _value(self, value: object, where: str, array: int) -> list[Piece | DocumentLine]:
        if isinstance(value, InvalidInput):
            raise value
        items = self._interpreter.value(value, where)
        for item in items:
            if isinstance(item, Piece):
                item.array = array
        return items

    def _row(self, cells: dict[str, Any] | InvalidInput, where: str) -> list[Piece]:
        if isinstance(cells, InvalidInput):
            raise cells
        return [self._interpreter.row(cells, where)]

    def _database(self, path: Path) -> Iterator[Reading]:
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
                types = dict(database.execute("SELECT name, type FROM pragma_table_info(?)", [self._table]))
                if not holds_messages(types):
                    raise InvalidInput(self._no_table(database, list(types)))
                order = "id" if "INT" in types.get("id", "").upper() else "rowid"
                names = [name for name in types if name != order]
                read = {*fields_of(tuple(names)).values(), "name", "tool_call_id", "tool_calls"}
                self.unused.update(set(names) - read - {"id"})
                names = [name for name in names if name in read]
                # As bytes, so that a row of damaged text is named, and does not end the reading.
                database.text_factory = bytes
                columns, table = ", ".join(map(_quoted, names)), _quoted(self._table)
                for id, *cells in database.execute(
                    f"SELECT {order}, {columns} FROM {table} ORDER BY {order}"
                ):
                    yield f"row {id}", partial(self._table_row, names, cells, f"row {id}")
        except sqlite3.Error as error:
            raise InvalidInput(str(error)) from None

    def _no_table(self, database: sqlite3.Connection, columns: list[str]) -> str:
        if columns:
            return f"table {self._table} needs the columns role and content, and has {', '.join(columns)}"
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        if "hafiza_schema" in tables:
            return "it is a Hafiza database: pipe `hafiza export --db FILE` into `hafiza import`"
        return f"it has no table {self._table}; choose with --table among: {', '.join(tables) or 'none'}"

    def _table_row(self, names: list[str], cells: list[Any], where: str) -> list[Piece]:
        try:
            texts = [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]
        except UnicodeDecodeError:
            raise InvalidInput("its text is not UTF-8") from None
        return self._row(dict(zip(names, texts, strict=True)), where)

    def _lists(self, url: str) -> Iterator[Reading]:
        from hafiza.stores.redis.client import Client

        with closing(Client(url, timeout=30, pauses=(0.1, 0.4))) as client:
            pattern = re.sub(r"[][*?\\]", r"\\\g<0>", self._prefix) + "*"
            keys = client.call(lambda redis: set(redis.scan_iter(pattern, count=1000, _type="list")))
            if not keys:
                raise InvalidInput(f"it has no lists named {self._prefix}*; choose others with --prefix")
            for key in sorted(keys):
                name = key.decode(errors="backslashreplace")
                left = client.call(lambda redis: redis.pttl(key)) / 1000  # noqa: B023
                life = Life(left, time.time() + left) if left > 0 else None
                for index, item in enumerate(_list_items(client.call, key)):
                    where = f"key {name}, item {index}"
                    yield where, partial(self._list_item, item, name.removeprefix(self._prefix), life, where)

    def _list_item(self, item: bytes, session: str, life: Life | None, where: str) -> list[Piece]:
        try:
            value = loads(item)
        except (ValueError, RecursionError):
            raise InvalidInput("not valid JSON") from None
        piece = self._interpreter.message(value, where)
        piece.session, piece.life = checked_name("session id", session), life
        return [piece]


def _list_items(call: Callable[[Callable[[Any], Any]], Any], key: bytes) -> Iterator[bytes]:
    start, page = 0, None
    while page is None or len(page) == _LIST_PAGE:
        page = call(lambda redis: redis.lrange(key, start, start + _LIST_PAGE - 1))  # noqa: B023
        start += _LIST_PAGE
        yield from page


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
