"""Sessions, facts and documents as JSON Lines."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict

import msgspec

from hafiza.core.json import dumps, from_bytes
from hafiza.memory import Memory
from hafiza.stores.protocols.facts import Progress, StoredFact
from hafiza.stores.protocols.sessions import Row, SessionInfo, SessionStore
from hafiza.transfer.export_format import FORMAT, AddedFact, UserLine

_PAGE = 500
_LINE_BYTES = 4 * 2**20
# What JSON allows unescaped, and yet is no UTF-8 (surrogates), breaks a line, or steers a terminal.
_AWKWARD = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9\xad\xae]|\xed[\xa0-\xbf].", re.DOTALL)


def pages(store: SessionStore, session: SessionInfo) -> Iterator[list[Row]]:
    """The messages that the session had when it was found."""
    after = 0
    while after < session.last_seq and (
        page := store.read(session.key, after=after, before=session.last_seq + 1, limit=_PAGE)
    ):
        yield page
        after = page[-1][0]


class Exporter:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.written: Counter[str] = Counter()
        """How many of each: session, message, summary, fact, forgotten fact and document."""

    def lines(self, tenant: str, user: str | None = None) -> Iterator[bytes]:
        """Sorted, so that equal stores give equal files. Documents belong to no user."""
        memory, facts = self._memory, self._memory.store.facts
        sessions = sorted(memory.sessions.list(tenant=tenant, user=user), key=lambda one: one.id)
        # Before the facts, so that no line says that a message was read, and lacks what was picked from it.
        progress = {session.id: facts.progress(session) for session in sessions if session.user}
        picked = defaultdict[str | None, list[StoredFact]](list)
        owners = {session.user for session in sessions if session.user and progress[session.id].picked}
        for owner in [user] if user else sorted({*owners, *facts.users(tenant)}):
            yield from map(_finished, self._user(tenant, owner, picked))
        for session in sessions:
            self.written["session"] += 1
            lines = self._session(session, picked[session.id], progress.get(session.id, Progress()))
            yield from map(_finished, lines)
        for listed in (
            memory.documents.list(tenant=tenant) if memory.store.keeps_documents and not user else ()
        ):
            if document := memory.documents.get(listed.name, tenant=tenant):
                self.written["document"] += 1
                fields = ("security", "domain", "created", "updated", "text")
                line = {"hafiza": FORMAT, "tenant": tenant, "document": document.name}
                yield _finished(dumps(line | {name: getattr(document, name) for name in fields}))

    def _user(self, tenant: str, user: str, picked: dict[str | None, list[StoredFact]]) -> Iterator[bytes]:
        """The user's line, if they need one. The facts of their sessions are put in `picked`."""
        store = self._memory.store.facts
        rows = sorted(
            store.read(tenant, user),
            key=lambda row: (row.fact.at, row.fact.seq or 0, row.fact.id, row.scope.security or ""),
        )
        forgotten = {one.id: one for one in sorted(store.forgotten(tenant, user), key=lambda one: one.id)}
        added = []
        for fact, session, scope in (row for row in rows if row.fact.id not in forgotten):
            if session is None:
                added.append(AddedFact(fact, scope.security))
            else:
                picked[session].append(fact)
        if added or forgotten:
            self.written.update({"fact": len(added), "forgotten fact": len(forgotten)})
            line = UserLine(tenant=tenant, user=user, added=added, forgotten=[*forgotten.values()])
            yield dumps(msgspec.to_builtins(line, order="deterministic"))

    def _session(self, session: SessionInfo, facts: list[StoredFact], progress: Progress) -> Iterator[bytes]:
        store = self._memory.store.sessions
        summaries = store.summaries(session.key)
        head = {"hafiza": FORMAT, "tenant": session.tenant, "session": session.id}
        head |= {name: getattr(session, name) for name in ("user", "ttl", "created", "updated", "expires")}
        head |= {
            name: value for name in ("security", "bound", "claimed") if (value := getattr(session, name))
        }
        passed = 0
        for rows in _in_lines(pages(store, session)):
            # Numbers can have gaps, which an import closes.
            places = {row[0]: place for place, row in enumerate(rows, passed + 1)}
            ending = [
                asdict(one) | {"through": places[one.through]} for one in summaries if one.through in places
            ]
            said = [
                msgspec.to_builtins(fact) | {"seq": places[fact.seq]}
                for fact in facts
                if fact.seq in places and fact.seq <= progress.picked
            ]
            tail: dict[str, object] = {"times": [row[1] for row in rows], "summaries": ending}
            if rows[0][0] <= progress.picked:
                tail["facts"] = said
                for stage, through in progress._asdict().items():
                    tail[stage] = max((place for seq, place in places.items() if seq <= through), default=0)
            passed += len(rows)
            self.written.update(message=len(rows), summary=len(ending), fact=len(said))
            messages = b",".join([row[2] for row in rows])
            yield b'%s,"messages":[%s],%s' % (dumps(head)[:-1], messages, dumps(tail)[1:])


def _in_lines(all_pages: Iterator[list[Row]]) -> Iterator[list[Row]]:
    rows, size = list[Row](), 0
    for page in all_pages:
        for row in page:
            rows.append(row)
            if (size := size + len(row[2])) > _LINE_BYTES:
                yield rows
                rows, size = [], 0
    if rows:
        yield rows


def _finished(line: bytes) -> bytes:
    return _AWKWARD.sub(lambda found: json.dumps(from_bytes(found[0]))[1:-1].encode(), line) + b"\n"
