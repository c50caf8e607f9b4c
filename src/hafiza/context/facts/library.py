"""`memory.facts`: adding, listing and forgetting what is known about a user."""

from __future__ import annotations

import builtins
import time
from collections.abc import Callable

from hafiza.context.facts.current import Fact, in_scope, ranked
from hafiza.context.facts.forgetting import Hider, forgotten
from hafiza.context.facts.picker import Picker
from hafiza.context.facts.records import CHOSEN, record
from hafiza.context.facts.rules import plain
from hafiza.context.facts.statements import LONGEST_SENTENCE, holds_secret, statement_in
from hafiza.core.limits import checked_name, checked_names, checked_text
from hafiza.errors import InvalidInput, LimitExceeded, NotFound
from hafiza.sessions.history import pages
from hafiza.stores.protocols.facts import FactRow, Forgotten
from hafiza.stores.protocols.sessions import SessionRights
from hafiza.stores.protocols.store import Store


def visible_rows(store: Store, tenant: str, user: str, rights: SessionRights | None) -> list[FactRow]:
    """Anyone can claim a name, so what was said under one is no fact, and whoever does is shown none."""
    if rights and not rights.vouched:
        return []
    rows = [row for row in store.facts.read(tenant, user) if not row.scope.claimed]
    # A process that was picking while another forgot a fact may have saved it again.
    gone = Hider.of(store, tenant, user).ids if rows else ()
    return [row for row in rows if row.fact.id not in gone and (rights is None or rights.opens(row.scope))]


class Facts:
    """With `rights`, a call sees only what a key with those rights may."""

    def __init__(
        self, store: Store, picker: Picker, *, picks: bool, forgot: Callable[[str, str], None]
    ) -> None:
        """`picks`: facts are wanted from every session. `forgot` drops this process's copies."""
        self._store = store
        self._picker = picker
        self._picks = picks
        self._forgot = forgot

    def add(self, text: str, *, tenant: str = "default", user: str, security: str | None = None) -> Fact:
        """Keep a sentence as a fact, even one that was forgotten. With `security`, only for that scope.

        Raises `InvalidInput` for a password, a card number or the like, and `LimitExceeded` for a long text.
        """
        _check(tenant, user)
        checked_names(security=security)
        if len(checked_text("a fact", text)) > LONGEST_SENTENCE:
            raise LimitExceeded(
                f"a fact is longer than {LONGEST_SENTENCE} characters: add one sentence at a time"
            )
        if holds_secret(text):
            raise InvalidInput(
                "a fact goes into every prompt, so it cannot hold a password, card number or the like"
            )
        statement = statement_in(plain(text), outright=True) or CHOSEN
        statement = statement._replace(priority=min(statement.priority, CHOSEN.priority))
        fact = record(tenant, user, text.strip(), statement, time.time())
        self._store.facts.add(tenant, user, fact, security)
        return Fact(fact.id, fact.text, fact.at, None, None, security, fact.kind)

    def list(
        self,
        *,
        tenant: str = "default",
        user: str,
        superseded: bool = False,
        pick: bool = False,
        rights: SessionRights | None = None,
    ) -> builtins.list[Fact]:
        """A user's facts, constraints first and then the newest. With `superseded`, older ones too.

        `pick` also picks from sessions that were written without `recall="user"`. Raises `InvalidInput`.
        """
        _check(tenant, user)
        if pick or self._picks:
            self._picker.sweep(tenant, user)
        self._picker.finish(tenant, user)
        rows = visible_rows(self._store, tenant, user, rights)
        facts = ranked(rows)
        if rights is None and len(scopes := dict.fromkeys(fact.security for fact in facts)) > 1:
            # Each as its own scope sees it.
            facts = [
                one for scope in scopes for one in ranked(in_scope(rows, scope)) if one.security == scope
            ]
            facts.sort(key=lambda fact: fact.kind != "constraint")
        return [fact for fact in facts if superseded or fact.superseded_by is None]

    def forget(
        self, id: str, *, tenant: str = "default", user: str, rights: SessionRights | None = None
    ) -> None:
        """Remove a fact for good, and hide it from prompts. The log keeps the message. Raises `NotFound`."""
        _check(tenant, user)
        checked_name("fact id", id)
        self._picker.finish(tenant, user)
        rows = visible_rows(self._store, tenant, user, rights)
        if said := [row.fact for row in rows if row.fact.id == id]:
            statement = statement_in(plain(said[0].text), outright=True) or CHOSEN
            at = max(time.time(), *(fact.at for fact in said))
            self._store.facts.forget(tenant, user, mark := forgotten(id, said[0].text, statement.wording, at))
        # A second call finishes one that was cut short.
        elif marks := [one for one in self._store.facts.forgotten(tenant, user) if one.id == id]:
            mark = marks[0]
        else:
            raise NotFound(f"user {user!r} has no fact {id!r}")
        self._drop_views(tenant, user, mark)
        self._forgot(tenant, user)

    def _drop_views(self, tenant: str, user: str, mark: Forgotten) -> None:
        """Summaries and index rows of the messages that mention a fact are made again without it."""
        sessions, hider = self._store.sessions, Hider([mark])
        for session in sessions.recent(tenant, user, None, 0):
            if seqs := hider.mentions(pages(sessions, session.key)):
                sessions.drop_views(session, seqs)


def _check(tenant: str, user: str) -> None:
    checked_name("tenant", tenant)
    checked_name("user", user)
