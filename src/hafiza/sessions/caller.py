"""Who is asking."""

from dataclasses import dataclass
from typing import get_args

from hafiza.core.limits import checked_name, checked_names, checked_seconds
from hafiza.errors import InvalidInput
from hafiza.settings import Reach, Reuse
from hafiza.stores.protocols.sessions import SessionKey, SessionRights, SessionScope

_CHOICES = {"cache": get_args(Reuse), "recall": get_args(Reach)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Who is asking, and the policy that the application gives their turns. Raises `InvalidInput`."""

    tenant: str = "default"
    user: str | None = None
    ttl: float | None = None
    security: str | None = None
    application: str = "default"
    domain: str = "default"
    source_version: str = "1"
    cache: Reuse = "semantic"
    recall: Reach = "session"
    identifiers: tuple[str, ...] = ()
    """Whatever else tells askers apart, such as a front end's user headers."""
    bound: bool = False
    """Whether the user comes from a gateway key that is bound to them."""
    claimed: bool = False
    """Whether the user is only a name in a request, for which no key vouches."""
    rights: SessionRights | None = None
    """The sessions that the caller's key may open. None opens all."""

    def __post_init__(self) -> None:
        checked_names(user=self.user, security=self.security)
        for name in ("tenant", "application", "domain", "source_version"):
            checked_name(name, getattr(self, name))
        if self.ttl is not None:
            checked_seconds("ttl", self.ttl)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InvalidInput(f"{name} must be one of {', '.join(choices)}, not {value!r:.40}")

    @property
    def scope(self) -> SessionScope:
        return SessionScope(self.security, self.bound, self.claimed)

    def key(self, session: str) -> SessionKey:
        return SessionKey(self.tenant, checked_name("session id", session), self.user, self.rights)
