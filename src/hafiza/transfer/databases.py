"""The rows of another program's SQLite table, and the items of its Redis lists."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from hafiza.errors import InvalidInput
from hafiza.transfer.formats.conversation import OTHER_BRANCH
from hafiza.transfer.messages import MESSAGE_COLUMNS
from hafiza.transfer.names import fields_of, holds_messages, is_langfuse, is_librechat, is_litellm
from hafiza.transfer.pieces import SessionDetails
from hafiza.transfer.records import RecordParser

SQLITE_MARK = b"SQLite format 3\0"
_USUAL_TABLES = ("messages", "agent_messages", "message_store")
_USUAL_PREFIXES = ("chat:", "message_store:")
# The Agents SDK's AdvancedSQLiteSession keeps the messages of every branch in the one table.
_OFF_THE_MAIN_BRANCH = (
    "SELECT message_id FROM message_structure GROUP BY message_id HAVING NOT max(branch_id = 'main')"
)
_LIST_PAGE = 1000


class ListItem(NamedTuple):
    where: str
    session: str
    details: SessionDetails | None
    body: bytes


def is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MARK)) == SQLITE_MARK


def table_rows(
    path: Path, table: str | None, parser: RecordParser
) -> Iterator[tuple[str, dict[str, Any] | InvalidInput]]:
    """Each row's place and cells. `parser` is told what is left out."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            tables = [
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            ]
            table = table or _table_of_messages(database, tables)
            if not holds_messages(types := _columns(database, table)):
                raise InvalidInput(_no_messages(table, list(types), tables))
            order = "id" if "INT" in types.get("id", "").upper() else "rowid"
            names = tuple(name for name in types if name != order)
            if not (is_litellm(names) or is_langfuse(names) or is_librechat(names)):
                read = {*fields_of(names).values(), *MESSAGE_COLUMNS}
                parser.unused.update(set(names) - read - {"id"})
                names = tuple(name for name in names if name in read)
            branched = "message_data" in names and "message_structure" in tables
            elsewhere = {id for (id,) in database.execute(_OFF_THE_MAIN_BRANCH)} if branched else set()
            parser.left_out[OTHER_BRANCH] += len(elsewhere)
            # As bytes, so that a row of damaged text is named, and does not end the reading.
            database.text_factory = bytes
            columns = ", ".join(map(_quoted, names))
            for id, *cells in database.execute(
                f"SELECT {order}, {columns} FROM {_quoted(table)} ORDER BY {order}"
            ):
                if id not in elsewhere:
                    yield f"row {id}", _decoded(names, cells)
    except sqlite3.Error as error:
        raise InvalidInput(str(error)) from None


def _columns(database: sqlite3.Connection, table: str) -> dict[str, str]:
    return dict(database.execute("SELECT name, type FROM pragma_table_info(?)", [table]))


def _table_of_messages(database: sqlite3.Connection, tables: list[str]) -> str:
    if "hafiza_schema" in tables and not {name.lower() for name in tables} & set(_USUAL_TABLES):
        raise InvalidInput("it is a Hafiza database: pipe `hafiza export --db FILE` into `hafiza import`")
    fitting = [
        name for name in tables if not name.startswith("hafiza_") and holds_messages(_columns(database, name))
    ]
    if len(fitting) > 1 and "messages" not in fitting:
        raise InvalidInput(f"several tables hold messages; choose with --table among: {', '.join(fitting)}")
    return fitting[0] if len(fitting) == 1 else "messages"


def _no_messages(table: str, columns: list[str], tables: list[str]) -> str:
    if columns:
        return f"table {table} needs the columns role and content, and has {', '.join(columns)}"
    return f"it has no table {table}; choose with --table among: {', '.join(tables) or 'none'}"


def _decoded(names: tuple[str, ...], cells: list[Any]) -> dict[str, Any] | InvalidInput:
    try:
        return {
            name: cell.decode() if isinstance(cell, bytes) else cell
            for name, cell in zip(names, cells, strict=True)
        }
    except UnicodeDecodeError:
        return InvalidInput("its text is not UTF-8")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def list_items(url: str, prefix: str | None) -> Iterator[ListItem]:
    """The oldest of each list first."""
    from hafiza.stores.redis.client import Client

    with closing(Client(url, timeout=30, pauses=(0.1, 0.4))) as client:
        for start in _USUAL_PREFIXES if prefix is None else [prefix]:
            if keys := _lists_named(client.call, start):
                break
        else:
            raise InvalidInput(f"it has no lists named {prefix or 'chat:'}*; choose others with --prefix")
        for key in keys:
            name = key.decode(errors="backslashreplace")
            left = client.call(lambda redis: redis.pttl(key)) / 1000  # noqa: B023
            details = SessionDetails(left, time.time() + left) if left > 0 else None
            for index, body in _items_of(client.call, key):
                yield ListItem(f"key {name}, item {index}", name.removeprefix(start), details, body)


_Call = Callable[[Callable[[Any], Any]], Any]


def _lists_named(call: _Call, prefix: str) -> list[bytes]:
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"
    return sorted(call(lambda redis: set(redis.scan_iter(pattern, count=1000, _type="list"))))


def _items_of(call: _Call, key: bytes) -> list[tuple[int, bytes]]:
    items: list[bytes] = []

    def next_page(redis: Any) -> Any:
        return redis.lrange(key, len(items), len(items) + _LIST_PAGE - 1)

    while page := call(next_page):
        items.extend(page)
        if len(page) < _LIST_PAGE:
            break
    # LangChain puts each new message at the front.
    is_langchain = items and re.match(rb'\{"type": ?"\w+", ?"data": ?\{', items[0])
    return list(enumerate(items))[:: -1 if is_langchain else 1]
