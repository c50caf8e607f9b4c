"""Format 2's changes to the tables of documents."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, LargeBinary, MetaData, Table

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations import operations
from hafiza.stores.sql.migrations.format_1 import Digest, Id

_metadata = MetaData()
_documents = Table(
    "hafiza_documents",
    _metadata,
    Column("id", Id, primary_key=True),
    Column("set_id", BigInteger),
    Column("ordinal", BigInteger),
)
_BY_SET = Index("hafiza_documents_set", _documents.c.set_id, _documents.c.ordinal)
_indexes = Table(
    "hafiza_document_indexes",
    _metadata,
    Column("document_id", Id, ForeignKey(_documents.c.id, ondelete="CASCADE"), primary_key=True),
    Column("embedder", Digest, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)


def upgrade(tx: Transaction) -> None:
    operations.rename_table(tx, "hafiza_shelves", "hafiza_document_sets")
    operations.drop_index(tx, "hafiza_documents_shelf")
    operations.rename_column(tx, "hafiza_documents", "shelf_id", "set_id")
    operations.create_index(tx, _BY_SET)
    # The old indexes have a layout that is no longer read. They are derived again from the passages.
    operations.drop_table(tx, "hafiza_document_index")
    operations.create_table(tx, _indexes)
