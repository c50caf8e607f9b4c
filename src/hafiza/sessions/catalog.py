"""`memory.sessions`: finding sessions without opening them."""

from __future__ import annotations

from itertools import islice

from hafiza.core.limits import checked_count, checked_name, checked_names, checked_text
from hafiza.core.messages import Message
from hafiza.errors import NotFound
from hafiza.stores.finding import sessions_with, users_named
from hafiza.stores.protocols.sessions import SessionInfo, SessionRights, SessionStore, UserInfo


class Sessions:
    def __init__(self, store: SessionStore) -> None:
        self._store = store

    def get(self, id: str, *, tenant: str = "default") -> SessionInfo:
        """A session's owner, size and times. Raises `NotFound`."""
        found = self._store.find(checked_name("tenant", tenant), checked_name("session id", id))
        if found is None:
            raise NotFound(f"tenant {tenant!r} has no session {id!r}")
        return found

    def users(
        self,
        *,
        tenant: str = "default",
        matching: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[UserInfo]:
        """Those who have a session, the last active first. `matching` is a part of the name."""
        part = checked_text("matching", matching) if matching else ""
        found = users_named(self._store, checked_name("tenant", tenant), part)
        return list(islice(found, *_page(limit, offset)))

    def search(
        self,
        text: str,
        *,
        tenant: str = "default",
        user: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[tuple[SessionInfo, int, Message]]:
        """The sessions that hold a text, the last written first, each with its first such message."""
        checked_names(user=user)
        found = sessions_with(self._store, checked_name("tenant", tenant), user, checked_text("text", text))
        return list(islice(found, *_page(limit, offset)))

    def list(
        self,
        *,
        tenant: str = "default",
        user: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        rights: SessionRights | None = None,
    ) -> list[SessionInfo]:
        """A tenant's sessions, or one user's, the last written first."""
        checked_names(user=user)
        most = None if limit is None else checked_count("limit", limit)
        return self._store.recent(
            checked_name("tenant", tenant), user, most, checked_count("offset", offset), rights
        )


def _page(limit: int | None, offset: int) -> tuple[int, int | None]:
    return checked_count("offset", offset), None if limit is None else offset + checked_count("limit", limit)
