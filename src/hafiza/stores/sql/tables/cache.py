"""The tables of cached answers."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
)

from hafiza.stores.sql.tables.columns import (
    Digest,
    Name,
    Time,
    Vector,
    metadata,
    owned_by,
    primary,
    required,
    sparse_index,
)
from hafiza.stores.sql.tables.sessions import sessions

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
    # The entries whose vectors may be compared: one partition, under one embedder. NULL awaits a vector.
    Column("space_hash", Digest),
    # Both are NULL in an entry of format 1 that has not been read under today's rules yet.
    Column("words_hash", Digest),
    Column("answer_hash", Digest),
    Column("approval", Digest),
    Column("output_tokens", BigInteger, nullable=False, server_default="0"),
    Column("check_at", BigInteger, nullable=False, server_default="10"),
    Column("fields", LargeBinary),
    Column("parts", LargeBinary),
    Index("hafiza_entries_key", "key_hash", "ordinal"),
    Index("hafiza_entries_partition", "partition_hash", "ordinal"),
    Index("hafiza_entries_space", "space_hash", "ordinal"),
    Index("hafiza_entries_words", "words_hash", "partition_hash"),
    Index("hafiza_entries_tenant", "tenant", "ordinal"),
    Index("hafiza_entries_expiry", "expires"),
)
sparse_index("hafiza_entries_session", entries.c.session_id)
sparse_index("hafiza_entries_approval", entries.c.approval)


entry_labels = Table(
    "hafiza_entry_labels",
    metadata,
    primary("entry_id", Digest, owned_by(entries.c.id)),
    primary("label", Digest),
    Index("hafiza_entry_labels_label", "label"),
    sqlite_with_rowid=False,
)


# Format 1 hashed the embedder's identity into every key. Where it left answers, that text stays in the hash.
key_salts = Table(
    "hafiza_key_salts",
    metadata,
    primary("place_hash", Digest),
    required("salt", LargeBinary),
    sqlite_with_rowid=False,
)


notes = Table(
    "hafiza_notes",
    metadata,
    primary("entry_id", Digest),
    primary("question_hash", Digest),
    primary("kind", Name),
    required("tenant", Name),
    Column("user_id", Name),
    required("audience", Digest),
    required("words_hash", Digest),
    Column("answer_hash", Digest),
    Column("detail", Name),
    required("expires", Time),
    Index("hafiza_notes_words", "words_hash", "audience"),
    Index("hafiza_notes_answer", "answer_hash"),
)


# What decisions show of an entry. It outlasts the entry's expiry, but not its user or its session.
quoted_answers = Table(
    "hafiza_quoted_answers",
    metadata,
    primary("id", Digest),
    required("tenant", Name),
    Column("user_id", Name),
    Column("session_id", BigInteger, owned_by(sessions.c.id)),
    Column("security", Name),
    Column("approval", Digest),
    required("question", LargeBinary),
    required("answer", LargeBinary),
    Index("hafiza_quoted_answers_user", "tenant", "user_id"),
    Index("hafiza_quoted_answers_session", "session_id"),
)


decisions = Table(
    "hafiza_decision_log",
    metadata,
    required("id", Digest),
    required("tenant", Name),
    Column("user_id", Name),
    Column("session_name", Name),
    required("created", Time),
    required("outcome", Name),
    required("rule", Name),
    Column("model", Name),
    Column("entry_id", Digest, owned_by(quoted_answers.c.id)),
    required("similarity", Double),
    required("guarded", Integer),
    Column("agreed", Integer),
    required("question_hash", Digest),
    required("reason", LargeBinary),
    Column("question", LargeBinary),
    Column("fresh_answer", LargeBinary),
    Index("hafiza_decision_log_tenant", "tenant", "created"),
    Index("hafiza_decision_log_session", "tenant", "session_name"),
    Index("hafiza_decision_log_entry", "entry_id"),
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
