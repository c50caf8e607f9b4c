"""Removing a fact from all that repeats it, when it is forgotten or its session is deleted."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from hafiza.context.facts.forgetting import Hider, forgotten
from hafiza.context.facts.picker import Picker
from hafiza.context.facts.records import CHOSEN
from hafiza.context.facts.rules import plain, says
from hafiza.context.facts.statements import statement_in
from hafiza.context.facts.visible import visible_rows
from hafiza.core.json import digest
from hafiza.errors import NotFound
from hafiza.sessions.history import pages
from hafiza.stores.protocols.facts import Forgotten, StoredFact
from hafiza.stores.protocols.sessions import SessionInfo, SessionKey, SessionRights
from hafiza.stores.protocols.store import Store

_Mentions = list[tuple[SessionInfo, list[int]]]


class Remover:
    def __init__(self, store: Store, picker: Picker, forgot: Callable[[str, str], None]) -> None:
        """`forgot` drops this process's copies."""
        self._store = store
        self._picker = picker
        self._forgot = forgot

    def forget(self, tenant: str, user: str, id: str, rights: SessionRights | None) -> None:
        self._picker.finish(tenant, user)
        rows = visible_rows(self._store, tenant, user, rights)
        if fact := next((row.fact for row in rows if row.fact.id == id), None):
            said = [row.fact for row in rows if row.fact.id == id or _repeats(row.fact, fact)]
            at = max(time.time(), *(one.at for one in said))
            # The named one goes last, so that a second call finds what a failure left of the others.
            marks = [_mark(one, at) for one in {one.id: one for one in said if one.id != id}.values()]
            marks.append(_mark(fact, at))
            for mark in marks:
                self._store.facts.forget(tenant, user, mark)
        else:  # a second call finishes one that was cut short
            marks = self._store.facts.forgotten(tenant, user)
            if all(mark.id != id for mark in marks):
                raise NotFound(f"user {user!r} has no fact {id!r}")
        self._drop_views(tenant, user, self._mentions(tenant, user, marks))

    @contextmanager
    def deleting(self, key: SessionKey) -> Iterator[None]:
        """Around the deletion of a session. Replies in other sessions may have repeated its facts."""
        session = self._store.sessions.find(key.tenant, key.id)
        if session is None or session.user is None:
            yield
            return
        tenant, user = session.tenant, session.user
        self._picker.finish(tenant, user)
        rows = visible_rows(self._store, tenant, user, None)
        yield
        kept, now = [row.fact for row in rows if row.session != session.id], time.time()
        newest_first = sorted(
            (row for row in rows if row.session == session.id), key=lambda row: -row.fact.at
        )
        # Under another id, so that the sentence is picked if the user says it again.
        marks = [
            msgspec.structs.replace(_mark(fact, now), id=digest(fact.id, now)[:16], replies_since=fact.at)
            for fact in {row.fact.id: row.fact for row in newest_first}.values()
            if not any(one.id == fact.id or _repeats(one, fact) for one in kept)
        ]
        if marks and (mentions := self._mentions(tenant, user, marks, since=newest_first[-1].fact.at)):
            for mark in marks:
                if any(Hider([mark]).mentions(pages(self._store.sessions, one.key)) for one, _ in mentions):
                    self._store.facts.forget(tenant, user, mark)
            self._drop_views(tenant, user, mentions)

    def _mentions(self, tenant: str, user: str, marks: Sequence[Forgotten], since: float = 0) -> _Mentions:
        sessions, hider = self._store.sessions, Hider(marks)
        return [
            (session, seqs)
            for session in sessions.recent(tenant, user, None, 0)
            if session.updated >= since and (seqs := hider.mentions(pages(sessions, session.key)))
        ]

    def _drop_views(self, tenant: str, user: str, mentions: _Mentions) -> None:
        """Summaries and index rows of the messages that mention a fact are made again without it."""
        for session, seqs in mentions:
            self._store.sessions.drop_views(session, seqs)
        self._forgot(tenant, user)


def _mark(fact: StoredFact, at: float) -> Forgotten:
    statement = statement_in(plain(fact.text), outright=True) or CHOSEN
    return forgotten(fact.id, fact.text, statement.wording, at)


def _repeats(other: StoredFact, fact: StoredFact) -> bool:
    """Whether `other` says all that `fact` does, and not its opposite."""

    def subjects(one: StoredFact) -> set[tuple[str, str]]:
        return {(topic.name, topic.subject) for topic in one.topics}

    def stance(one: StoredFact) -> tuple[int, bool]:
        read = plain(one.text)
        return (statement_in(read, outright=True) or CHOSEN).priority, says(read, "negation")

    return bool(fact.topics) and subjects(fact) <= subjects(other) and stance(fact) == stance(other)
