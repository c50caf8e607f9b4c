"""The request path: from a question to its group's live answer, or to why there is none."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hafiza.cache.evidence.assessment import WIDE_USE, Assessment, Objection, with_answers
from hafiza.cache.evidence.guards import chosen_answer, conflict_with_members
from hafiza.cache.evidence.index import Index, cosine
from hafiza.cache.evidence.questions import Question
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.protocols.evidence import EvidenceStore

_MEMBERS_READ, _ANSWERS_READ, _NEAREST_TRIED = 8, 4, 14
_ALIKE_FORECASTS = 0.76


class Proposed(NamedTuple):
    answer: StoredAnswer | None
    """Its `similarity` is the embedder's own cosine, to the nearest question of the group."""
    rule: str
    """"learned" if the answer may be served."""
    reason: str
    audit_period: int = 1
    """One hit in this many is to be held back, and checked against a fresh answer."""


def conflict(store: EvidenceStore, question: str, found: Assessment) -> Objection | None:
    """Reading the members also shows that they have not been deleted."""
    near = [member.id for member in found.ranking.best.near[:_MEMBERS_READ]]
    read = store.exchanges(near)
    members = [read[id].question for id in near if id in read]
    return conflict_with_members(question, members, every=bool(found.ranking.unseen))


def answering(index: Index, found: Assessment, partitions: Sequence[str], *, judged: bool) -> list[Question]:
    """The members whose answers could be served, approved ones first and then the nearest."""
    near = {one.question.id: one.nearness for one in found.ranking.neighbours}
    members = with_answers(found.group, partitions)
    nearest = sorted(members, key=lambda member: (not member.approved, -near.get(member.id, 0)))
    # After an invalidation, only the newest are live.
    newest = [member for member in members if not member.approved][:_ANSWERS_READ]
    members = list({member.id: member for member in (*nearest[:_NEAREST_TRIED], *newest)}.values())
    if judged:
        return members
    # Without a judge, a group may hold two needs that are answered in like words: to see an invoice, and to
    # get it. Their neighbourhoods still foretell somewhat different answers.
    expected = index.forecast(found.ranking.neighbours)
    plain = (member for member in members if not _has_aside(index, found, member))
    alike = [(float(expected @ index.forecast_for(member)), member) for member in plain]
    alike.sort(key=lambda pair: (not pair[1].approved, -pair[0]))
    return [member for likeness, member in alike if likeness >= _ALIKE_FORECASTS]


def _has_aside(index: Index, found: Assessment, member: Question) -> bool:
    """Whether its question has a phrase of its own, which may have added something to its answer."""
    if member.approved or 2 * sum(one.answer == member.answer for one in found.ranking.best.near) > len(
        found.ranking.best.near
    ):
        return False
    asked, terms = found.asked.terms, found.group.terms
    return any(
        all(term not in asked for term in pair)
        and any(index.terms[term] - terms[term] < WIDE_USE for term in pair)
        for pair in pairwise(member.terms)
    )


def live_answer(
    store: EvidenceStore, question: str, found: Assessment, members: Sequence[Question], *, judged: bool
) -> tuple[Question, StoredAnswer, Objection | None] | None:
    """The first member with a live answer that suits the question, that answer, and any guard's objection."""
    near = found.ranking.best.near
    for start in range(0, len(members), _ANSWERS_READ):
        some = {member.entry: member for member in members[start : start + _ANSWERS_READ] if member.entry}
        if live := store.live(list(some)):
            answer, objection = chosen_answer(
                question, ((live[id], judged and not some[id].presumed) for id in some if id in live)
            )
            return some[answer.id], answer._replace(similarity=cosine(found.asked, near[0])), objection
    return None
