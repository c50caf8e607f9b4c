"""The rows of cached answers: when one is live, how it is read, and how some are selected."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, and_, bindparam, case, func, or_, select

from hafiza.core.json import digest, from_bytes, loads
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.cache import Entry, Scope, StoredAnswer
from hafiza.stores.sql.session_rows import SESSION_IS_LIVE
from hafiza.stores.sql.tables.cache import entries, entry_labels, notes
from hafiza.stores.sql.tables.columns import Time
from hafiza.stores.sql.tables.sessions import sessions
from hafiza.text.fold import fold_for_search

_e = entries.c
_now = bindparam("now", type_=Time)
_SEARCHED_AT_ONCE, _LISTED_AT_ONCE = 1000, 50_000

SCOPE_FIELDS = [field.name for field in fields(Scope)]
MOST = bindparam("most", type_=BigInteger)

IS_LIVE = and_(
    _e.invalidated.is_(None),
    _e.expires > _now,
    or_(
        _e.session_id.is_(None),
        select(sessions.c.id).where(sessions.c.id == _e.session_id, SESSION_IS_LIVE).exists(),
    ),
)
# The space is a hash of every policy field and the embedder, so this is the whole of the policy.
IS_CANDIDATE = and_(_e.space_hash == bindparam("hashed"), _e.dimensions == bindparam("width"), IS_LIVE)

_disputed = select(notes.c.kind).where(notes.c.answer_hash == _e.answer_hash).correlate(entries).exists()
CHANGEABLE = (_e.hits, _e.check_at, case((or_(_e.answer_hash.is_(None), _disputed), 1), else_=0))
"""The columns of a `StoredAnswer` that a copy of it cannot hold."""
ANSWER = (
    *(_e.id, _e.question, _e.answer, _e.sources, _e.tokens),
    *(_e.output_tokens, _e.fields, _e.approval, _e.created, *CHANGEABLE),
)
ENTRY = [column for column in _e if column is not _e.embedding]


def stored_answer(row: Sequence[Any], similarity: float) -> StoredAnswer:
    """From a row that starts with the `ANSWER` columns."""
    id, question, answer, sources, tokens, written, rest, approval, created, hits, check_at, suspect = row[
        :12
    ]
    found = id, from_bytes(question), from_bytes(answer), loads(sources), tokens, similarity, written
    return StoredAnswer(
        *found, loads(rest) if rest else None, bool(approval), created, hits, check_at, bool(suspect)
    )


def entry_of(values: Sequence[Any]) -> Entry:
    """From a row that starts with the `ENTRY` columns."""
    row = {column.name: value for column, value in zip(ENTRY, values, strict=False)}
    same = ("id", "tokens", "output_tokens", "created", "expires", "invalidated", "approval", "hits")
    texts = ("embedder", "question", "answer", "invalidation_reason")
    return Entry(
        key=row["key_hash"],
        partition=row["partition_hash"],
        scope=Scope(**{name: row[name] for name in SCOPE_FIELDS}),
        user=row["user_id"],
        **{name: row[name] for name in (*same, "marked_right", "marked_wrong")},
        **{name: from_bytes(row[name]) for name in texts if row[name] is not None},  # type: ignore[arg-type]
        **{name: loads(row[name]) for name in ("sources", "tags", "fields") if row[name]},
    )


def matching(tenant: str, selector: Mapping[str, str]) -> list[ColumnElement[bool]]:
    """The conditions for all of a selector but its `text`."""
    # Where an id or a label picks the rows, the tenant is compared in a way that its index cannot serve.
    narrow = selector.keys() & {"id", "approval", "source", "tag"} or selector.get("state") == "approved"
    conditions = [(func.coalesce(_e.tenant, _e.tenant) if narrow else _e.tenant) == tenant]
    for name, value in selector.items():
        if name in ("source", "tag"):
            conditions.append(
                _e.id.in_(select(entry_labels.c.entry_id).where(entry_labels.c.label == digest(name, value)))
            )
        elif name == "state":
            conditions += [_e.invalidated.is_(None), _e.expires > time.time()]
            conditions += [_e.approval.is_not(None)] if value == "approved" else []
        elif name != "text":
            conditions.append(_e["user_id" if name == "user" else name] == value)
    return conditions


def holds(wanted: str, *texts: bytes | None) -> bool:
    """Whether a stored text holds `wanted`, which has been through `fold_for_search`."""
    return any(text and wanted in fold_for_search(from_bytes(text)) for text in texts)


def selected_ids(
    rows: Callable[..., Sequence[Any]], tenant: str, selector: Mapping[str, str], *, to_withdraw: bool = False
) -> Iterator[str]:
    """The entries that match a selector, newest first.

    No database folds Arabic and Persian as Hafiza does, so `text` is looked for here, a page at a time.
    Those `to_withdraw` come oldest first, so that one which is given a new ordinal meanwhile is still met.
    """
    wanted, last = fold_for_search(selector.get("text", "")), bindparam("last", type_=BigInteger)
    page = select(_e.ordinal, _e.id, *((_e.question, _e.answer) if wanted else ()))
    page = page.where(*matching(tenant, selector)).limit(MOST)
    if to_withdraw:
        page, reached = (
            page.where(_e.ordinal > last, _e.invalidated.is_(None)).order_by(_e.ordinal),
            -MAX_COUNT,
        )
    else:
        page, reached = page.where(_e.ordinal < last).order_by(_e.ordinal.desc()), MAX_COUNT
    most = _SEARCHED_AT_ONCE if wanted else _LISTED_AT_ONCE
    while True:
        found = rows(page, last=reached, most=most)
        yield from (id for _, id, *texts in found if not wanted or holds(wanted, *texts))
        if len(found) < most:
            return
        reached = found[-1][0]
