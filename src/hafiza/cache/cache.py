"""`memory.cache`: it checks the arguments, and hands each call to the file that does the job."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from hafiza.cache import approved as approvals
from hafiza.cache import policy
from hafiza.cache.approved import Approved
from hafiza.cache.lazy import Lazy
from hafiza.cache.matching import Lookup
from hafiza.cache.parts import CacheParts, new_id
from hafiza.cache.policy import Query
from hafiza.cache.recording import ShadowComparisons, record_lookup, record_near_miss, record_shared_call
from hafiza.cache.results import Explanation, Hit, Miss, checked_miss
from hafiza.cache.stats import Stats, summed
from hafiza.cache.upgrade import read_old_answers
from hafiza.core.background import Background, log
from hafiza.core.bounded import BoundedDict
from hafiza.core.json import check_json, digest
from hafiza.core.limits import (
    MAX_COUNT,
    MAX_LABELS,
    checked_count,
    checked_name,
    checked_names,
    checked_seconds,
)
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import InvalidInput, LimitExceeded, NotFound, StoreError
from hafiza.protocols.completion import Usage
from hafiza.settings import Reuse, Settings
from hafiza.stores.protocols.cache import FOREVER, CacheStore, Decision, DecisionFilter, Entry, Scope
from hafiza.stores.protocols.sessions import Appended
from hafiza.text.fold import fold_for_search

if TYPE_CHECKING:
    from hafiza.cache.evidence.judge import Judge
    from hafiza.cache.evidence.personal import Personal
    from hafiza.stores.protocols.evidence import Group

SELECTORS = ("id", "text", "source", "tag", "user", *policy.SCOPE_FIELDS[1:])
_OFF = Miss("off", "reuse is turned off here")


class Cache:
    """Every call raises `InvalidInput` for a bad argument, and all but `lookup` may raise `StoreError`."""

    def __init__(
        self,
        store: CacheStore,
        embedder: CheckedEmbedder,
        settings: Settings,
        background: Background,
        tidy: Callable[[], None],
        judge: Judge | None,
    ) -> None:
        self._parts = CacheParts(store, embedder, settings, background, judge)
        self._store = store
        self._tidy = tidy
        self._shadow = ShadowComparisons(self._parts)
        # So that a `store` without `miss=` still knows when its answer began.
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
        hurry: bool = False,
    ) -> Hit | Miss:
        """Find an answer. If the store or the embedder fails, the result is a `Miss`.

        `context` is any JSON that shapes the answer, and `parts` a hash for each named part of it, so that a
        miss can say which differed. `session` only labels the decision. `asker` tells askers apart as `user`
        does. With `refresh` the result is always a `Miss`, and with `only_if_cached` never a check or audit.

        Under `personal`, `context` is the shared part alone, and `own` the whole. `embed=False` matches by
        text and words only, and `approved=False` passes over approved answers. With `hurry`, a miss that is
        sure does not wait for its embedding, and so names no near question.
        """
        checked_names(session=session)
        if max_age is not None and not (isinstance(max_age, int | float) and 0 <= max_age < math.inf):
            raise InvalidInput(f"max_age must be a number of seconds, not {max_age!r:.40}")
        try:
            query, whole = self._queries(question, scope, context, user, asker, cache, personal, own)
        except StoreError as error:
            log.warning("a cache lookup failed: %s", error)
            return Miss("error", f"the lookup failed: {error}")
        if query.reuse == "off":
            return _OFF
        lookup = Lookup(self._parts, query, whole, personal, _named_parts(parts, context), refresh, max_age)
        lookup.embed, lookup.approved, lookup.hurry = embed, approved, hurry
        lookup.may_hold_back = not only_if_cached
        with lookup.trace.timed("total"):
            result = lookup.result()
        decision = record_lookup(lookup, session, result)
        if isinstance(result, Hit):
            return result
        if result.deferred:
            self._parts.vectors.defer(lambda: record_near_miss(lookup, decision), scope.tenant)
        # Without any text, which may be that of someone who is erased later.
        self._open_misses.put((whole or query).key, replace(result, reason=""))
        return replace(result, nearest=lookup.trace.decisive, decision=decision)

    def explain(
        self, question: str, scope: Scope, *, context: object = None, user: str | None = None
    ) -> Explanation:
        """What `lookup` would return, with each candidate. It is not counted, and is never a check."""
        query, _ = self._queries(question, scope, context, user, None, "semantic", None, None)
        return self._explained(query, _named_parts(None, context))

    def explain_beside(self, question: str, entry: Entry) -> Explanation:
        """`explain` in the scope and context of a stored entry, as `entries` lists them."""
        query, _ = self._queries(question, entry.scope, None, entry.user, None, "semantic", None, None)
        key = policy.key_of(entry.partition, question)
        return self._explained(replace(query, partition=entry.partition, key=key), None)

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
        usage: Usage | None = None,
        fields: Mapping[str, Any] | None = None,
        supplied: str = "",
        origin: tuple[str, Appended] | None = None,
        asker: str | None = None,
        parts: Mapping[str, str] | None = None,
        personal: Personal | None = None,
        own: object = None,
        embed: bool = True,
    ) -> str | None:
        """Keep an answer and return its id, or None if it must not be reused.

        `tokens` or `usage` is what the answer cost. `fields` is JSON for a hit to give back: citations.
        `supplied` is the prompt's text beside the question: a figure that stands there is not a live one.
        `origin` is for a turn: the id that its log names, and where. The rest are as in `lookup`.
        """
        from hafiza.cache.keeping import FreshAnswer

        query, whole = self._queries(question, scope, context, user, asker, cache, personal, own)
        for what, text in (("an answer", answer), ("supplied", supplied)):
            if not isinstance(text, str):
                raise InvalidInput(f"{what} must be a string, not a {type(text).__name__}")
        if not isinstance(fields, dict | None) or not isinstance(usage, Usage | None):
            raise InvalidInput("fields must be a dict, and usage a hafiza.Usage")
        check_json(fields, "fields")
        fresh = FreshAnswer(
            self._parts,
            query,
            whole,
            answer,
            checked_miss(miss),
            personal=personal,
            context_parts=_named_parts(parts, context),
            embed=embed,
            ttl=None if ttl is None else checked_seconds("ttl", ttl),
            sources=_checked_labels("sources", sources),
            tags=_checked_labels("tags", tags),
            fields=fields,
            usage=usage,
            tokens=None if tokens is None else checked_count("tokens", tokens),
            supplied=supplied,
        )
        remembered = self._open_misses.pop((whole or query).key)
        fresh.miss = remembered if fresh.miss is None else fresh.miss
        if origin:
            fresh.id, fresh.origin = origin
        if query.reuse == "off":
            return None
        # A hit stores nothing, and shadow mode is to show what hits would do.
        if fresh.miss is not None and fresh.miss.held:
            self._shadow.add(query, fresh.miss, answer)
            return None
        entry = fresh.keep()
        self._tidy()
        return entry.id if entry else None

    def approve(
        self,
        questions: Sequence[str] | str,
        answer: str,
        *,
        tenant: str = "default",
        security: str | None = None,
        domain: str | None = None,
        sources: Iterable[str] = (),
        tags: Iterable[str] = (),
    ) -> str:
        """Serve an answer for these questions and their rewordings until it is withdrawn, and return its id.

        Like a document, one with no `security` or no `domain` is for all. A question that was approved before
        in the same scope moves to this answer.
        """
        checked_names(security=security, domain=domain)
        blank = Approved(new_id(), [], "", security, domain, [], [])
        return self._save(tenant, blank, questions, answer, sources, tags)

    def edit_approved(
        self,
        id: str,
        *,
        tenant: str = "default",
        questions: Sequence[str] | str | None = None,
        answer: str | None = None,
        sources: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> None:
        """Change an approved answer. What is left out is kept, and so is its scope. Raises `NotFound`."""
        old = self._approved(tenant, id)
        changes = ((questions, old.questions), (answer, old.answer), (sources, old.sources), (tags, old.tags))
        self._save(tenant, old, *(kept if new is None else new for new, kept in changes))

    def withdraw_approved(self, id: str, *, tenant: str = "default") -> None:
        """Stop serving an approved answer, in every process. Raises `NotFound`."""
        self._store.invalidate(tenant, {"approval": self._approved(tenant, id).id}, "it was withdrawn")

    def approved(
        self,
        *,
        tenant: str = "default",
        limit: int = 100,
        offset: int = 0,
        id: str | None = None,
        text: str | None = None,
        security: str | None = None,
    ) -> list[Approved]:
        """The approved answers in force, newest first. `text` searches their questions and answers."""
        self._parts.tally.flush()
        selector = _checked_selector({"id": id, "text": text, "security": security})
        text = selector.pop("text", "")
        if "id" in selector:
            selector["approval"] = selector.pop("id")
        end = sum(_page(limit, offset))
        return approvals.listed(self._parts, checked_name("tenant", tenant), selector, text, end)[offset:end]

    def invalidate(
        self, /, *, tenant: str = "default", reason: str | None = None, **selector: str | None
    ) -> int:
        """Withdraw and count the answers that match all of: id, text, source, tag, user, any scope field.

        `text` is looked for in questions and answers, whatever the digits, letter forms, case and spacing.
        """
        chosen, tenant = _checked_selector(selector), checked_name("tenant", tenant)
        if selector and not chosen:
            raise InvalidInput("every selector is None; to invalidate all of the tenant's answers, pass none")
        described = "invalidated by " + (", ".join(chosen) or "tenant")
        # The id of an approved answer, or of any one of its questions, stands for all of them.
        if "id" in chosen and ((entry := self._parts.entry(tenant, chosen["id"])) is None or entry.approval):
            id = chosen.pop("id")
            chosen["approval"] = str(entry.approval) if entry else id
        return self._store.invalidate(tenant, chosen, described if reason is None else str(reason))

    def feedback(self, id: str, *, tenant: str = "default", right: bool, question: str | None = None) -> None:
        """Say whether an answer was right. A wrong one is never served for that question again.

        With `question`, the verdict is on that question and the entry `id`, as a `Decision` lists them, and
        after "right" that wording gets the answer. A pair has one verdict, which a later one replaces.
        Raises `NotFound`, or `InvalidInput` for "right" on a pair that a hard guard refuses.
        """
        from hafiza.cache.verdicts import take_verdict

        if not isinstance(right, bool):
            raise InvalidInput(f"right must be True or False, not {right!r:.40}")
        if not isinstance(question, str | None):
            raise InvalidInput(f"a question must be a string, not a {type(question).__name__}")
        take_verdict(
            self._parts, checked_name("tenant", tenant), checked_name("id", id), question, right=right
        )

    def entries(
        self,
        /,
        *,
        tenant: str = "default",
        limit: int = 100,
        offset: int = 0,
        live: bool = False,
        **selector: str | None,
    ) -> list[Entry]:
        """Stored answers, newest first; withdrawn ones too unless `live`. Takes `invalidate`'s selectors."""
        self._parts.tally.flush()
        chosen = _checked_selector(selector) | ({"state": "live"} if live else {})
        return self._store.entries(checked_name("tenant", tenant), chosen, *_page(limit, offset))

    def decisions(
        self,
        *,
        tenant: str = "default",
        limit: int = 100,
        offset: int = 0,
        since: float = 0,
        until: float = FOREVER,
        outcome: str | None = None,
        rule: str | None = None,
        text: str | None = None,
        paired: bool = False,
    ) -> list[Decision]:
        """What became of recent lookups, newest first. They are kept after their answers expire.

        `paired` leaves out the misses that had no stored question near.
        """
        checked_names(outcome=outcome, rule=rule)
        text = _checked_selector({"text": text}).get("text")
        wanted = DecisionFilter(_checked_time(since), _checked_time(until), outcome, rule, text, paired)
        return self._store.decisions(self._flushed(tenant), wanted, *_page(limit, offset))

    def decision_counts(
        self, *, tenant: str = "default", since: float = 0, until: float = FOREVER
    ) -> dict[str, dict[str, int]]:
        """How many rows `decisions` has, by outcome and then by rule, the commonest first."""
        counts: dict[str, Counter[str]] = {}
        period = _checked_time(since), _checked_time(until)
        for outcome, rule, count in self._store.decision_counts(self._flushed(tenant), *period):
            counts.setdefault(outcome, Counter())[rule] = count
        return {outcome: dict(rules.most_common()) for outcome, rules in counts.items()}

    def groups(self, *, tenant: str = "default", limit: int = 100, offset: int = 0) -> list[Group]:
        """The groups of questions that were learned to share an answer."""
        return self._parts.evidence.groups(checked_name("tenant", tenant), *_page(limit, offset))

    def stats(self, *, tenant: str = "default", since: float = 0) -> Stats:
        """Totals over every process, by whole hours from the time `since`."""
        counters = self._store.counters(self._flushed(tenant), _checked_time(since))
        return summed(counters, self._parts.settings.prices, self._parts.evidence.progress(tenant))

    def hourly_stats(self, *, tenant: str = "default", since: float = 0, hours: int = 1) -> dict[int, Stats]:
        """`stats` for each step of some `hours` that had any activity, by the time at which it starts."""
        step = 3600 * checked_count("hours", hours, 1)
        counters = self._store.counters(self._flushed(tenant), _checked_time(since))
        return {
            start: summed(rows, self._parts.settings.prices)
            for start, rows in groupby(counters, key=lambda row: row[0] // step * step)
        }

    def count_shared(self, miss: Miss, usage: Usage | None) -> None:
        """Count as saved a request that missed, and was then given the answer of another's model call."""
        if miss.decision:
            record_shared_call(self._parts, miss.decision, usage)

    def forget(self) -> None:
        """Drop what this process holds of questions. `Memory.erase` calls it."""
        from hafiza.cache.verifier import forget

        forget()
        self._parts.vectors.forget()
        if "evidence" in vars(self._parts):
            self._parts.evidence.forget()

    @Lazy
    def _salts(self) -> dict[str, str]:
        if salts := self._store.key_salts():
            read_old_answers(self._store, self._parts.background)
        return salts

    def _queries(
        self,
        question: str,
        scope: Scope,
        context: object,
        user: str | None,
        asker: str | None,
        reuse: Reuse,
        personal: Personal | None,
        own: object,
    ) -> tuple[Query, Query | None]:
        """The question under the shared context, and under the whole context if that is known."""

        def under(context: object) -> Query:
            return policy.query(
                question, scope, context, user, asker, reuse, self._parts.settings, self._salts
            )

        query = under(context)
        if personal is None or own is None:
            return query, query if personal is None else None
        # Two people can be described alike, and yet an answer that was made for one is theirs alone.
        return query, under([own, personal.person] if personal.prompt else own)

    def _explained(self, query: Query, parts: Mapping[str, str] | None) -> Explanation:
        if query.reuse == "off":
            return Explanation(_OFF, [])
        lookup = Lookup(self._parts, query, query, context_parts=parts, may_hold_back=False, explain=True)
        result = lookup.result()
        return Explanation(result, sorted(lookup.trace.candidates, key=lambda one: -one.similarity))

    def _approved(self, tenant: str, id: str) -> Approved:
        for found in self.approved(tenant=tenant, id=checked_name("id", id)):
            return found
        raise NotFound(f"tenant {tenant!r} has no approved answer {id!r}")

    def _save(self, tenant: str, old: Approved, *changes: Any) -> str:
        questions, answer, sources, tags = changes
        new = replace(
            old,
            questions=approvals.checked_questions(questions),
            answer=approvals.checked_length("the answer", answer),
            sources=_checked_labels("sources", sources),
            tags=_checked_labels("tags", tags),
        )
        approvals.save(self._parts, checked_name("tenant", tenant), new)
        return new.id

    def _flushed(self, tenant: str) -> str:
        self._parts.vectors.wait_for(tenant)
        self._parts.tally.flush()
        return checked_name("tenant", tenant)


def _named_parts(parts: Mapping[str, str] | None, context: object) -> Mapping[str, str]:
    if parts is None:
        return {} if context in (None, [], {}) else {"context": digest(context)}
    if not isinstance(parts, Mapping) or not all(isinstance(one, str) for one in (*parts, *parts.values())):
        raise InvalidInput("parts must map names to strings")
    return parts


def _page(limit: int, offset: int) -> tuple[int, int]:
    return checked_count("limit", limit), checked_count("offset", offset)


def _checked_time(value: float) -> float:
    if not isinstance(value, int | float) or not abs(value) < MAX_COUNT:
        raise InvalidInput(f"since and until must be seconds since 1970, not {value!r:.40}")
    return value


def _checked_labels(what: str, given: Iterable[str]) -> list[str]:
    given = [given] if isinstance(given, str) else given
    values = list(islice(given, MAX_LABELS + 1)) if isinstance(given, Iterable) else None
    if values is None or not all(isinstance(value, str) and value for value in values):
        raise InvalidInput(f"{what} must be a list of non-empty strings")
    if len(values) > MAX_LABELS:
        raise LimitExceeded(f"an answer can have at most {MAX_LABELS:,} {what}")
    return list(dict.fromkeys(values))


def _checked_selector(selector: dict[str, str | None]) -> dict[str, str]:
    if unknown := selector.keys() - SELECTORS:
        raise InvalidInput(f"cannot select answers by {min(unknown)!r}; use {', '.join(SELECTORS)}")
    chosen = {
        name: _checked_labels(name, [value])[0]
        if name in ("text", "source", "tag")
        else checked_name(name, value)
        for name, value in selector.items()
        if value is not None
    }
    if "text" in chosen and not fold_for_search(chosen["text"]):
        raise InvalidInput("text has nothing to search for")
    if "id" in chosen:
        chosen["id"] = chosen["id"].partition("-")[0] or chosen["id"]
    return chosen
