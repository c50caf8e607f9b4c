"""The lines of an export: one or more for each session, and one for each document and each user's facts."""

import re
from typing import Annotated, Any

import msgspec

from hafiza.core.limits import checked_name, checked_names
from hafiza.errors import InvalidInput
from hafiza.settings import Seconds
from hafiza.stores.protocols.facts import Forgotten, StoredFact
from hafiza.stores.protocols.sessions import MIXED, Summary

FORMAT = 2
Time = Annotated[float, msgspec.Meta(ge=-62135510400, le=253402214400)]
Position = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
_FACT_ID = re.compile(r"[0-9a-f]{16}")


class Derived(msgspec.Struct, kw_only=True):
    """What was made from a session's messages. It counts them from 1, across all the session's lines."""

    summaries: list[Summary] = []
    facts: list[StoredFact] = []
    picked: Position = 0
    """How many messages rules have picked facts from."""
    reviewed: Position = 0
    """How many of those a model has reviewed."""


class SessionLine(Derived, kw_only=True, forbid_unknown_fields=True):
    hafiza: int = FORMAT
    tenant: str
    session: str
    user: str | None
    ttl: Seconds | None
    created: Time
    updated: Time
    expires: Time | None
    security: str | None = None
    bound: bool = False
    claimed: bool = False
    messages: list[Any]
    times: list[Time]


class DocumentLine(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    hafiza: int = FORMAT
    tenant: str
    document: str
    security: str | None = None
    domain: str | None = None
    created: float | None = None
    updated: float | None = None
    text: str


class AddedFact(msgspec.Struct, forbid_unknown_fields=True):
    fact: StoredFact
    security: str | None = None


class UserLine(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The facts that belong to no session."""

    hafiza: int = FORMAT
    tenant: str
    user: str
    added: list[AddedFact]
    forgotten: list[Forgotten]


def exported_line(value: dict[str, Any]) -> SessionLine | DocumentLine | UserLine:
    """Raises `InvalidInput`."""
    if isinstance(version := value["hafiza"], int) and version > FORMAT:
        raise InvalidInput(f"this export has format {version}, newer than {FORMAT}: upgrade Hafiza")
    shape: Any = DocumentLine if "document" in value else UserLine if "forgotten" in value else SessionLine
    try:
        line: SessionLine | DocumentLine | UserLine = msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InvalidInput(str(error).replace("$.", "")) from None
    checked_name("tenant", line.tenant)
    if isinstance(line, DocumentLine):
        checked_names(document=line.document, security=line.security, domain=line.domain)
    elif isinstance(line, UserLine):
        checked_name("user", line.user)
        _check_facts([*(one.fact for one in line.added), *line.forgotten])
        for one in line.added:
            checked_names(security=one.security)
    else:
        checked_names(
            session=line.session, user=line.user, security=None if line.security == MIXED else line.security
        )
        _check_facts(line.facts)
        if len(line.times) != len(line.messages):
            raise InvalidInput("times must hold one number for each message")
    return line


def _check_facts(facts: list[Any]) -> None:
    for fact in facts:
        if not _FACT_ID.fullmatch(fact.id):
            raise InvalidInput(f"{fact.id!r:.40} is not a fact's id")
