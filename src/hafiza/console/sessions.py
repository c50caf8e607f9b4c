"""The list of sessions, and one session: its transcript, its summaries and its next prompt."""

import json
from typing import Any

from starlette.responses import Response

from hafiza.console import transcript
from hafiza.console.visit import Visit, explained
from hafiza.core.limits import MAX_COUNT
from hafiza.core.messages import text_of
from hafiza.errors import HafizaError, NotFound
from hafiza.session import Session
from hafiza.sessions import budget
from hafiza.sessions.groups import Logged
from hafiza.sessions.history import load_history
from hafiza.stores.protocols.sessions import SessionInfo
from hafiza.text.tokens import tokenizer_for
from hafiza.turn.state import Caller, Turn, as_messages

MESSAGES = 50
_SUMMARIES = 10


def index(visit: Visit) -> Response:
    rows = visit.rows(
        lambda limit, offset: visit.memory.sessions.list(
            tenant=visit.tenant, user=visit["user"] or None, limit=limit, offset=offset
        )
    )
    return visit.page("sessions", rows=rows, openings=[_opening(_open(visit, info)) for info in rows.items])


def show(visit: Visit) -> Response:
    info = _found(visit)
    try:
        return _page(visit, info, prompt=_unasked_prompt(visit, info), problem=None)
    except HafizaError as error:
        return _page(visit, info, prompt=None, problem=explained(error)[1])


def preview(visit: Visit) -> Response:
    """A question is embedded, which may be paid for, so it comes in a form and never in a link."""
    info, services = _found(visit), visit.memory.services
    try:
        turn = Turn(
            caller=Caller(
                tenant=info.tenant,
                user=info.user,
                security=visit["security"] or None,
                domain=visit["domain"] or "default",
                recall=services.settings.recall,
            ),
            session=info.key,
            messages=as_messages(visit["question"]),
            budget=services.settings.budget,
            model=services.model,
            parameters=dict(services.settings.parameters),
        )
        # Not `Session.context`, which may start a summary.
        return _page(visit, info, prompt=services.pipeline.context(turn), problem=None)
    except HafizaError as error:
        status, problem = explained(error)
        return _page(visit, info, status, prompt=None, problem=problem)


def message(visit: Visit) -> Response:
    text = json.dumps(_numbered(visit).message, ensure_ascii=False, indent=2)
    return Response(text.encode(errors="backslashreplace"), media_type="text/plain")


def media(visit: Visit) -> Response:
    kind, data = transcript.inline_media(_numbered(visit).message, visit.number("part"))
    return Response(data, media_type=kind)


def _found(visit: Visit) -> SessionInfo:
    return visit.memory.sessions.get(visit["id"], tenant=visit.tenant)


def _open(visit: Visit, info: SessionInfo) -> Session:
    return visit.memory.session(info.id, tenant=info.tenant, user=info.user)


def _opening(session: Session) -> str:
    asked = (item.message for item in session.page(limit=2) if item.message["role"] == "user")
    return " ".join(next(map(text_of, asked), "")[:200].split())


def _numbered(visit: Visit) -> Logged:
    seq = visit.number("seq")
    found = _open(visit, _found(visit)).page(after=max(seq - 1, 0), before=seq + 1, limit=1)
    if not found:
        raise NotFound(f"this session has no message {seq}")
    return found[0]


def _unasked_prompt(visit: Visit, info: SessionInfo) -> budget.Context:
    """What is settled before the question is known. No model, embedder or advisor is called."""
    services = visit.memory.services
    settings, tokenizer = services.settings, tokenizer_for(services.model.name if services.model else None)
    plan = budget.plan(
        load_history(services.store.sessions, info.key, settings.budget, tokenizer),
        as_messages("…"),
        system=None,
        default_system=services.template.system,
        parameters=settings.parameters,
        budget=settings.budget,
        tokenizer=tokenizer,
    )
    return budget.assemble(plan, budget.Retrieved(), tokenizer)


def _page(visit: Visit, info: SessionInfo, status: int = 200, **values: Any) -> Response:
    session = _open(visit, info)
    before = None if visit["after"] else visit.number("before") or MAX_COUNT
    shown = session.page(after=visit.number("after"), before=before, limit=MESSAGES)
    summaries = session.summaries()
    return visit.page(
        "session",
        status,
        info=info,
        shown=shown,
        has_earlier=bool(shown and session.page(before=shown[0].seq, limit=1)),
        has_later=bool(shown and session.page(after=shown[-1].seq, limit=1)),
        summaries=summaries[::-1][:_SUMMARIES],
        summary_count=len(summaries),
        **values,
    )
