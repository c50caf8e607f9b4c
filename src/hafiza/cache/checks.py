"""The backstop that needs no word lists: an answer that keeps being hit is compared with a fresh one."""

import re
import time
from collections.abc import Sequence
from typing import Literal

from hafiza.cache import policy
from hafiza.cache.parts import CacheParts
from hafiza.cache.policy import Query
from hafiza.core.json import digest
from hafiza.stores.protocols.cache import FIRST_CHECK, Entry, Note, NoteKind, StoredAnswer, question_hash
from hafiza.text.fold import fold_for_search

_LONGEST_GAP = 5000
# After a difference that proves nothing by itself.
_EARLY_CHECK = 4
_OPEN_SECONDS = 900
_DIFFERED_SECONDS = 86400
_CHANGING_SECONDS = 90 * 86400
_DIGITS = re.compile(r"[\d.,]+")


def figure_change(old: str, fresh: str) -> Literal["none", "maybe", "sure"]:
    """An answer that is worded anew may add or drop figures. One that changed has others in their place."""
    from hafiza.cache.verifier import figures_of

    before, after = figures_of(old), figures_of(fresh)
    if before <= after or after <= before:
        return "none"
    same_words = _DIGITS.sub("", fold_for_search(old)) == _DIGITS.sub("", fold_for_search(fresh))
    return "sure" if same_words or before.isdisjoint(after) else "maybe"


def begin_check(parts: CacheParts, query: Query, answer: StoredAnswer, *, learned: bool, audit: bool) -> bool:
    """Whether this lookup is to be the answer's check. Of all the processes, one gets it.

    A group's hits are spread over many answers, so each `audit` is a check as well.
    """
    tenant = query.scope.tenant
    hits = answer.hits + parts.tally.unwritten_hits(tenant, answer.id)
    if answer.approved or (hits < answer.check_at and not audit):
        return False
    from hafiza.cache.verifier import figures_of

    # Audits are all that a learned answer without figures needs.
    if learned and not figures_of(answer.answer):
        return False
    due = answer.check_at if hits >= answer.check_at else 0
    note = _note(query, answer.id, "check", _OPEN_SECONDS)._replace(detail=f"{due} {query.key}")
    return parts.store.begin_check(
        tenant, note, answer.check_at, hits + _gap(due) if due else answer.check_at
    )


def end_check(parts: CacheParts, query: Query, fresh: str, notes: Sequence[Note]) -> int | None:
    """When to check the fresh answer in its turn, or None if its question is no longer to be cached."""
    from hafiza.cache.verifier import compare, read

    tenant = query.scope.tenant
    note = next((one for one in notes if one.kind == "check" and str(one.detail).endswith(query.key)), None)
    if note is None:
        return FIRST_CHECK
    entry, due = parts.entry(tenant, note.entry), int(str(note.detail).split()[0])
    # An answer that was invalidated meanwhile is expected to change.
    if entry is None or entry.invalidated or (change := figure_change(entry.answer, fresh)) == "none":
        parts.store.end_check(tenant, note, withdraw=False, kept=())
        return _gap(due)
    if _was_replaced(parts, query, entry, fresh):
        parts.store.end_check(tenant, note, withdraw=True, kept=())
        return FIRST_CHECK
    # The figures of another question may differ only because the two do not share an answer.
    same_question = compare(read(query.question), read(entry.question)).kind == "same"
    groups = _groups_of(parts, tenant, entry.id)
    differed_before = 0 < due < FIRST_CHECK or any(
        one.kind == "differed" and one.detail in groups and one.expires - _DIFFERED_SECONDS < entry.created
        for one in parts.store.notes(query.audiences, answer=about_groups(tenant))
    )
    if not differed_before and not (change == "sure" and same_question):
        kept = _group_notes(_note(query, entry.id, "differed", _DIFFERED_SECONDS), tenant, groups)
        parts.store.end_check(tenant, note, withdraw=True, kept=kept)
        return _EARLY_CHECK
    asked = _note(query, entry.id, "changing", _CHANGING_SECONDS)
    stored = asked._replace(
        question_hash=question_hash(tenant, entry.question),
        words_hash=policy.words_hash(tenant, entry.question),
    )
    parts.store.end_check(
        tenant, note, withdraw=True, kept=[asked, stored, *_group_notes(asked, tenant, groups)]
    )
    return None


def about_groups(tenant: str) -> str:
    """In place of an answer's hash, it finds the notes on groups."""
    return digest(tenant, "groups")


def is_in_changing_group(parts: CacheParts, tenant: str, entry: str, notes: Sequence[Note]) -> bool:
    changing = {note.detail for note in notes if note.kind == "changing" and note.detail}
    return bool(changing) and not changing.isdisjoint(_groups_of(parts, tenant, entry))


def _groups_of(parts: CacheParts, tenant: str, entry: str) -> list[str]:
    return [group for _, group in parts.store.evidence.groups_of(tenant, entry)]


def _group_notes(note: Note, tenant: str, groups: Sequence[str]) -> list[Note]:
    about = about_groups(tenant)
    return [note._replace(question_hash=one, words_hash=one, answer_hash=about, detail=one) for one in groups]


def _was_replaced(parts: CacheParts, query: Query, entry: Entry, fresh: str) -> bool:
    """Whether another wording already holds the new figures, as after a price was changed by hand."""
    twins = parts.store.with_words(query.words, [query.partition])
    return any(
        twin.created > entry.created and figure_change(twin.answer, fresh) == "none" for *_, twin in twins
    )


def _gap(check_at: int) -> int:
    return min(max(2 * check_at, FIRST_CHECK), _LONGEST_GAP)


def _note(query: Query, entry: str, kind: NoteKind, seconds: float) -> Note:
    user = None if query.scope.security else query.user
    return Note(
        entry, query.question_hash, kind, user, query.audience, query.words, expires=time.time() + seconds
    )
