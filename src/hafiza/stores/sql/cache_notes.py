"""Verdicts and checks in SQL."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, delete, insert, select, update

from hafiza.stores.protocols.cache import Note
from hafiza.stores.sql.activity import add_counters
from hafiza.stores.sql.database import Database, Transaction, one_of
from hafiza.stores.sql.tables.cache import entries, notes
from hafiza.stores.sql.withdrawals import invalidate_entries, lock_tenant

# Its question is then still there to tell a misspelling of it.
_WRONG_ANSWER_KEPT_SECONDS = 90 * 86400

_e, _n = entries.c, notes.c
_NOTE = [column for column in _n if column is not _n.tenant]
_ADD = insert(notes)


@cache
def _notes(count: int) -> Select[Any]:
    audience = _n.audience.in_([bindparam(f"a{n}") for n in range(count)])
    return select(*_NOTE).where(
        ((_n.words_hash == bindparam("words")) & audience)
        | ((_n.answer_hash == bindparam("text")) & audience),
        _n.expires > bindparam("now"),
    )


class SqlNotes:
    _database: Database

    def notes(self, audiences: Sequence[str], *, words: str = "-", answer: str = "-") -> list[Note]:
        numbered = {f"a{n}": audience for n, audience in enumerate(audiences)}
        rows = self._database.rows(
            _notes(len(audiences)), words=words, text=answer, now=time.time(), **numbered
        )
        return [Note(*row) for row in rows]

    def begin_check(self, tenant: str, note: Note, due: int, check_at: int) -> bool:
        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            claim = update(entries).where(_e.id == note.entry, _e.check_at == due).values(check_at=check_at)
            if claimed := bool(tx.change(claim)):
                _put(tx, tenant, note)
            return claimed

        return self._database.write(work)

    def end_check(self, tenant: str, note: Note, *, withdraw: bool, kept: Sequence[Note]) -> None:
        checked = select(_e.security, _e.user_id, _e.partition_hash, _e.answer_hash).where(
            _e.id == note.entry
        )
        changing = {one.words_hash for one in kept if one.kind == "changing"}

        def work(tx: Transaction) -> None:
            lock_tenant(tx, tenant)
            tx.change(delete(notes).where(*_pair(note), _n.kind == note.kind))
            for security, user, partition, text in tx.rows(checked) if withdraw else ():
                reason = "a fresh answer had other figures"
                count = invalidate_entries(tx, reason, _e.id == note.entry)
                if text:
                    count += invalidate_entries(
                        tx, reason, _e.partition_hash == partition, _e.answer_hash == text
                    )
                if changing:
                    twins = (
                        one_of(_e.words_hash, changing),
                        _e.approval.is_(None),
                        *_shared_by(security, user),
                    )
                    count += invalidate_entries(tx, reason, *twins)
                for one in kept:
                    _put(tx, tenant, one)
                add_counters(tx, tenant, {"invalidations": count, "changing": int(bool(changing))})

        self._database.write(work)

    def judge(self, tenant: str, note: Note, security: str | None, *, withdraw: bool) -> bool:
        verdict = (*_pair(note), one_of(_n.kind, ("right", "wrong")))
        entry = _e.id == note.entry

        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            earlier = [kind for (kind,) in tx.rows(select(_n.kind).where(*verdict))]
            if note.kind in earlier:
                if note.detail:
                    _put(tx, tenant, note)
                return False
            tx.change(delete(notes).where(*verdict))
            _put(tx, tenant, note)
            steps = {f"marked_{kind}": -1 for kind in earlier} | {f"marked_{note.kind}": 1}
            tx.change(update(entries).where(entry).values({one: _e[one] + steps[one] for one in steps}))
            count, reason = 0, "it was marked wrong"
            if withdraw:
                count += invalidate_entries(tx, reason, entry)
                tx.change(
                    update(entries).where(entry).values(expires=time.time() + _WRONG_ANSWER_KEPT_SECONDS)
                )
            if note.kind == "wrong":
                twins = _e.words_hash == note.words_hash, _e.answer_hash == note.answer_hash
                count += invalidate_entries(tx, reason, *twins, *_shared_by(security, note.user))
            add_counters(tx, tenant, {"invalidations": count, "marked_wrong": steps.get("marked_wrong", 0)})
            return True

        return self._database.write(work)


def _pair(note: Note) -> tuple[ColumnElement[bool], ...]:
    return _n.entry_id == note.entry, _n.question_hash == note.question_hash


def _shared_by(security: str | None, user: str | None) -> list[ColumnElement[bool]]:
    return [_e.security == security, *([] if security else [_e.user_id == user])]


def _put(tx: Transaction, tenant: str, note: Note) -> None:
    tx.change(delete(notes).where(*_pair(note), _n.kind == note.kind))
    tx.change(_ADD, tenant=tenant, **{column.name: value for column, value in zip(_NOTE, note, strict=True)})
