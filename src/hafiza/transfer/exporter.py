"""Sessions and documents as JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from hafiza.core.json import dumps, from_bytes
from hafiza.memory import Memory
from hafiza.stores.protocols.sessions import Row, SessionInfo, SessionStore
from hafiza.transfer.records import FORMAT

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
        """How many of each: session, message, summary and document."""

    def lines(self, tenant: str, user: str | None = None) -> Iterator[bytes]:
        """Sorted, so that equal stores give equal files. Documents belong to no user."""
        memory = self._memory
        for session in sorted(memory.sessions.list(tenant=tenant, user=user), key=lambda one: one.id):
            self.written["session"] += 1
            yield from map(_finished, self._session(session))
        for listed in memory.documents.list(tenant=tenant) if memory.has_cache and not user else ():
            if document := memory.documents.get(listed.name, tenant=tenant):
                self.written["document"] += 1
                fields = ("security", "domain", "created", "updated", "text")
                line = {"hafiza": FORMAT, "tenant": tenant, "document": document.name}
                yield _finished(dumps(line | {name: getattr(document, name) for name in fields}))

    def _session(self, session: SessionInfo) -> Iterator[bytes]:
        store = self._memory.services.store.sessions
        summaries = {summary.through: summary for summary in store.summaries(session.key)}
        head = {"hafiza": FORMAT, "tenant": session.tenant, "session": session.id}
        head |= {name: getattr(session, name) for name in ("user", "ttl", "created", "updated", "expires")}
        if session.security or session.bound:
            head |= {"security": session.security, "bound": session.bound}
        passed = 0
        for rows in _in_lines(pages(store, session)):
            # Numbers can have gaps, which an import closes.
            ending = [
                asdict(summaries[seq]) | {"through": position}
                for position, (seq, _, _) in enumerate(rows, passed + 1)
                if seq in summaries
            ]
            passed += len(rows)
            self.written.update(message=len(rows), summary=len(ending))
            messages = b",".join([row[2] for row in rows])
            tail = dumps({"times": [row[1] for row in rows], "summaries": ending})
            yield b'%s,"messages":[%s],%s' % (dumps(head)[:-1], messages, tail[1:])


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
