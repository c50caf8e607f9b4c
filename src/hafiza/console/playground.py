"""A chat that runs the real pipeline, in a session of its own, and streams each reply."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from starlette.responses import JSONResponse, Response, StreamingResponse

from hafiza.access.keyed.failures import explained
from hafiza.console.display import as_sentence
from hafiza.console.request import PageRequest
from hafiza.console.sessions import MESSAGES, PLAYGROUND, PLAYGROUND_USER
from hafiza.core.json import digest, dumps
from hafiza.core.limits import MAX_COUNT, checked_name
from hafiza.core.threads import in_thread
from hafiza.errors import HafizaError, InvalidInput
from hafiza.models.protocols import EndpointError
from hafiza.protocols.completion import Completion

_CHAT_SECONDS = 86400
_EVENTS = "application/x-ndjson"
_CHOICES = ("model", "security", "domain", "standalone")
# The field of a question that keeps its choices, for when the chat is resumed. No model is sent it.
_CHOSEN = "_playground"


def show(request: PageRequest, status: int = 200, problem: str | None = None) -> Response:
    memory, chat = request.memory, request["chat"] or secrets.token_hex(8)
    shown = memory.session(PLAYGROUND + chat, PLAYGROUND_USER).page(before=MAX_COUNT, limit=MESSAGES)
    models = [memory.model.name] if memory.model else []
    choices = _choices(request)
    if not problem:
        chosen = [one for item in shown if isinstance(one := item.message.get(_CHOSEN), dict)]
        last = chosen[-1] if chosen else {"model": next(iter(models), "")}
        choices |= {name: last[name] for name in _CHOICES if isinstance(last.get(name), str)}
    return request.page(
        "playground",
        status,
        chat=chat,
        session_id=PLAYGROUND + chat,
        shown=shown,
        choices=choices,
        models=models,
        nonce=secrets.token_hex(8),
        problem=problem,
    )


async def models(request: PageRequest) -> Response:
    """The page's script asks for these, so that a slow upstream does not hold the page up."""
    ask = request.http.app.state.models
    return JSONResponse(await ask() if ask else [])


async def send(request: PageRequest) -> Response:
    if _EVENTS in request.http.headers.get("accept", ""):
        # The header stops nginx from collecting the stream.
        return StreamingResponse(_events(request), media_type=_EVENTS, headers={"X-Accel-Buffering": "no"})
    try:
        async for _ in _converse(request):
            pass
    except HafizaError as error:
        return await in_thread(show, request, *_explained(error))
    return request.redirect("playground", "latest", chat=request["chat"])


async def _events(request: PageRequest) -> AsyncIterator[bytes]:
    """A browser that stops reading cancels this, and with it the model's call."""
    try:
        async with aclosing(_converse(request)) as pieces:
            async for piece in pieces:
                yield dumps({"text": piece}) + b"\n"
        yield b'{"done": true}\n'
    except HafizaError as error:
        yield dumps({"problem": as_sentence(_explained(error)[1])}) + b"\n"


async def _converse(request: PageRequest) -> AsyncGenerator[str, None]:
    memory, model = request.memory, request.model_named(request["model"])
    chat = checked_name("the chat", request["chat"])
    if not request["question"].strip():
        raise InvalidInput("the message is empty")
    caller = memory.caller(
        PLAYGROUND_USER,
        security=request["security"] or None,
        domain=request["domain"] or None,
        ttl=_CHAT_SECONDS,
    )
    # A second click on Send is the same request: it waits for the first, and then finds its answer logged.
    click = digest(memory.key.tenant, chat, request["nonce"], request["question"])
    async with request.http.app.state.clicks.setdefault(click, asyncio.Lock()):
        turn = await in_thread(
            memory.prepare,
            {"role": "user", "content": request["question"], _CHOSEN: _choices(request)},
            caller,
            session=PLAYGROUND + chat,
            model=model,
            standalone=bool(request["standalone"]),
            idempotency_key=click,
        )
        answer = turn.ready
        if answer is None:
            call = model.agenerate(turn.context.messages, turn.parameters, stream=True)
            async with aclosing(call) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Completion):
                        answer = piece
                    else:
                        yield piece
        await in_thread(memory.commit, turn, answer)


def _choices(request: PageRequest) -> dict[str, str]:
    return {name: request[name] for name in _CHOICES}


def _explained(error: HafizaError) -> tuple[int, str]:
    """An endpoint's own text names its address, which is for the operator's log."""
    status, problem = explained(error)
    if not isinstance(error, EndpointError):
        return status, problem
    if error.kind == "timeout":
        return 504, "the upstream was silent for too long, and the gateway gave up"
    if error.kind == "connection":
        return 502, "the connection to the upstream failed, or was dropped before the reply was finished"
    if error.status in (401, 403):
        return 502, f"the upstream answered HTTP {error.status}: it refused the gateway's key"
    return 502, f"the upstream failed: {str(error).partition(': ')[2]}"
