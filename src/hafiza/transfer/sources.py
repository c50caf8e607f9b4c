"""Reading a file, a zipped export, a SQLite table or Redis lists into a `StagedSource`."""

import io
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any, TextIO

from hafiza.core.archives import ZIP_MARK, open_archive
from hafiza.core.json import loads
from hafiza.core.limits import checked_name
from hafiza.errors import InvalidInput
from hafiza.stores.urls import redacted
from hafiza.text.decode import open_text
from hafiza.transfer.databases import SQLITE_MARK, ListItem, is_sqlite, list_items, table_rows
from hafiza.transfer.formats import librechat
from hafiza.transfer.formats.calls import COVERED
from hafiza.transfer.formats.conversation import Call, Omission, unpacked
from hafiza.transfer.pieces import BranchRow, Piece
from hafiza.transfer.records import Item, RecordParser
from hafiza.transfer.stage import StagedSource
from hafiza.transfer.text_files import csv_rows, is_json, json_values
from hafiza.transfer.times import TimeReader

MAX_UNPACKED_BYTES = 4 * 2**30
_WRONG_KINDS = {
    b"\xd0\xcf\x11\xe0": "a workbook: save it as CSV UTF-8",
    b"\x1f\x8b": "compressed: unpack it",
    b"PAR1": "a Parquet file: export it as JSON Lines or CSV",
    SQLITE_MARK: "a SQLite database: name its file, rather than pipe it",
}
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
_ACCOUNT = "user.json"
_NOT_CHATS = ("projects.json", "memories.json")
_UNREAD = Omission("file", "projects and memories are not read")

Record = tuple[str, Callable[[], Sequence[Item]]]
"""Where a row or a value is, and how to parse it."""


def shown(source: str) -> str:
    return "standard input" if source == "-" else redacted(source) if "://" in source else source


class Reader:
    """Reads one source. With `on_bad`, it is told of each row that cannot be read, and reading goes on."""

    def __init__(
        self,
        source: str,
        stage: StagedSource,
        times: TimeReader,
        *,
        table: str | None = None,
        prefix: str | None = None,
        on_bad: Callable[[str], None] | None = None,
    ) -> None:
        self._source, self._stage, self._times, self._on_bad = source, stage, times, on_bad
        self._table, self._prefix = table, prefix
        self._account: str | None = None
        self._trace_owners: dict[str, tuple[str | None, str | None]] = {}
        self._traces_with_calls: set[str | None] = set()
        self.parser = RecordParser(times)
        self.skipped = 0

    def read(self, advance: Callable[[int], None] = lambda rows: None) -> None:
        """Raises `InvalidInput`, which names the source and the place."""
        try:
            for where, parse in self._records():
                try:
                    for item in parse():
                        self._take(item, where)
                except InvalidInput as error:
                    self._refuse(where, error)
                advance(1)
            self._add_branch_rows()
            self._stage.order = self._times.order()
            self._add_calls()
            self._stage.finish()
        except UnicodeDecodeError as error:  # the encoding is judged by a file's start
            problem = f"part of it is not {error.encoding}, as its start is: save it as UTF-8"
            raise InvalidInput(f"{shown(self._source)}: {problem}") from None
        except InvalidInput as error:
            joint = "," if re.match(r"(line|row|key) |conversations\S*, ", str(error)) else ":"
            raise type(error)(f"{shown(self._source)}{joint} {error}") from None

    def _refuse(self, where: str, error: InvalidInput) -> None:
        if self._on_bad is None:
            raise type(error)(f"{where}: {error}") from None
        self._on_bad(f"{shown(self._source)}, {where}: {error}")
        self.skipped += 1

    def _take(self, item: Item, where: str) -> None:
        if isinstance(item, BranchRow):
            self._stage.set_aside(BranchRow, (where, item), item.conversation)
        elif not isinstance(item, Piece):
            self._stage.add(item)
        elif (call := item.call) is None:
            item.account = item.account or self._account
            self._stage.add(item)
        else:
            if call.trace and (item.session or item.user):
                self._trace_owners.setdefault(call.trace, (item.session, item.user))
            if item.messages:
                self._traces_with_calls.add(None if call.is_outline else call.trace)
                self._stage.set_aside(Call, (where, item), item.messages[-1][0])

    def _add_branch_rows(self) -> None:
        for id, group in groupby(self._stage.in_order(BranchRow), lambda pair: pair[1].conversation):
            places, rows = zip(*group, strict=True)
            try:
                found = librechat.from_rows(librechat.oldest_first([row.cells for row in rows]), id, {})
                self._stage.add(self.parser.conversation(found, places[0]))
            except InvalidInput as error:
                self._refuse(places[0], error)

    def _add_calls(self) -> None:
        """By time, since each continues an earlier one, and logs are often exported newest first."""
        self._traces_with_calls.discard(None)
        for where, piece in self._stage.in_order(Call):
            if piece.call.is_outline and piece.call.trace in self._traces_with_calls:
                self.parser.left_out[COVERED] += 1
                continue
            session, user = self._trace_owners.get(piece.call.trace, (None, None))
            piece.session, piece.user = piece.session or session, piece.user or user
            try:
                self._stage.add(piece)
            except InvalidInput as error:
                self._refuse(where, error)

    def _records(self) -> Iterator[Record]:
        source = self._source
        if source.lower().startswith(("redis://", "rediss://")):
            yield from (
                (item.where, partial(self._list_item, item)) for item in list_items(source, self._prefix)
            )
            return
        if "://" in (path := source.removeprefix("sqlite:///")):
            raise InvalidInput("give a file or a Redis URL; another Hafiza store is read by `hafiza export`")
        with sys.stdin.buffer if source == "-" else Path(path).open("rb") as file:
            if source == "-" or not file.seekable():
                with TemporaryFile() as copy:
                    shutil.copyfileobj(file, copy)
                    yield from self._file(copy)
            elif is_sqlite(Path(path)):
                for where, cells in table_rows(Path(path), self._table, self.parser):
                    yield where, partial(self._row, cells, where)
            else:
                if (
                    _CONVERSATIONS.fullmatch(Path(path).name)
                    and (beside := Path(path).with_name(_ACCOUNT)).is_file()
                ):
                    with beside.open("rb") as account:
                        self._account = _account_in(account)
                yield from self._file(file)

    def _file(self, file: IO[bytes]) -> Iterator[Record]:
        file.seek(0)
        start = file.read(len(SQLITE_MARK))
        file.seek(0)
        for mark, kind in _WRONG_KINDS.items():
            if start.startswith(mark):
                raise InvalidInput(f"it is {kind}")
        if start.startswith(ZIP_MARK):
            yield from self._zip(file)
        elif start:  # the export of an empty store is empty
            with open_text(file) as text:
                if is_json(text):
                    yield from self._json(text, "")
                else:
                    for line, cells in csv_rows(text):
                        yield f"line {line}", partial(self._row, cells, f"line {line}")

    def _zip(self, file: IO[bytes]) -> Iterator[Record]:
        """ChatGPT's or Claude's export. Its pictures and other files are never unpacked."""
        with open_archive(file, MAX_UNPACKED_BYTES, _is_wanted) as archive:
            wanted = sorted(filter(_is_wanted, archive.namelist()))
            accounts = {name for name in wanted if name.endswith(_ACCOUNT)}
            if len(accounts) == len(wanted):
                raise InvalidInput(
                    "it is a workbook or a zip with no conversations.json: save it as CSV UTF-8, or unpack it"
                )
            self.parser.left_out[_UNREAD] += sum(
                PurePosixPath(one.filename).name in _NOT_CHATS and one.file_size > len("[]\n")
                for one in archive.infolist()
            )
            for name in (name for name in wanted if name not in accounts):
                self._account = None
                if (beside := str(PurePosixPath(name).with_name(_ACCOUNT))) in accounts:
                    with archive.open(beside) as account:
                        self._account = _account_in(account)
                with (
                    _naming(PurePosixPath(name).name) as inside,
                    io.TextIOWrapper(archive.open(name), "utf-8-sig") as text,
                ):
                    yield from self._json(text, inside)

    def _json(self, text: TextIO, inside: str) -> Iterator[Record]:
        for line, array, value in json_values(text):
            yield (where := f"{inside}line {line}"), partial(self._value, value, where, array)

    def _value(self, value: object, where: str, array: int) -> list[Item]:
        if isinstance(value, InvalidInput):
            raise value
        items = self.parser.value(value, where)
        for item in items:
            if isinstance(item, Piece):
                item.array = array
        return items

    def _row(self, cells: dict[str, Any] | InvalidInput, where: str) -> list[Item]:
        if isinstance(cells, InvalidInput):
            raise cells
        return [self.parser.row(cells, where)]

    def _list_item(self, item: ListItem) -> list[Item]:
        try:
            value = loads(item.body)
        except (ValueError, RecursionError):
            raise InvalidInput("not valid JSON") from None
        piece = self.parser.message(value, item.where)
        piece.session, piece.details = checked_name("session id", item.session), item.details
        return [piece]


def _is_wanted(member: str) -> bool:
    name = member.rpartition("/")[2]
    return name == _ACCOUNT or bool(_CONVERSATIONS.fullmatch(name))


def _account_in(file: IO[bytes]) -> str | None:
    """ChatGPT names the owner of an export in a file of its own."""
    account = unpacked(file.read(2**16).decode("utf-8-sig", "replace"))
    return (
        checked_name("the account's id", account["id"])
        if isinstance(account, dict) and account.get("id")
        else None
    )


@contextmanager
def _naming(member: str) -> Iterator[str]:
    try:
        yield f"{member}, "
    except InvalidInput as error:
        raise type(error)(f"{member}, {error}") from None
