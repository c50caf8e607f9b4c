"""Learning from one fresh answer: finding its group, and keeping what that showed."""

import secrets
import time
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from hafiza.cache.evidence.answers import answers_agree, describe_answer, place_locally
from hafiza.cache.evidence.approved import adopt_approved
from hafiza.cache.evidence.assessment import (
    FEWEST_PEOPLE,
    Assessment,
    adds_nothing,
    assess,
    objection,
    people,
    with_answers,
)
from hafiza.cache.evidence.audiences import Audiences, Knowledge, audience_of, is_private
from hafiza.cache.evidence.index import Index, Members
from hafiza.cache.evidence.judge import CountCall, Referee
from hafiza.cache.evidence.personal import Personal, SharedAnswer
from hafiza.cache.evidence.placement import Inquiry, NoVerdict, Placement
from hafiza.cache.evidence.proposals import conflict
from hafiza.cache.evidence.questions import Question, Sample, hashed
from hafiza.cache.evidence.ranking import Candidate
from hafiza.cache.evidence.risk import RiskModel
from hafiza.cache.policy import Query
from hafiza.cache.verifier import asks_to_act, read
from hafiza.core.background import log
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import ModelError
from hafiza.stores.protocols.cache import Entry
from hafiza.stores.protocols.evidence import EvidenceStore, Exchange, Learned, Source
from hafiza.text.fold import fold
from hafiza.text.lexicon import Kind

# One person seldom asks enough for a judge to repay its calls.
_PRIVATE_QUESTIONS = 20
# Of the turns whose context is known to change answers, one in this many is checked again.
_RECHECKED_ONE_IN = 20
_SPEAKERS = 3
_CHANGING = 0.3
# A question this clear is worth the calls that are kept for audits: its answer serves its whole group.
_CLEAR_RISK = 0.1


class Observation(NamedTuple):
    query: Query
    asked: Question
    answer: str
    source: Source
    entry: Entry | None
    audit: int
    personal: Personal | None
    share: Callable[[SharedAnswer], Entry | None] | None
    approved_partitions: Sequence[str]


class Learning:
    def __init__(
        self,
        store: EvidenceStore,
        audiences: Callable[[], Audiences],
        embedder: CheckedEmbedder,
        max_wrong: float,
        referee: Referee | None,
        count_call: CountCall,
    ) -> None:
        self.store = store
        self.audiences = audiences
        self.embedder = embedder
        self.max_wrong = max_wrong
        self.referee = referee
        self.count_call = count_call

    def learn(self, seen: Observation) -> None:
        audience = audience_of(seen.query, self.embedder.identity)
        judged = self.referee is not None
        if seen.approved_partitions:
            adopt_approved(self.store, self.audiences(), self.embedder, audience, seen.approved_partitions)
        with self.audiences().current(audience, recount=True) as known:
            found = assess(known.index, known.model, seen.asked, judged=judged)
            job = _Job(self, seen, known, found)
            if found and seen.personal and not objection(found, known.model, self.max_wrong, judged=judged):
                known.demand.note(found.group.id)
        if job.is_worthwhile():
            job.run(Learned(audience, seen.source))

    def take_verdict(self, entry: Entry, *, right: bool) -> None:
        for audience, group in self.store.groups_of(entry.scope.tenant, entry.id):
            with self.audiences().current(audience) as known:
                samples = known.index.samples

            def revise(body: bytes | None, group: str = group, samples: list[Sample] = samples) -> bytes:
                model = RiskModel.decoded(body)
                model.note_outcome(group, right=right)
                if not right:
                    model.note_complaint(samples)
                return model.encoded()

            self.store.learn(Learned(audience, Source(audience.tenant, entry=entry.id)), revise)


class _Job:
    """Only its own lane and lookups change the index meanwhile, and they only add to it or replace it."""

    def __init__(
        self, learning: Learning, seen: Observation, known: Knowledge, found: Assessment | None
    ) -> None:
        self._learning, self._store, self._seen, self._found = learning, learning.store, seen, found
        self._known, self._index, self._model = known, known.index, known.model
        self._partitions = (seen.query.partition, *seen.approved_partitions)
        self._fresh = _answered(seen.asked, seen, seen.answer, seen.entry)
        self._exchanges = {self._fresh.id: Exchange(seen.query.question, seen.answer)}
        self._live: dict[str, list[Question]] = {}
        self._counters: Counter[str] = Counter()
        self._calls, self._cap_used = 0, known.model.cap_used

    def is_worthwhile(self) -> bool:
        context = self._fresh.context
        if context and self._index.contexts.changes_answers(context):
            return secrets.randbelow(_RECHECKED_ONE_IN) == 0
        return True

    def run(self, learned: Learned) -> None:
        fresh, found = self._fresh, self._found
        placement, settled = self._placed(found) if found else (Placement(), True)
        added, sample, changed = [fresh], None, None
        if found and placement.compared and settled:
            if self._is_outdated(found) and self._is_sure(found):
                changed = placement.group is None
            if changed and self._may_presume(found):
                added += self._presume(found, placement)
            sample = self._sample(found, placement)
            self._note_outcome(found, placement, learned)
        if placement.group and not fresh.presumed:
            added += self._shared(self._index.groups.get(placement.group))
        # While answers are changing, one that matches none may well belong to a group that is outdated.
        lost = found and not placement.group and self._model.changing > _CHANGING and self._is_outdated(found)
        if settled and not (lost and found and found.risk < 0.5):
            fresh.sample, fresh.differs = sample, tuple(placement.differs)
            for question in added:
                question.group = placement.group or fresh.id
            learned.added = [question.stored(self._exchanges[question.id]) for question in added]
        learned.moved, learned.counters = placement.moved, self._counters
        if learned.added or learned.counters or self._seen.audit:
            self._store.learn(learned, lambda body: self._revised(body, placement, learned, changed))

    def _placed(self, found: Assessment) -> tuple[Placement, bool]:
        """Also whether it is known which group, if any, the answer belongs to."""
        if self._learning.referee is None:
            return place_locally(self._fresh, found.ranking, self._index, self._speakers), True
        inquiry = Inquiry(
            self._fresh, self._ask, self._speakers, self._model.is_steady, self._model.least_support
        )
        if is_private(self._seen.query) and len(self._index.questions) < _PRIVATE_QUESTIONS:
            return inquiry.placement, True
        with suppress(NoVerdict):
            inquiry.run(found.ranking.candidates, 1 - found.risk)
            return inquiry.placement, True
        return inquiry.placement, inquiry.placement.group is not None

    def _live_members(self, group: Members) -> list[Question]:
        if group.id not in self._live:
            members = with_answers(group, self._partitions)[: 4 * _SPEAKERS]
            live = self._store.live([member.entry for member in members if member.entry])
            self._live[group.id] = [member for member in members if member.entry in live]
        return self._live[group.id]

    def _speakers(self, candidate: Candidate) -> list[Question]:
        """Answers change, so the newest speak for a group: first those that could be served here."""
        recent = candidate.group.questions[: -4 * _SPEAKERS - 1 : -1]
        recent.sort(key=lambda member: member.partition not in self._partitions)
        ordered = {member.id: member for member in (*self._live_members(candidate.group), *recent)}
        return list(ordered.values())[:_SPEAKERS]

    def _ask(self, one: Question, other: Question) -> bool:
        """Texts are read just before each call, so that the judge is never shown what has been erased."""
        referee, found, source = self._learning.referee, self._found, self._seen.source
        assert referee and found
        stored = [id for id in (one.id, other.id) if id not in self._exchanges]
        texts = self._exchanges | self._store.exchanges(stored)
        if one.id not in texts or other.id not in texts or not self._store.holds(source):
            raise NoVerdict
        urgent = bool(self._seen.audit) or (found.risk < _CLEAR_RISK and not self._live_members(found.group))
        verdict = referee.verdict(source.tenant, *texts[one.id], texts[other.id].answer, urgent=urgent)
        self._calls, self._cap_used = self._calls + 1, verdict.used
        if verdict.same is None:
            raise NoVerdict
        return verdict.same

    def _is_outdated(self, found: Assessment) -> bool:
        return not self._live_members(found.group)

    def _expects_change(self, found: Assessment) -> bool:
        """Whether the group's newest answer was made in another context, or withdrawn before its time."""
        last = self._speakers(found.ranking.best)[0]
        withdrawn = last.entry is not None and last.expires > time.time() and self._is_outdated(found)
        return withdrawn or last.partition not in self._partitions or self._model.changing > _CHANGING

    def _is_sure(self, found: Assessment) -> bool:
        """Whether the wording alone puts the question in its group."""
        best, fresh, max_wrong = found.ranking.best, self._fresh, self._learning.max_wrong
        if found.barred or found.ranking.unseen:
            return False
        if best.near[0].terms == fresh.terms and best.support > 0.5:
            return True
        proven = self._model.most_risk(max_wrong, judged=self._learning.referee is not None) is not None
        return proven and found.risk <= (max_wrong if self._expects_change(found) else max_wrong / 4)

    def _may_presume(self, found: Assessment) -> bool:
        """Its answer would be served unchecked, so it may say nothing that the group's questions do not."""
        plain = any(adds_nothing(self._fresh, member) for member in found.ranking.best.near)
        return plain and not conflict(self._store, self._seen.query.question, found)

    def _presume(self, found: Assessment, placement: Placement) -> list[Question]:
        """The group's answer has changed. Under a personal context, only a shared answer can show that."""
        shared = self._shared(found.group)
        if shared or not self._fresh.context:
            placement.group, placement.differs = found.group.id, []
            for question in (self._fresh, *shared):
                question.presumed = True
        return shared

    def _sample(self, found: Assessment, placement: Placement) -> Sample | None:
        if found.barred or (self._is_outdated(found) and self._expects_change(found)):
            return None
        features = array("f", found.ranking.features).tobytes()
        return Sample(
            not placement.agreed, self._seen.audit or 1, features, self._learning.referee is not None
        )

    def _note_outcome(self, found: Assessment, placement: Placement, learned: Learned) -> None:
        fresh = self._fresh
        if placement.compared and not fresh.presumed:
            fresh.compared, fresh.agreed, fresh.expected = (
                placement.compared.id,
                placement.agreed,
                1 - found.risk,
            )
            learned.checked = placement.moved.get(found.group.questions[-1].id, found.group.id), fresh.agreed
        # An audit of one lookup in n stands for the n - 1 that were served.
        if served := max(self._seen.audit - 1, 0):
            self._counters.update(
                audited=served, audited_squares=served**2, audited_wrong=served * (not placement.agreed)
            )

    def _shared(self, group: Members | None) -> list[Question]:
        """Get an answer without the personal context, if that will repay its call and the two agree."""
        seen, fresh = self._seen, self._fresh
        if not (group and seen.personal and seen.personal.answer_for_all and seen.share):
            return []
        # The question is kept beside an answer for all, so it may hold no word that is this person's alone.
        common = _is_common(seen.query.question, self._index)
        if not common or self._live_members(group) or asks_to_act(seen.query.question):
            return []
        if len(people([fresh, *group.questions])) < FEWEST_PEOPLE or not self._store.holds(seen.source):
            return []
        if not self._known.demand.take(group.id, seen.query.partition, seen.query.ttl):
            return []
        try:
            answer = seen.personal.answer_for_all()
        except ModelError as error:
            log.warning("an answer for all could not be made: %s", error)
            answer = None
        self._learning.count_call(
            seen.source.tenant, "shared", seen.query.scope.model, answer and answer.usage
        )
        if not (answer and self._agrees_with(answer.text) and (entry := seen.share(answer))):
            return []
        self._known.demand.met(group.id, seen.query.partition)
        asked = Question(fresh.wording, fresh.vector, fresh.spelling, fresh.terms, fresh.asker, repeat=True)
        shared = _answered(asked, seen, answer.text, entry)
        self._exchanges[shared.id] = Exchange(seen.query.question, answer.text)
        return [shared]

    def _agrees_with(self, shared: str) -> bool:
        seen = self._seen
        if self._learning.referee is None:
            return answers_agree(seen.answer, shared)
        texts = seen.query.question, seen.answer, shared
        return self._store.holds(seen.source) and bool(
            self._learning.referee.verdict(seen.source.tenant, *texts, urgent=True).same
        )

    def _revised(
        self, body: bytes | None, placement: Placement, learned: Learned, changed: bool | None
    ) -> bytes:
        model, audit = RiskModel.decoded(body), self._seen.audit
        for held in placement.confirmations:
            model.note_confirmation(held)
        if changed is not None:
            model.changing += (changed - model.changing) / 4
        model.cap_used = self._cap_used
        if learned.added and self._learning.referee:
            model.note_calls(self._calls)
        if learned.checked and (audit or learned.checked[1]):
            model.note_outcome(learned.checked[0], right=learned.checked[1])
        if self._fresh.sample:
            model.add(self._fresh.sample, self._index.samples)
        elif not placement.compared:
            model.unchecked += audit
        return model.encoded()


def _is_common(question: str, index: Index) -> bool:
    """Whether each of its words is an everyday one, or one that others have used."""
    reading = read(question)
    special = {
        word.term for word in reading.words if word.kind is not Kind.PLAIN or fold(word.typed) in reading.rare
    }
    return all(hashed(term) in index.terms for term in reading.terms & special) and not reading.symbols


def _answered(asked: Question, seen: Observation, answer: str, entry: Entry | None) -> Question:
    question = copy(asked)
    question.id, question.partition = entry.id if entry else secrets.token_hex(16), seen.query.partition
    question.entry, question.expires = (entry.id, entry.expires) if entry else (None, time.time())
    describe_answer(question, answer)
    return question
