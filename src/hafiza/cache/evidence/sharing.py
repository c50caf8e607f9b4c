"""Answers without personal context, made in the background for the questions that are in demand."""

import time
from collections import OrderedDict
from typing import NamedTuple

from msgspec.structs import replace

from hafiza.cache.evidence.answers import answers_agree
from hafiza.cache.evidence.assessment import FEWEST_PEOPLE, people
from hafiza.cache.evidence.audiences import Knowledge
from hafiza.cache.evidence.guards import chosen_answer
from hafiza.cache.evidence.index import Index, Members
from hafiza.cache.evidence.observation import Means, Observation, answered
from hafiza.cache.evidence.questions import Question, hashed
from hafiza.cache.evidence.risk import RiskModel
from hafiza.cache.verifier import asks_to_act, read
from hafiza.core.background import log
from hafiza.errors import ModelError
from hafiza.stores.protocols.evidence import Audience, Exchange, Learned, NewQuestion
from hafiza.text.fold import fold
from hafiza.text.lexicon import Kind

_MOST_RENEWABLE = 256
_RENEWED_AT_ONCE = 2
_LOOKED_BACK = 100
_LONGEST_KEPT_CONTEXT = 20_000


class Renewable(NamedTuple):
    """A turn whose question can be asked again when its group's answer has expired."""

    seen: Observation
    member: str
    due: float


class Sharing:
    def __init__(self, means: Means) -> None:
        self._means = means
        self._renewable: OrderedDict[tuple[str, str], Renewable] = OrderedDict()

    def share(self, seen: Observation, member: str, group: Members, known: Knowledge) -> list[NewQuestion]:
        """Get the group an answer for all, if it lacks one, is in demand, and the two agree."""
        query, personal = seen.query, seen.personal
        if not (personal and personal.answer_for_all and seen.share):
            return []
        if asks_to_act(query.question) or not _is_common(query.question, known.index):
            return []
        if len(people([seen.asked, *group.questions])) < FEWEST_PEOPLE:
            return []
        live = self._means.live_members(group, seen.partitions)
        if live and not self._lacks_answer(seen, group, live):
            if not any(one.approved for one in live):
                self._renew_at(max(one.expires for one in live), seen, member, group)
            return []
        if not known.demand.take(group.id, query.partition, query.ttl) or not (made := self._made(seen)):
            return []
        known.demand.met(group.id, query.partition)
        shared, text = made
        shared.group = group.id
        self._renew_at(shared.expires, seen, member, group)
        return [shared.stored(Exchange(query.question, text))]

    def due(self, partition: str) -> list[Renewable]:
        """Asked when a turn shows the partition to be in use still."""
        now = time.time()
        keys = [key for key, one in self._renewable.copy().items() if key[1] == partition and one.due <= now]
        return list(filter(None, (self._renewable.pop(key, None) for key in keys[:_RENEWED_AT_ONCE])))

    def renew(self, renewable: Renewable, audience: Audience, known: Knowledge) -> None:
        """Without this, each expiry would cost a miss as well as a call."""
        store, member = self._means.store, known.index.questions.get(renewable.member)
        group = member and store.exchanges([member.id]) and known.index.groups.get(member.group)
        if group and (added := self.share(renewable.seen, renewable.member, group, known)):
            store.learn(
                Learned(audience, renewable.seen.source, added), lambda body: body or RiskModel().encoded()
            )

    def _lacks_answer(self, seen: Observation, group: Members, live: list[Question]) -> bool:
        """Whether the wording is common and guards refuse it every answer, as with "good evening"."""
        if sum(map(seen.asked.has_words_of, group.questions[-_LOOKED_BACK:])) < FEWEST_PEOPLE:
            return False
        answers = self._means.store.live([member.entry for member in live if member.entry]).values()
        judged = self._means.judged
        return bool(answers and chosen_answer(seen.query.question, ((one, judged) for one in answers))[1])

    def _renew_at(self, due: float, seen: Observation, member: str, group: Members) -> None:
        if seen.personal and sum(map(len, seen.personal.said)) <= _LONGEST_KEPT_CONTEXT:
            self._renewable.pop((group.id, seen.query.partition), None)
            self._renewable[group.id, seen.query.partition] = Renewable(seen, member, due)
            if len(self._renewable) > _MOST_RENEWABLE:
                self._renewable.popitem(last=False)

    def _made(self, seen: Observation) -> tuple[Question, str] | None:
        assert seen.personal and seen.personal.answer_for_all and seen.share
        if not self._means.store.holds(seen.source):
            return None
        try:
            answer = seen.personal.answer_for_all()
        except ModelError as error:
            log.warning("an answer for all could not be made: %s", error)
            answer = None
        self._means.count_call(seen.source.tenant, "shared", seen.query.scope.model, answer and answer.usage)
        if not (answer and self._agree(seen, answer.text) and (entry := seen.share(answer))):
            return None
        again = replace(seen.asked, context=None, repeat=True)
        return answered(
            again, seen.query.partition, seen._replace(answer=answer.text).bare_answer, entry
        ), answer.text

    def _agree(self, seen: Observation, shared: str) -> bool:
        store, _, referee, _ = self._means
        if referee is None:
            return answers_agree(seen.bare_answer, seen._replace(answer=shared).bare_answer)
        texts = seen.query.question, seen.answer, shared
        return store.holds(seen.source) and bool(
            referee.verdict(seen.source.tenant, *texts, urgent=True).same
        )


def _is_common(question: str, index: Index) -> bool:
    """The question is kept beside an answer for all, so it may have no word that is this person's alone."""
    reading = read(question)
    special = {
        word.term for word in reading.words if word.kind is not Kind.PLAIN or fold(word.typed) in reading.rare
    }
    return not reading.symbols and all(hashed(term) in index.terms for term in reading.terms & special)
