"""What a lookup adds to the counters and decisions, and the later corrections of that."""

import time
from dataclasses import replace

from hafiza.cache.checks import figure_change
from hafiza.cache.matching import Lookup
from hafiza.cache.parts import CacheParts
from hafiza.cache.policy import Query
from hafiza.cache.results import Hit, Miss
from hafiza.cache.stats import time_counter, token_counters
from hafiza.protocols.completion import Usage
from hafiza.stores.protocols.cache import QUOTED_CHARACTERS, Decision, answer_hash

# These name the answer that was held back, but are no near-miss.
_HELD_BACK = ("audit", "check", "age", "invalidated", "changing")
_MOST_COMPARED_AT_ONCE = 4096


def record_lookup(lookup: Lookup, session: str | None, result: Hit | Miss) -> Decision:
    query, trace, served = lookup.query, lookup.trace, lookup.served
    counts = {"requests": 1} | {time_counter(name, seconds): 1 for name, seconds in trace.seconds.items()}
    decision = _decision(query, session, trace.epoch or 0, result.reason)
    if decisive := trace.decisive:
        decision.entry, decision.similarity = decisive.id, decisive.similarity
        decision.guarded, counts["candidates"] = decisive.guarded, int(decisive.rule != "exact")
    if served:
        answer, decision.rule, decision.reason = served.answer, served.rule, served.reason
        usage = Usage(answer.tokens - answer.output_tokens, answer.output_tokens)
        counts |= token_counters("shadow" if query.shadow else "saved", query.scope.model, usage)
    if isinstance(result, Hit):
        decision.outcome = result.kind
        counts |= {result.kind: 1, "tokens": result.tokens}
        counts |= {"learned": int(decision.rule == "learned"), "approved": int(result.approved)}
    elif served:
        decision.outcome, counts["shadow"] = "shadow", 1
    else:
        decision.rule = result.rule
        counts |= {_miss_counter(decision): 1} | {f"differed:{name}": 1 for name in result.differed}
    if "embedding" in trace.seconds:
        counts |= lookup.parts.vectors.in_use
    # A shadow hit is listed when its fresh answer comes.
    listed = None if decision.outcome == "shadow" else decision
    lookup.parts.tally.add(query.scope.tenant, trace.epoch, counts, listed, hit=served and served.answer.id)
    return decision


def record_near_miss(lookup: Lookup, decision: Decision) -> None:
    """Correct the record of a miss that was given before its question was embedded."""
    if not lookup.parts.is_current(decision.tenant, decision.epoch):
        return
    if (near := lookup.nearest_refused()) and (decision.outcome, decision.rule) == ("miss", "absent"):
        found = {name: getattr(near, name) for name in ("rule", "reason", "similarity", "guarded")}
        _correct(lookup.parts, decision, {f"near:{near.rule}": 1, "candidates": 1}, entry=near.id, **found)


def record_shared_call(parts: CacheParts, decision: Decision, usage: Usage | None) -> None:
    if decision.outcome == "miss":
        usage = usage or Usage()
        counts = {"shared": 1, "tokens": usage.total_tokens} | token_counters(
            "saved", decision.model or "", usage
        )
        reason = "it was given the answer of another request's model call"
        _correct(parts, decision, counts, outcome="shared", rule="shared", reason=reason, entry=None)


class ShadowComparisons:
    """Lists each answer that shadow mode held back beside the fresh one, and says whether they agree."""

    def __init__(self, parts: CacheParts) -> None:
        self._parts = parts
        self._waiting: set[str] = set()

    def add(self, query: Query, miss: Miss, fresh: str) -> None:
        made = miss.decision or _decision(query, None, miss.epoch, "it would have been served")
        decision = replace(made, outcome="shadow", entry=miss.held, fresh_answer=fresh)
        if len(self._waiting) < _MOST_COMPARED_AT_ONCE:
            self._waiting.add(decision.id)
            self._parts.background.submit(decision.id, lambda: self._compare(query, decision), slow=True)
        else:
            self._parts.tally.add(decision.tenant, decision.epoch, {}, decision)

    def _compare(self, query: Query, decision: Decision) -> None:
        self._waiting.discard(decision.id)
        parts, tenant, fresh = self._parts, decision.tenant, decision.fresh_answer or ""
        if (held := parts.entry(tenant, decision.entry or "-")) is None:
            return
        if answer_hash(tenant, held.answer) == answer_hash(tenant, fresh):
            decision.agreed = True
        elif figure_change(held.answer, fresh) == "sure":
            decision.agreed = False
        elif parts.is_current(tenant, decision.epoch):
            decision.agreed = parts.evidence.agree(tenant, query.question, fresh, held.answer)
        counts = {
            "shadow_agreed": int(decision.agreed is True),
            "shadow_differed": int(decision.agreed is False),
        }
        parts.tally.add(tenant, decision.epoch, counts, decision)


def _decision(query: Query, session: str | None, epoch: int, reason: str) -> Decision:
    return Decision(
        tenant=query.scope.tenant,
        user=query.user,
        session=session,
        at=time.time(),
        outcome="miss",
        rule="shadow",
        reason=reason,
        entry=None,
        question=query.question[:QUOTED_CHARACTERS],
        similarity=0.0,
        model=query.scope.model,
        epoch=epoch,
    )


def _miss_counter(decision: Decision) -> str:
    return f"{'near' if decision.entry and decision.rule not in _HELD_BACK else 'miss'}:{decision.rule}"


def _correct(parts: CacheParts, decision: Decision, counts: dict[str, int], **changes: object) -> None:
    counts = {_miss_counter(decision): -1} | counts
    # In place, since the `Miss` holds it, and a second correction must start from the first.
    for name, value in changes.items():
        setattr(decision, name, value)
    parts.tally.add(decision.tenant, decision.epoch, counts, decision, retract=decision)
