"""Keeping one fresh answer, if it may be kept, and letting evidence learn from it."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hafiza.cache import policy
from hafiza.cache.checks import end_check
from hafiza.cache.parts import CacheParts, new_id, spent_counters
from hafiza.cache.policy import Query
from hafiza.cache.results import Miss
from hafiza.cache.verdicts import is_barred, verified
from hafiza.core.background import log
from hafiza.core.json import without
from hafiza.errors import ModelError
from hafiza.protocols.completion import Usage
from hafiza.stores.protocols.cache import EXACT_ONLY, FIRST_CHECK, NO_VECTOR, Entry, NewEntry, answer_hash
from hafiza.stores.protocols.sessions import Appended
from hafiza.text.tokens import tokenizer_for

if TYPE_CHECKING:
    from hafiza.cache.evidence.personal import Personal, SharedAnswer
    from hafiza.core.int8 import Floats

_PERSONAL_PARTS = ("history", "personal context")


@dataclass
class FreshAnswer:
    """`query`, `own` and `personal` are as in a `Lookup`."""

    parts: CacheParts
    query: Query
    own: Query | None
    text: str
    miss: Miss | None
    personal: Personal | None = None
    context_parts: Mapping[str, str] = field(default_factory=dict)
    embed: bool = True
    ttl: float | None = None
    sources: Sequence[str] = ()
    tags: Sequence[str] = ()
    fields: Mapping[str, Any] | None = None
    usage: Usage | None = None
    tokens: int | None = None
    supplied: str = ""
    id: str = field(default_factory=new_id)
    origin: Appended | None = None
    epoch: int = -1

    def keep(self) -> Entry | None:
        query, miss = self.query, self.miss
        if (check_at := self._first_check()) is None:
            return None
        self.epoch = (self.parts.store.exact(query.scope.tenant, query.key) if miss is None else miss).epoch
        by_meaning = query.reuse == "semantic" and self.embed and not (self.personal and query.is_private)
        late = by_meaning and miss is not None and miss.deferred
        vector = None
        if by_meaning:
            vector = self.parts.vectors.known(query.question) if late else self._vector()
        # An answer made with personal context is for that context alone, where its words find it.
        searchable = by_meaning and not self.personal
        entry = None
        if self.own:
            entry = self._add(self.own, check_at, vector if searchable else None, searchable=searchable)
        if entry or self.personal:
            if vector is not None:
                self._learn(entry, vector)
            elif late and not self.parts.vectors.defer(lambda: self._embed_and_learn(entry), query.partition):
                self._embed_and_learn(entry)
        return entry

    def _first_check(self) -> int | None:
        """The hits after which the answer is to be checked, or None if it must not be kept."""
        parts, query, miss = self.parts, self.own or self.query, self.miss
        if policy.unfit_to_keep(query.question, self.text, self.supplied):
            return None
        text = answer_hash(query.scope.tenant, self.text)
        notes = parts.store.notes(query.audiences, words=query.words, answer=text)
        if any(note.kind == "changing" for note in notes) or (miss is not None and miss.rule == "changing"):
            return None
        is_check = miss is None or miss.rule in ("check", "audit")
        check_at = end_check(parts, query, self.text, notes) if is_check else FIRST_CHECK
        # Any other miss has already looked for an approved answer.
        if (miss is None or miss.rule == "refresh") and self._has_approved_answer():
            return None
        return None if is_barred(parts, query, self.text, notes) else check_at

    def _has_approved_answer(self) -> bool:
        found = self.parts.store.with_words(self.query.words, self.query.approved_partitions)
        return any(verified(self.query.question, answer).kind == "same" for *_, answer in found)

    def _add(self, query: Query, check_at: int, vector: Floats | None, *, searchable: bool) -> Entry | None:
        parts = self.parts
        space: str | None = NO_VECTOR if query.reuse == "semantic" else EXACT_ONLY
        if searchable:
            space = None if vector is None else parts.vectors.space(query.partition)
        usage, now = self._usage(), time.time()
        entry = Entry(
            id=self.id,
            key=query.key,
            partition=query.partition,
            scope=query.scope,
            embedder=parts.embedder.identity,
            user=query.user,
            question=query.question,
            answer=self.text,
            sources=list(self.sources),
            tags=list(self.tags),
            tokens=usage.total_tokens,
            output_tokens=usage.completion_tokens,
            fields=dict(self.fields or {}),
            created=now,
            expires=now + (self.ttl or query.ttl),
        )
        new = NewEntry(entry, query.words, space, vector, query.parts(self.context_parts), check_at)
        if not parts.store.add(new, epoch=self.epoch, origin=self.origin, keep=parts.settings.max_entries):
            return None
        parts.tally.add(
            query.scope.tenant, self.epoch, {"stored": 1} | (parts.vectors.in_use if searchable else {})
        )
        return entry

    def _usage(self) -> Usage:
        if self.usage and self.usage.total_tokens:
            return self.usage
        count = tokenizer_for(self.query.scope.model).count
        if self.tokens is None:
            return Usage(count(self.supplied) + count(self.query.question), count(self.text))
        written = min(count(self.text), self.tokens)
        return Usage(self.tokens - written, written)

    def _vector(self) -> Floats | None:
        try:
            return self.parts.vectors.of(self.query.question)
        except ModelError as error:
            log.warning("an answer is matched by its words until it can be embedded: %s", error)
            return None

    def _embed_and_learn(self, entry: Entry | None) -> None:
        parts, tenant = self.parts, self.query.scope.tenant
        still_wanted = parts.entry(tenant, entry.id) if entry else parts.is_current(tenant, self.epoch)
        if not still_wanted or (vector := self._vector()) is None:
            return
        if entry and not self.personal:
            space = parts.vectors.space(entry.partition)
            parts.store.set_vectors(tenant, space, parts.embedder.identity, {entry.id: vector})
        self._learn(entry, vector)

    def _learn(self, entry: Entry | None, vector: Floats) -> None:
        parts, query, miss = self.parts, self.query, self.miss
        if not parts.settings.max_wrong:
            return
        is_audit = miss is not None and (miss.rule, miss.key) == ("audit", (self.own or query).key)
        parts.evidence.observe(
            query,
            vector,
            self.text,
            entry=None if self.personal else entry,
            origin=self.origin,
            epoch=self.epoch,
            audit=miss.weight if miss is not None and is_audit else 0,
            personal=self.personal,
            share=partial(self._share, vector) if self.personal else None,
            approved_partitions=parts.store.populated(query.approved_partitions),
        )

    def _share(self, vector: Floats, answer: SharedAnswer) -> Entry | None:
        """Keep for everyone an answer that was made without the personal context."""
        shared = replace(
            self,
            own=self.query,
            personal=None,
            miss=Miss("absent", "", self.epoch),
            id=new_id(),
            text=answer.text,
            sources=answer.sources,
            fields=answer.fields,
            usage=answer.usage,
            tokens=None,
            context_parts=without(self.context_parts, *_PERSONAL_PARTS),
        )
        if answer.usage is None:
            estimate = spent_counters("shared", self.query.scope.model, shared._usage())
            self.parts.tally.add(self.query.scope.tenant, None, estimate)
        if shared._first_check() is None:
            return None
        return shared._add(self.query, FIRST_CHECK, vector, searchable=True)
