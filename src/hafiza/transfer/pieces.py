"""What is read from a source, on its way to being staged."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from hafiza.core.messages import INSTRUCTING_ROLES, Message, text_of
from hafiza.stores.protocols.sessions import UNSCOPED, SessionScope
from hafiza.transfer.export_format import Derived
from hafiza.transfer.formats.conversation import Call
from hafiza.transfer.times import Timestamp


@dataclass(slots=True)
class SessionDetails:
    """A session's own times and scope, where its source has them."""

    ttl: float | None = None
    expires: float | None = None
    created: float | None = None
    updated: float | None = None
    scope: SessionScope = UNSCOPED


class Repeated(NamedTuple):
    """A log of calls repeats the history in each: `size` messages, which hash to `history`."""

    size: int
    history: int
    everything: int

    @staticmethod
    def among(messages: list[Message]) -> "Repeated":
        # A reply is sent back without some of its fields, and a system prompt may change with each call.
        roles = [message["role"] for message in messages]
        said = [
            None if one["role"] in INSTRUCTING_ROLES else (one["role"], text_of(one).strip())
            for one in messages
        ]
        opening = next((place for place, one in enumerate(said) if one), 0)
        size = max(
            (place for place, role in enumerate(roles[:-1], 1) if role == "assistant"), default=opening
        )
        return Repeated(size, hash(tuple(filter(None, said[:size]))), hash(tuple(filter(None, said))))


@dataclass(slots=True)
class Piece:
    """Messages of one conversation. With no `session`, those of one JSON `array` join, unless `whole`."""

    messages: list[tuple[Timestamp | None, bytes]]
    session: str | None = None
    array: int = 0
    whole: bool = False
    tenant: str | None = None
    user: str | None = None
    account: str | None = None
    label: str | None = None
    repeated: Repeated | None = None
    call: Call | None = None
    details: SessionDetails | None = None
    derived: Derived | None = None


@dataclass(slots=True)
class BranchRow:
    """One of LibreChat's messages. Only with all of its conversation is it known which branch was kept."""

    conversation: str
    cells: dict[str, Any]
