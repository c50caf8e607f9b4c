"""Finding sessions and their users."""

from hafiza.access.keyed.rights import Rights
from hafiza.core.messages import Message
from hafiza.sessions.catalog import Sessions
from hafiza.stores.protocols.sessions import SessionInfo, UserInfo


class KeyedSessions:
    def __init__(self, sessions: Sessions, rights: Rights) -> None:
        rights.require("manage", "listing sessions")
        self._sessions, self._rights = sessions, rights
        self._tenant = rights.key.tenant

    def get(self, id: str) -> SessionInfo:
        """Whoever owns it. Raises `NotFound`."""
        self._rights.require("admin", "finding a session without its user")
        return self._sessions.get(id, tenant=self._tenant)

    def users(self, matching: str | None, *, limit: int, offset: int = 0) -> list[UserInfo]:
        self._rights.require("admin", "listing users")
        return self._sessions.users(tenant=self._tenant, matching=matching, limit=limit, offset=offset)

    def search(self, text: str, *, limit: int, offset: int = 0) -> list[tuple[SessionInfo, int, Message]]:
        self._rights.require("admin", "searching sessions")
        return self._sessions.search(text, tenant=self._tenant, limit=limit, offset=offset)

    def list(self, user: str | None = None, *, limit: int, offset: int = 0) -> list[SessionInfo]:
        """Those that the key opens, the last written first."""
        user, rights = self._rights.user_for(user), self._rights.session_rights
        return self._sessions.list(tenant=self._tenant, user=user, limit=limit, offset=offset, rights=rights)
