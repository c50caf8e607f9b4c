"""Learning from one fresh answer: finding its group, and keeping what that showed."""

import secrets
import time
from array import array
from contextlib import suppress

from hafiza.cache.evidence.answers import place_locally
from hafiza.cache.evidence.assessment import Assessment, adds_nothing, is_clear
from hafiza.cache.evidence.audiences import Knowledge
from hafiza.cache.evidence.communities import regrouped
from hafiza.cache.evidence.index import Members
from hafiza.cache.evidence.observation import Means, Observation, answered
from hafiza.cache.evidence.placement import Inquiry, NoVerdict, Placement
from hafiza.cache.evidence.proposals import conflict
from hafiza.cache.evidence.questions import Question, Sample
from hafiza.cache.evidence.ranking import Candidate
from hafiza.cache.evidence.risk import RiskModel
from hafiza.cache.evidence.sharing import Sharing
from hafiza.stores.protocols.evidence import Audience, Exchange, Learned

# One person seldom asks enough for a judge to repay its calls.
_PRIVATE_QUESTIONS = 20
# A wording that has had more different answers than this depends on its context.
_MOST_ANSWERS = 3
# Of the turns whose answer is known to depend on their context, one in this many is checked again.
_RECHECKED_ONE_IN = 20
# A personal answer is never served, so it is only worth what it teaches. Past this many, each teaches less.
_ENOUGH_PERSONAL = 2800
_SPEAKERS, _RECENT = 3, 12
_CHANGING = 0.3
_REGROUP_GROWTH, _FEW = 1.15, 10
# A question this clear is worth the calls that are kept for audits: its answer serves its whole group.
_CLEAR_RISK = 0.1


class Learning:
    """It holds no lock while the judge is at work. Others only add to the index meanwhile, or replace it."""

    def __init__(
        self, means: Means, sharing: Sharing, audience: Audience, known: Knowledge, seen: Observation
    ) -> None:
        self._means, self._sharing, self._known, self._seen = means, sharing, known, seen
        self._index, self._model = known.index, known.model
        self._fresh = answered(seen.asked, seen.query.partition, seen.bare_answer, seen.entry)
        if seen.asked.context:
            self._fresh.figures |= known.index.contexts.traits_named(seen.asked.context, seen.answer)
        self._exchange = Exchange(seen.query.question, seen.answer)
        self._learned = Learned(audience, seen.source)
        self._placement = Placement()
        self._live: dict[str, list[Question]] = {}
        self._calls, self._cap_used, self._urgent = 0, known.model.cap_used, False
        self._changed: bool | None = None
        self._clear: bool | None = None
        self._grouped_at: int | None = None

    def run(self, found: Assessment | None) -> None:
        fresh, learned = self._fresh, self._learned
        if found and not self._is_worthwhile(found):
            return
        if found and not self._means.judged and not found.ranking.features.repeated:
            self._clear = is_clear(found.ranking)
        settled = self._place(found) if found else True
        placement = self._placement
        if found and placement.compared and settled:
            settled = self._conclude(found, placement.compared)
        if settled:
            fresh.group, fresh.differs = placement.group or fresh.id, tuple(placement.differs)
            fresh.links = None if self._means.judged else placement.links
            if not fresh.presumed and (group := self._index.groups.get(fresh.group)):
                learned.added = self._sharing.share(self._seen, fresh.id, group, self._known)
            learned.added.insert(0, fresh.stored(self._exchange))
        learned.moved = placement.moved
        if not self._means.judged and self._is_time_to_regroup():
            learned.moved = regrouped(self._index.questions | ({fresh.id: fresh} if learned.added else {}))
        if learned.added or self._calls or self._seen.audit:
            self._means.store.learn(learned, self._revised)

    def _is_time_to_regroup(self) -> bool:
        size, last = len(self._index.questions), self._model.grouped_at
        self._grouped_at = size if not last - _FEW <= size <= last * _REGROUP_GROWTH + _FEW else None
        return self._grouped_at is not None

    def _is_worthwhile(self, found: Assessment) -> bool:
        context, size = self._fresh.context, len(self._index.questions)
        if not context or self._seen.audit:
            return True
        answers = sum(
            self._fresh.has_words_of(one.near[0]) and bool(one.group.differs)
            for one in found.ranking.candidates
        )
        if answers > _MOST_ANSWERS or self._index.contexts.changes_answers(context):
            return secrets.randbelow(_RECHECKED_ONE_IN) == 0
        if found.risk < _CLEAR_RISK and (found.barred or self._is_outdated(found)):
            return True
        return not self._means.judged or secrets.randbelow(size**3) < _ENOUGH_PERSONAL**3

    def _place(self, found: Assessment) -> bool:
        """Returns whether it became known which group, if any, the answer belongs to."""
        if not self._means.judged:
            self._placement = place_locally(self._fresh, found.ranking, self._index, self._speakers)
            return True
        if self._seen.query.is_private and len(self._index.questions) < _PRIVATE_QUESTIONS:
            return True
        self._urgent = bool(self._seen.audit) or (found.risk < _CLEAR_RISK and self._is_outdated(found))
        model = self._model
        inquiry = Inquiry(self._fresh, self._ask, self._speakers, model.is_steady, model.least_support)
        self._placement = inquiry.placement
        with suppress(NoVerdict):
            inquiry.run(found.ranking.candidates, 1 - found.risk)
            return True
        return inquiry.placement.group is not None

    def _conclude(self, found: Assessment, compared: Question) -> bool:
        """Note what the comparison showed about the proposed group. Returns whether to keep the question."""
        fresh, placement, outdated = self._fresh, self._placement, self._is_outdated(found)
        if outdated and self._is_sure(found):
            self._changed = placement.group is None
            if self._changed:
                self._presume(found)
        if not found.barred and not (outdated and self._expects_change(found)):
            features = array("f", found.ranking.features).tobytes()
            fresh.sample = Sample(not placement.agreed, self._seen.audit or 1, features, self._means.judged)
        if not fresh.presumed:
            fresh.compared, fresh.agreed = compared.id, placement.agreed
            # One answer alone is no reason to expect another like it.
            fresh.expected = 1 - found.risk if len(found.group.questions) > 1 else 0
            self._learned.checked = (
                (placement.group if fresh.agreed else None) or found.group.id,
                fresh.agreed,
            )
        # An audit of one lookup in n stands for the n - 1 that were served.
        if served := max(self._seen.audit - 1, 0):
            self._learned.counters.update(
                audited=served, audited_squares=served**2, audited_wrong=served * (not placement.agreed)
            )
        # While answers are changing, one that matches none may well belong to a group that is outdated.
        return bool(placement.group) or not (
            outdated and self._model.changing > _CHANGING and found.risk < 0.5
        )

    def _presume(self, found: Assessment) -> None:
        """The group's answer has changed. The new one is served unchecked, so its question must be plain."""
        fresh, seen = self._fresh, self._seen
        plain = any(adds_nothing(fresh, member) for member in found.ranking.best.near)
        if not plain or conflict(self._means.store, seen.query.question, found):
            return
        # Under a personal context, only a shared answer can show that the context is not the cause.
        self._learned.added = self._sharing.share(seen, fresh.id, found.group, self._known)
        if self._learned.added or not fresh.context:
            self._placement.group, self._placement.differs, fresh.presumed = (
                found.group.id,
                [],
                found.ranking.best.near[0].id,
            )

    def _is_sure(self, found: Assessment) -> bool:
        """Whether the wording alone puts the question in its group."""
        best, max_wrong = found.ranking.best, self._means.max_wrong
        if found.barred or found.ranking.unseen:
            return False
        if found.ranking.features.repeated and best.support > 0.5:
            return True
        proven = self._model.most_risk(max_wrong, judged=self._means.judged) is not None
        return proven and found.risk <= (max_wrong if self._expects_change(found) else max_wrong / 4)

    def _is_outdated(self, found: Assessment) -> bool:
        return not self._live_members(found.group)

    def _expects_change(self, found: Assessment) -> bool:
        """Whether the group's newest answer was made in another context, or withdrawn before its time."""
        last = self._speakers(found.ranking.best)[0]
        withdrawn = last.entry is not None and last.expires > time.time() and self._is_outdated(found)
        return withdrawn or last.partition not in self._seen.partitions or self._model.changing > _CHANGING

    def _live_members(self, group: Members) -> list[Question]:
        if group.id not in self._live:
            self._live[group.id] = self._means.live_members(group, self._seen.partitions)
        return self._live[group.id]

    def _speakers(self, candidate: Candidate) -> list[Question]:
        """Answers change, so the newest speak for a group: first those that could be served here."""
        recent = candidate.group.questions[: -_RECENT - 1 : -1]
        recent.sort(key=lambda member: member.partition not in self._seen.partitions)
        ordered = {member.id: member for member in (*self._live_members(candidate.group), *recent)}
        return list(ordered.values())[:_SPEAKERS]

    def _ask(self, one: Question, other: Question) -> bool:
        """Texts are read just before each call, so that the judge is never shown what has been erased."""
        (store, _, referee, _), source = self._means, self._seen.source
        texts = {self._fresh.id: self._exchange} | store.exchanges([one.id, other.id])
        if not (referee and one.id in texts and other.id in texts and store.holds(source)):
            raise NoVerdict
        verdict = referee.verdict(source.tenant, *texts[one.id], texts[other.id].answer, urgent=self._urgent)
        self._cap_used = verdict.used
        if verdict.same is None:
            raise NoVerdict
        self._calls += 1
        return verdict.same

    def _revised(self, body: bytes | None) -> bytes:
        model, audit, learned = RiskModel.decoded(body), self._seen.audit, self._learned
        for held in self._placement.confirmations:
            model.note_confirmation(held)
        if self._changed is not None:
            model.changing += (self._changed - model.changing) / 4
        model.cap_used, model.grouped_at = self._cap_used, self._grouped_at or model.grouped_at
        if learned.added and self._means.judged:
            model.note_calls(self._calls)
        if learned.checked and (audit or learned.checked[1]):
            model.note_outcome(learned.checked[0], right=learned.checked[1])
        if self._clear is not None:
            model.note_clarity(self._clear, audit or 1)
        if self._fresh.sample and learned.added:
            model.add(self._fresh.sample, self._index.samples)
        elif not self._placement.compared:
            model.unchecked += audit
        return model.encoded()
