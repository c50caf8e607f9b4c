"""The cache's pages: hits and near-misses to judge, and the stored answers."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from starlette.responses import Response

from hafiza.console.visit import Visit
from hafiza.core.limits import MAX_COUNT
from hafiza.errors import InvalidInput, NotFound
from hafiza.stores.protocols.cache import Decision, Entry
from hafiza.text.fold import fold

_OUTCOMES = {"": "All", "exact": "Exact hits", "semantic": "Semantic hits", "miss": "Near-misses"}
_SELECTORS = ("source", "tag", "user", "security", "domain", "application", "model", "id")


class Pair(NamedTuple):
    """A question, and the stored answer that it got or nearly got."""

    decision: Decision
    entry: Entry

    @property
    def question(self) -> str:
        """For a hidden field, in which a browser would change line breaks and NUL."""
        # An exact hit is the entry's own question, of which the audit row may hold only the start.
        return (
            "" if self.decision.outcome == "exact" else quote(self.decision.question, errors="surrogatepass")
        )


def pairs(visit: Visit, made: Sequence[Decision]) -> list[Pair]:
    found = {
        id: visit.memory.cache.entries(tenant=visit.tenant, id=id)
        for id in {decision.entry for decision in made}
    }
    return [Pair(decision, entry) for decision in made for entry in found[decision.entry]]


def decisions(visit: Visit) -> Response:
    outcome, rule, words = visit["outcome"], visit["rule"], fold(visit["q"]).split()

    def is_wanted(decision: Decision) -> bool:
        if outcome not in ("", decision.outcome) or rule not in ("", decision.rule):
            return False
        question = fold(decision.question) if words else ""
        return all(word in question for word in words)

    def fetch(limit: int, offset: int) -> list[Decision]:
        read = visit.memory.cache.decisions
        if not (outcome or rule or words):
            return read(tenant=visit.tenant, limit=limit, offset=offset)
        # The store keeps a few thousand for each tenant.
        wanted = filter(is_wanted, read(tenant=visit.tenant, limit=MAX_COUNT))
        return list(islice(wanted, offset, offset + limit))

    rows = visit.rows(fetch)
    return visit.page("decisions", rows=rows, pairs=pairs(visit, rows.items), outcomes=_OUTCOMES)


def entries(visit: Visit) -> Response:
    selector: dict[str, Any] = {}
    if visit["value"]:
        if visit["by"] not in _SELECTORS:
            raise InvalidInput(f"answers can be found by {', '.join(_SELECTORS)}")
        selector[visit["by"]] = visit["value"]
    rows = visit.rows(
        lambda limit, offset: visit.memory.cache.entries(
            tenant=visit.tenant, limit=limit, offset=offset, **selector
        )
    )
    return visit.page("entries", rows=rows, selectors=_SELECTORS, whole="id" in selector)


def judge(visit: Visit) -> Response:
    cache, id, verdict, row = visit.memory.cache, visit["entry"], visit["verdict"], visit.number("row")
    if verdict in ("right", "wrong"):
        cache.feedback(id, tenant=visit.tenant, right=verdict == "right", question=_question(visit))
    elif verdict != "invalidate":
        raise InvalidInput("the verdict must be right, wrong or invalidate")
    elif cache.entries(tenant=visit.tenant, id=id):
        cache.invalidate(tenant=visit.tenant, id=id, reason="it was invalidated in the console")
    else:
        raise NotFound("this answer is no longer stored")
    path, _, query = visit["back"].partition("?")
    return visit.redirect(path, f"row-{row}", **dict(parse_qsl(query)) | {"done": verdict})


def _question(visit: Visit) -> str | None:
    try:
        return unquote(visit["question"], errors="surrogatepass") or None
    except UnicodeDecodeError:
        raise InvalidInput("the question is not percent-encoded UTF-8") from None
