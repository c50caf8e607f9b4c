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
