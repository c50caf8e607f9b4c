"""`memory.facts`: adding, listing and forgetting what is known about a user."""

from __future__ import annotations

import builtins
import time
from collections.abc import Callable

from hafiza.context.facts.current import Fact, in_scope, ranked
from hafiza.context.facts.picker import Picker
from hafiza.context.facts.records import CHOSEN, record
from hafiza.context.facts.removal import Remover
from hafiza.context.facts.rules import plain
from hafiza.context.facts.statements import LONGEST_SENTENCE, holds_secret, statement_in
from hafiza.context.facts.visible import visible_rows
from hafiza.core.limits import checked_name, checked_names, checked_text
from hafiza.errors import InvalidInput, LimitExceeded
from hafiza.stores.protocols.sessions import SessionRights
from hafiza.stores.protocols.store import Store


class Facts:
    """With `rights`, a call sees only what a key with those rights may."""

    def __init__(
        self, store: Store, picker: Picker, *, picks: bool, forgot: Callable[[str, str], None]
    ) -> None:
        """`picks`: facts are wanted from every session. `forgot` drops this process's copies."""
        self._store = store
        self._picker = picker
        self._picks = picks
        self._remover = Remover(store, picker, forgot)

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
        """Remove a fact for good, with its other wordings, and hide it from prompts.

        The log keeps the message. Raises `NotFound`.
        """
        _check(tenant, user)
        checked_name("fact id", id)
        self._remover.forget(tenant, user, id, rights)


def _check(tenant: str, user: str) -> None:
    checked_name("tenant", tenant)
    checked_name("user", user)
