"""The providers' routes that FastAPI serves, and the description of those that the relay answers."""

from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Header, Request, Response

from hafiza.core.messages import ROLES
from hafiza.errors import NotFound
from hafiza.gateway.http import Exchange
from hafiza.gateway.relay import CODECS, COUNT_TOKENS, EMBEDDINGS
from hafiza.gateway.rest.common import Keyed, Object, reply, router_for

router = router_for("chat", "Models")

User = Annotated[str | None, Header(alias="X-Hafiza-User")]

_MESSAGE = {
    "type": "object",
    "required": ["role"],
    "properties": {"role": {"enum": list(ROLES)}, "content": {"type": ["string", "array", "null"]}},
}
_MESSAGES = {"messages": {"type": "array", "minItems": 1, "items": _MESSAGE}}
_INPUT = {"input": {"type": ["string", "array"]}}
_RELAYED: dict[str, tuple[str, str, Object]] = {
    "/v1/chat/completions": ("chat", "OpenAI's Chat Completions.", _MESSAGES),
    "/v1/responses": ("create_response", "OpenAI's Responses.", _INPUT),
    "/v1/messages": ("create_message", "Anthropic's Messages.", _MESSAGES),
    COUNT_TOKENS: ("count_tokens", "The upstream's count of the prompt that would be sent.", _MESSAGES),
    EMBEDDINGS: ("create_embeddings", "OpenAI's Embeddings, not cached.", _INPUT),
}
_HEADERS = {
    "X-Hafiza-Session": "The session to remember this turn in.",
    "X-Hafiza-User": "The user, in place of the body's field.",
    "X-Hafiza-Cache": "`exact` or `off`, to reuse less.",
    "X-Hafiza-Passages": "`true` adds passages of the documents to a request without a session.",
    "Cache-Control": "`no-store`, `no-cache`, `max-age=N` or `only-if-cached`.",
    "Idempotency-Key": "Makes a retry in a session get the answer that was logged.",
}


def relayed_paths(description: Object) -> Object:
    """The relay answers before routing, so its routes are added to the OpenAPI description by hand."""
    models: Object = description["paths"]["/v1/models"]["get"]
    content: Object = {"application/json": {}, "text/event-stream": {}}
    headers = [
        {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
        for name, text in _HEADERS.items()
    ]
    paths = {}
    for path, (name, text, fields) in _RELAYED.items():
        required = {"model": {"type": "string", "minLength": 1}, **fields}
        schema = {"type": "object", "required": list(required), "properties": required}
        operation = {
            "operationId": name,
            "summary": name.replace("_", " ").title(),
            "description": f"{text} Every other field goes to the upstream as it is.",
            "parameters": headers if path in CODECS else [],
            "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
            "responses": {"200": {"description": "The answer.", "content": content}}
            | {kind: {"description": "An error, in the protocol's own shape."} for kind in ("4XX", "5XX")},
        }
        paths[path] = {"post": models | operation}
    return paths


@router.get("/v1/models", response_model=Object)
async def list_models(request: Request) -> Response:
    """The upstream's answer, as it is."""
    return await _relayed(request, "models")


@router.get("/v1/models/{id:path}", response_model=Object)
async def get_model(request: Request, id: str) -> Response:
    """The upstream's answer, as it is."""
    # With these, the operator's key could be walked to the upstream's other routes.
    if {"", ".", ".."} & set(id.replace("\\", "/").split("/")) or "%" in id:
        raise NotFound("there is no such model")
    return await _relayed(request, f"models/{quote(id, safe=':@')}")


@router.get("/v1/responses/{id}", response_model=Object)
def get_response(request: Request, id: str, memory: Keyed, user: User = None) -> Response:
    """The output of a stored response."""
    return reply(request.app.state.responses.get(memory.caller(user and unquote(user)), id))


@router.delete("/v1/responses/{id}", response_model=Object)
def delete_response(request: Request, id: str, memory: Keyed, user: User = None) -> Response:
    """Forget a stored response. A session keeps its turn."""
    return reply(request.app.state.responses.delete(memory.caller(user and unquote(user)), id))


async def _relayed(request: Request, path: str) -> Response:
    status, headers, body = await request.app.state.upstream.pass_on(Exchange.of(request), path)
    relayed = Response(body, status)
    relayed.raw_headers += headers
    return relayed
