"""The types and kinds of column that the tables share."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    TypeCompiler,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import UserDefinedType

from hafiza.core.limits import MAX_NAME_CHARACTERS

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


Name = _bytewise(MAX_NAME_CHARACTERS)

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
