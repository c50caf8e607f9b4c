"""Finding sessions, and one session: its transcript, its summaries and its next prompt."""

import json
from typing import NamedTuple

from starlette.responses import Response

from hafiza.access.keyed.failures import explained
from hafiza.console import transcript
from hafiza.console.request import PageRequest
from hafiza.core.limits import MAX_COUNT
from hafiza.core.messages import text_of, transcript_text
from hafiza.errors import HafizaError, NotFound
from hafiza.session import Session
from hafiza.sessions.budget import Budget, Context
from hafiza.sessions.groups import Logged
from hafiza.stores.protocols.sessions import MIXED, SessionInfo
from hafiza.text.fold import fold_for_search

MESSAGES = 50
PLAYGROUND = "playground-"
"""How the ids of the playground's sessions begin."""
PLAYGROUND_USER = "console playground"
"""Its chats have one user, since sessions with none share no answers."""

_SUMMARIES = 3
_EXCERPT_CHARACTERS = 200


class SessionRow(NamedTuple):
    """`seq` is the number of the message that a search found."""

    info: SessionInfo
    excerpt: str
    seq: int | None = None


def index(request: PageRequest) -> Response:
    def found(limit: int, offset: int) -> list[SessionRow]:
        if not (wanted := request["q"].strip()):
            return listed(request, None, limit, offset)
        return [
            SessionRow(info, _around(transcript_text(message), wanted), seq)
            for info, seq, message in request.memory.sessions.search(wanted, limit=limit, offset=offset)
        ]

    return request.page("sessions", rows=request.rows(found))


def listed(request: PageRequest, user: str | None, limit: int, offset: int) -> list[SessionRow]:
    def opening(info: SessionInfo) -> str:
        asked = (
            item.message for item in _open(request, info).page(limit=2) if item.message["role"] == "user"
        )
        return " ".join(next(map(text_of, asked), "")[:_EXCERPT_CHARACTERS].split())

    found = request.memory.sessions.list(user, limit=limit, offset=offset)
    return [SessionRow(info, opening(info)) for info in found]


def show(request: PageRequest) -> Response:
    """Without a question, no model, embedder or advisor is called."""
    return _page(request, None)


def preview(request: PageRequest) -> Response:
    """A question is embedded, which may be paid for, so it comes in a form and never in a link."""
    if not request["json"]:
        return _page(request, request["question"])
    info = _found(request)
    return _as_json(_prompt(request, info, request["question"] or None, _choices(request, info)).messages)


def summaries(request: PageRequest) -> Response:
    info = _found(request)
    newest_first = _open(request, info).summaries()[::-1]
    rows = request.rows(lambda limit, offset: newest_first[offset : offset + limit])
    return request.page("summaries", info=info, rows=rows)


def delete(request: PageRequest) -> Response:
    info = _found(request)
    _open(request, info).delete()
    return request.redirect("user" if info.user else "sessions", name=info.user, done="session-deleted")


def message(request: PageRequest) -> Response:
    return _as_json(_numbered(request).message)


def media(request: PageRequest) -> Response:
    kind, data = transcript.inline_media(_numbered(request).message, request.number("part"))
    return Response(data, media_type=kind)


def _found(request: PageRequest) -> SessionInfo:
    return request.memory.sessions.get(request["id"])


def _open(request: PageRequest, info: SessionInfo) -> Session:
    return request.memory.session(info.id, info.user)


def _as_json(value: object) -> Response:
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return Response(text.encode(errors="backslashreplace"), media_type="text/plain")


def _around(text: str, wanted: str) -> str:
    """The first stretch of a text that holds what was searched for."""
    folded, step = fold_for_search(wanted), _EXCERPT_CHARACTERS // 4
    starts = range(0, len(text), step)
    start = next(
        (at for at in starts if folded in fold_for_search(text[at : at + 2 * step + len(wanted)])), 0
    )
    return "…" * bool(start) + " ".join(text[start : start + _EXCERPT_CHARACTERS].split())


def _numbered(request: PageRequest) -> Logged:
    seq = request.number("seq")
    found = _open(request, _found(request)).page(after=max(seq - 1, 0), before=seq + 1, limit=1)
    if not found:
        raise NotFound(f"this session has no message {seq}")
    return found[0]


def _choices(request: PageRequest, info: SessionInfo) -> dict[str, str]:
    """What the form says, and otherwise what the session's last turn had."""
    latest = _open(request, info).page(before=MAX_COUNT, limit=MESSAGES)
    origin = next(filter(None, (transcript.origin(item.message) for item in reversed(latest))), None)
    return {
        "security": request["security"] if info.security in (None, MIXED) else str(info.security),
        "domain": request["domain"] or (origin.domain if origin else ""),
        "model": origin.model if origin else "",
    }


def _prompt(
    request: PageRequest, info: SessionInfo, question: str | None, choices: dict[str, str]
) -> Context:
    session = request.memory.session_as_written(
        info, security=choices["security"] or None, domain=choices["domain"] or None
    )
    model = request.model_named(choices["model"]) if choices["model"].strip() else None
    return session.preview(question, request["system"] or None, model=model)


def _page(request: PageRequest, question: str | None) -> Response:
    info = _found(request)
    session, choices = _open(request, info), _choices(request, info)
    status, prompt, problem = 200, None, None
    try:
        prompt = _prompt(request, info, question, choices)
    except HafizaError as error:
        status, problem = explained(error)
    before = None if request["after"] else request.number("before") or MAX_COUNT
    shown = session.page(after=request.number("after"), before=before, limit=MESSAGES)
    summaries = session.summaries()
    return request.page(
        "session",
        200 if question is None else status,
        info=info,
        is_mixed=info.security == MIXED,
        chat=info.id.removeprefix(PLAYGROUND) if info.user == PLAYGROUND_USER else None,
        choices=choices,
        prompt=prompt,
        problem=problem,
        budget=Budget.given(request.memory.settings.budget),
        shown=shown,
        has_earlier=bool(shown and session.page(before=shown[0].seq, limit=1)),
        has_later=bool(shown and session.page(after=shown[-1].seq, limit=1)),
        summaries=summaries[::-1][:_SUMMARIES],
        summary_count=len(summaries),
    )
