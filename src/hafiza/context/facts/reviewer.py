"""Having a model review what the rules picked, a batch at a time, in the background."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from hafiza.context.facts.current import current, in_scope
from hafiza.context.facts.forgetting import Hider
from hafiza.context.facts.reading import Said, said_in
from hafiza.context.facts.records import CHOSEN, record
from hafiza.context.facts.selection import Selected, select
from hafiza.context.facts.statements import Sentence
from hafiza.core.background import Background, log
from hafiza.core.bounded import BoundedDict
from hafiza.errors import ModelError
from hafiza.models.protocols import ChatModel
from hafiza.stores.protocols.facts import Kind, StoredFact
from hafiza.stores.protocols.sessions import SessionInfo
from hafiza.stores.protocols.store import Store
from hafiza.text.tokens import tokenizer_for

_BATCH_TOKENS = 1000
# Less than a batch is reviewed after this long, and only a few times a day for one user.
_SHORT_BATCH_SECONDS, _SHORT_BATCHES_A_DAY = 600, 3
_PAUSE_SECONDS = 60
_KNOWN_FACTS = 40
_DAY = 86400
_USERS_REMEMBERED = 10_000
_PRIORITIES: dict[Kind, int] = {"constraint": 1, "preference": 3, "circumstance": 4}


@dataclass(slots=True)
class _Batch:
    """Messages of one security scope, and the numbers between which each session was read."""

    said: list[Said] = field(default_factory=list)
    spans: dict[SessionInfo, tuple[int, int]] = field(default_factory=dict)
    tokens: int = 0


class Reviewer:
    def __init__(
        self, store: Store, background: Background, model: ChatModel, parameters: Mapping[str, Any]
    ) -> None:
        self._store = store
        self._background = background
        self._model, self._parameters = model, parameters
        self._short_batches: BoundedDict[tuple[str, str, float], int] = BoundedDict(_USERS_REMEMBERED)
        self._paused_until = 0.0

    def check(self, tenant: str, user: str, *, short: bool = False) -> None:
        job, delay = partial(self._step, tenant, user, short), _SHORT_BATCH_SECONDS if short else 0
        self._background.submit(("fact review", tenant, user, short), job, delay=delay, slow=True)

    def _step(self, tenant: str, user: str, short: bool) -> None:
        if time.monotonic() < self._paused_until or (batch := self._next_batch(tenant, user)) is None:
            return
        is_full = batch.tokens >= _BATCH_TOKENS
        if is_full == short:  # each kind of batch has its own job, so that the two never pay for the same
            self.check(tenant, user, short=not is_full)
            return
        if short and any(said.sentences for said in batch.said):
            today = tenant, user, time.time() // _DAY
            if (made := self._short_batches.get(today) or 0) >= _SHORT_BATCHES_A_DAY:
                return
            self._short_batches.put(today, made + 1)
        try:
            facts = self._reviewed(tenant, user, batch)
        except ModelError:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise
        for session, (after, through) in batch.spans.items():
            self._store.facts.save(session, "reviewed", after, through, facts[session.uid])
        self.check(tenant, user)

    def _next_batch(self, tenant: str, user: str) -> _Batch | None:
        """The first that is full, from the oldest session on, or else the largest."""
        store, tokenizer = self._store, tokenizer_for()
        hider, batches = Hider.of(store, tenant, user), defaultdict[str | None, _Batch](_Batch)
        for id in reversed(store.facts.behind(tenant, user, "reviewed")):
            session = store.sessions.find(tenant, id)
            if session is None or session.user != user or session.claimed:
                continue
            picked, after = store.facts.progress(session)
            if after < picked:
                batch = batches[session.security]
                batch.spans[session] = after, picked
                for said in said_in(store.sessions, session, after, picked, hider):
                    batch.said.append(said)
                    batch.tokens += tokenizer.count(said.text[: 8 * _BATCH_TOKENS])
                    if batch.tokens >= _BATCH_TOKENS:
                        batch.spans[session] = after, said.seq
                        return batch
        return max(batches.values(), key=lambda batch: batch.tokens, default=None)

    def _reviewed(self, tenant: str, user: str, batch: _Batch) -> dict[int, list[StoredFact]]:
        """The facts of each session, by its uid."""
        said = sorted(batch.said, key=lambda one: one.at)
        sentences = [(one, sentence) for one in said for sentence in one.sentences]
        places = {(one.session.id, one.seq) for one in said}
        rows = in_scope(self._store.facts.read(tenant, user), next(iter(batch.spans)).security)
        earlier = [row for row in rows if not row.scope.claimed and (row.session, row.fact.seq) not in places]
        known = current(earlier)[:_KNOWN_FACTS]
        texts = [sentence.text for _, sentence in sentences]
        selected = (
            select(self._model, [fact.text for fact in known], texts, self._parameters) if texts else {}
        )
        if selected is None:
            log.warning("the model that selects facts gave an unsound reply, so the rules' choice stands")
        records = [_record(one, sentence) for one, sentence in sentences]
        ids = [*(fact.id for fact in known), *(fact.id for fact in records)]
        # Read again, since a fact may have been forgotten while the model was at work.
        forgotten = Hider.of(self._store, tenant, user).ids
        facts = defaultdict[int, list[StoredFact]](list)
        for place, ((one, sentence), fact) in enumerate(zip(sentences, records, strict=True)):
            if fact.id in forgotten:
                continue
            if selected and place in selected:
                facts[one.session.uid].append(_as_selected(fact, selected[place], ids))
            # A model's oversight must not cost an allergy or an illness its place.
            elif fact.priority == 0 or (selected is None and one.by_rules(sentence)):
                facts[one.session.uid].append(fact)
        return facts


def _record(said: Said, sentence: Sentence) -> StoredFact:
    tenant, user = said.session.tenant, said.session.user
    return said.by_rules(sentence) or record(tenant, user, sentence.text, CHOSEN, said.at, said.seq)


def _as_selected(fact: StoredFact, selected: Selected, ids: list[str]) -> StoredFact:
    replaces = tuple(ids[place] for place in selected.replaces if ids[place] != fact.id)
    if fact.topics and (fact.kind == selected.kind or fact.priority == 0):
        return replace(fact, replaces=replaces)
    return replace(fact, kind=selected.kind, priority=_PRIORITIES[selected.kind], replaces=replaces)
