"""What a person's verdict on a reuse changes. It is written before `feedback` returns."""

from collections.abc import Callable

from hafiza.cache.evidence.gate import refusal, subject, wording
from hafiza.cache.evidence.lesson import COMPLAINT, DOUBT_A_WRONG, Lesson
from hafiza.cache.verifier import compare, read
from hafiza.stores.protocols.cache import CacheStore, Entry
from hafiza.stores.protocols.evidence import Learned


def reused_for(entry: Entry, question: str) -> str:
    """The question's wording, or nothing if it is the entry's own question in other words."""
    return "" if compare(read(question), read(entry.question)).kind == "same" else wording(question)


def take_feedback(
    store: CacheStore, entry: Entry, other: str, *, right: bool, served: bool, twin: str | None
) -> None:
    """`other` is the wording of a different question that was `served` the entry's answer, or was near it.

    `twin` is the entry that holds that question's own answer, if it has one.
    """
    tenant, evidence = entry.scope.tenant, store.evidence
    # In a shared scope the verdict is not that of the entry's user, and must outlast their erasure.
    user = entry.user if entry.scope.security is None else None
    is_news = right or evidence.refuse(
        tenant, user, refusal(entry.partition, other or wording(entry.question))
    )
    # An answer that was wrong for another question is still right for its own.
    store.mark(tenant, entry.id, right, withdraw=not right and not other)
    member = evidence.members([entry.id]).get(entry.id)
    if member is None or not is_news:
        return
    learned = Learned(
        tenant=tenant, user=user, subject=subject(entry.scope.domain, entry.embedder), entry=entry.id
    )
    if served:
        # If the answer itself was wrong, so may be all that agree with it.
        learned.doubted = member.group, -1 if right else DOUBT_A_WRONG * (1 if other else 2)
    if right and twin:
        learned.moved[twin] = member.group
    if served and other and not right:
        learned.sample = COMPLAINT.encoded()

    def revise(body: bytes | None, newest: Callable[[int], list[bytes]]) -> bytes:
        lesson = Lesson.decoded(body)
        if learned.sample:
            lesson.add(COMPLAINT, newest, judged=lesson.judged)
        return lesson.encoded()

    evidence.learn(learned, revise)
