"""Goes once the driver calls `Evidence`."""

from typing import NamedTuple

from hafiza.cache.verifier import read
from hafiza.core.json import digest
from hafiza.stores.protocols.cache import StoredAnswer


class Ruling(NamedTuple):
    offer: StoredAnswer
    rule: str
    """"learned" if the offer may be served."""
    reason: str
    audit_period: int = 1


def wording(question: str) -> str:
    """Equal for questions that differ only in courtesy, spelling or order."""
    return digest(sorted(read(question).terms))


def refusal(partition: str, wording: str) -> str:
    return digest(partition, wording)


class Gate:
    def __init__(self, *args: object, **options: object) -> None: ...

    def ruling(self, *args: object, **options: object) -> Ruling | None:
        return None
