"""A chat that runs the real pipeline, in a session of its own, and says where each answer came from."""

import re
import secrets
from typing import Literal

import msgspec
from starlette.responses import Response

from hafiza.console.sessions import MESSAGES
from hafiza.console.visit import Visit, explained
from hafiza.core.json import digest
from hafiza.core.limits import MAX_COUNT, checked_name
from hafiza.errors import HafizaError, ModelError
from hafiza.models.protocols import ChatModel, Completion
from hafiza.session import Session
from hafiza.sessions.groups import Logged
from hafiza.turn.state import Turn

_CHAT_SECONDS = 86400
_RECENT_ENTRIES = 20
# On the question, since after a hit the pipeline writes the answer. No model is sent such a field.
_NOTE = "_playground"
_HTTP_ERROR = re.compile(r": (HTTP (\d{3}).*)")


class _Note(msgspec.Struct):
    """How a question was asked and answered. A miss's reason is not kept, as it may quote someone else."""

    request: str
    choices: dict[str, str]
    source: Literal["model", "exact", "semantic"]
    sources: list[str]
    tokens: int
    entry: str = ""
    rule: str = ""


def show(visit: Visit, status: int = 200, problem: str | None = None) -> Response:
    chat = visit["chat"] or secrets.token_hex(8)
    session = _session(visit, chat)
    shown = session.page(before=MAX_COUNT, limit=MESSAGES)
    notes = [_note(item) for item in shown]
    models = _known_models(visit)
    last = next(filter(None, reversed(notes)), None)
    choices = _choices(visit)
    if not problem:
        choices |= last.choices if last else {"model": next(iter(models), "")}
    return visit.page(
        "playground",
        status,
        chat=chat,
        session_id=session.id,
        # Each answer with the note on its question.
        shown=list(zip(shown, [None, *notes], strict=False)),
        choices=choices,
        models=models,
        nonce=secrets.token_hex(8),
        problem=problem,
    )


def send(visit: Visit) -> Response:
    session = _session(visit, checked_name("the chat", visit["chat"]))
    # A second click on Send is the same request, and adds nothing.
    request = digest(visit["nonce"], visit["question"])
    try:
        if not _is_logged(session, request):
            _converse(visit, session, request)
    except HafizaError as error:
        if not _is_logged(session, request):
            return show(visit, *_explained(error))
    return visit.redirect("playground", "latest", chat=visit["chat"])


def _session(visit: Visit, chat: str) -> Session:
    return visit.memory.session(f"playground-{chat}", tenant=visit.tenant)


def _choices(visit: Visit) -> dict[str, str]:
    return {name: visit[name] for name in ("model", "security", "domain", "standalone")}


def _note(item: Logged) -> _Note | None:
    try:
        return msgspec.convert(item.message.get(_NOTE), _Note)
    except (msgspec.ValidationError, UnicodeError):
        return None


def _is_logged(session: Session, request: str) -> bool:
    notes = map(_note, session.page(before=MAX_COUNT, limit=MESSAGES))
    return any(note and note.request == request for note in notes)


def _known_models(visit: Visit) -> list[str]:
    """The configured model, and those of recent answers. The upstream is not asked."""
    own = visit.memory.services.model
    recent = visit.memory.cache.entries(tenant=visit.tenant, limit=_RECENT_ENTRIES) if visit.has_cache else []
    return list(dict.fromkeys([*([own.name] if own else []), *(entry.scope.model for entry in recent)]))


def _model(visit: Visit) -> ChatModel:
    own, name = visit.memory.services.model, checked_name("the model's name", visit["model"].strip())
    model: ChatModel = own if own and own.name == name else visit.request.app.state.model_for(name)
    return model


def _converse(visit: Visit, session: Session, request: str) -> None:
    model = _model(visit)
    turn = visit.memory.session(
        session.id,
        tenant=session.tenant,
        ttl=_CHAT_SECONDS,
        security=visit["security"] or None,
        domain=visit["domain"] or "default",
    ).prepare(visit["question"], standalone=bool(visit["standalone"]), model=model)
    answer = None
    if not turn.hit:
        *_, answer = model.generate(turn.context.messages, turn.parameters, stream=False)
        assert isinstance(answer, Completion)
    note = msgspec.to_builtins(_noted(turn, request, _choices(visit)))
    turn.messages[-1] = {**turn.messages[-1], _NOTE: note}
    turn.idempotency_key = request
    visit.memory.commit(turn, answer)


def _noted(turn: Turn, request: str, choices: dict[str, str]) -> _Note:
    if hit := turn.hit:
        return _Note(request, choices, hit.kind, hit.sources, hit.tokens, entry=hit.entry)
    rule = "" if turn.miss is None else turn.miss.rule
    return _Note(request, choices, "model", turn.context.sources, turn.context.tokens, rule=rule)


def _explained(error: HafizaError) -> tuple[int, str]:
    status, problem = explained(error)
    if isinstance(error, ModelError) and (refusal := _HTTP_ERROR.search(str(error))):
        # A provider that refuses the operator's key quotes part of it.
        said = (
            f"HTTP {refusal[2]}: it refused the gateway's key" if refusal[2] in ("401", "403") else refusal[1]
        )
        return 502, f"the upstream answered {said}"
    return status, problem
