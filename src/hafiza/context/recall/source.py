"""Older messages, as a source for prompts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hafiza.context.source import ContextSource, Retrieval
from hafiza.core.messages import Message, text_of
from hafiza.sessions.budget import Plan, Retrieved
from hafiza.sessions.groups import total
from hafiza.stores.protocols.sessions import SessionInfo

if TYPE_CHECKING:
    from hafiza.context.recall.recall import Recall, Source


class RecallSource(ContextSource):
    def __init__(self, recall: Callable[[], Recall]) -> None:
        self._recall = recall

    def version(self, retrieval: Retrieval) -> str | None:
        caller = retrieval.caller
        return "other sessions" if retrieval.remembers and caller.recall == "user" and caller.user else None

    def retrieve(self, retrieval: Retrieval, plan: Plan, room: int) -> Retrieved | None:
        if not retrieval.remembers or retrieval.caller.recall == "off":
            return None
        history, found = retrieval.history, None
        sources = self._other_sessions(retrieval)
        # What is hidden only to make room for passages comes back as it is, if they left that room.
        all_fits = history.is_whole and total(plan.earlier) <= total(plan.recent) + room
        if plan.hides and history.session and (sources or not all_fits):
            sources.append(_unshown(history.session, plan, history.end))
        if sources and plan.question.strip():
            query = retrieval.query(plan.question)
            part, messages = self._recall().quotation(sources, query, room, retrieval.tokenizer)
            seqs = frozenset(seq for of, seq in messages if of is history.session)
            found = Retrieved(part, seqs, said=[text_of(message) for message in part.messages])
        # From half full, so that the turn which first needs the index finds it made.
        if history.session and (plan.hides or 2 * plan.spare < plan.room):
            self._recall().indexes.prepare(history.session)
        return found

    def messages(self, retrieval: Retrieval, question: str, budget: int) -> list[Message]:
        """What `Session.recall` returns."""
        from hafiza.context.recall.recall import Source

        sources = self._other_sessions(retrieval)
        if session := retrieval.history.session:
            sources.append(Source(session, session.last_seq))
        if not sources:
            return []
        return self._recall().messages(sources, retrieval.query(question), budget, retrieval.tokenizer)

    def _other_sessions(self, retrieval: Retrieval) -> list[Source]:
        if retrieval.session is None or not self.version(retrieval):
            return []
        return self._recall().others(retrieval.session, retrieval.caller.security)


def _unshown(session: SessionInfo, plan: Plan, end: int) -> Source:
    """All before the recent messages, and those of them that the prompt has cut short."""
    from hafiza.context.recall.recall import Source

    also = [seq for group in plan.recent if group.shortened for seq in range(group.first, group.last + 1)]
    return Source(session, min(plan.oldest_shown or end, end) - 1, also)
