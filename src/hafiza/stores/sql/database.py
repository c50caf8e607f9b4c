"""What the shared statements need from a SQL database."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import ClauseElement, ColumnElement, Dialect, Select, literal
from sqlalchemy.sql.compiler import SQLCompiler

from hafiza.stores.protocols.cache import IndexKind, StoredAnswer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

T = TypeVar("T")

# A transaction that lost a race for a key, or was chosen as a deadlock's victim, runs again.
ATTEMPTS = 5


class Transaction(Protocol):
    dialect: str
    """Its name in SQLAlchemy, for migrations."""

    def rows(self, statement: ClauseElement, /, **binds: Any) -> Sequence[Any]: ...

    def change(self, statement: ClauseElement, /, **binds: Any) -> int:
        """Returns the number of rows changed."""

    def many(self, statement: ClauseElement, binds: Sequence[Mapping[str, Any]]) -> None: ...

    def queue_for(self, tenant: str) -> None:
        """Call before locking a tenant. If others wait for it already, the work starts again in its turn."""


class Neighbours(Protocol):
    """How a database keeps and ranks the vectors of cached questions."""

    def bind(self, vector: NDArray[np.float32]) -> object: ...

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]: ...

    def near_copy(self, partition: str, vector: NDArray[np.float32], floor: float) -> list[StoredAnswer]:
        """A server has no search that is much cheaper than `nearest`."""
        return []


class VectorServer(Protocol):
    """A database that ranks vectors itself."""

    def rows(self, statement: ClauseElement, /, **binds: Any) -> Sequence[Any]: ...

    def vector(self, vector: NDArray[np.float32]) -> object:
        """The value to bind."""

    def nearest_first(self, query: Select[Any], k: int, indexed_width: int | None) -> Select[Any]:
        """The `k` rows nearest to the bind `wanted`, their cosine distance added. Exact without a width."""

    def ranked(self, query: Select[Any], approximate: bool, /, **binds: Any) -> Sequence[Any]:
        """Run a query from `nearest_first`."""

    def index_kind(self, width: int) -> IndexKind: ...


class Database(Protocol):
    """Driver errors leave it as `StoreError`."""

    def rows(self, statement: ClauseElement, /, **binds: Any) -> Sequence[Any]:
        """Run one query outside any transaction."""

    def write(self, work: Callable[[Transaction], T], *, slow: bool = False) -> T:
        """Run `work` in a transaction and commit it durably. `work` may run up to `ATTEMPTS` times.

        To stay clear of deadlocks, work that locks a tenant does so before any other row. `slow` is for
        work that may touch all of a tenant's rows: a server gives it longer.
        """

    def has_table(self, name: str) -> bool: ...

    def migrating(self, work: Callable[[Transaction], None]) -> None:
        """`write`, while no other process migrates."""

    def neighbours(self) -> Neighbours: ...

    def index_vectors(self, kind: IndexKind, widths: Callable[[], Collection[int]]) -> None:
        """Leave the cache with that kind of vector index, for vectors of these dimensions, and no other."""

    def scrub(self, tenant: str) -> None:
        """After an erasure, leave no deleted text in files that Hafiza itself keeps."""

    def close(self) -> None: ...


class Compiled:
    """SQL text for a driver. A statement is compiled once, since Core's execution doubles a turn."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._known: WeakKeyDictionary[ClauseElement, tuple[str, dict[str, Any]]] = WeakKeyDictionary()

    def __call__(self, statement: ClauseElement, binds: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
        known = self._known.get(statement)
        if known is None:
            compiled = statement.compile(dialect=self._dialect)
            names = compiled.bind_names if isinstance(compiled, SQLCompiler) else {}
            constants = {name: bind.effective_value for bind, name in names.items() if not bind.required}
            known = self._known[statement] = (str(compiled), constants)
        return known[0], {**known[1], **binds} if known[1] else binds


def one_of(column: ColumnElement[Any], values: Iterable[object]) -> ColumnElement[bool]:
    """`IN` with a bind for each value, since `Compiled` does not expand lists. Give it 1 to 1,000."""
    return column.in_([literal(value, column.type) for value in values])
