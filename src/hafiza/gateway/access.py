"""Who is asking, what their key allows, and how often they may ask."""

import math
import time

from hafiza.core.bounded import BoundedDict
from hafiza.core.limits import checked_names
from hafiza.errors import AccessDenied
from hafiza.gateway.http import Exchange, Refusal
from hafiza.settings import Reach
from hafiza.stores.protocols.keys import ROLES, ApiKey, Role
from hafiza.stores.protocols.sessions import SessionInfo


def secret_of(exchange: Exchange) -> str:
    scheme, _, secret = (exchange.header(b"authorization") or "").partition(" ")
    if scheme.lower() != "bearer":
        raise unknown_key()
    return secret.strip()


def unknown_key() -> Refusal:
    return Refusal(
        401,
        "invalid_api_key",
        "send a key from `hafiza keys create` as `Authorization: Bearer <key>`; this one is missing, "
        "wrong or revoked",
        [(b"www-authenticate", b"Bearer")],
    )


def has_role(key: ApiKey, role: Role) -> bool:
    return ROLES.index(key.role) >= ROLES.index(role)


def require(key: ApiKey, role: Role, action: str) -> None:
    if not has_role(key, role):
        raise AccessDenied(f"{action} needs a key with the role {role}, and this key's is {key.role}")


def user_for(key: ApiKey, claimed: str | None) -> str | None:
    """A key that is bound to a user acts for that user, whatever the request says."""
    if key.user:
        return key.user
    checked_names(user=claimed)
    return claimed


def vouches_for_user(key: ApiKey) -> bool:
    """Anyone with a chat key can type a name, so that opens nothing of what the user's own key made."""
    return key.user is not None or has_role(key, "app")


def may_open(key: ApiKey, session: SessionInfo) -> bool:
    in_scope = session.security in (None, key.security)
    return has_role(key, "admin") or (in_scope and (not session.bound or vouches_for_user(key)))


def require_open(key: ApiKey, session: SessionInfo | None) -> None:
    if session and not may_open(key, session):
        raise AccessDenied(f"session {session.id!r} belongs to a key with another user or security scope")


def reach_for(key: ApiKey, configured: Reach) -> Reach:
    return "session" if configured == "user" and not vouches_for_user(key) else configured


class Rates:
    """A bucket of requests for each key, which holds a minute's worth and fills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._buckets: BoundedDict[str, tuple[float, float]] = BoundedDict(100_000)

    def take(self, key: ApiKey) -> None:
        now, per_second = time.monotonic(), self._per_minute / 60
        left, then = self._buckets.get(key.id) or (self._per_minute, now)
        left = min(self._per_minute, left + (now - then) * per_second)
        if left < 1:
            wait = (1 - left) / per_second
            raise Refusal(
                429,
                "rate_limit_exceeded",
                f"this key may make {self._per_minute:,} requests a minute",
                [
                    (b"retry-after", b"%d" % math.ceil(wait)),
                    (b"retry-after-ms", b"%d" % math.ceil(wait * 1000)),
                ],
            )
        self._buckets.put(key.id, (left - 1, now))
