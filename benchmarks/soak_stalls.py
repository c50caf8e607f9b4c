"""The soak's stalls. While one thing is stuck, a tenant that has no part in it must still be answered."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx
import psycopg

from hafiza.core.json import digest
from tests.fakes import user
from tests.servers.postgres import wait_until

PATIENCE_SECONDS = 10
_CROWD = 150  # more than the workers' threads and connections
_QUESTION = {"model": "mock", "messages": [user("What are your opening hours?")]}


class Stalls:
    """`faults` has the same shape as the rig's."""

    def __init__(self, rig, ledger):
        self._rig, self._ledger = rig, ledger
        self._bystander, self._stuck = (
            rig.key(tenant=name, role="manage") for name in ("bystander", "stuck")
        )
        self._http = httpx.Client(
            base_url=rig.url,
            trust_env=False,
            verify=False,
            limits=httpx.Limits(max_keepalive_connections=0, max_connections=None),
        )
        stalls = {"silent embedders": self._silent_embedder} if rig.caches else {}
        if rig.db.startswith("postgresql:"):
            stalls["long invalidations"] = self._long_invalidation
        elif rig.caches:
            stalls["erasures beside a backup"] = self._erasure_beside_a_backup
        self.faults = {name: self._watched(name, stall) for name, stall in stalls.items()}

    def _watched(self, name, stall):
        def fault(dice):
            wait_until(self._bystander_is_answered)
            with ThreadPoolExecutor(_CROWD) as crowd, stall(crowd, dice):
                time.sleep(dice.uniform(1, 2))
                if not self._bystander_is_answered():
                    self._ledger.fault("Held up by another's stall", name)

        return fault

    def _bystander_is_answered(self):
        """An append, and where there is a cache an exact hit. A worker may have to reconnect first."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            appended = self._post(self._bystander, "/v1/sessions/s/messages", {"messages": [user("Hello.")]})
            answered = appended and self._post(self._bystander, "/v1/chat/completions", _QUESTION)
            if answered and "x-hafiza-id" in answered.headers:
                return time.monotonic() < deadline
        return False

    @contextmanager
    def _silent_embedder(self, crowd, dice):
        # With no stored answer to compare, a lookup may embed nothing.
        wait_until(lambda: self._post(self._stuck, "/v1/chat/completions", _QUESTION))
        with self._rig.upstream.embeddings_held():
            for _ in range(_CROWD):
                body = {"model": "mock", "messages": [user(f"What is plan {dice.randrange(10**9)}?")]}
                crowd.submit(self._post, self._stuck, "/v1/chat/completions", body)
            yield

    @contextmanager
    def _long_invalidation(self, crowd, dice):
        invalidate = self._post, self._stuck, "/v1/cache/invalidate", {"everything": True}
        wait_until(lambda: crowd.submit(*invalidate).result())
        with psycopg.connect(self._rig.db) as holder:
            holder.execute("SELECT 1 FROM hafiza_clocks WHERE tenant_hash = %s FOR UPDATE", [digest("stuck")])
            for _ in range(_CROWD // 4):  # more than the connections
                crowd.submit(*invalidate)
            yield

    @contextmanager
    def _erasure_beside_a_backup(self, crowd, dice):
        with closing(sqlite3.connect(self._rig.db)) as backup:
            backup.executescript("BEGIN; SELECT count(*) FROM hafiza_messages")
            crowd.submit(self._post, self._stuck, "/v1/erase", {"user": "nobody"})
            yield

    def _post(self, key, path, body):
        """The response if it is a success, or None."""
        with suppress(httpx.TransportError):
            headers = {"Authorization": f"Bearer {key}"}
            response = self._http.post(path, json=body, headers=headers, timeout=PATIENCE_SECONDS)
            return response if response.is_success else None
