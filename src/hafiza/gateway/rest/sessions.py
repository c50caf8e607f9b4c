"""Sessions, context and recall, for programs that call the model themselves."""

from typing import Annotated

from fastapi import Depends, Header, Query, Response
from pydantic import BaseModel, Field

from hafiza.errors import NotFound
from hafiza.gateway.rest.common import (
    Body,
    Count,
    Keyed,
    Name,
    Object,
    PageSize,
    Seconds,
    fields_of,
    reply,
    router_for,
)
from hafiza.session import Session
from hafiza.sessions.notes import without_notes

router = router_for("manage", "Sessions")

Budget = Annotated[int, Field(ge=1, le=10**7)]
# Without `fail_fast`, a long list of bad items costs an error object for each.
Objects = Annotated[list[Object], Field(fail_fast=True)]
Messages = Annotated[Objects, Field(examples=[[{"role": "user", "content": "Hello"}]])]


class SessionRow(BaseModel):
    id: str
    user: str | None
    size: int
    created: float
    updated: float
    expires: float | None


class LoggedRow(BaseModel):
    seq: int
    at: float
    message: Object


class SummaryRow(BaseModel):
    through: int
    text: str
    created: float


class Appending(Body):
    messages: Messages
    at: float | str | None = Field(None, description="Seconds since 1970, or an ISO 8601 time.")


class ContextRequest(Body):
    question: str | Objects | None = None
    system: str | None = None
    budget: Budget | None = None
    tools: Objects | None = None


class Prompt(BaseModel):
    messages: Messages
    tokens: int
    sources: list[str]


class RecallRequest(Body):
    question: str
    budget: Budget = 1000


async def _session(
    id: str,
    memory: Keyed,
    user: Annotated[Name | None, Query(description="The session's owner, if it has one.")] = None,
    domain: Name | None = None,
    ttl: Annotated[Seconds | None, Query(description="Seconds from an append to the session's end.")] = None,
) -> Session:
    return memory.session(id, user, domain=domain, ttl=ttl)


Opened = Annotated[Session, Depends(_session)]


@router.get("/v1/sessions", response_model=list[SessionRow])
def list_sessions(
    memory: Keyed, user: Name | None = None, limit: PageSize = 100, offset: Count = 0
) -> Response:
    """Those that the key opens, the last written first."""
    return reply(
        [fields_of(one, SessionRow) for one in memory.sessions.list(user, limit=limit, offset=offset)]
    )


@router.get("/v1/sessions/{id:path}/messages", response_model=list[LoggedRow])
def read_messages(
    session: Opened, after: Count = 0, before: Count | None = None, limit: PageSize = 100
) -> Response:
    """Oldest first: those next after the number `after`, or just before `before`."""
    page = session.page(after=after, before=before, limit=limit)
    return reply([{"seq": seq, "at": at, "message": without_notes(message)} for seq, at, message in page])


@router.post("/v1/sessions/{id:path}/messages", status_code=204)
def append_messages(
    body: Appending, session: Opened, idempotency_key: Annotated[Name | None, Header()] = None
) -> None:
    """Add OpenAI-format messages, all or none. A repeated `Idempotency-Key` adds nothing."""
    session.append(*map(without_notes, body.messages), at=body.at, idempotency_key=idempotency_key)


@router.get("/v1/sessions/{id:path}/summaries", response_model=list[SummaryRow])
def read_summaries(session: Opened) -> Response:
    return reply([fields_of(summary, SummaryRow) for summary in session.summaries()])


@router.post("/v1/sessions/{id:path}/context", response_model=Prompt)
def build_context(body: ContextRequest, session: Opened) -> Response:
    """The prompt for a next question, within the budget. Nothing is logged."""
    return reply(
        fields_of(session.context(body.question, body.system, body.budget, tools=body.tools), Prompt)
    )


@router.post("/v1/sessions/{id:path}/recall", response_model=Messages)
def recall(body: RecallRequest, session: Opened) -> Response:
    """The messages that bear on a question."""
    return reply([without_notes(message) for message in session.recall(body.question, budget=body.budget)])


@router.post("/v1/sessions/{id:path}/undo", response_model=Messages)
def remove_last_turn(session: Opened) -> Response:
    """Remove the last user message and all after it, and return them."""
    return reply([without_notes(message) for message in session.remove_last_turn()])


@router.delete("/v1/sessions/{id:path}", status_code=204)
def delete_session(session: Opened) -> None:
    """Remove a session, and the cached answers that came from it."""
    if not session.delete():
        raise NotFound(f"there is no session {session.id!r}")
