"""The upstream's list of models, and the description of chat."""

from fastapi import Request, Response

from hafiza.core.messages import ROLES
from hafiza.errors import NotFound
from hafiza.gateway.rest.common import Object, router_for
from hafiza.gateway.upstream import Upstream

router = router_for("chat", "OpenAI")

_MESSAGE = {
    "type": "object",
    "required": ["role"],
    "properties": {"role": {"enum": list(ROLES)}, "content": {"type": ["string", "array", "null"]}},
}
_REQUEST = {
    "type": "object",
    "required": ["model", "messages"],
    "properties": {
        "model": {"type": "string", "minLength": 1},
        "messages": {"type": "array", "minItems": 1, "items": _MESSAGE},
        "stream": {"type": "boolean"},
        "user": {"type": "string"},
    },
}
_HEADERS = {
    "X-Hafiza-Session": "The session to remember this turn in.",
    "X-Hafiza-User": "The user, in place of the `user` field.",
    "X-Hafiza-Cache": "`exact` or `off`, to reuse less.",
    "Cache-Control": "`no-store`, `no-cache`, `max-age=N` or `only-if-cached`.",
    "Idempotency-Key": "Makes a retry in a session get the answer that was logged.",
}


def chat_operation(description: Object) -> Object:
    """Chat is answered before routing, so it is added to the OpenAPI description by hand."""
    models: Object = description["paths"]["/v1/models"]["get"]
    answered = {"description": "A completion.", "content": {"application/json": {}, "text/event-stream": {}}}
    return models | {
        "operationId": "chat",
        "summary": "Chat",
        "description": "OpenAI's Chat Completions. Every other field goes to the upstream as it is.",
        "parameters": [
            {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
            for name, text in _HEADERS.items()
        ],
        "requestBody": {"required": True, "content": {"application/json": {"schema": _REQUEST}}},
        "responses": models["responses"] | {"200": answered},
    }


@router.get("/v1/models", response_model=Object)
async def list_models(request: Request) -> Response:
    """The upstream's answer, as it is."""
    return await _relayed(request.app.state.upstream, "models")


@router.get("/v1/models/{id:path}", response_model=Object)
async def get_model(request: Request, id: str) -> Response:
    """The upstream's answer, as it is."""
    # With these, the operator's key could be walked to the upstream's other routes.
    if {"", ".", ".."} & set(id.replace("\\", "/").split("/")) or "%" in id:
        raise NotFound("there is no such model")
    return await _relayed(request.app.state.upstream, "models", id)


async def _relayed(upstream: Upstream, *segments: str) -> Response:
    async with upstream.call(upstream.url(*segments)) as response:
        relayed = Response(upstream.hidden(await response.read(), failed=not response.ok), response.status)
        relayed.raw_headers += upstream.passed_headers(response)
        return relayed
