"""What a person's verdict on a reuse changes. It is written before `feedback` returns."""

from hafiza.cache.evidence.gate import refusal, wording
from hafiza.cache.verifier import compare, read
from hafiza.stores.protocols.cache import CacheStore, Entry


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
    if not right:
        evidence.refuse(tenant, user, refusal(entry.partition, other or wording(entry.question)))
    # An answer that was wrong for another question is still right for its own.
    store.mark(tenant, entry.id, right, withdraw=not right and not other)
