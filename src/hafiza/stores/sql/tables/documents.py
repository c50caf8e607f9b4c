"""The tables of documents."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    UniqueConstraint,
)

from hafiza.stores.sql.tables.columns import Digest, Id, Name, Time, metadata, owned_by, primary, required

document_sets = Table(
    "hafiza_document_sets",
    metadata,
    primary("id", Id),
    required("audience", Digest),
    required("tenant", Name),
    required("added", BigInteger),
    required("removed", BigInteger),
    UniqueConstraint("audience", name="hafiza_document_sets_audience"),
)


documents = Table(
    "hafiza_documents",
    metadata,
    primary("id", Id),
    required("set_id", BigInteger, owned_by(document_sets.c.id)),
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
    Index("hafiza_documents_set", "set_id", "ordinal"),
)


def _of_document(name: str, *columns: Column[Any]) -> Table:
    owner = primary("document_id", Id, owned_by(documents.c.id))
    return Table(name, metadata, owner, *columns, required("body", LargeBinary))


document_texts = _of_document("hafiza_document_texts")

document_indexes = _of_document("hafiza_document_indexes", primary("embedder", Digest))

passages = _of_document(
    "hafiza_passages",
    primary("place", BigInteger),
    required("continues", Integer),
    Column("heading", LargeBinary),
)
