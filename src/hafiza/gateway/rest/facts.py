"""Facts about a user."""

from fastapi import Response
from pydantic import BaseModel

from hafiza.gateway.rest.common import Body, Count, Keyed, Name, PageSize, fields_of, reply, router_for
from hafiza.stores.protocols.facts import Kind

router = router_for("chat", "Facts")


class FactRow(BaseModel):
    id: str
    text: str
    at: float
    session: str | None
    seq: int | None
    security: str | None
    kind: Kind
    superseded_by: str | None


class NewFact(Body):
    text: str
    user: Name | None = None


@router.get("/v1/facts", response_model=list[FactRow])
def list_facts(
    memory: Keyed,
    user: Name | None = None,
    superseded: bool = False,
    limit: PageSize = 100,
    offset: Count = 0,
) -> Response:
    """Constraints first. A key that is bound to a user needs no `user`."""
    facts = memory.facts(user).list(superseded=superseded)
    return reply([fields_of(fact, FactRow) for fact in facts[offset : offset + limit]])


@router.post("/v1/facts", response_model=FactRow)
def add_fact(body: NewFact, memory: Keyed) -> Response:
    """Keep a sentence as a fact, in the key's security scope."""
    return reply(fields_of(memory.facts(body.user).add(body.text), FactRow))


@router.delete("/v1/facts/{id}", status_code=204)
def forget_fact(id: Name, memory: Keyed, user: Name | None = None) -> None:
    """Remove a fact for good, and hide it from prompts. The log keeps the message."""
    memory.facts(user).forget(id)
