"""`memory.cache`: the short driver that does the I/O for the cache's decisions."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from hafiza.cache import policy
from hafiza.cache.policy import Query
from hafiza.cache.results import Candidate, Explanation, Hit, Miss, checked_miss, hit_on
from hafiza.cache.stats import Stats, Tally, Trace, summed
from hafiza.core.background import Background, log
from hafiza.core.bounded import BoundedDict
from hafiza.core.limits import (
    MAX_COUNT,
    MAX_LABELS,
    checked_count,
    checked_name,
    checked_names,
    checked_seconds,
)
from hafiza.embedding.protocol import Embedder
from hafiza.errors import InvalidInput, LimitExceeded, ModelError, NotFound, StoreError
from hafiza.settings import Reuse, Settings
from hafiza.stores.protocols.cache import CacheStore, Decision, Entry, Scope
from hafiza.stores.protocols.sessions import Appended
from hafiza.text.tokens import tokenizer_for

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from hafiza.cache.evidence.judge import Judge
    from hafiza.cache.evidence.learner import Learner
    from hafiza.cache.evidence.personal import Personal
    from hafiza.cache.matching import Matcher
    from hafiza.protocols.completion import Usage

_RECENT_DECISIONS = 5000
_SELECTORS = ("id", "source", "tag", "user", *policy.SCOPE_FIELDS[1:])
_NO_EXACT_ANSWER = {
    "absent": "this question has not been answered in this scope",
    "expired": "the answer to this question has expired",
    "invalidated": "the answer to this question was invalidated",
}


class Cache:
    def __init__(
        self,
        store: CacheStore,
        embedder: Embedder,
        settings: Settings,
        background: Background,
        tidy: Callable[[], None],
        judge: Judge | None,
    ) -> None:
        self._store = store
        self._embedder = embedder
        self._settings = settings
        self._background = background
        self._tidy = tidy
        self._judge = judge
        self._tally = Tally(store, background)
        # So that a `store` without `miss=` still knows when its answer began, and need not embed again.
        self._open_misses: BoundedDict[str, Miss] = BoundedDict(1024)

    def lookup(
        self,
        question: str,
        scope: Scope,
        *,
        context: object = None,
        user: str | None = None,
        cache: Reuse = "semantic",
        session: str | None = None,
        refresh: bool = False,
        max_age: float | None = None,
        only_if_cached: bool = False,
        asker: str | None = None,
        parts: Mapping[str, str] | None = None,
        personal: Personal | None = None,
        own: object = None,
        embed: bool = True,
        approved: bool = True,
    ) -> Hit | Miss:
        """`context` is any JSON that shapes the answer. `session` only labels the audit row.

        With `refresh` the result is always a `Miss`, for an answer that replaces the stored one.
        """
        checked_names(session=session)
        if personal is not None:
            context, cache = own, "off" if own is None else cache
        query, trace = self._query(question, scope, context, user, cache, asker), Trace()
        if query.reuse == "off":
            return Miss("off", "reuse is turned off here")
        with trace.timed("total"):
            result = self._search(query, trace, refresh=refresh)
        if isinstance(result, Miss) and result.key:
            # Without its reason, which may quote someone who is erased later.
            self._open_misses.put(result.key, replace(result, reason=""))
        self._tally.lookup(query, session, result, trace)
        return result

    def explain(
        self, question: str, scope: Scope, *, context: object = None, user: str | None = None
    ) -> Explanation:
        """What `lookup` would return, with each candidate. It is not counted."""
        return self._explained(self._query(question, scope, context, user, "semantic"))

    def explain_beside(self, question: str, entry: Entry) -> Explanation:
        """`explain` in the scope and context of a stored entry, as `entries` lists them."""
        comparable = entry.embedder == self._embedder.identity
        query = self._query(question, entry.scope, None, entry.user, "semantic" if comparable else "exact")
        key = policy.key_of(entry.partition, question)
        return self._explained(replace(query, partition=entry.partition, key=key))

    def store(
        self,
        question: str,
        answer: str,
        scope: Scope,
        *,
        ttl: float | None = None,
        sources: Iterable[str] = (),
        tags: Iterable[str] = (),
        context: object = None,
        user: str | None = None,
        miss: Miss | str | None = None,
        cache: Reuse = "semantic",
        tokens: int | None = None,
        origin: tuple[str, Appended] | None = None,
        asker: str | None = None,
        parts: Mapping[str, str] | None = None,
        personal: Personal | None = None,
        own: object = None,
        embed: bool = True,
        fields: Mapping[str, Any] | None = None,
        usage: Usage | None = None,
        supplied: str = "",
    ) -> str | None:
        """Keep an answer and return its id, or None if it must not be reused.

        `tokens` is what the answer cost. `origin` is for a turn: the id that its log names, and where.
        """
        if personal is not None:
            context, cache = own, "off" if own is None else cache
        query = self._query(question, scope, context, user, cache, asker)
        tokens = usage.total_tokens if usage else tokens
        if not isinstance(answer, str):
            raise InvalidInput(f"an answer must be a string, not a {type(answer).__name__}")
        lifetime = query.ttl if ttl is None else checked_seconds("ttl", ttl)
        sources, tags = _checked_labels("sources", sources), _checked_labels("tags", tags)
        miss = checked_miss(miss)
        remembered = self._open_misses.pop(query.key)
        miss = remembered if miss is None else miss
        if query.reuse == "off" or fields or policy.unfit_to_keep(question, answer, supplied):
            return None
        count, now = tokenizer_for(scope.model).count, time.time()
        entry = Entry(
            id=origin[0] if origin else new_id(),
            key=query.key,
            partition=query.partition,
            scope=scope,
            embedder=self._embedder.identity,
            user=user,
            question=question,
            answer=answer,
            sources=sources,
            tags=tags,
            tokens=count(question) + count(answer) if tokens is None else checked_count("tokens", tokens),
            created=now,
            expires=now + lifetime,
        )
        epoch = (self._store.exact(scope.tenant, query.key) if miss is None else miss).epoch
        vector = self._vector_to_keep(query, miss)
        if not self._store.add(
            entry, vector, epoch=epoch, origin=origin[1] if origin else None, keep=self._settings.max_entries
        ):
            return None
        self._tally.add(scope.tenant, epoch, {"stored": 1})
        if vector is not None and self._settings.max_wrong:
            audit = miss.weight if miss is not None and (miss.rule, miss.key) == ("audit", query.key) else 0
            self._learner.observe(entry, vector, audit)
        self._tidy()
        return entry.id

    def count_call(self, tenant: str, kind: str, model: str | None, usage: Usage | None) -> None:
        """Book a model call that was made for the cache's sake, such as a judge's."""
        self._tally.add(tenant, None, {f"calls:{kind}": 1})

    def count_shared(self, miss: Miss, usage: Usage | None) -> None:
        """Count as saved a request that missed, and was then given the answer of another's model call."""

    def invalidate(
        self, /, *, tenant: str = "default", reason: str | None = None, **selector: str | None
    ) -> int:
        """Withdraw and count the answers that match all of: id, source, tag, user, any scope field."""
        chosen = _checked_selector(selector)
        if selector and not chosen:
            raise InvalidInput("every selector is None; to invalidate all of the tenant's answers, pass none")
        described = "invalidated by " + (", ".join(chosen) or "tenant")
        return self._store.invalidate(
            checked_name("tenant", tenant), chosen, described if reason is None else str(reason)
        )

    def feedback(self, id: str, *, tenant: str = "default", right: bool, question: str | None = None) -> None:
        """Say whether a hit was right. A wrong one is withdrawn at once, in every process.

        With `question`, the verdict is on that question and the entry `id`, as a `Decision` lists them.
        """
        from hafiza.cache.evidence.feedback import reused_for, take_feedback

        if not isinstance(right, bool):
            raise InvalidInput(f"right must be True or False, not {right!r:.40}")
        if not isinstance(question, str | None):
            raise InvalidInput(f"a question must be a string, not a {type(question).__name__}")
        entry_id, _, other = checked_name("id", id).partition("-")
        found = entry_id and self._store.entries(checked_name("tenant", tenant), {"id": entry_id}, 1, 0)
        if not found:
            raise NotFound(f"tenant {tenant!r} has no cached answer {id!r}")
        entry, served, twin = found[0], True, None
        if question is not None and not other and (other := reused_for(entry, question)):
            rows = self.decisions(tenant=tenant, limit=_RECENT_DECISIONS)
            served = {row.outcome for row in rows if (row.entry, row.question) == (entry_id, question)} != {
                "miss"
            }
            twin = self._store.exact(tenant, policy.key_of(entry.partition, question)).offer
        take_feedback(self._store, entry, other, right=right, served=served, twin=twin.id if twin else None)

    def entries(
        self, /, *, tenant: str = "default", limit: int = 100, offset: int = 0, **selector: str | None
    ) -> list[Entry]:
        """Stored answers, withdrawn ones too, newest first. Takes the selectors of `invalidate`."""
        self._tally.flush()
        page = checked_count("limit", limit), checked_count("offset", offset)
        return self._store.entries(checked_name("tenant", tenant), _checked_selector(selector), *page)

    def decisions(self, *, tenant: str = "default", limit: int = 100, offset: int = 0) -> list[Decision]:
        """The audit rows of recent hits and near-misses, newest first."""
        self._tally.flush()
        return self._store.decisions(
            checked_name("tenant", tenant), checked_count("limit", limit), checked_count("offset", offset)
        )

    def stats(self, *, tenant: str = "default", since: float = 0) -> Stats:
        """Totals over every process, by whole hours from the time `since`."""
        return summed(self._counters(tenant, since))

    def hourly_stats(self, *, tenant: str = "default", since: float = 0) -> dict[int, Stats]:
        """`stats` for each hour that had any activity, by the time at which it starts."""
        return {
            hour: summed(rows)
            for hour, rows in groupby(self._counters(tenant, since), key=lambda row: row[0])
        }

    @cached_property
    def _matcher(self) -> Matcher:
        from hafiza.cache.matching import Matcher

        judged = self._judge is not None
        return Matcher(self._store, self._embedder.identity, self._settings.max_wrong, judged=judged)

    @cached_property
    def _learner(self) -> Learner:
        from hafiza.cache.evidence.learner import Learner

        return Learner(self._store, self._background, self._judge)

    def _explained(self, query: Query) -> Explanation:
        trace = Trace()
        if query.reuse == "off":
            return Explanation(Miss("off", "reuse is turned off here"), [])
        return Explanation(self._search(query, trace, explain=True), trace.candidates)

    def _counters(self, tenant: str, since: float) -> list[tuple[int, str, int]]:
        if not isinstance(since, int | float) or not abs(since) < MAX_COUNT:
            raise InvalidInput(f"since must be seconds since 1970, not {since!r:.40}")
        self._tally.flush()
        return self._store.counters(checked_name("tenant", tenant), since)

    def _query(
        self,
        question: str,
        scope: Scope,
        context: object,
        user: str | None,
        reuse: Reuse,
        asker: str | None = None,
    ) -> Query:
        return policy.query(
            question, scope, context, user, reuse, self._embedder.identity, self._settings, asker
        )

    def _search(
        self, query: Query, trace: Trace, *, explain: bool = False, refresh: bool = False
    ) -> Hit | Miss:
        try:
            with trace.timed("database"):
                exact = self._store.exact(query.scope.tenant, query.key)
            trace.epoch = exact.epoch
            if refresh:
                return Miss("refresh", "a fresh answer was asked for", exact.epoch, query.key)
            if exact.offer:
                reason = "the same question was answered in this scope"
                trace.decisive = Candidate.of(exact.offer, True, "exact", reason)
                trace.candidates.append(trace.decisive)
                return hit_on(exact.offer, "exact", reason)
            miss = Miss(exact.state, _NO_EXACT_ANSWER[exact.state], exact.epoch, query.key)
            return miss if query.reuse == "exact" else self._similar(query, miss, trace, explain)
        except (StoreError, ModelError) as error:
            log.warning("a cache lookup failed: %s", error)
            return Miss("error", f"the lookup failed: {error}", -1 if trace.epoch is None else trace.epoch)

    def _similar(self, query: Query, miss: Miss, trace: Trace, explain: bool) -> Hit | Miss:
        with trace.timed("embedding"):
            vector = self._embed(query.question)
        if vector is None:
            return Miss(
                "length", "the question is empty or too long to compare by meaning", miss.epoch, miss.key
            )
        return self._matcher.match(query, vector, miss, trace, explain=explain)

    def _embed(self, question: str) -> NDArray[np.float32] | None:
        # Past the window, two texts with the same start would have the same vector.
        return (
            self._embedder.embed([question])[0]
            if question.strip() and self._embedder.fits(question)
            else None
        )

    def _vector_to_keep(self, query: Query, miss: Miss | None) -> NDArray[np.float32] | None:
        if query.reuse != "semantic":
            return None
        if miss is not None and miss.key == query.key and miss.vector is not None:
            return miss.vector
        try:
            return self._embed(query.question)
        except ModelError as error:
            log.warning("an answer is kept for exact reuse only: %s", error)
            return None


def new_id() -> str:
    """Ids rise with time, so that a new row lands beside the last in each index that holds them."""
    return f"{time.time_ns() // 10**6:012x}{secrets.token_hex(10)}"


def _checked_labels(what: str, given: Iterable[str]) -> list[str]:
    given = [given] if isinstance(given, str) else given
    values = list(islice(given, MAX_LABELS + 1)) if isinstance(given, Iterable) else None
    if values is None or not all(isinstance(value, str) and value for value in values):
        raise InvalidInput(f"{what} must be a list of non-empty strings")
    if len(values) > MAX_LABELS:
        raise LimitExceeded(f"an answer can have at most {MAX_LABELS:,} {what}")
    return list(dict.fromkeys(values))


def _checked_selector(selector: dict[str, str | None]) -> dict[str, str]:
    if unknown := selector.keys() - _SELECTORS:
        raise InvalidInput(f"cannot select answers by {min(unknown)!r}; use {', '.join(_SELECTORS)}")
    return {
        name: _checked_labels(name, [value])[0] if name in ("source", "tag") else checked_name(name, value)
        for name, value in selector.items()
        if value is not None
    }
