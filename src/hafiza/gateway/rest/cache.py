"""The cache, for programs that call the model themselves."""

from dataclasses import asdict
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field, StrictBool

from hafiza.cache.results import Hit
from hafiza.errors import AccessDenied, InvalidInput, NotFound
from hafiza.gateway.access import user_for
from hafiza.gateway.rest.common import (
    Body,
    Count,
    Key,
    Name,
    Object,
    Seconds,
    Store,
    fields_of,
    reply,
    router_for,
)
from hafiza.settings import Reuse
from hafiza.stores.protocols.cache import Scope
from hafiza.stores.protocols.keys import ApiKey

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


class Found(BaseModel):
    id: str
    answer: str
    kind: Literal["exact", "semantic"]
    reason: str
    similarity: float
    sources: list[str]


class Missed(BaseModel):
    rule: str
    reason: str
    ticket: str


class Outcome(BaseModel):
    hit: Found | None
    miss: Missed | None


class Stored(BaseModel):
    id: str | None = Field(description="Null if the answer must not be reused.")


class Feedback(Body):
    id: Name
    right: StrictBool


class Selection(Body):
    id: Name | None = None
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


def _arguments(body: Lookup, key: ApiKey) -> dict[str, Any]:
    scope = Scope(tenant=key.tenant, security=key.security, **body.scope.model_dump())
    return {"scope": scope, "context": body.context, "user": user_for(key, body.user), "cache": body.cache}


def _bindings(key: ApiKey) -> dict[str, str]:
    return {name: value for name, value in (("security", key.security), ("user", key.user)) if value}


@router.post("/v1/cache/lookup", response_model=Outcome)
def look_up(body: Lookup, key: Key, memory: Store) -> Response:
    """Exactly one of `hit` and `miss` is set."""
    result = memory.cache.lookup(body.question, **_arguments(body, key))
    if isinstance(result, Hit):
        return reply({"hit": fields_of(result, Found), "miss": None})
    return reply({"hit": None, "miss": fields_of(result, Missed)})


@router.post("/v1/cache/store")
def store(body: Storing, key: Key, memory: Store) -> Stored:
    options = body.model_dump(include={"ttl", "sources", "tags", "tokens"}) | _arguments(body, key)
    return Stored(id=memory.cache.store(body.question, body.answer, miss=body.ticket, **options))


@router.post("/v1/cache/feedback", status_code=204)
def give_feedback(body: Feedback, key: Key, memory: Store) -> None:
    """Say whether a hit was right; a wrong one is withdrawn. A chat hit's id is in `X-Hafiza-Id`."""
    if bindings := _bindings(key):
        audience: dict[str, Any] = {"security": key.security} if key.security else bindings
        if not memory.cache.entries(tenant=key.tenant, id=body.id.partition("-")[0], **audience):
            raise NotFound(f"this key has no cached answer {body.id!r}")
    memory.cache.feedback(body.id, tenant=key.tenant, right=body.right)


@router.post("/v1/cache/invalidate")
def invalidate(body: Selection, key: Key, memory: Store) -> Invalidated:
    """Withdraw the answers, within the key's scope, that match every field given."""
    selector = body.model_dump(exclude={"everything"}, exclude_none=True)
    if bool(selector) == body.everything:
        raise InvalidInput("give either fields to select answers by, or everything: true")
    if key.user and body.user not in (None, key.user):
        raise AccessDenied("this key is bound to another user")
    return Invalidated(invalidated=memory.cache.invalidate(tenant=key.tenant, **selector | _bindings(key)))


@router.get("/v1/cache/stats", response_model=Object)
def read_stats(key: Key, memory: Store, since: Count = 0) -> Response:
    """The tenant's totals, by whole hours from the time `since`."""
    return reply(asdict(memory.cache.stats(tenant=key.tenant, since=since)))
