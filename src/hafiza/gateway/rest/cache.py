"""The cache, for programs that call the model themselves."""

from dataclasses import asdict
from typing import Any, Literal

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, StrictBool

from hafiza.cache.export import decision_json, exported
from hafiza.cache.results import Hit
from hafiza.errors import InvalidInput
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
from hafiza.settings import Reuse
from hafiza.stores.protocols.cache import Outcome as DecisionOutcome

router = router_for("manage", "Cache")


class Policy(Body):
    """A scope, but for the tenant and the security scope, which are the key's."""

    model: Name
    application: Name = "default"
    domain: Name = "default"
    template: Name = "default"
    template_version: Name = "1"
    source_version: Name = "1"


class Lookup(Body):
    question: str
    scope: Policy
    context: Any = Field(None, description="Any JSON that shapes the answer: earlier messages, parameters.")
    user: Name | None = None
    cache: Reuse = "semantic"


class Storing(Lookup):
    answer: str
    ticket: str | None = Field(None, description="From the miss, so that an outdated answer is not kept.")
    ttl: Seconds | None = None
    sources: list[str] = Field([], fail_fast=True)
    tags: list[str] = Field([], fail_fast=True)
    tokens: Count | None = None
    fields: Object | None = Field(None, description="The rest of the answer, such as citations.")
    supplied: str = Field("", description="The prompt's text beside the question, such as passages.")


class Found(BaseModel):
    id: str
    answer: str
    kind: Literal["exact", "semantic"]
    reason: str
    similarity: float
    sources: list[str]
    fields: Object
    approved: bool


class Missed(BaseModel):
    rule: str
    reason: str
    differed: list[str]
    ticket: str


class Outcome(BaseModel):
    hit: Found | None
    miss: Missed | None


class Stored(BaseModel):
    id: str | None = Field(description="Null if the answer must not be reused.")


class Feedback(Body):
    id: Name
    right: StrictBool
    question: str | None = Field(None, description="With a decision's `entry` as the id, to judge that pair.")


class Selection(Body):
    id: Name | None = None
    text: str | None = Field(None, description="In the question or the answer, however it is spelt.")
    source: str | None = None
    tag: str | None = None
    user: Name | None = None
    model: Name | None = None
    application: Name | None = None
    domain: Name | None = None
    template: Name | None = None
    template_version: Name | None = None
    source_version: Name | None = None
    everything: StrictBool = False


class Invalidated(BaseModel):
    invalidated: int


class ApprovalChange(Body):
    """What is left out is kept."""

    questions: list[str] | None = Field(None, fail_fast=True)
    answer: str | None = None
    sources: list[str] | None = Field(None, fail_fast=True)
    tags: list[str] | None = Field(None, fail_fast=True)


class Approval(Body):
    questions: list[str] = Field(fail_fast=True)
    answer: str
    domain: Name | None = Field(None, description="Without one, it serves every domain.")
    sources: list[str] = Field([], fail_fast=True)
    tags: list[str] = Field([], fail_fast=True)


class ApprovedAnswer(Approval):
    id: str
    security: str | None
    created: float
    hits: int


def _options(body: Lookup) -> dict[str, Any]:
    return {"context": body.context, "user": body.user, "cache": body.cache}


@router.post("/v1/cache/lookup", response_model=Outcome)
def look_up(body: Lookup, memory: Keyed) -> Response:
    """Exactly one of `hit` and `miss` is set."""
    result = memory.cache.lookup(body.question, body.scope.model_dump(), **_options(body))
    if isinstance(result, Hit):
        return reply({"hit": fields_of(result, Found), "miss": None})
    return reply({"hit": None, "miss": fields_of(result, Missed)})


@router.post("/v1/cache/store")
def store(body: Storing, memory: Keyed) -> Stored:
    options = body.model_dump(include={"ttl", "sources", "tags", "tokens", "fields", "supplied"})
    question, answer, policy = body.question, body.answer, body.scope.model_dump()
    return Stored(
        id=memory.cache.store(question, answer, policy, miss=body.ticket, **options, **_options(body))
    )


@router.post("/v1/cache/feedback", status_code=204)
def give_feedback(body: Feedback, memory: Keyed) -> None:
    """Say whether a hit was right; a wrong one is withdrawn. A chat hit's id is in `X-Hafiza-Id`."""
    memory.cache.feedback(body.id, right=body.right, question=body.question)


@router.post("/v1/cache/invalidate")
def invalidate(body: Selection, memory: Keyed) -> Invalidated:
    """Withdraw the answers, within the key's scope, that match every field given."""
    selector = body.model_dump(exclude={"everything"}, exclude_none=True)
    if bool(selector) == body.everything:
        raise InvalidInput("give either fields to select answers by, or everything: true")
    return Invalidated(invalidated=memory.cache.invalidate(**selector))


@router.post("/v1/cache/approved", status_code=201)
def approve(body: Approval, memory: Keyed) -> Stored:
    """Serve an answer for these questions and their rewordings, in the key's security scope."""
    options = body.model_dump(exclude={"questions", "answer"})
    return Stored(id=memory.cache.approve(body.questions, body.answer, **options))


@router.get("/v1/cache/approved", response_model=list[ApprovedAnswer])
def list_approved(
    memory: Keyed, text: str | None = None, limit: PageSize = 100, offset: Count = 0
) -> Response:
    return reply([asdict(one) for one in memory.cache.approved(text=text, limit=limit, offset=offset)])


@router.patch("/v1/cache/approved/{id}", status_code=204)
def edit_approved(id: Name, body: ApprovalChange, memory: Keyed) -> None:
    memory.cache.edit_approved(id, **body.model_dump())


@router.delete("/v1/cache/approved/{id}", status_code=204)
def withdraw_approved(id: Name, memory: Keyed) -> None:
    memory.cache.withdraw_approved(id)


_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}


@router.get(
    "/v1/cache/decisions",
    response_model=list[Object],
    responses={200: {"content": {name: {} for name in _MEDIA_TYPES.values()}}},
)
def read_decisions(
    memory: Keyed,
    since: Count = 0,
    outcome: DecisionOutcome | None = None,
    rule: Name | None = None,
    text: str | None = None,
    format: Literal["json", "csv", "jsonl"] = "json",
    limit: PageSize = 100,
    offset: Count = 0,
) -> Response:
    """What became of each lookup, the newest first: a page as JSON, or all of them as CSV or JSON lines.

    It quotes every scope's questions, so it needs an admin key.
    """
    wanted = {"since": since, "outcome": outcome, "rule": rule, "text": text}
    if format == "json":
        return reply(list(map(decision_json, memory.cache.decisions(**wanted, limit=limit, offset=offset))))
    return StreamingResponse(
        exported(memory.cache.decisions, format, **wanted),
        media_type=_MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="decisions.{format}"'},
    )


@router.get("/v1/cache/stats", response_model=Object)
def read_stats(memory: Keyed, since: Count = 0) -> Response:
    """The tenant's totals, by whole hours from the time `since`."""
    return reply(asdict(memory.cache.stats(since=since)))
