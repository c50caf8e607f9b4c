"""Health, readiness, metrics and erasure."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, StrictBool

from hafiza.errors import ModelError
from hafiza.gateway.http import Refusal, log
from hafiza.gateway.rest.common import Body, Failure, Keyed, Name, router_for

router = APIRouter()
_managed = router_for("manage", "Operations")


class Status(BaseModel):
    status: str


class Erasure(Body):
    user: Name | None = None
    everything: StrictBool = False


@router.get("/health", tags=["Operations"])
async def health() -> Status:
    """The process is serving."""
    return Status(status="ok")


@router.get("/ready", tags=["Operations"], responses={503: {"model": Failure}})
def ready(request: Request) -> Status:
    """The database answers, and the embedder is loaded and not failing. Hits need no upstream."""
    if (warming := request.app.state.warming) and not warming.done():
        raise Refusal(503, "starting", "the gateway is still loading")
    try:
        request.app.state.memory.check()
    except ModelError as error:
        log.warning("not ready: %s", error)
        raise Refusal(
            503, "unavailable", "the embedder is failing; the gateway's log has the cause"
        ) from None
    return Status(status="ok")


@_managed.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request, memory: Keyed) -> Response:
    """Prometheus metrics of the key's tenant, over all workers."""
    return Response(request.app.state.metrics.text(memory.key.tenant), media_type=CONTENT_TYPE_LATEST)


@_managed.post("/v1/erase", status_code=204)
def erase(body: Erasure, memory: Keyed) -> None:
    """Remove a user, or with `everything` and an admin key the whole tenant, its keys included."""
    memory.erase(user=body.user, everything=body.everything)


router.include_router(_managed)
