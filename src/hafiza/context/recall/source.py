"""Older messages, as a source for prompts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from hafiza.context.facts.forgetting import Hider
from hafiza.context.recall.search import Recalled, Search, Target, is_worth_searching
from hafiza.context.recall.user_sessions import Listing, UserSessions, Viewer
from hafiza.context.source import ContextSource, Retrieval
from hafiza.core.messages import text_of
from hafiza.sessions.budget import Plan, Retrieved
from hafiza.sessions.caller import Caller
from hafiza.sessions.groups import Group, total
from hafiza.stores.protocols.sessions import SessionInfo
from hafiza.stores.protocols.store import Store

if TYPE_CHECKING:
    from hafiza.context.recall.recall import Recall

_LONGEST_QUESTION = 1000
_LATEST_MESSAGES = 4


class RecallSource(ContextSource):
    def __init__(self, store: Store, sessions: UserSessions, recall: Callable[[], Recall]) -> None:
        self._store = store
        self._sessions = sessions
        self._recall = recall

    def version(self, retrieval: Retrieval) -> str | None:
        return "other sessions" if retrieval.remembers and self._others(retrieval) else None

    def retrieve(self, retrieval: Retrieval, plan: Plan, room: int) -> Retrieved | None:
        if not retrieval.remembers or retrieval.caller.recall == "off":
            return None
        history, others, found = retrieval.history, self._others(retrieval), None
        # What is hidden only to make room for passages comes back as it is, if they left that room.
        all_fits = history.is_whole and total(plan.earlier) <= total(plan.recent) + room
        has_hidden = history.session and plan.hides and not all_fits
        if (others or has_hidden) and is_worth_searching(plan.question):
            found = self._quotation(retrieval, plan, room)
        # From half full, so that the turn which first needs the index finds it made.
        is_filling = history.session and (plan.hides or 2 * plan.spare < plan.room)
        if is_filling or (others and (history.session or not found)):
            self._recall().indexes.prepare(self._target(retrieval))
        return found

    def messages(self, retrieval: Retrieval, question: str, budget: int) -> list[Recalled]:
        """What `Session.recall` and `Memory.recall` return."""
        session = retrieval.history.session
        if not (session or self._others(retrieval)) or not is_worth_searching(question):
            return []
        search = self._search(retrieval)._replace(through=session.last_seq if session else 0)
        return self._recall().messages(search, retrieval.query(question), budget, retrieval.tokenizer)

    def prepare(self, caller: Caller) -> None:
        """Index a user's sessions in the background, as after an import."""
        self._recall().indexes.prepare(self._user_target(caller))

    def _quotation(self, retrieval: Retrieval, plan: Plan, room: int) -> Retrieved:
        history, search, recent = retrieval.history, self._search(retrieval), _sure_to_be_shown(plan)
        if plan.hides:  # all before the recent messages, and those of them that are cut short
            shown_from = next((group.first for group in (*recent, *plan.current)), history.end)
            cut = [seq for group in recent if group.shortened for seq in range(group.first, group.last + 1)]
            search = search._replace(through=min(shown_from, history.end) - 1, also=cut)
        room += total(plan.recent) - total(recent)
        part, quoted = self._recall().quotation(
            search, retrieval.query(plan.question), room, retrieval.tokenizer
        )
        own = history.session and history.session.id
        said = [text_of(one.message) for one in quoted if one.message["role"] != "assistant"]
        return Retrieved(part, frozenset(one.seq for one in quoted if one.session == own), said=said)

    def _others(self, retrieval: Retrieval) -> Listing:
        """The sessions that the caller may draw on, if there is any besides the one at hand."""
        caller, session = retrieval.caller, retrieval.history.session
        if caller.recall != "user" or caller.user is None:
            return {}
        listing = self._sessions.at_turn(retrieval).seen_by(Viewer.of(caller))
        return listing if len(listing) > (session is not None and session.uid in listing) else {}

    def _search(self, retrieval: Retrieval) -> Search:
        session, listing = retrieval.history.session, self._others(retrieval)
        if session and session.uid not in listing:
            listing = {**listing, session.uid: session}
        return Search(self._target(retrieval), listing, self._hider(retrieval.caller), session)

    def _target(self, retrieval: Retrieval) -> Target:
        from hafiza.search.pool import Key

        caller, session = retrieval.caller, retrieval.history.session
        if session is None or self._others(retrieval):
            return self._user_target(caller)
        key = Key(session.tenant, session.user, "session", session.uid)
        return Target(key, partial(self._alone, session), partial(self._hider, caller))

    def _user_target(self, caller: Caller) -> Target:
        """Each scope has an index of its own, so that nothing which a caller cannot see sways a score."""
        from hafiza.search.pool import Key

        tenant, user, viewer = caller.tenant, caller.user or "", Viewer.of(caller)
        return Target(
            Key(tenant, user, f"sessions {viewer}", 0),
            lambda: self._sessions.of(tenant, user).seen_by(viewer),
            partial(self._hider, caller),
        )

    def _alone(self, session: SessionInfo) -> Listing:
        now = self._store.sessions.find(session.tenant, session.id)
        return {now.uid: now} if now and now.uid == session.uid else {}

    def _hider(self, caller: Caller) -> Hider:
        return Hider.of(self._store, caller.tenant, caller.user)


def _sure_to_be_shown(plan: Plan) -> list[Group]:
    """For a question that stands alone, the older half of the recent messages competes with all the rest.

    Not while they follow a summary without a gap, since providers then have them cached.
    """
    from hafiza.cache.verifier import stands_alone

    if len(plan.recent) == len(plan.earlier) or any(group.shortened for group in plan.recent):
        return plan.recent
    if len(plan.question) > _LONGEST_QUESTION or not stands_alone(plan.question):
        return plan.recent
    start, left = 0, total(plan.recent)
    while 2 * left > total(plan.recent) and start < len(plan.recent) - _LATEST_MESSAGES:
        left -= plan.recent[start].tokens
        start += 1
    return plan.recent[start:]
