"""All that the cache asks of its learning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hafiza.cache.evidence.answers import answers_agree
from hafiza.cache.evidence.approved import adopt_approved
from hafiza.cache.evidence.assessment import (
    Assessment,
    Objection,
    assess,
    audit_period,
    objection,
    progress,
)
from hafiza.cache.evidence.audiences import Audiences, audience_of
from hafiza.cache.evidence.bearing import Bearing, in_doubt
from hafiza.cache.evidence.contexts import context_of
from hafiza.cache.evidence.judge import CountCall, Judge, Referee
from hafiza.cache.evidence.learning import Learning
from hafiza.cache.evidence.observation import Means, Observation
from hafiza.cache.evidence.personal import Personal, SharedAnswer
from hafiza.cache.evidence.proposals import Proposed, answering, conflict, live_answer
from hafiza.cache.evidence.questions import Question, Sample, described, letter_runs
from hafiza.cache.evidence.queue import Queue
from hafiza.cache.evidence.risk import RiskModel
from hafiza.cache.evidence.sharing import Sharing
from hafiza.cache.policy import Query
from hafiza.cache.verifier import about_now
from hafiza.core.background import Background
from hafiza.core.forks import PerProcess
from hafiza.core.int8 import Floats
from hafiza.core.json import digest
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.stores.protocols.cache import CacheStore, Entry
from hafiza.stores.protocols.evidence import Group, Learned, Source
from hafiza.stores.protocols.sessions import Appended

_AUDIENCES_TOLD = 20


@dataclass(frozen=True, slots=True)
class _Held:
    """What one process holds in memory."""

    audiences: Audiences
    bearing: Bearing
    sharing: Sharing


class Evidence:
    def __init__(
        self,
        store: CacheStore,
        background: Background,
        *,
        embedder: CheckedEmbedder,
        max_wrong: float,
        judge: Judge | None,
        count_call: CountCall,
    ) -> None:
        self._store = store.evidence
        self._embedder = embedder
        self._max_wrong = max_wrong
        self._judged = judge is not None
        self._means = Means(
            self._store, max_wrong, judge and Referee(judge, self._store, count_call), count_call
        )
        self._held = PerProcess(
            lambda: _Held(Audiences(self._store), Bearing(embedder), Sharing(self._means))
        )
        self._queue = PerProcess(lambda: Queue(background))

    def may_serve(self, query: Query, personal: Personal | None) -> bool:
        """False if no vector could make `propose` serve an answer. Raises `StoreError`."""
        if not self._learns(query, personal):
            return False
        with self._held.get().audiences.current(audience_of(query, self._embedder.identity)) as known:
            return bool(personal) or known.model.most_risk(self._max_wrong, judged=self._judged) is not None

    def propose(
        self,
        query: Query,
        vector: Floats,
        *,
        personal: Personal | None = None,
        approved_partitions: Sequence[str] = (),
        explain: bool = False,
    ) -> Proposed | None:
        """None if evidence has nothing to say. Until some risk is safe, only `explain` looks further.

        Raises `StoreError` or `ModelError`.
        """
        if not self._learns(query, personal):
            return None
        held, partitions = self._held.get(), (query.partition, *approved_partitions)
        with held.audiences.current(audience_of(query, self._embedder.identity)) as known:
            model = known.model
            if not (explain or personal) and model.most_risk(self._max_wrong, judged=self._judged) is None:
                return None
            found = assess(
                known.index, model, query.question, _asked(query, vector, personal), judged=self._judged
            )
            if found is None:
                return None
            refused = objection(found, model, self._max_wrong, judged=self._judged)
            members = (
                answering(known.index, found, partitions, judged=self._judged)
                if explain or not refused
                else []
            )
            said = in_doubt(personal, known.index.contexts) if personal and not refused else {}
        if personal:
            held.bearing.remember(query.question, vector)
        refused = (
            refused or self._guarded(query, found) or (held.bearing.objection(said, vector) if said else None)
        )
        live = (
            live_answer(self._store, query.question, found, members, judged=self._judged)
            if explain or not refused
            else None
        )
        if live is None:
            return Proposed(
                None, *refused or ("stale", "Its group has no live answer, and needs a fresh one.")
            )
        member, answer, guard = live
        if refused := refused or guard:
            return Proposed(answer, *refused)
        if personal:
            known.demand.note(found.group.id)
        reason = f"Evidence puts this question with {len(found.group.questions)} that share an answer"
        return Proposed(
            answer, "learned", f"{reason}, at a risk of {found.risk:.2%}.", audit_period(found, member, model)
        )

    def observe(
        self,
        query: Query,
        vector: Floats,
        answer: str,
        *,
        entry: Entry | None,
        origin: Appended | None,
        epoch: int,
        audit: int = 0,
        personal: Personal | None = None,
        share: Callable[[SharedAnswer], Entry | None] | None = None,
        approved_partitions: Sequence[str] = (),
    ) -> None:
        """Learn from a fresh answer, in the background. `audit` is how many lookups it stands for.

        `share` keeps an answer that was made without the personal context, if it may be kept.
        """
        if not self._learns(query, personal):
            return
        source = Source(query.scope.tenant, query.user, epoch, entry.id if entry else None, origin)

        def learn() -> None:
            asked = _asked(query, vector, personal)
            self._learn(
                Observation(query, asked, answer, source, entry, audit, personal, share, approved_partitions)
            )

        # Hits are being served on the strength of audits, so those do not wait.
        self._queue.get().put(query.scope.tenant, learn, urgent=bool(audit))

    def feedback(self, entry: Entry, question: str | None, *, right: bool) -> None:
        """A verdict on a learned hit raises or eases the doubt on its group, before this returns."""
        for audience, group in self._store.groups_of(entry.scope.tenant, entry.id):
            with self._held.get().audiences.current(audience) as known:
                revise = partial(_after_verdict, group, right, known.index.samples)
            self._store.learn(Learned(audience, Source(audience.tenant, entry=entry.id)), revise)

    def agree(self, tenant: str, question: str, fresh: str, cached: str) -> bool | None:
        """Whether two answers say the same. None if the judge failed or is over its cap."""
        if self._means.referee:
            return self._means.referee.verdict(tenant, question, fresh, cached).same
        return answers_agree(fresh, cached)

    def groups(self, tenant: str, limit: int, offset: int) -> list[Group]:
        return self._store.groups(tenant, limit, offset)

    def progress(self, tenant: str) -> list[str]:
        """For each audience, the last used first, what has been learned or why nothing has."""
        if not self._max_wrong:
            return ["Nothing is learned, because max_wrong is 0."]
        told = []
        for audience, size, body in self._store.audiences(tenant, _AUDIENCES_TOLD):
            who = "Without a security scope" if audience.security is None else f"Scope {audience.security}"
            counted = "1 question" if size == 1 else f"{size:,} questions"
            state = progress(RiskModel.decoded(body), self._max_wrong, judged=self._judged)
            told.append(f"{who}, domain {audience.domain}, {counted}: {state}")
        return list(dict.fromkeys(told)) or [
            "Nothing has been learned, because no answer to a self-contained question was kept."
        ]

    def forget(self) -> None:
        """Drop all that this process holds. It is read again from the store."""
        self._held.pop()
        letter_runs.cache_clear()

    def _learn(self, seen: Observation) -> None:
        held, audience = self._held.get(), audience_of(seen.query, self._embedder.identity)
        # One person would never repay a copy of them all.
        if seen.approved_partitions and not seen.query.is_private:
            adopt_approved(self._store, held.audiences, self._embedder, audience, seen.approved_partitions)
        with held.audiences.current(audience, recount=True) as known:
            found = assess(known.index, known.model, seen.query.question, seen.asked, judged=self._judged)
            if (
                found
                and seen.personal
                and not objection(found, known.model, self._max_wrong, judged=self._judged)
            ):
                known.demand.note(found.group.id)
            learning = Learning(self._means, held.sharing, audience, known, seen)
        learning.run(found)
        # Catching up here spares the next lookup.
        with held.audiences.current(audience) as known:
            if not self._judged and seen.entry and (member := known.index.questions.get(seen.entry.id)):
                known.index.forecast_for(member)
            due = held.sharing.due(seen.query.partition)
        for renewable in due:
            held.sharing.renew(renewable, audience, known)

    def _learns(self, query: Query, personal: Personal | None) -> bool:
        """One person's answers cannot show that a context does not matter."""
        return bool(self._max_wrong) and not (personal and query.is_private)

    def _guarded(self, query: Query, found: Assessment) -> Objection | None:
        if about_now(query.question):
            return Objection("now", "The question is about the present moment.")
        return conflict(self._store, query.question, found)


def _asked(query: Query, vector: Floats, personal: Personal | None) -> Question:
    asked = described(query.question, vector)
    if query.user is not None:
        asked.asker = digest(query.user)
    if personal:
        asked.asker, asked.context = asked.asker or personal.person, context_of(personal)
    return asked


def _after_verdict(group: str, right: bool, samples: Sequence[Sample], body: bytes | None) -> bytes:
    model = RiskModel.decoded(body)
    model.note_outcome(group, right=right)
    if not right:
        model.note_complaint(samples)
    return model.encoded()
