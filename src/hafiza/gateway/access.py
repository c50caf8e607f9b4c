"""The user that a key acts for."""

from hafiza.access.keyed.rights import Rights
from hafiza.stores.protocols.keys import ApiKey


def user_for(key: ApiKey, named: str | None) -> str | None:
    return Rights(key).user_for(named)
