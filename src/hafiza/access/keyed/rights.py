"""What follows from a key's role, user and security scope."""

from hafiza.core.limits import checked_names
from hafiza.errors import AccessDenied
from hafiza.stores.protocols.keys import ROLES, ApiKey, Role
from hafiza.stores.protocols.sessions import SessionRights


class Rights:
    def __init__(self, key: ApiKey) -> None:
        self.key = key

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.key.role) >= ROLES.index(role)

    def require(self, role: Role, action: str) -> None:
        """Raises `AccessDenied` unless the key has that role or a higher one."""
        if not self.has_role(role):
            raise AccessDenied(
                f"{action} needs a key with the role {role}, and this key's is {self.key.role}"
            )

    def user_for(self, named: str | None) -> str | None:
        """A key that is bound to a user acts for that user, whatever the request says."""
        if self.key.user:
            return self.key.user
        checked_names(user=named)
        return named

    def security_for(self, named: str | None) -> str | None:
        """The key's security scope. Only an admin may name another."""
        if named not in (None, self.key.security):
            self.require("admin", "naming another security scope")
        return named or self.key.security

    def domain_for(self, named: str | None) -> str:
        if named is not None:
            self.require("manage", "choosing a domain, which has a policy and documents of its own,")
        return named or "default"

    @property
    def vouches(self) -> bool:
        """Whether the user is known to be who they say. Anyone with a plain chat key can type a name."""
        return self.key.user is not None or self.has_role("app")

    @property
    def session_rights(self) -> SessionRights | None:
        """For the store, which checks them in the same step as each read or write."""
        return None if self.has_role("admin") else SessionRights(self.key.security, self.vouches)
