"""Approved answers: an operator's word, served from the first request under any model and prompt."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hafiza.cache import policy
from hafiza.cache.parts import CacheParts, new_id
from hafiza.cache.policy import EVERY
from hafiza.core.background import log
from hafiza.core.limits import MAX_CACHED_CHARACTERS, MAX_COUNT, MAX_LABELS, checked_text
from hafiza.errors import InvalidInput, LimitExceeded, ModelError
from hafiza.stores.protocols.cache import FOREVER, NO_VECTOR, Entry, NewEntry, Scope
from hafiza.text.fold import fold_for_search
from hafiza.text.tokens import tokenizer_for

if TYPE_CHECKING:
    from hafiza.core.int8 import Floats

MODEL = "approved"
"""The model in the scope of an approved answer's entries."""


@dataclass(frozen=True, slots=True)
class Approved:
    id: str
    questions: list[str]
    answer: str
    security: str | None
    """None serves every security scope of the tenant."""
    domain: str | None
    """None serves every domain."""
    sources: list[str]
    tags: list[str]
    created: float = 0
    hits: int = 0


def checked_questions(questions: object) -> list[str]:
    given = [questions] if isinstance(questions, str) else questions
    if not isinstance(given, list | tuple) or not given:
        raise InvalidInput("questions must be a list of at least one question")
    if len(given) > MAX_LABELS:
        raise LimitExceeded(f"an approved answer can have at most {MAX_LABELS:,} questions")
    return list(dict.fromkeys(checked_length("a question", one).strip() for one in given))


def checked_length(what: str, text: object) -> str:
    if len(checked := checked_text(what, text)) > MAX_CACHED_CHARACTERS:
        raise LimitExceeded(f"{what} is longer than {MAX_CACHED_CHARACTERS:,} characters")
    return checked


def save(parts: CacheParts, tenant: str, approved: Approved) -> None:
    scope = Scope(tenant=tenant, model=MODEL, security=approved.security, domain=approved.domain or EVERY)
    partition = policy.query("", scope, None, None, None, "semantic", parts.settings, {}).approved_partitions[
        0
    ]
    count, now = tokenizer_for(MODEL).count, time.time()
    written, vectors = count(approved.answer), _vectors(parts, approved.questions)

    def new(question: str) -> NewEntry:
        entry = Entry(
            id=new_id(),
            key=policy.key_of(partition, question),
            partition=partition,
            scope=scope,
            embedder=parts.embedder.identity,
            user=None,
            question=question,
            answer=approved.answer,
            sources=approved.sources,
            tags=approved.tags,
            tokens=count(question) + written,
            output_tokens=written,
            created=now,
            expires=FOREVER,
            approval=approved.id,
        )
        vector = vectors.get(question)
        unembedded = NO_VECTOR if question in vectors else None
        space = unembedded if vector is None else parts.vectors.space(partition)
        return NewEntry(entry, policy.words_hash(tenant, question), space, vector)

    parts.store.approve([new(question) for question in approved.questions])
    parts.tally.add(tenant, None, parts.vectors.in_use)


def _vectors(parts: CacheParts, questions: Sequence[str]) -> dict[str, Floats | None]:
    try:
        fitting = [one for one in questions if parts.embedder.fits(one)]
        return dict.fromkeys(questions) | dict(zip(fitting, parts.embedder.embed(fitting), strict=True))
    except ModelError as error:
        log.warning("an approved answer is matched by its words until it can be embedded: %s", error)
        return {}


def listed(
    parts: CacheParts, tenant: str, selector: Mapping[str, str], text: str = "", most: int = MAX_COUNT
) -> list[Approved]:
    """The approved answers in force, the newest first: at least `most`, if there are so many."""
    chosen, rows = {"model": MODEL, "state": "approved", **selector}, MAX_COUNT if text else most
    while True:
        rows = min(2 * rows + 2, MAX_COUNT)
        grouped: dict[str, list[Entry]] = {}
        for entry in (found := parts.store.entries(tenant, chosen, rows, 0)):
            grouped.setdefault(str(entry.approval), []).append(entry)
        # An answer's questions are stored together, so only the last one read can be incomplete.
        if len(found) < rows or len(grouped) > most:
            break
    wanted = fold_for_search(text)
    return [
        Approved(
            id=id,
            questions=[entry.question for entry in reversed(entries)],
            answer=(first := entries[0]).answer,
            security=first.scope.security,
            domain=None if first.scope.domain == EVERY else first.scope.domain,
            sources=first.sources,
            tags=first.tags,
            created=first.created,
            hits=sum(entry.hits for entry in entries),
        )
        for id, entries in grouped.items()
        if not wanted
        or any(wanted in fold_for_search(one) for one in (entries[0].answer, *(e.question for e in entries)))
    ]
