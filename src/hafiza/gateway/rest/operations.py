"""Health, readiness, metrics and erasure."""

from importlib import import_module

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, StrictBool

from hafiza.embedding.embedders import LocalEmbedder
from hafiza.errors import ModelError
from hafiza.gateway.http import Refusal, log
from hafiza.gateway.rest.common import Body, Failure, Keyed, Name, Store, router_for
from hafiza.memory import Memory
from hafiza.text.tokens import tokenizer_for

router = APIRouter()
_managed = router_for("manage", "Operations")


class Status(BaseModel):
    status: str


class Erasure(Body):
    user: Name | None = None
    everything: StrictBool = False


def warm_up(memory: Memory) -> None:
    """Load what the first request would otherwise wait for."""
    tokenizer_for().count("warm")
    services = memory.services
    if memory.settings.cache == "semantic" and services.store.is_sql:
        import_module("hafiza.cache.verifier").read("How do I warm up?")
        try:
            if isinstance(services.embedder, LocalEmbedder):
                services.embedder.embed(["warm"])
        except ModelError as error:
            log.warning("the embedder did not load: %s", error)


@router.get("/health", tags=["Operations"])
async def health() -> Status:
    """The process is serving."""
    return Status(status="ok")


@router.get("/ready", tags=["Operations"], responses={503: {"model": Failure}})
def ready(request: Request, memory: Store) -> Status:
    """The embedder has loaded and the database answers. The upstream is not asked: hits need none."""
    if (warming := request.app.state.warming) and not warming.done():
        raise Refusal(503, "starting", "the gateway is still loading")
    memory.keys.verify("")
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
