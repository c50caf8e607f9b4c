"""The tables as format 1 released them. Never change this file: a change is a later step."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeCompiler,
    UniqueConstraint,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import UserDefinedType

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations.operations import create_table

metadata = MetaData()


class _Vector(UserDefinedType[Any]):
    """Of any dimension, so that embedders can differ. `Neighbours.bind` makes its values."""

    cache_ok = True


@compiles(_Vector)
def _vector_type(_: _Vector, compiler: TypeCompiler, **__: Any) -> str:
    return {"postgresql": "vector", "oracle": "VECTOR(*, FLOAT32)"}.get(compiler.dialect.name, "BLOB")


def _bytewise(length: int) -> String:
    """Sorted alike everywhere; and no update of a server's locales can corrupt an index on it."""
    return String(length).with_variant(String(length, collation="C"), "postgresql")


Name = _bytewise(256)
Digest = _bytewise(32)
Time = Double[float]()
Vector = _Vector()
# SQLite makes an INTEGER primary key the row's own address.
Id = BigInteger().with_variant(Integer(), "sqlite")


def required(name: str, *definition: Any) -> Column[Any]:
    return Column(name, *definition, nullable=False)


def primary(name: str, *definition: Any) -> Column[Any]:
    return Column(name, *definition, primary_key=True, autoincrement=False)


def owned_by(column: Column[Any]) -> ForeignKey:
    return ForeignKey(column, ondelete="CASCADE")


def sparse_index(name: str, column: Column[Any]) -> Index:
    """An index that costs nothing for the rows where its column is NULL. PostgreSQL copies the option."""
    return Index(name, column, sqlite_where=column.is_not(None))


ledger = Table("hafiza_schema", metadata, primary("version", Id), required("applied", Time))

sessions = Table(
    "hafiza_sessions",
    metadata,
    primary("id", Id),
    required("tenant", Name),
    required("name", Name),
    Column("user_id", Name),
    required("created", Time),
    required("updated", Time),
    Column("ttl", Time),
    Column("expires", Time),
    required("message_count", BigInteger),
    required("last_seq", BigInteger),
    Column("security", Name),
    required("user_is_bound", BigInteger),
    UniqueConstraint("tenant", "name", name="hafiza_sessions_name"),
    Index("hafiza_sessions_user", "tenant", "user_id"),
)
sparse_index("hafiza_sessions_expiry", sessions.c.expires)

messages = Table(
    "hafiza_messages",
    metadata,
    primary("session_id", BigInteger, owned_by(sessions.c.id)),
    primary("seq", BigInteger),
    required("created", Time),
    Column("entry_id", Digest),
    required("body", LargeBinary),
    sqlite_with_rowid=False,
)


def _of_message(name: str, *columns: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        primary("session_id", BigInteger),
        primary("seq", BigInteger),
        *columns,
        ForeignKeyConstraint(
            ["session_id", "seq"], [messages.c.session_id, messages.c.seq], ondelete="CASCADE"
        ),
    )


# Messages are removed only from the end, so a summary holds for as long as its last message does.
summaries = _of_message(
    "hafiza_summaries",
    required("body", LargeBinary),
    required("template", LargeBinary),
    required("created", Time),
)
message_index = _of_message(
    "hafiza_message_index", primary("embedder", Digest), required("body", LargeBinary)
)

appends = Table(
    "hafiza_appends",
    metadata,
    primary("session_id", BigInteger, owned_by(sessions.c.id)),
    primary("key_hash", Digest),
    required("body_hash", Digest),
    required("seq", BigInteger),
    sqlite_with_rowid=False,
)

# A tenant's cache writes take turns at its row here. The row holds no name, so it outlives erasure.
clocks = Table(
    "hafiza_clocks",
    metadata,
    primary("tenant_hash", Digest),
    required("stored", BigInteger),
    required("epoch", BigInteger),
)

withdrawals = Table(
    "hafiza_withdrawals",
    metadata,
    primary("tenant_hash", Digest),
    primary("epoch", BigInteger),
    required("labels", LargeBinary),
    required("erasure", Integer),
    required("created", Time),
)

entries = Table(
    "hafiza_entries",
    metadata,
    primary("id", Digest),
    required("tenant", Name),
    required("ordinal", BigInteger),
    required("key_hash", Digest),
    required("partition_hash", Digest),
    required("created", Time),
    required("expires", Time),
    Column("invalidated", Time),
    Column("session_id", BigInteger, owned_by(sessions.c.id)),
    Column("user_id", Name),
    Column("dimensions", Integer),
    required("tokens", BigInteger),
    required("hits", BigInteger),
    required("marked_right", BigInteger),
    required("marked_wrong", BigInteger),
    Column("security", Name),
    required("application", Name),
    required("domain", Name),
    required("model", Name),
    Column("endpoint", Name),
    required("template", Name),
    required("template_version", Name),
    required("source_version", Name),
    required("embedder", LargeBinary),
    Column("invalidation_reason", LargeBinary),
    required("sources", LargeBinary),
    required("tags", LargeBinary),
    required("question", LargeBinary),
    required("answer", LargeBinary),
    Column("embedding", Vector),
    Index("hafiza_entries_key", "key_hash", "ordinal"),
    Index("hafiza_entries_partition", "partition_hash", "ordinal"),
    Index("hafiza_entries_tenant", "tenant", "ordinal"),
    Index("hafiza_entries_expiry", "expires"),
)
sparse_index("hafiza_entries_session", entries.c.session_id)

entry_labels = Table(
    "hafiza_entry_labels",
    metadata,
    primary("entry_id", Digest, owned_by(entries.c.id)),
    primary("label", Digest),
    Index("hafiza_entry_labels_label", "label"),
    sqlite_with_rowid=False,
)

# An entry's place among those that share an answer. It goes with the entry, and so do its words.
members = Table(
    "hafiza_members",
    metadata,
    primary("entry_id", Digest, owned_by(entries.c.id)),
    required("group_id", Digest),
    required("doubt", Integer),
    required("question_sketch", LargeBinary),
    required("answer_sketch", LargeBinary),
    Index("hafiza_members_group", "group_id"),
)

lessons = Table(
    "hafiza_lessons",
    metadata,
    primary("tenant", Name),
    primary("subject", Digest),
    required("sampled", BigInteger),
    required("body", LargeBinary),
)

samples = Table(
    "hafiza_samples",
    metadata,
    primary("tenant", Name),
    primary("subject", Digest),
    primary("seq", BigInteger),
    Column("user_id", Name),
    required("body", LargeBinary),
    sqlite_with_rowid=False,
)

refusals = Table(
    "hafiza_refusals",
    metadata,
    primary("tenant", Name),
    primary("question_hash", Digest),
    Column("user_id", Name),
    sqlite_with_rowid=False,
)

decisions = Table(
    "hafiza_decisions",
    metadata,
    required("tenant", Name),
    Column("user_id", Name),
    Column("session_name", Name),
    required("created", Time),
    required("outcome", Name),
    required("rule", Name),
    required("entry_id", Digest, owned_by(entries.c.id)),
    required("similarity", Double),
    required("reason", LargeBinary),
    required("question", LargeBinary),
    Index("hafiza_decisions_tenant", "tenant", "created"),
    Index("hafiza_decisions_entry", "entry_id"),
)

counters = Table(
    "hafiza_counters",
    metadata,
    primary("tenant", Name),
    primary("hour_start", BigInteger),
    primary("name", Name),
    required("total", BigInteger),
    sqlite_with_rowid=False,
)

shelves = Table(
    "hafiza_shelves",
    metadata,
    primary("id", Id),
    required("audience", Digest),
    required("tenant", Name),
    required("added", BigInteger),
    required("removed", BigInteger),
    UniqueConstraint("audience", name="hafiza_shelves_audience"),
)

documents = Table(
    "hafiza_documents",
    metadata,
    primary("id", Id),
    required("shelf_id", BigInteger, owned_by(shelves.c.id)),
    required("ordinal", BigInteger),
    required("tenant", Name),
    required("name", Name),
    Column("security", Name),
    Column("domain", Name),
    required("created", Time),
    required("updated", Time),
    required("characters", BigInteger),
    required("passage_count", BigInteger),
    required("version", Digest),
    UniqueConstraint("tenant", "name", name="hafiza_documents_name"),
    Index("hafiza_documents_shelf", "shelf_id", "ordinal"),
)


def _of_document(name: str, *columns: Column[Any]) -> Table:
    owner = primary("document_id", Id, owned_by(documents.c.id))
    return Table(name, metadata, owner, *columns, required("body", LargeBinary))


document_texts = _of_document("hafiza_document_texts")
document_index = _of_document("hafiza_document_index", required("embedder", Digest))
passages = _of_document(
    "hafiza_passages",
    primary("place", BigInteger),
    required("continues", Integer),
    Column("heading", LargeBinary),
)

keys = Table(
    "hafiza_keys",
    metadata,
    primary("secret_hash", Digest),
    required("id", Digest),
    required("tenant", Name),
    required("role_name", Name),
    Column("user_id", Name),
    Column("security", Name),
    Column("name", Name),
    required("created", Time),
    Index("hafiza_keys_tenant", "tenant", "id"),
    sqlite_with_rowid=False,
)


def upgrade(tx: Transaction) -> None:
    for table in metadata.sorted_tables:
        create_table(tx, table)
