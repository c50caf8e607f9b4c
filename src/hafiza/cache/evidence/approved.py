"""Taking an operator's approved answers in as groups, to which evidence can then add questions."""

import time
from collections.abc import Sequence

from hafiza.cache.evidence.answers import describe_answer
from hafiza.cache.evidence.audiences import Audiences
from hafiza.cache.evidence.questions import described
from hafiza.cache.evidence.risk import RiskModel
from hafiza.core.json import digest
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.stores.protocols.evidence import MAX_QUESTIONS, Audience, EvidenceStore, Exchange, Learned, Source

_AT_ONCE = 200


def adopt_approved(
    store: EvidenceStore,
    audiences: Audiences,
    embedder: CheckedEmbedder,
    audience: Audience,
    partitions: Sequence[str],
) -> None:
    """Some at a time. A question that is approved again keeps its group, unless its answer parts from it."""
    live = dict(store.live_in(partitions, MAX_QUESTIONS // 2))
    with audiences.current(audience) as known:
        held = {question.id: question for question in known.index.questions.values() if question.approved}
    taken = {question.entry for question in held.values()}
    answers = store.live([id for id in live if id not in taken][:_AT_ONCE]).values()
    if not answers:
        return
    groups = {question.answer: question.group for question in held.values() if question.entry in live}
    learned = Learned(audience, Source(audience.tenant))
    for answer, vector in zip(answers, embedder.embed([one.question for one in answers]), strict=True):
        question = described(answer.question, vector)
        question.id, question.entry = digest(audience.id, live[answer.id], answer.question), answer.id
        question.partition, question.expires, question.approved = live[answer.id], time.time(), True
        describe_answer(question, answer.answer)
        earlier = held.get(question.id)
        free = (
            earlier.group
            if earlier and earlier.group not in groups.values()
            else digest(question.id, answer.id)
        )
        question.group = groups.setdefault(question.answer, free)
        learned.added.append(question.stored(Exchange(answer.question, answer.answer)))
    store.learn(learned, lambda body: body or RiskModel().encoded())
