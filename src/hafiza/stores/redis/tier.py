"""The hot tier's link to Redis, which may be away at any time."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hafiza.core.json import digest
from hafiza.errors import StoreError
from hafiza.stores.protocols.sessions import SessionKey
from hafiza.stores.redis.client import Argument, Client, Script

log = logging.getLogger("hafiza")

LIFE_SECONDS = 900
_TIMEOUT_SECONDS = 0.5
_PROBE_EVERY_SECONDS = 1.0
# A server that is full, read-only or paused for a failover still answers PING.
_TRY_A_WRITE = Script("redis.call('SET', KEYS[1], 1); redis.call('DEL', KEYS[1])")


def session_copy(key: SessionKey) -> str:
    return f"hafiza:hot:{digest(key.tenant)}:{digest(key.tenant, key.user)}:{digest(key.tenant, key.id)}"


def answer_copies(tenant: str) -> str:
    return f"hafiza:hot:{digest(tenant)}:answers"


class Tier:
    """Never raises. After one failure no request waits for Redis until a probe's thread has reached it."""

    def __init__(self, url: str) -> None:
        self._client = Client(url, timeout=_TIMEOUT_SECONDS, pauses=(0,))
        self._up = True
        self._probe: threading.Thread | None = None
        self._next_probe = 0.0
        # The tenants whose copies were to be removed while Redis was away, each with its latest request.
        self._owed: dict[str, object] = {}

    def is_up(self) -> bool:
        if (
            not self._up
            and time.monotonic() >= self._next_probe
            and not (self._probe and self._probe.is_alive())
        ):
            self._next_probe = time.monotonic() + _PROBE_EVERY_SECONDS
            self._probe = threading.Thread(target=self._recover, name="hafiza-hot-probe", daemon=True)
            self._probe.start()
        return self._up

    def run(self, script: Script, key: str, *arguments: Argument) -> Any:
        """None while Redis is away."""
        try:
            return self._client.run(script, (key,), *arguments) if self.is_up() else None
        except StoreError as error:
            self._lost(error)
            return None

    def remove(self, tenant: str, keys: Sequence[str]) -> None:
        try:
            if self.is_up():
                self._client.unlink(keys)
                return
        except StoreError as error:
            self._lost(error)
        self._owe(tenant)

    def erase(self, tenant: str, user: str | None) -> None:
        """Worth a timeout, so it is tried even if Redis was away a moment ago."""
        try:
            self._erase(tenant, user)
        except StoreError as error:
            self._lost(error)
            self._owe(tenant)
            log.warning(
                "the erasure did not reach the hot tier; its copies are never served,"
                " and expire within %d minutes",
                LIFE_SECONDS // 60,
            )

    def close(self) -> None:
        if self._owed:
            self._recover()
        self._client.close()

    def _erase(self, tenant: str, user: str | None) -> None:
        owner = "" if user is None else f"{digest(tenant, user)}:"
        sessions = self._client.scan(f"hafiza:hot:{digest(tenant)}:{owner}*")
        self._client.unlink([answer_copies(tenant), *sessions])

    def _owe(self, tenant: str) -> None:
        self._owed[tenant] = object()
        self._up = False  # a probe may have ended just now, and the next one must see this debt

    def _lost(self, error: StoreError) -> None:
        if self._up:
            log.warning("going on without the hot tier: %s", error)
        self._next_probe = time.monotonic() + _PROBE_EVERY_SECONDS
        self._up = False

    def _recover(self) -> None:
        with suppress(StoreError):  # still away, which has been reported
            self._client.ping()
            self._client.run(_TRY_A_WRITE, ("hafiza:hot:probe",))
            for tenant, debt in list(self._owed.items()):
                self._erase(tenant, None)
                if self._owed.get(tenant) is debt:
                    self._owed.pop(tenant, None)
            self._up = not self._owed
            log.info("the hot tier is back")
