"""Writing a staged source into a store, without what the store has already."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, count

from hafiza.core.json import digest, loads
from hafiza.errors import AccessDenied, InvalidInput, StoreError, Unsupported
from hafiza.memory import Memory
from hafiza.stores.protocols.sessions import Imported, SessionInfo, SessionKey
from hafiza.transfer.exporter import pages
from hafiza.transfer.overlap import Mark, marks, new_ones, paired
from hafiza.transfer.records import Life
from hafiza.transfer.stage import Chat, Stage

# A transaction is short enough not to hold up an application that shares the database.
_BATCH_MESSAGES, _BATCH_BYTES = 5000, 4 * 2**20
# One session goes in whole if it can, since each further append renews its expiry.
_SESSION_BYTES = 16 * 2**20


@dataclass(slots=True)
class Outcome:
    """What has been committed so far, and what was left out."""

    sessions: int = 0
    messages: int = 0
    summaries: int = 0
    documents: int = 0
    known_messages: int = 0
    known_documents: int = 0
    expired_sessions: int = 0
    unfit_summaries: int = 0
    unfit_documents: int = 0


@dataclass(frozen=True, slots=True)
class Placement:
    """`tenant` and `ttl` replace the source's own; `user` is for sessions that have none."""

    tenant: str | None = None
    user: str | None = None
    ttl: float | None = None
    skip_documents: bool = False


class Importer:
    def __init__(self, memory: Memory, stage: Stage, placement: Placement, outcome: Outcome) -> None:
        self._memory, self._stage, self._placement, self._outcome = memory, stage, placement, outcome
        self._store = memory.services.store
        self._batch: list[Imported] = []
        self._batch_messages = self._batch_bytes = 0
        self._written: set[SessionKey] = set()

    def run(self, advance: Callable[[int], None] = lambda amount: None) -> None:
        """All that can be refused is refused before the first write."""
        stage = self._stage
        if self._placement.tenant and len(stage.tenants) > 1:
            raise InvalidInput("the source has several tenants, which --tenant would merge")
        if stage.document_count and not self._store.is_sql and not self._placement.skip_documents:
            raise Unsupported("the source has documents, which Redis cannot hold: add --skip-documents")
        destinations = self._destinations()
        for chat, key, found in destinations:
            self._import(chat, key, found)
            advance(chat.size)
        self._flush()
        for chat, key, _ in destinations:
            if chat.summarised:
                self._import_summaries(chat, key)
        self._import_documents(advance)

    def _tenant(self, named: str | None) -> str:
        return self._placement.tenant or named or "default"

    def _destinations(self) -> list[tuple[Chat, SessionKey, SessionInfo | None]]:
        destinations, unnamed = [], defaultdict[SessionKey, list[Chat]](list)
        for chat in self._stage.chats:
            tenant, user = self._tenant(chat.tenant), chat.user or self._placement.user
            if chat.session is None:
                unnamed[SessionKey(tenant, self._opening(chat, user), user)].append(chat)
                continue
            found = self._store.sessions.find(tenant, chat.session)
            if found and found.user != user:
                here, there = (f"user {name!r}" if name else "no user" for name in (found.user, user))
                raise AccessDenied(
                    f"session {found.id!r} exists with {here}, and the source gives it {there}"
                )
            destinations.append((chat, SessionKey(tenant, chat.session, user), found))
        for opening, chats in unnamed.items():
            destinations += self._numbered(opening, chats)
        return destinations

    def _opening(self, chat: Chat, user: str | None) -> str:
        """A chat with no id is named after its first question, to be found again when it has grown."""
        opening = []
        for at, body in self._stage.messages(chat):
            opening.append((at, message := loads(body)))
            if message["role"] == "user":
                break
        return f"import-{digest(user, opening)[:16]}"

    def _numbered(
        self, opening: SessionKey, chats: list[Chat]
    ) -> Iterator[tuple[Chat, SessionKey, SessionInfo | None]]:
        """Chats that open alike are told apart by the rest, whatever their order in the source."""
        keys = (opening._replace(id=f"{opening.id}-{number}") for number in count(1))
        held, free = list[SessionInfo](), list[SessionKey]()
        # Looking past as many free numbers as there are chats finds those behind a deleted one.
        while len(free) < len(chats):
            if found := self._store.sessions.find(opening.tenant, (key := next(keys)).id):
                held.append(found)
            else:
                free.append(key)
        source = (marks(self._stage.messages(chat)) for chat in chats)
        pairs, unused = paired(source, map(self._held, held)) if held else {}, iter(free)
        for position, chat in enumerate(chats):
            found = held[pairs[position]] if position in pairs else None
            yield chat, found.key if found else next(unused), found

    def _held(self, session: SessionInfo) -> list[Mark]:
        return marks(row[1:] for page in pages(self._store.sessions, session) for row in page)

    def _import(self, chat: Chat, key: SessionKey, found: SessionInfo | None) -> None:
        life, now = chat.life or Life(), time.time()
        if ttl := self._placement.ttl:
            life = replace(life, ttl=ttl, expires=now + ttl)
        if life.expires is not None and life.expires <= now:
            self._outcome.expired_sessions += 1
            return
        messages: Iterable[tuple[float | None, bytes]] = self._stage.messages(chat)
        if found:
            new = new_ones(marks(self._stage.messages(chat)), self._held(found))
            self._outcome.known_messages += new.count(False)
            messages = compress(messages, new)
        after, rows, size = found.last_seq if found else 0, [], 0
        for at, body in messages:
            rows.append((now if at is None else at, body))
            if (size := size + len(body)) > _SESSION_BYTES:
                self._queue(key, after, rows, size, life)
                after, rows, size = after + len(rows), [], 0
        if rows:
            self._queue(key, after, rows, size, life)

    def _queue(
        self, key: SessionKey, after: int, rows: list[tuple[float, bytes]], size: int, life: Life
    ) -> None:
        created = rows[0][0] if life.created is None else life.created
        updated = rows[-1][0] if life.updated is None else life.updated
        self._batch.append(Imported(key, after, rows, created, updated, life.ttl, life.expires, life.scope))
        self._batch_messages += len(rows)
        self._batch_bytes += size
        if self._batch_messages >= _BATCH_MESSAGES or self._batch_bytes >= _BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not (batch := self._batch):
            return
        self._store.load(batch)
        self._batch, self._batch_messages, self._batch_bytes = [], 0, 0
        passed_over = None
        for item in batch:
            last = self._store.sessions.read(item.key, after=item.after + len(item.messages) - 1, limit=1)
            if [row[2] for row in last] == [item.messages[-1][1]]:
                self._outcome.messages += len(item.messages)
                self._outcome.sessions += item.key not in self._written
                self._written.add(item.key)
            else:
                passed_over = item.key
        if passed_over:
            raise StoreError(f"session {passed_over.id!r} changed or expired during the import")

    def _import_summaries(self, chat: Chat, key: SessionKey) -> None:
        """A summary holds only if the session starts with the very messages that it was made from."""
        sessions = self._store.sessions
        if not (head := sessions.head(key)):
            return
        session, previous = head[0], head[1].through if head[1] else 0
        rows = (row for page in pages(sessions, session) for row in page)
        numbers = []
        for (seq, _, body), (_, wanted) in zip(rows, self._stage.messages(chat), strict=False):
            if body != wanted:
                break
            numbers.append(seq)
        for summary in self._stage.summaries(chat):
            if summary.through > len(numbers):
                self._outcome.unfit_summaries += 1
            elif (through := numbers[summary.through - 1]) > previous and sessions.save_summary(
                session, replace(summary, through=through), previous
            ):
                self._outcome.summaries += 1
                previous = through

    def _import_documents(self, advance: Callable[[int], None]) -> None:
        if self._placement.skip_documents:
            self._outcome.unfit_documents += self._stage.document_count
            return
        for one in self._stage.documents():
            changed = self._memory.documents.add(
                one.document,
                one.text,
                tenant=self._tenant(one.tenant),
                security=one.security,
                domain=one.domain,
                created=one.created,
                updated=one.updated,
            )
            self._outcome.documents += changed
            self._outcome.known_documents += not changed
            advance(1)
