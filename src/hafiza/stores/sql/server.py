"""What PostgreSQL and Oracle share: a pool, retries, and errors that hold no password."""

from __future__ import annotations

import random
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from sqlalchemy import ClauseElement, Connection, Engine, Select, create_engine, exc

from hafiza.core.forks import PerProcess
from hafiza.errors import SettingsError, StoreError
from hafiza.stores.protocols.cache import IndexKind
from hafiza.stores.sql.database import ATTEMPTS, Neighbours, T, Transaction, VectorServer
from hafiza.stores.sql.tenant_queues import MustQueue, Place, TenantQueues
from hafiza.stores.urls import redacted

if TYPE_CHECKING:
    from hafiza.stores.sql.server_neighbours import RankedNeighbours

_POOL_SIZE = 10
_REPLICA_TIMEOUT = 2
# Multiples of the timeout: for a write that may touch all of a tenant's rows, and for no limit.
_SLOW, UNLIMITED = 20, 0
_OWN_OPTION = re.compile(r"(pool_size|timeout)=(.*)")


class Fault(Enum):
    RACE = auto()  # the server rolled the transaction back because of another one
    LOST = auto()  # the connection is gone
    OTHER = auto()


class Link:
    """One borrowed connection. Statements go through SQLAlchemy, which knows the driver's types."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.dialect = connection.dialect.name
        self.committing = False
        self.place: Place | None = None

    def rows(self, statement: Any, /, **binds: Any) -> Sequence[Any]:
        return [tuple(row) for row in self.connection.execute(statement, binds)]

    def change(self, statement: Any, /, **binds: Any) -> int:
        return int(self.connection.execute(statement, binds).rowcount)

    def many(self, statement: Any, binds: Sequence[Mapping[str, Any]]) -> None:
        if binds:
            self.connection.execute(statement, list(binds))

    def queue_for(self, tenant: str) -> None:
        if self.place:
            self.place.take(tenant)

    def transact(self, work: Callable[[Transaction], T]) -> T:
        result = work(self)
        self.committing = True
        self.connection.commit()
        return result


class Server(VectorServer):
    """A `Database` across a network. The URL's options `pool_size` and `timeout` are Hafiza's own."""

    driver: ClassVar[str]
    driver_error: ClassVar[type[Exception]]

    def __init__(self, url: str, replica: str | None = None, *, timeout: float = 30) -> None:
        self.shown = redacted(url)
        address, options = _split(url)
        self._timeout = options.get("timeout", timeout)
        self._options = self._connect_options(address)
        self._closed = False
        # A migration or an index build takes two.
        self._pool_size = max(2, int(options.get("pool_size", _POOL_SIZE)))
        self._engine = PerProcess(self._new_engine)
        self._queues = TenantQueues(max(1, self._pool_size // 3))
        self._replica = type(self)(replica, timeout=_REPLICA_TIMEOUT) if replica else None

    def rows(self, statement: ClauseElement, /, **binds: Any) -> Sequence[Any]:
        return self._using(lambda link: link.rows(statement, **binds))

    def write(self, work: Callable[[Transaction], T], *, slow: bool = False) -> T:
        place, patience = Place(self._queues), _SLOW if slow else 1

        def transact(link: Link) -> T:
            link.place = place
            return link.transact(work)

        try:
            while True:
                with suppress(MustQueue):
                    return self._using(transact, patience=patience)
                if not place.wait(seconds := self._timeout * patience):
                    raise StoreError(f"{self.shown}: the tenant stayed busy for the timeout of {seconds:g} s")
        finally:
            place.leave()

    def neighbours(self) -> Neighbours:
        from hafiza.stores.sql.replica import ReplicaNeighbours

        return ReplicaNeighbours(self.ranking, self._replica.ranking) if self._replica else self.ranking

    @cached_property
    def ranking(self) -> RankedNeighbours:
        from hafiza.stores.sql.server_neighbours import RankedNeighbours

        return RankedNeighbours(self)

    def index_vectors(self, kind: IndexKind, widths: Callable[[], Collection[int]]) -> None:
        self._index_vectors(kind, () if kind == "none" else widths())
        self.ranking.forget_indexes()

    def scrub(self, tenant: str) -> None:
        """The server's files and backups are its operator's."""

    def close(self) -> None:
        self._closed = True
        if engine := self._engine.peek():
            engine.dispose()
        if self._replica:
            self._replica.close()

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def migrating(self, work: Callable[[Transaction], None]) -> None: ...

    def ranked(self, query: Select[Any], approximate: bool, /, **binds: Any) -> Sequence[Any]:
        return self.rows(query, **binds)

    @abstractmethod
    def _index_vectors(self, kind: IndexKind, widths: Collection[int]) -> None: ...

    @abstractmethod
    def _connect_options(self, url: str) -> dict[str, Any]:
        """The driver's arguments. Its own complaint about a URL must not be chained: it can quote it."""

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _link(self, connection: Connection, timeout: float) -> Link: ...

    @abstractmethod
    def _explain(self, error: BaseException, connection: Connection | None) -> tuple[Fault, str]:
        """What a driver's error means, and its words."""

    def _using(self, use: Callable[[Link], T], *, patience: int = 1) -> T:
        """Runs `use` again after a lost race, or on finding a pooled connection dead before the commit."""
        races = 0
        while True:
            if self._closed:
                raise StoreError("this Memory is closed")
            connection, link, pooled, start = None, None, False, time.monotonic()
            try:
                connection = self._engine.get().connect()
                pooled, connection.info["used"] = "used" in connection.info, True
                link = self._link(connection, self._timeout * patience)
                return use(link)
            except exc.TimeoutError:
                fault = Fault.OTHER
                words = f"every connection stayed busy for the timeout of {self._timeout:g} s"
            except (exc.DBAPIError, self.driver_error) as error:
                cause = error.orig if isinstance(error, exc.DBAPIError) and error.orig else error
                fault, words = self._explain(cause, connection)
                if link and link.committing and link.connection.invalidated:
                    fault, words = Fault.OTHER, f"the write may or may not have been committed: {words}"
            finally:
                if connection is not None:
                    self._give_back(connection)
            if fault is Fault.RACE and (races := races + 1) < ATTEMPTS:
                time.sleep(random.random() * 0.01 * (races - 1))
            # Oracle's driver reports silence as a lost connection, and each of the others would be as silent.
            elif not (fault is Fault.LOST and pooled and time.monotonic() - start < self._timeout):
                # Raised out here, since the driver's error holds rows and the password: it is not chained.
                raise StoreError(f"{self.shown}: {words}")

    def _give_back(self, connection: Connection) -> None:
        try:
            connection.close()
        except exc.DBAPIError:  # the rollback found it dead, which must not hide the outcome
            connection.close()

    def _new_engine(self) -> Engine:
        return create_engine(
            f"{self.driver}://",
            creator=self._connect,
            pool_size=self._pool_size,
            max_overflow=0,
            pool_timeout=self._timeout,
            pool_use_lifo=True,
            hide_parameters=True,
        )


def _split(url: str) -> tuple[str, dict[str, float]]:
    """The URL for the driver, and Hafiza's own options."""
    credentials, _, place = url.partition("://")[2].rpartition("@")
    # A driver would take the rest of such a password for the host, and quote it in its error.
    if any(mark in credentials for mark in "@/?"):
        raise SettingsError("a database URL must write @, / and ? in a name or password as %40, %2F and %3F")
    place, _, query = place.partition("?")
    if re.search(r":(?!\d*(,|$))", re.sub(r"\[.*?\]", "", place.partition("/")[0])):
        raise SettingsError("the port in a database URL must be a number: write user:password@host:port")
    own, others = {}, []
    for option in filter(None, query.split("&")):
        if (match := _OWN_OPTION.fullmatch(option)) is None:
            others.append(option)
        elif re.fullmatch(r"\d{1,6}(\.\d+)?", match[2]) and float(match[2]):
            own[match[1]] = float(match[2])
        else:
            raise SettingsError(f"{match[1]} in {redacted(url)} must be a positive number")
    return url.partition("?")[0] + (f"?{'&'.join(others)}" if others else ""), own
