"""`/mcp`: the tools over Streamable HTTP. No worker keeps a session, and each request shows its key."""

from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from fastapi import APIRouter
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from hafiza.access.keyed import KeyedMemory
from hafiza.core.threads import in_thread
from hafiza.gateway.auth import KEYED_MEMORY

if TYPE_CHECKING:
    from mcp.server import MCPServer


def _opened_by(request: Request) -> tuple[KeyedMemory, str | None]:
    raw = request.headers.get("x-hafiza-user", "").encode("latin-1")
    return request.scope[KEYED_MEMORY], unquote(raw, errors="surrogateescape") or None


@cache
def _server() -> "MCPServer":
    """Made on first use, as the SDK takes a second to import."""
    from hafiza.mcp import mcp_server

    return mcp_server(_opened_by)


class _Endpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = _route  # for the log and the metrics
        server = await in_thread(_server)
        # With no loopback host named, the SDK accepts any `Host`. The key already stops a rebound page.
        server.streamable_http_app(stateless_http=True, json_response=True, host="")
        manager = server.session_manager
        async with manager.run():
            await manager.handle_request(scope, receive, send)


_route = Route("/mcp", _Endpoint(), methods=["POST"], include_in_schema=False)
router = APIRouter(routes=[_route])
