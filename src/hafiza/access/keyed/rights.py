"""What follows from a key's role, user and security scope."""

from hafiza.core.limits import checked_names
from hafiza.errors import AccessDenied, InvalidInput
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

    def reads(self, security: str | None) -> bool:
        """Whether the key sees the documents and approved answers of a security scope."""
        return security in (None, self.key.security) or self.has_role("admin")

    def require_change(self, security: str | None) -> None:
        """Raises `AccessDenied` unless the key may change what everyone in a security scope is told."""
        self.require("manage", "changing documents or approved answers")
        if self.key.user or (security != self.key.security and not self.has_role("admin")):
            raise AccessDenied("this change would reach beyond the key's user or security scope")

    def user_for(self, named: str | None) -> str | None:
        """A key that is bound to a user acts for that user, whatever the request says."""
        if self.key.user:
            return self.key.user
        checked_names(user=named)
        return named

    def vouched_user(self, named: str | None) -> str:
        """Raises `AccessDenied` if the name would be a mere claim, and `InvalidInput` if there is none."""
        if not self.vouches:
            raise AccessDenied("a user's memory needs a key that was made with --user, or with --role app")
        if (user := self.user_for(named)) is None:
            raise InvalidInput("this key is bound to no user, so the request must name one")
        return user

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
