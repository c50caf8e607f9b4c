"""One Redis server or a cluster, behind the few calls that the store and the hot tier make."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from hafiza.errors import SettingsError, StoreError, needs_extra

with needs_extra("redis"):
    from redis import ConnectionPool, Redis, RedisCluster, exceptions
    from redis.backoff import NoBackoff
    from redis.connection import parse_url
    from redis.retry import Retry

    from hafiza.stores.redis.lines import Lines

T = TypeVar("T")
Argument = bytes | str | int | float
Call = tuple[Sequence[str], Sequence[Argument]]
"""A script's keys and arguments."""

_PAGE = 1000
# What a restart, a failover or a move of slots looks like from outside.
_PASSING = (
    exceptions.ConnectionError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)


class Script:
    """Lua that may run twice, since a call whose reply was lost is sent again."""

    def __init__(self, *parts: str) -> None:
        self.body = "".join(parts)
        self.sha = hashlib.sha1(self.body.encode(), usedforsecurity=False).hexdigest()


class Client:
    """Connects on first use. A call is tried again after each of `pauses`, and then raises `StoreError`."""

    def __init__(self, url: str, *, timeout: float, pauses: Sequence[float]) -> None:
        self._url, self._pauses = url, pauses
        self._defaults: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "socket_keepalive": True,
            # One for each thread at most. Past its limit, the pool would fail a call, not queue it.
            "max_connections": 2**16,
            "retry": Retry(NoBackoff(), 0),
        }
        options = _options(url)
        self._password = options.get("password")
        self._address = f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
        self._server = self._unconnected(self._defaults | options)
        self._lines = Lines(self._server.connection_pool)
        self._connected: Redis | RedisCluster | None = None

    def call(self, work: Callable[[Any], T]) -> T:
        """Run `work` on redis-py's client."""
        pauses = iter(self._pauses)
        while True:
            try:
                return work(self._connected or self._connect())
            except (exceptions.RedisError, exceptions.RedisClusterException) as error:
                self._lines.close()  # after a restart or a failover, the idle ones are no better
                passing = isinstance(error, _PASSING) and not isinstance(
                    error, exceptions.AuthenticationError
                )
                if not passing or (pause := next(pauses, None)) is None:
                    problem = self._said(error)
                    break
                if isinstance(error, exceptions.ReadOnlyError):  # the name may lead to a new primary by now
                    self._server.connection_pool.disconnect(inuse_connections=False)
            time.sleep(pause)
        # Outside the handler, since even `from None` keeps the driver's error, which may hold the password.
        raise StoreError(f"Redis at {self._address} failed: {problem}")

    def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> Any:
        def work(redis: Any) -> Any:
            redis = self._lines if redis is self._server else redis
            try:
                return redis.execute_command("EVALSHA", script.sha, len(keys), *keys, *arguments)
            except exceptions.NoScriptError:
                return redis.execute_command("EVAL", script.body, len(keys), *keys, *arguments)

        return self.call(work)

    def run_each(self, script: Script, calls: Sequence[Call]) -> list[Any]:
        """`run` for many calls, without waiting for each reply in turn."""

        def work(redis: Any, page: Sequence[Call]) -> Any:
            with redis.pipeline(transaction=False) as pipeline:
                for keys, arguments in page:
                    pipeline.execute_command("EVAL", script.body, len(keys), *keys, *arguments)
                return pipeline.execute()

        pages = (calls[start : start + _PAGE] for start in range(0, len(calls), _PAGE))
        return [reply for page in pages for reply in self.call(lambda redis: work(redis, page))]  # noqa: B023

    def scan(self, pattern: str) -> list[str]:
        """The matching keys of every primary."""

        def keys(redis: Any) -> Iterator[str]:
            return (key.decode() for key in redis.scan_iter(match=pattern, count=_PAGE))

        return self.call(lambda redis: sorted(set(keys(redis))))

    def unlink(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _PAGE):
            self.call(lambda redis: redis.unlink(*keys[start : start + _PAGE]))  # noqa: B023

    def may_evict(self) -> bool:
        """False only if every primary says that it evicts no key, and has evicted none."""

        def reports(redis: Any) -> list[Any]:
            if redis is self._server:
                return [redis.info()]
            return [redis.info(target_nodes=node) for node in redis.get_primaries()]

        try:
            return any(
                info.get("evicted_keys", 1)
                or (info.get("maxmemory", 1) and info.get("maxmemory_policy") != "noeviction")
                for info in self.call(reports)
            )
        except StoreError:  # an ACL may forbid INFO
            return True

    def ping(self) -> None:
        """Raises unless every primary answers."""
        self.call(
            lambda redis: redis.ping() if redis is self._server else redis.ping(target_nodes="primaries")
        )

    def close(self) -> None:
        self._lines.close()
        self._server.close()
        if isinstance(self._connected, RedisCluster):
            self._connected.close()
        self._connected = None

    def _unconnected(self, options: dict[str, Any]) -> Redis:
        try:
            server = Redis.from_pool(ConnectionPool(**options))
            server.connection_pool.make_connection()  # the only check of the options' names
            return server
        except (TypeError, ValueError, exceptions.RedisError) as error:
            problem = self._said(error)
        raise SettingsError(f"the Redis URL has a bad option: {problem}")

    def _connect(self) -> Redis | RedisCluster:
        # Unlike INFO, HELLO is open to every ACL user.
        greeting = self._server.execute_command("HELLO")  # type: ignore[no-untyped-call]
        fields = greeting if isinstance(greeting, dict) else dict(zip(*[iter(greeting)] * 2, strict=True))
        if fields.get(b"mode") == b"cluster":
            self._server.close()
            self._connected = RedisCluster.from_url(self._url, require_full_coverage=False, **self._defaults)
        else:
            self._connected = self._server
        return self._connected

    def _said(self, error: Exception) -> str:
        # A server that does not know a command, AUTH for one, repeats the start of its arguments.
        said = str(error).partition(", with args beginning with")[0]
        return said.replace(self._password, "***") if self._password else said


def _options(url: str) -> dict[str, Any]:
    """The errors never quote the URL: where it is malformed, any part of it may be the password."""
    try:
        parts = urlsplit(url)
        options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
        database = parts.path.strip("/") or "0"
        sound = parts.scheme in ("redis", "rediss") and database.isdecimal()
        sound = sound and "@" not in parts.query and not parts.fragment
    except ValueError:
        sound = False
    if not sound:
        raise SettingsError(
            "a Redis URL is redis[s]://[user:password@]host[:port][/database number][?option=value],"
            " with any / ? # @ in the password percent-encoded"
        )
    if "decode_responses" in options:
        raise SettingsError("the Redis URL cannot set decode_responses: Hafiza keeps bytes")
    return options
