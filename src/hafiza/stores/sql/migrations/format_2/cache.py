"""Format 2's changes to the tables of cached answers."""

import os

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    delete,
    func,
    insert,
    select,
    update,
)

from hafiza.core.json import digest, from_bytes
from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations import format_1
from hafiza.stores.sql.migrations.format_1 import Digest, Name, Time
from hafiza.stores.sql.migrations.operations import (
    add_column,
    columns_of,
    create_index,
    create_table,
    drop_table,
)

_metadata = MetaData()

_entries = Table(
    "hafiza_entries",
    _metadata,
    Column("ordinal", BigInteger),
    Column("partition_hash", Digest),
    Column("dimensions", Integer),
    Column("space_hash", Digest),
    Column("words_hash", Digest),
    Column("approval", Digest),
    Index("hafiza_entries_space", "space_hash", "ordinal"),
    Index("hafiza_entries_words", "words_hash", "partition_hash"),
)
Index("hafiza_entries_approval", _entries.c.approval, sqlite_where=_entries.c.approval.is_not(None))

_key_salts = Table(
    "hafiza_key_salts",
    _metadata,
    Column("place_hash", Digest, primary_key=True),
    Column("salt", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)
_notes = Table(
    "hafiza_notes",
    _metadata,
    Column("entry_id", Digest, primary_key=True),
    Column("question_hash", Digest, primary_key=True),
    Column("kind", Name, primary_key=True),
    Column("tenant", Name, nullable=False),
    Column("user_id", Name),
    Column("audience", Digest, nullable=False),
    Column("words_hash", Digest, nullable=False),
    Column("answer_hash", Digest),
    Column("detail", Name),
    Column("expires", Time, nullable=False),
    Index("hafiza_notes_words", "words_hash", "audience"),
    Index("hafiza_notes_answer", "answer_hash"),
)
_quoted_answers = Table(
    "hafiza_quoted_answers",
    _metadata,
    Column("id", Digest, primary_key=True),
    Column("tenant", Name, nullable=False),
    Column("user_id", Name),
    Column("session_id", BigInteger, ForeignKey(format_1.sessions.c.id, ondelete="CASCADE")),
    Column("security", Name),
    Column("approval", Digest),
    Column("question", LargeBinary, nullable=False),
    Column("answer", LargeBinary, nullable=False),
    Index("hafiza_quoted_answers_user", "tenant", "user_id"),
    Index("hafiza_quoted_answers_session", "session_id"),
)
_decision_log = Table(
    "hafiza_decision_log",
    _metadata,
    Column("id", Digest, nullable=False),
    Column("tenant", Name, nullable=False),
    Column("user_id", Name),
    Column("session_name", Name),
    Column("created", Time, nullable=False),
    Column("outcome", Name, nullable=False),
    Column("rule", Name, nullable=False),
    Column("model", Name),
    Column("entry_id", Digest, ForeignKey(_quoted_answers.c.id, ondelete="CASCADE")),
    Column("similarity", Double, nullable=False),
    Column("guarded", Integer, nullable=False),
    Column("agreed", Integer),
    Column("question_hash", Digest, nullable=False),
    Column("reason", LargeBinary, nullable=False),
    Column("question", LargeBinary),
    Column("fresh_answer", LargeBinary),
    Index("hafiza_decision_log_tenant", "tenant", "created"),
    Index("hafiza_decision_log_session", "tenant", "session_name"),
    Index("hafiza_decision_log_entry", "entry_id"),
)
_NOT_GUARDS = ("exact", "same", "learned", "audit", "words", "wording", "grammar", "evidence", "unseen")


def upgrade(tx: Transaction) -> None:
    for name in ("space_hash", "words_hash", "answer_hash", "approval"):
        add_column(tx, _entries.name, Column(name, Digest))
    for name, default in (("output_tokens", "0"), ("check_at", "10")):
        add_column(tx, _entries.name, Column(name, BigInteger, nullable=False, server_default=default))
    for name in ("fields", "parts"):
        add_column(tx, _entries.name, Column(name, LargeBinary))
    tx.change(update(_entries).where(_entries.c.dimensions.is_(None)).values(space_hash="exact"))
    for index in sorted(_entries.indexes, key=lambda index: str(index.name)):
        create_index(tx, index)
    for table in (_key_salts, _notes, _quoted_answers, _decision_log):
        create_table(tx, table)
    _record_salts(tx)
    if columns_of(tx, format_1.decisions.name):
        _move_decisions(tx)
        drop_table(tx, format_1.decisions.name)


def _record_salts(tx: Transaction) -> None:
    """A key hashes a context that is not stored, so it cannot be made anew. The newest embedder's stay."""
    old = format_1.entries.c
    place = (old.tenant, old.application, old.domain)
    newest = select(old.tenant, func.max(old.ordinal).label("ordinal")).group_by(*place).subquery()
    rows = tx.rows(
        select(*place, old.embedder).join_from(
            format_1.entries, newest, (old.tenant == newest.c.tenant) & (old.ordinal == newest.c.ordinal)
        )
    )
    tx.change(delete(_key_salts))
    tx.many(insert(_key_salts), [{"place_hash": digest(*row[:3]), "salt": row[3]} for row in rows])


def _move_decisions(tx: Transaction) -> None:
    old, entry = format_1.decisions, format_1.entries.c
    tx.change(delete(_decision_log))
    tx.change(delete(_quoted_answers))
    copied = ["id", "tenant", "user_id", "session_id", "security", "question", "answer"]
    named = select(*(entry[name] for name in copied)).where(entry.id.in_(select(old.c.entry_id)))
    tx.change(insert(_quoted_answers).from_select(copied, named))
    for (tenant,) in tx.rows(select(old.c.tenant).distinct()):
        rows = [
            dict(zip(old.c.keys(), row, strict=True))
            for row in tx.rows(select(old).where(old.c.tenant == tenant))
        ]
        for row in rows:
            row.update(
                id=os.urandom(12).hex(),
                guarded=int(row["rule"] not in _NOT_GUARDS),
                question_hash=digest(tenant, from_bytes(row["question"]).strip())[:16],
                **dict.fromkeys(("model", "agreed", "fresh_answer")),
            )
        tx.many(insert(_decision_log), rows)
