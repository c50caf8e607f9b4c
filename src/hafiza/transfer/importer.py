"""Writing a staged source into a store, without what the store has already."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, count

from hafiza.core.json import digest, loads
from hafiza.errors import AccessDenied, InvalidInput, StoreError, Unsupported
from hafiza.memory import Memory
from hafiza.stores.protocols.sessions import Imported, SessionInfo, SessionKey
from hafiza.transfer.derived import Restorer
from hafiza.transfer.export_format import DocumentLine, UserLine
from hafiza.transfer.exporter import pages
from hafiza.transfer.formats.conversation import Omission
from hafiza.transfer.overlap import Fingerprint, fingerprints, new_ones, paired
from hafiza.transfer.pieces import SessionDetails
from hafiza.transfer.stage import Chat, StagedSource

# A transaction is short enough not to hold up an application that shares the database.
_BATCH_MESSAGES, _BATCH_BYTES = 5000, 4 * 2**20
# One session goes in whole if it can, since each further append renews its expiry.
_SESSION_BYTES = 16 * 2**20


@dataclass(slots=True)
class ImportResult:
    """What has been committed so far, and what was left out."""

    imported: Counter[str] = field(default_factory=Counter)
    """How many of each kind, such as "message" or "fact"."""
    left_out: Counter[Omission] = field(default_factory=Counter)
    users: set[tuple[str, str, str | None]] = field(default_factory=set)
    """The tenant, user and security scope of each session that has a user."""
    account: str | None = None
    """The user that the sessions were given, if it is the account that made the export."""
    kept_scopes: list[str] = field(default_factory=list)
    """The documents that have a narrower scope here than the source gave them."""


@dataclass(frozen=True, slots=True)
class ImportOptions:
    """`tenant` and `ttl` replace the source's own. `user` is for sessions with none, or only an account."""

    tenant: str | None = None
    user: str | None = None
    ttl: float | None = None
    skip_documents: bool = False


class Importer:
    def __init__(
        self, memory: Memory, stage: StagedSource, options: ImportOptions, result: ImportResult
    ) -> None:
        self._memory, self._stage, self._options, self._result = memory, stage, options, result
        self._store = memory.store
        self._batch: list[Imported] = []
        self._batch_messages = self._batch_bytes = 0
        self._written: set[SessionKey] = set()

    def run(self, advance: Callable[[int], None] = lambda amount: None) -> None:
        """All that can be refused is refused before the first write."""
        stage = self._stage
        if self._options.tenant and len(stage.tenants) > 1:
            raise InvalidInput("the source has several tenants, which --tenant would merge")
        if stage.document_count and not self._store.keeps_documents and not self._options.skip_documents:
            raise Unsupported("the source has documents, which Redis cannot hold: add --skip-documents")
        destinations, result = self._destinations(), self._result
        restorer = Restorer(self._memory, stage, self._options.tenant, result.imported, result.left_out)
        # First, so that a forgotten fact is never in a prompt, even if the import is cut short.
        for line in stage.in_order(UserLine):
            restorer.restore_user(line)
        for chat, key, found in destinations:
            self._import(chat, key, found)
            advance(chat.size)
        self._flush()
        for chat, key, _ in destinations:
            if chat.has_derived:
                restorer.restore_session(chat, key)
        if self._options.skip_documents:
            result.left_out[Omission("document", "--skip-documents")] += stage.document_count
        elif stage.document_count:
            self._import_documents(advance)

    def _tenant(self, named: str | None) -> str:
        return self._options.tenant or named or "default"

    def _destinations(self) -> list[tuple[Chat, SessionKey, SessionInfo | None]]:
        destinations, unnamed = [], defaultdict[SessionKey, list[Chat]](list)
        # One person's export may be given a name of your own. Several people's would be merged by it.
        accounts = {chat.account for chat in self._stage.chats} - {None}
        renamed = self._options.user if len(accounts) == 1 else None
        if len(accounts) == 1 and not renamed:
            (self._result.account,) = accounts
        for chat in self._stage.chats:
            tenant, user = (
                self._tenant(chat.tenant),
                chat.user or renamed or chat.account or self._options.user,
            )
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
        source = (fingerprints(self._stage.messages(chat)) for chat in chats)
        pairs, unused = paired(source, map(self._held, held)) if held else {}, iter(free)
        for position, chat in enumerate(chats):
            found = held[pairs[position]] if position in pairs else None
            yield chat, found.key if found else next(unused), found

    def _held(self, session: SessionInfo) -> list[Fingerprint]:
        return fingerprints(row[1:] for page in pages(self._store.sessions, session) for row in page)

    def _import(self, chat: Chat, key: SessionKey, found: SessionInfo | None) -> None:
        details, now = chat.details or SessionDetails(), time.time()
        if ttl := self._options.ttl:
            details = replace(details, ttl=ttl, expires=now + ttl)
        if details.expires is not None and details.expires <= now:
            self._result.left_out[Omission("session", "expired")] += 1
            return
        if key.user and not details.scope.claimed:
            self._result.users.add((key.tenant, key.user, details.scope.security))
        messages: Iterable[tuple[float | None, bytes]] = self._stage.messages(chat)
        if found:
            new = new_ones(fingerprints(self._stage.messages(chat)), self._held(found))
            self._result.left_out[Omission("message", "already there")] += new.count(False)
            messages = compress(messages, new)
        after, rows, size = found.last_seq if found else 0, [], 0
        for at, body in messages:
            rows.append((now if at is None else at, body))
            if (size := size + len(body)) > _SESSION_BYTES:
                self._queue(key, after, rows, size, details)
                after, rows, size = after + len(rows), [], 0
        if rows:
            self._queue(key, after, rows, size, details)

    def _queue(
        self, key: SessionKey, after: int, rows: list[tuple[float, bytes]], size: int, details: SessionDetails
    ) -> None:
        created = rows[0][0] if details.created is None else details.created
        updated = rows[-1][0] if details.updated is None else details.updated
        self._batch.append(
            Imported(key, after, rows, created, updated, details.ttl, details.expires, details.scope)
        )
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
                self._result.imported["message"] += len(item.messages)
                self._result.imported["session"] += item.key not in self._written
                self._written.add(item.key)
            else:
                passed_over = item.key
        if passed_over:
            raise StoreError(f"session {passed_over.id!r} changed or expired during the import")

    def _import_documents(self, advance: Callable[[int], None]) -> None:
        documents, result = self._memory.documents, self._result
        for one in self._stage.in_order(DocumentLine):
            # A scope that the line leaves out is kept, so that an old export cannot open a document to all.
            tenant = self._tenant(one.tenant)
            here = documents.get(one.document, tenant=tenant)
            if here and ((here.security and not one.security) or (here.domain and not one.domain)):
                result.kept_scopes.append(one.document)
            if documents.add(
                one.document,
                one.text,
                tenant=tenant,
                security=one.security,
                domain=one.domain,
                created=one.created,
                updated=one.updated,
            ):
                result.imported["document"] += 1
            else:
                result.left_out[Omission("document", "already there")] += 1
            advance(1)
