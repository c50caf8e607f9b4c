"""Writing the responses of hits a moment late and together, so that a hit waits for no disk and no lock."""

import threading
import time
from collections.abc import Sequence

from hafiza.core.background import Background
from hafiza.core.forks import PerProcess
from hafiza.stores.protocols.responses import ResponseRow, ResponseStore

_DELAY_SECONDS = 0.02
_PATIENCE_SECONDS = 0.2
_MOST_WAITING = 1000


class ResponseWriter:
    """A store whose reads see what `add_soon` was given."""

    def __init__(self, store: ResponseStore) -> None:
        self.begin, self.add, self.remove, self._find = store.begin, store.add, store.remove, store.find
        self._waiting: PerProcess[list[tuple[str, ResponseRow]]] = PerProcess(list)
        self._writing = PerProcess(threading.Lock)
        self._background = Background()

    def add_soon(self, tenant: str, rows: Sequence[ResponseRow]) -> None:
        waiting = self._waiting.get()
        waiting += [(tenant, row) for row in rows]
        if len(waiting) > _MOST_WAITING:
            self._write()
        self._background.submit("responses", self._write, delay=_DELAY_SECONDS)

    def find(self, tenant: str, keys: Sequence[str]) -> dict[str, bytes]:
        if len(found := self._find(tenant, keys)) < len(set(keys)):
            self._write()
            found = self._find(tenant, keys)
        if len(found) < len(set(keys)):
            time.sleep(_PATIENCE_SECONDS)  # another worker may be about to write it
            found = self._find(tenant, keys)
        return found

    def close(self) -> None:
        self._background.close()

    def _write(self) -> None:
        waiting, by_tenant = self._waiting.get(), dict[str, list[ResponseRow]]()
        with self._writing.get():
            taken = waiting[:]
            del waiting[: len(taken)]
            for tenant, row in taken:
                by_tenant.setdefault(tenant, []).append(row)
            for tenant, rows in by_tenant.items():
                self.add(tenant, rows)
