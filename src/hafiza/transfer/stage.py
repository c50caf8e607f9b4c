"""A source, read and checked, in a temporary database.

So a bad row is found before anything is written, interleaved sessions come out whole, and memory does
not grow with the number of messages.
"""

import sqlite3
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hafiza.core.json import dumps, loads
from hafiza.errors import InvalidInput, StoreError
from hafiza.stores.protocols.sessions import Summary
from hafiza.transfer.records import DocumentLine, Life, Piece
from hafiza.transfer.times import Order

_TABLES = """
CREATE TABLE messages (chat INTEGER, dmy REAL, mdy REAL, label TEXT, body BLOB);
CREATE TABLE summaries (chat INTEGER, through INTEGER, body BLOB, PRIMARY KEY (chat, through));
CREATE TABLE documents (body BLOB);
"""
_HELD_BYTES = 2**20


@dataclass(slots=True)
class Chat:
    number: int
    tenant: str | None
    session: str | None
    user: str | None = None
    life: Life | None = None
    size: int = 0
    summarised: bool = False


class Stage:
    """`add` everything, `finish` it, then read."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._named: dict[tuple[str | None, Hashable], Chat] = {}
        self._endings: dict[Hashable, Chat] = {}
        self._held: list[tuple[int, float | None, float | None, str | None, bytes]] = []
        self._held_bytes = 0
        self._order: Order = "dmy"
        self.chats: list[Chat] = []
        self.tenants: set[str | None] = set()
        self.document_count = 0

    @property
    def size(self) -> int:
        return sum(chat.size for chat in self.chats)

    def add(self, item: Piece | DocumentLine) -> None:
        self.tenants.add(item.tenant)
        if isinstance(item, DocumentLine):
            fields = {name: getattr(item, name) for name in item.__struct_fields__}
            self._database.execute("INSERT INTO documents VALUES (?)", [dumps(fields)])
            self.document_count += 1
        elif item.messages:
            chat = self._continued(item) or self._chat_of(item)
            if item.echo and (item.session or item.echo.is_request):
                self._endings[item.tenant, item.user, item.session, item.echo.everything] = chat
            self._add_piece(item, chat)

    def finish(self, order: Order) -> None:
        self._order = order
        self._flush()
        self._named.clear()
        self._endings.clear()
        self._database.execute("CREATE INDEX of_chat ON messages (chat)")

    def messages(self, chat: Chat) -> Iterator[tuple[float | None, bytes]]:
        query = f"SELECT {self._order}, body FROM messages WHERE chat = ? ORDER BY rowid"
        return self._database.execute(query, [chat.number])

    def as_they_happened(self) -> Iterator[tuple[Chat, float | None, str | None, bytes]]:
        """Each message's chat, time, label and JSON. Chats interleave by time if every message has one."""
        (untimed,) = self._database.execute("SELECT count(*) - count(dmy) FROM messages").fetchone()
        time = "NULL" if untimed else f"max({self._order}) OVER (PARTITION BY chat ORDER BY rowid)"
        rows = self._database.execute(
            f"SELECT chat, {time} AS at, label, body FROM messages ORDER BY at, rowid"
        )
        return ((self.chats[number], at, label, body) for number, at, label, body in rows)

    def summaries(self, chat: Chat) -> Iterator[Summary]:
        query = "SELECT through, body FROM summaries WHERE chat = ? ORDER BY through"
        return (
            Summary(through, *loads(body)) for through, body in self._database.execute(query, [chat.number])
        )

    def documents(self) -> Iterator[DocumentLine]:
        return (
            DocumentLine(**loads(body)) for (body,) in self._database.execute("SELECT body FROM documents")
        )

    def _continued(self, piece: Piece) -> Chat | None:
        """The chat whose messages the piece starts by repeating, which are then taken off the piece."""
        if (echo := piece.echo) is None or not (piece.session or echo.is_request):
            return None
        chat = self._endings.pop((piece.tenant, piece.user, piece.session, echo.history), None)
        if chat is None and echo.is_request and (piece.tenant, piece.session) in self._named:
            chat = self._chat_of(piece)  # its application has trimmed the history
        if chat:
            del piece.messages[: echo.size]
        return chat

    def _chat_of(self, piece: Piece) -> Chat:
        # Loose messages of two users are two conversations.
        key = piece.tenant, piece.session or (None if piece.whole else (piece.array, piece.user))
        if (chat := self._named.get(key)) is None:
            chat = Chat(len(self.chats), piece.tenant, piece.session)
            self.chats.append(chat)
            if key[1]:
                self._named[key] = chat
        if piece.user and chat.user not in (None, piece.user):
            raise InvalidInput(f"a session has one user, and this one has {chat.user!r} and {piece.user!r}")
        return chat

    def _add_piece(self, piece: Piece, chat: Chat) -> None:
        chat.user, chat.life = piece.user or chat.user, piece.life or chat.life
        chat.size += len(piece.messages)
        for at, body in piece.messages:
            dmy, mdy = at or (None, None)
            self._held.append((chat.number, dmy, mdy, piece.label, body))
            self._held_bytes += len(body)
        for one in piece.summaries:
            if 0 < one.through <= chat.size:
                row = chat.number, one.through, dumps([one.text, one.template, one.created])
                self._database.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", row)
                chat.summarised = True
        if self._held_bytes > _HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", self._held)
        self._held, self._held_bytes = [], 0


@contextmanager
def open_stage() -> Iterator[Stage]:
    # With no name, SQLite makes a private file that nothing outlives, even a killed process.
    database = sqlite3.connect("")
    try:
        database.executescript(_TABLES)
        yield Stage(database)
    except sqlite3.Error as error:
        raise StoreError(f"cannot keep the source in the temporary folder: {error}") from error
    finally:
        database.close()
