"""A fresh answer that is to be learned from, and what learning works with."""

import secrets
import time
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

from hafiza.cache.evidence.answers import describe_answer
from hafiza.cache.evidence.assessment import with_answers
from hafiza.cache.evidence.contexts import without_prompt
from hafiza.cache.evidence.index import Members
from hafiza.cache.evidence.judge import CountCall, Referee
from hafiza.cache.evidence.personal import Personal, SharedAnswer
from hafiza.cache.evidence.questions import Question
from hafiza.cache.policy import Query
from hafiza.stores.protocols.cache import Entry
from hafiza.stores.protocols.evidence import EvidenceStore, Source

_ANSWERS_READ = 12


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

    @property
    def bare_answer(self) -> str:
        return without_prompt(self.answer, self.personal) if self.personal else self.answer

    @property
    def partitions(self) -> tuple[str, ...]:
        return self.query.partition, *self.approved_partitions


class Means(NamedTuple):
    store: EvidenceStore
    max_wrong: float
    referee: Referee | None
    count_call: CountCall

    @property
    def judged(self) -> bool:
        return self.referee is not None

    def live_members(self, group: Members, partitions: Sequence[str]) -> list[Question]:
        members = with_answers(group, partitions)[:_ANSWERS_READ]
        live = self.store.live([member.entry for member in members if member.entry])
        return [member for member in members if member.entry in live]


def answered(asked: Question, partition: str, answer: str, entry: Entry | None) -> Question:
    question = copy(asked)
    question.id, question.partition = entry.id if entry else secrets.token_hex(16), partition
    question.entry, question.expires = (entry.id, entry.expires) if entry else (None, time.time())
    describe_answer(question, answer)
    return question
