"""Making the record of a fact from a sentence."""

import re

from hafiza.context.facts.rules import plain
from hafiza.context.facts.statements import Statement
from hafiza.core.json import digest
from hafiza.stores.protocols.facts import StoredFact

CHOSEN = Statement("circumstance", 2, ())
"""For a sentence that a person or a model chose, and in which the rules find nothing."""


def fact_id(tenant: str, user: str | None, text: str) -> str:
    """The same for a sentence however it is spaced, punctuated or spelled."""
    return digest(tenant, user, re.sub(r"[\W_]+", "", plain(text)) or text)[:16]


def record(
    tenant: str, user: str | None, text: str, statement: Statement, at: float, seq: int | None = None
) -> StoredFact:
    id = fact_id(tenant, user, text)
    return StoredFact(id, text, at, statement.kind, statement.priority, statement.topics, seq=seq)
