"""A source, read and checked, in a temporary database.

So a bad row is found before anything is written, interleaved sessions come out whole, and memory does
not grow with the number of messages.
"""

import pickle
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from hafiza.core.json import dumps
from hafiza.errors import InvalidInput, StoreError
from hafiza.transfer.export_format import Derived, DocumentLine, UserLine
from hafiza.transfer.pieces import Piece, SessionDetails
from hafiza.transfer.times import Order, Timestamp

_TABLES = """
CREATE TABLE messages (chat INTEGER, dmy REAL, mdy REAL, label TEXT, call BLOB, body BLOB);
CREATE TABLE others (kind TEXT, dmy, mdy, body BLOB);
CREATE INDEX of_kind ON others (kind, dmy);
"""
_HELD_BYTES = 2**20
ONLY_SENT = b""
"""The `call` of a message that a logged call carried, but did not make."""


@dataclass(slots=True)
class Chat:
    number: int
    tenant: str | None
    session: str | None
    user: str | None = None
    account: str | None = None
    details: SessionDetails | None = None
    size: int = 0
    has_derived: bool = False
    ending: Hashable = None
    """What a call that continues it would repeat."""


class StagedMessage(NamedTuple):
    """`call` is the logged call that a reply came from, as JSON, in a source that `keeps_calls`."""

    chat: Chat
    at: float | None
    label: str | None
    call: bytes | None
    body: bytes


class StagedSource:
    """`add` everything, `finish` it, then read."""

    def __init__(self, database: sqlite3.Connection, *, keeps_calls: bool) -> None:
        self._database = database
        self._keeps_calls = keeps_calls
        self._named: dict[tuple[str | None, Hashable], Chat] = {}
        self._endings: defaultdict[Hashable, list[Chat]] = defaultdict(list)
        self._held: list[tuple[int, float | None, float | None, str | None, bytes | None, bytes]] = []
        self._held_bytes = 0
        self._counts: Counter[type] = Counter()
        self.order: Order = "dmy"
        self.chats: list[Chat] = []
        self.tenants: set[str | None] = set()

    @property
    def size(self) -> int:
        return sum(chat.size for chat in self.chats)

    @property
    def document_count(self) -> int:
        return self._counts[DocumentLine]

    def add(self, item: Piece | DocumentLine | UserLine) -> None:
        self.tenants.add(item.tenant)
        if not isinstance(item, Piece):
            self.set_aside(type(item), item)
        elif item.messages:
            call = self._logged_call(item)
            chat = self._continued(item) or self._chat_of(item)
            if item.repeated:
                chat.ending = _ending(item, item.repeated.everything)
                self._endings[chat.ending].append(chat)
            self._add_piece(item, chat, call)

    def set_aside(self, kind: type, item: object, rank: Timestamp | str | int | None = None) -> None:
        """Keep something for `in_order`."""
        dmy, mdy = rank if isinstance(rank, Timestamp) else (rank, rank)
        row = kind.__name__, dmy, mdy, pickle.dumps(item)
        self._database.execute("INSERT INTO others VALUES (?, ?, ?, ?)", row)
        self._counts[kind] += 1

    def in_order(self, kind: type) -> Iterator[Any]:
        """What was set aside, by its rank."""
        query = f"SELECT rowid FROM others WHERE kind = ? ORDER BY {self.order}, rowid"
        for row in self._database.execute(query, [kind.__name__]).fetchall():
            yield pickle.loads(
                self._database.execute("SELECT body FROM others WHERE rowid = ?", row).fetchone()[0]
            )

    def finish(self) -> None:
        self._flush()
        self._named.clear()
        self._endings.clear()
        self._database.execute("CREATE INDEX of_chat ON messages (chat)")

    def messages(self, chat: Chat) -> Iterator[tuple[float | None, bytes]]:
        query = f"SELECT {self.order}, body FROM messages WHERE chat = ? ORDER BY rowid"
        return self._database.execute(query, [chat.number])

    def as_they_happened(self) -> Iterator[StagedMessage]:
        """Chats interleave by time if every message has one. If not, none is given a time."""
        (untimed,) = self._database.execute("SELECT count(*) - count(dmy) FROM messages").fetchone()
        time = "NULL" if untimed else f"max({self.order}) OVER (PARTITION BY chat ORDER BY rowid)"
        rows = self._database.execute(
            f"SELECT chat, {time} AS at, label, call, body FROM messages ORDER BY at, rowid"
        )
        return (StagedMessage(self.chats[number], *rest) for number, *rest in rows)

    def first_time(self) -> float | None:
        return self._database.execute(f"SELECT min({self.order}) FROM messages").fetchone()[0] or None

    def has_labels(self) -> bool:
        return bool(self._database.execute("SELECT count(label) FROM messages").fetchone()[0])

    def derived(self, chat: Chat) -> Derived:
        """Of all the session's lines."""
        whole = Derived()
        query = "SELECT body FROM others WHERE kind = 'Derived' AND dmy = ? ORDER BY rowid"
        for (body,) in self._database.execute(query, [chat.number]):
            part = pickle.loads(body)
            whole.summaries += part.summaries
            whole.facts += part.facts
            whole.picked, whole.reviewed = max(whole.picked, part.picked), max(whole.reviewed, part.reviewed)
        return whole

    def _logged_call(self, piece: Piece) -> bytes | None:
        if not (piece.call and self._keeps_calls):
            return None
        session = None if piece.call.session_may_be_minted else piece.session
        sent = b",".join(body for _, body in piece.messages[:-1])
        return b"[[%s],%s,%s]" % (sent, dumps(piece.call.parameters), dumps(session))

    def _continued(self, piece: Piece) -> Chat | None:
        """The chat whose messages the piece starts by repeating, which are then taken off the piece."""
        if piece.repeated is None:
            return None
        chat = None
        # Even if its application has trimmed the history.
        if piece.call and (piece.tenant, piece.session) in self._named:
            chat = self._chat_of(piece)
        waiting = self._endings.get(ending := _ending(piece, piece.repeated.history), [])
        while chat is None and waiting:
            chat = last if (last := waiting.pop()).ending == ending else None
        if chat:
            del piece.messages[: piece.repeated.size]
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

    def _add_piece(self, piece: Piece, chat: Chat, call: bytes | None) -> None:
        chat.user, chat.account = piece.user or chat.user, piece.account or chat.account
        chat.details = piece.details or chat.details
        chat.size += len(piece.messages)
        for number, (at, body) in enumerate(piece.messages, 1):
            dmy, mdy = at or (None, None)
            made_by = call and (call if number == len(piece.messages) else ONLY_SENT)
            self._held.append((chat.number, dmy, mdy, piece.label, made_by, body))
            self._held_bytes += len(body) + len(made_by or b"")
        if piece.derived:
            self.set_aside(Derived, piece.derived, chat.number)
            chat.has_derived = True
        if self._held_bytes > _HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", self._held)
        self._held, self._held_bytes = [], 0


def _ending(piece: Piece, said: int) -> Hashable:
    minted = piece.call and piece.call.session_may_be_minted
    return piece.tenant, piece.user, None if minted else piece.session, said


@contextmanager
def open_stage(*, keeps_calls: bool = False) -> Iterator[StagedSource]:
    # With no name, SQLite makes a private file that nothing outlives, even a killed process.
    database = sqlite3.connect("")
    try:
        database.executescript(_TABLES)
        yield StagedSource(database, keeps_calls=keeps_calls)
    except sqlite3.Error as error:
        raise StoreError(f"cannot keep the source in the temporary folder: {error}") from error
    finally:
        database.close()
