"""`memory.sessions`: finding sessions without opening them."""

from __future__ import annotations

from hafiza.core.limits import checked_count, checked_name, checked_names
from hafiza.errors import NotFound
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore


class Sessions:
    def __init__(self, store: SessionStore) -> None:
        self._store = store

    def get(self, id: str, *, tenant: str = "default") -> SessionInfo:
        """A session's owner, size and times. Raises `NotFound`."""
        found = self._store.find(checked_name("tenant", tenant), checked_name("session id", id))
        if found is None:
            raise NotFound(f"tenant {tenant!r} has no session {id!r}")
        return found

    def list(
        self, *, tenant: str = "default", user: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[SessionInfo]:
        """A tenant's sessions, or one user's, the last written first."""
        checked_names(user=user)
        most = None if limit is None else checked_count("limit", limit)
        return self._store.recent(checked_name("tenant", tenant), user, most, checked_count("offset", offset))
