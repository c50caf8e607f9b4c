"""Stored answers, approved answers, and the groups of questions that share one."""

import time

from starlette.responses import Response

from hafiza.access.keyed.failures import explained
from hafiza.console.request import PageRequest
from hafiza.errors import HafizaError, InvalidInput, NotFound

_SELECTORS = ("text", "source", "tag", "user", "security", "domain", "application", "model", "id")
_MOST_COUNTED = 1000
_APPROVAL_FIELDS = ("questions", "answer", "security", "domain", "sources")


def index(request: PageRequest) -> Response:
    cache, selector = request.memory.cache, _selector(request)
    rows = request.rows(lambda limit, offset: cache.entries(limit=limit, offset=offset, **selector))
    live = cache.entries(live=True, limit=_MOST_COUNTED + 1, **selector) if selector else []
    return request.page(
        "entries",
        rows=rows,
        selectors=_SELECTORS,
        whole=bool(selector.keys() & {"id", "text"}),
        live=f"more than {_MOST_COUNTED:,}" if live[_MOST_COUNTED:] else len(live),
        has_approved=any(entry.approval for entry in live),
    )


def invalidate(request: PageRequest) -> Response:
    """One answer, or with no `entry` all that match the search."""
    entry = request["entry"]
    if not (selector := {"id": entry} if entry else _selector(request)):
        raise InvalidInput("search for the answers to invalidate first")
    response = request.back("invalidate" if entry else "invalidate-all")
    if not request.memory.cache.invalidate(reason="it was invalidated in the console", **selector):
        raise NotFound("no such answer is being served")
    return response


def approved(request: PageRequest) -> Response:
    text = request["q"].strip() or None
    rows = request.rows(
        lambda limit, offset: request.memory.cache.approved(text=text, limit=limit, offset=offset)
    )
    return request.page("approved", rows=rows)


def approval_form(request: PageRequest) -> Response:
    """Empty, or filled from the approved answer `id` that it edits, or from the stored answer `entry`."""
    cache, values = request.memory.cache, dict.fromkeys(_APPROVAL_FIELDS, "")
    if request["id"]:
        if not (found := cache.approved(id=request["id"])):
            raise NotFound("this approved answer has been withdrawn")
        old = found[0]
        values = _as_fields(old.questions, old.answer, old.security, old.domain, old.sources)
    elif request["entry"] and (entries := cache.entries(id=request["entry"])):
        one = entries[0]
        values = _as_fields([one.question], one.answer, one.scope.security, one.scope.domain, one.sources)
    return request.page("approve", values=values, problem=None)


def approve(request: PageRequest) -> Response:
    cache, answer = request.memory.cache, request["answer"]
    questions, sources = _lines(request["questions"]), _lines(request["sources"])
    try:
        if request["id"]:
            cache.edit_approved(request["id"], questions=questions, answer=answer, sources=sources)
        else:
            scope = {name: request[name] or None for name in ("security", "domain")}
            cache.approve(questions, answer, sources=sources, **scope)
    except HafizaError as error:
        status, problem = explained(error)
        return request.page("approve", status, values=request, problem=problem)
    return request.redirect("cache/approved", done="approved")


def groups(request: PageRequest) -> Response:
    cache = request.memory.cache
    rows = request.rows(lambda limit, offset: cache.groups(limit=limit, offset=offset))
    answers = {group.id: cache.entries(id=group.entry) if group.entry else [] for group in rows.items}
    return request.page(
        "groups", rows=rows, answers=answers, learning=cache.stats(since=time.time()).learning
    )


def _selector(request: PageRequest) -> dict[str, str]:
    if not request["value"].strip():
        return {}
    if (field := request["by"] or "text") not in _SELECTORS:
        raise InvalidInput(f"answers can be found by {', '.join(_SELECTORS)}")
    return {field: request["value"]}


def _as_fields(
    questions: list[str], answer: str, security: str | None, domain: str | None, sources: list[str]
) -> dict[str, str]:
    lines = "\n".join(" ".join(question.splitlines()) for question in questions)
    values = (lines, answer, security or "", domain or "", "\n".join(sources))
    return dict(zip(_APPROVAL_FIELDS, values, strict=True))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
