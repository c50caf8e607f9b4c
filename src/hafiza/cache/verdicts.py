"""A person's verdict on a pair of question and answer, and what it allows or bars from then on."""

from collections.abc import Sequence

from hafiza.cache import policy
from hafiza.cache.parts import CacheParts
from hafiza.cache.policy import EVERY, Query
from hafiza.cache.results import Candidate
from hafiza.cache.verifier import Verdict, compare, echo_conflict, read
from hafiza.core.json import digest
from hafiza.errors import InvalidInput, NotFound
from hafiza.stores.protocols.cache import Note, QuotedAnswer, StoredAnswer, answer_hash, question_hash

_HASH_LENGTH = 16


def pair_id(query: Query, entry: str) -> str:
    """The id of a hit on another question's answer."""
    return f"{entry}-{query.question_hash}{query.words}"


def verified(
    question: str, stored: StoredAnswer | QuotedAnswer | Candidate, *, if_open: bool = True
) -> Verdict:
    """The verifier's verdict, unless the answer repeats something that only its own question said.

    Without `if_open`, the answer is not read for a pair that only evidence could join.
    """
    verdict = compare(read(question), read(stored.question))
    servable = verdict.kind == "same" or (if_open and verdict.kind == "open")
    if servable and (echo := echo_conflict(question, stored.question, stored.answer)):
        return Verdict("conflict", "echo", echo)
    return verdict


def take_verdict(parts: CacheParts, tenant: str, id: str, question: str | None, *, right: bool) -> None:
    entry_id, _, pair = id.partition("-")
    entry = parts.entry(tenant, entry_id) if entry_id else None
    stored = (
        QuotedAnswer(entry.id, entry.question, entry.answer, entry.scope.security, entry.user, entry.approval)
        if entry
        else parts.store.quoted(tenant, entry_id)
    )
    if stored is None or len(pair) not in (0, 2 * _HASH_LENGTH):
        raise NotFound(f"tenant {tenant!r} has no cached answer {id!r}")
    own_words = policy.words_hash(tenant, stored.question)
    asked, words, is_own = pair[:_HASH_LENGTH], pair[_HASH_LENGTH:], False
    if not pair:
        question = stored.question if question is None else question
        asked, words, is_own = question_hash(tenant, question), own_words, True
        if asked != question_hash(tenant, stored.question):
            verdict = verified(question, stored)
            if right and verdict.kind == "conflict":
                raise InvalidInput(f"this answer can never serve that question. {verdict.reason}")
            words, is_own = policy.words_hash(tenant, question), verdict.kind == "same"
    # In a shared scope the verdict is not that of the entry's user, and must outlast their erasure.
    user = None if stored.security else stored.user
    audience = EVERY if stored.approval else policy.audience_of(tenant, stored.security, user)
    note = Note(entry_id, asked, "right" if right else "wrong", user, audience, words)
    if right:
        # Only an operator, who names the question, decides that it gets this answer. A hit's id does not.
        note = note._replace(
            detail=None if is_own or pair else f"{own_words} {question_hash(tenant, stored.question)}"
        )
    else:
        note = note._replace(answer_hash=answer_hash(tenant, stored.answer), detail="own" if is_own else None)
    # An answer that was wrong for another question is still right for its own.
    is_new = parts.store.judge(tenant, note, stored.security, withdraw=is_own and not right)
    if is_new and entry and not is_own:
        parts.evidence.feedback(entry, question, right=right)
    if entry and question is not None and right and note.detail:
        _withdraw_own_answer(parts, tenant, policy.key_of(entry.partition, question))


def _withdraw_own_answer(parts: CacheParts, tenant: str, key: str) -> None:
    if (own := parts.store.exact(tenant, key).answer) and not own.approved:
        parts.store.invalidate(tenant, {"id": own.id}, "another answer was marked right for its question")


def is_barred(parts: CacheParts, query: Query, answer: str, notes: Sequence[Note] | None = None) -> bool:
    """Whether this text was marked wrong for the question, in any wording."""
    tenant = query.scope.tenant
    text = answer_hash(tenant, answer)

    def is_about_it(note: Note) -> bool:
        if note.words_hash == query.words:
            return True
        judged = note.detail == "own" and parts.entry(tenant, note.entry)
        return bool(judged and compare(read(query.question), read(judged.question)).kind == "same")

    notes = parts.store.notes(query.audiences, answer=text) if notes is None else notes
    return any(is_about_it(note) for note in notes if note.answer_hash == text)


def bars_learned_hits(parts: CacheParts, query: Query, notes: Sequence[Note]) -> bool:
    """After one wrong answer, the rest of its group may say the same in other words."""
    if any(note.kind == "wrong" for note in notes):
        return True
    in_format_1 = digest(query.partition, digest(sorted(read(query.question).terms)))
    return parts.store.evidence.is_refused(query.scope.tenant, in_format_1)


def confirmed_answers(
    parts: CacheParts, query: Query, notes: Sequence[Note], partitions: Sequence[str]
) -> list[StoredAnswer]:
    """The live answers of the questions whose answer was marked right for this very wording."""
    found: list[StoredAnswer] = []
    for note in notes:
        if note.kind == "right" and note.detail and note.question_hash == query.question_hash:
            words, asked = note.detail.split()
            answers = [answer for *_, answer in parts.store.with_words(words, partitions)]
            own = [one for one in answers if question_hash(query.scope.tenant, one.question) == asked]
            found += [one for one in own if verified(query.question, one).kind != "conflict"]
    return found
