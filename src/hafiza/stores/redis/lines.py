"""Connections to one server for running scripts, without the bookkeeping of redis-py's pool and client."""

from contextlib import suppress
from typing import Any

import hiredis
from redis import ConnectionPool

from hafiza.core.forks import PerProcess


class Lines:
    """A connection is reused only after its reply has been read, so no caller can be given another's."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._idle = PerProcess(list[Any])

    def execute_command(self, *command: bytes | str | int | float) -> Any:
        idle = self._idle.get()
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._pool.connection_class(**self._pool.connection_kwargs)
        try:
            connection.send_packed_command([hiredis.pack_command(command)])  # type: ignore[arg-type]
            reply = connection.read_response()
        except BaseException:
            connection.disconnect()
            raise
        idle.append(connection)
        return reply

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.get().pop().disconnect()
