"""Putting the gateway together."""

import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp

from hafiza.aio import AsyncMemory, blocking
from hafiza.console import console_app
from hafiza.core.threads import in_thread
from hafiza.errors import HafizaError
from hafiza.gateway.auth import AuthMiddleware
from hafiza.gateway.http import Exchange, Refusal, log, refusal_for
from hafiza.gateway.metrics import Metrics
from hafiza.gateway.relay import ROUTES, Relay
from hafiza.gateway.rest import openai, routers
from hafiza.gateway.upstream import Upstream
from hafiza.memory import Memory
from hafiza.models.endpoint import Endpoint
from hafiza.models.remote import RemoteModel

# What is left undone, such as a summary, is done again when it is next needed.
_WINDING_DOWN_SECONDS = 3


class _Routes(FastAPI):
    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        description["paths"] |= openai.relayed_paths(description)
        return description


def create_app(
    memory: Memory | AsyncMemory, upstream: str | None = None, *, api_key: str | None = None
) -> ASGIApp:
    """The gateway as an ASGI application. The upstream and its key default to the memory's endpoint.

    Shutting it down gives the memory's background work a few seconds, and leaves the memory open.
    """
    shared = blocking(memory)
    settings = shared.settings
    endpoint = Endpoint(upstream or settings.base_url, api_key or settings.api_key, settings.timeout)
    relay = Relay(shared, Upstream(endpoint))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        warming = app.state.warming = _in_background(shared.warm_up)
        yield
        await in_thread(wait, [warming, _in_background(shared.drain)], _WINDING_DOWN_SECONDS)
        await relay.close()

    app = _Routes(
        title="Hafiza",
        version=version("hafiza"),
        lifespan=lifespan,
        # Their pages load scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=settings.max_body,
        # A key comes in a header, which no other site can make a browser send.
        strict_content_type=False,
        # Its records of validation failures would quote messages.
        telemetry={"logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.memory, app.state.upstream, app.state.metrics = shared, relay.upstream, Metrics()
    app.state.responses, app.state.warming = relay.responses, None
    for router in routers:
        app.include_router(router)
    console = console_app(
        shared, model_for=lambda name: RemoteModel(name, endpoint), models=relay.upstream.model_names
    )
    app.mount("/console", console)
    # Relative, so that it holds behind a proxy's prefix.
    app.add_route("/console", lambda request: RedirectResponse("console/"), include_in_schema=False)
    for kind in (HafizaError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return AuthMiddleware(app, shared, relay, app.state.metrics)


def _in_background(work: Callable[[], None]) -> Future[None]:
    """On a daemon thread, so that a download or a model that has stalled does not hold up an exit."""
    done: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except HafizaError as error:
            log.warning("the gateway could not get ready: %s", error)
        finally:
            done.set_result(None)

    threading.Thread(target=run, name="hafiza-lifespan", daemon=True).start()
    return done


async def _refuse(request: Request, error: Exception) -> Response:
    exchange = Exchange.of(request)
    headers: Mapping[str, str] | None = None
    if isinstance(error, HafizaError):
        refusal = refusal_for(error)
    elif isinstance(error, HTTPException) and exchange.path in ROUTES:
        refusal, headers = Refusal(405, "invalid_request", "this route takes only POST"), {"allow": "POST"}
    elif isinstance(error, HTTPException) and error.status_code == 404:
        refusal = Refusal(404, "not_found", _no_such_route(request.app.openapi()["paths"]))
    elif isinstance(error, HTTPException):
        refusal, headers = Refusal(error.status_code, "invalid_request", error.detail), error.headers
    else:
        assert isinstance(error, RequestValidationError)
        fault = error.errors()[0]
        refusal = Refusal(400, "invalid_input", f"{'.'.join(map(str, fault['loc'])):.200}: {fault['msg']}")
    return Response(exchange.error_body(refusal), refusal.status, headers, "application/json")


def _no_such_route(paths: dict[str, Any]) -> str:
    relayed = ", ".join(f"POST {path}" for path in ROUTES)
    others = ", ".join(sorted({*paths, "/console", "/mcp", "/openapi.json"} - {*ROUTES}))
    return f"there is no such route. These are relayed to the model: {relayed}. The others are: {others}"
