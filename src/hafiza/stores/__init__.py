"""Where everything is kept."""

import re
from typing import TYPE_CHECKING

from hafiza.errors import SettingsError, needs_extra
from hafiza.stores.protocols.store import Store

if TYPE_CHECKING:
    from hafiza.stores.sql.store import SqlStore


def open_store(url: str, *, hot: str | None = None, replica: str | None = None) -> Store:
    """Connect to the store that the URL names, and bring its schema up to date."""
    if url.lower().startswith(("redis://", "rediss://")):
        if hot or replica:
            raise SettingsError("hot and replica go with a SQL database, and db is a Redis URL")
        from hafiza.stores.redis.store import RedisStore

        return RedisStore(url)
    if not hot:
        return _open_sql(url, replica)
    from hafiza.stores.redis.hot import HotStore
    from hafiza.stores.redis.tier import Tier

    tier = Tier(hot)
    return HotStore(_open_sql(url, replica), tier)


def sqlite_file(url: str) -> str | None:
    """The path that a `db` setting names, or None for a server or a database in memory."""
    path = url.removeprefix("sqlite:///")
    return None if "://" in path or path == ":memory:" else path


def _open_sql(url: str, replica: str | None) -> "SqlStore":
    from hafiza.stores.sql.store import SqlStore

    kind = _kind(url)
    if replica and (kind == "sqlite" or _kind(replica) != kind):
        raise SettingsError("db and replica must both be PostgreSQL URLs, or both Oracle URLs")
    if kind == "postgresql":
        with needs_extra("postgres"):
            from hafiza.stores.sql.postgres import Postgres

        return SqlStore(Postgres(url, replica))
    if kind == "oracle":
        with needs_extra("oracle"):
            from hafiza.stores.sql.oracle import Oracle

        return SqlStore(Oracle(url, replica))
    from hafiza.stores.sql.sqlite import Sqlite

    return SqlStore(Sqlite(url))


def _kind(url: str) -> str:
    # SQLAlchemy's URLs name a driver after a plus sign.
    if match := re.match(r"(\w+)(\+\w+)?://", url):
        kind = {"postgres": "postgresql"}.get(match[1].lower(), match[1].lower())
        if kind not in ("sqlite", "postgresql", "oracle"):
            raise SettingsError(f"unknown kind of database {kind!r}: use sqlite, postgresql, oracle or redis")
        return kind
    # As a path it would make a file that is named after the password.
    if re.search(r"(?i)://|^\s*(postgres(ql)?|oracle|rediss?)(:|//)|\b(password|dbname)\s*=", url):
        raise SettingsError(
            "a database server is named by a URL, such as postgresql://user:password@host/name"
        )
    return "sqlite"
