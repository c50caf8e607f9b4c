"""The request path: from a question to its group's live answer, or to why there is none."""

from collections.abc import Sequence
from typing import NamedTuple

from hafiza.cache.evidence.assessment import Assessment, Objection, with_answers
from hafiza.cache.evidence.guards import chosen_answer, conflict_with_members
from hafiza.cache.evidence.index import cosine
from hafiza.cache.evidence.questions import Question
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.protocols.evidence import EvidenceStore

_MEMBERS_READ, _ANSWERS_READ = 8, 6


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


def live_answer(
    store: EvidenceStore, question: str, found: Assessment, partitions: Sequence[str], *, judged: bool
) -> tuple[Question, StoredAnswer, Objection | None] | None:
    """The member whose answer suits the question best, that answer, and any guard's objection to it."""
    near = found.ranking.best.near
    places = {member.id: at for at, member in enumerate(near)}
    members = with_answers(found.group, partitions)
    members.sort(key=lambda member: (not member.approved, places.get(member.id, len(near))))
    for start in range(0, len(members), _ANSWERS_READ):
        some = {member.entry: member for member in members[start : start + _ANSWERS_READ] if member.entry}
        if live := store.live(list(some)):
            answer, objection = chosen_answer(
                question, ((live[id], judged and not some[id].presumed) for id in some if id in live)
            )
            return some[answer.id], answer._replace(similarity=cosine(found.asked, near[0])), objection
    return None
