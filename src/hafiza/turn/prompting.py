"""The session's part in a turn: loading the history, building the prompt, and logging the result."""

import time
from collections.abc import Callable

from hafiza.core.messages import encode, sendable
from hafiza.models.protocols import ChatModel
from hafiza.sessions import budget
from hafiza.sessions.budget import Context
from hafiza.sessions.history import load_history, load_opening
from hafiza.sessions.summaries import Room, Summariser
from hafiza.sessions.template import Template
from hafiza.stores.protocols.sessions import SessionStore
from hafiza.text.tokens import Tokenizer, tokenizer_for
from hafiza.turn.retrieval import Retrieval
from hafiza.turn.state import Turn


def tokenizer_of(turn: Turn) -> Tokenizer:
    return tokenizer_for(turn.model.name if turn.model else None)


class LogAdvisor:
    def __init__(self, store: SessionStore, retrieval: Retrieval, tidy: Callable[[], None]) -> None:
        self._store = store
        self._retrieval = retrieval
        self._tidy = tidy

    def before(self, turn: Turn) -> None:
        if turn.session is None:
            return
        if turn.standalone:
            turn.history = load_opening(self._store, turn.session)
        else:
            turn.history = load_history(
                self._store, turn.session, turn.budget, tokenizer_of(turn), turn.before
            )
        # Read before any search, so that an answer is never filed under documents newer than it saw.
        turn.documents_version = self._retrieval.documents_version(turn)

    def begin(self, turn: Turn) -> None:
        """A session's uid shows whether it was erased during a turn. A first turn needs this instead."""
        if turn.session is not None and turn.history.session is None:
            turn.begun = self._store.begin(turn.session)

    def after(self, turn: Turn) -> None:
        if turn.session is None:
            return
        now, session = time.time(), turn.history.session
        turn.appended = self._store.append(
            turn.session,
            [(now, encode(message)) for message in (*turn.messages, turn.answer.message)],
            ttl=turn.caller.ttl,
            idempotency_key=turn.idempotency_key,
            uid=session.uid if session else None,
            entry=turn.entry,
            scope=turn.caller.scope,
            begun=turn.begun,
            replacing=(session, turn.before) if turn.replaces and session and turn.before else None,
        )
        if turn.caller.ttl:
            self._tidy()


class PromptAdvisor:
    def __init__(
        self, template: Template, retrieval: Retrieval, summariser: Summariser, model: ChatModel | None
    ) -> None:
        self._template = template
        self._retrieval = retrieval
        self._summariser = summariser
        self._model = model

    def before(self, turn: Turn) -> None:
        if turn.hit:
            return
        if turn.session is None:
            turn.context = Context([sendable(message) for message in turn.messages], 0)
            return
        tokenizer, caller = tokenizer_of(turn), turn.caller
        plan = budget.plan(
            turn.history,
            turn.messages,
            system=turn.system,
            default_system=self._template.system,
            parameters=turn.parameters,
            budget=turn.budget,
            tokenizer=tokenizer,
            recalls=caller.recall != "off",
            retrieves=_retrieves(turn),
        )
        turn.context = budget.assemble(plan, self._retrieval.retrieve(turn, plan, tokenizer), tokenizer)

    def after(self, turn: Turn) -> None:
        self.summarise(turn, answered=True)

    def summarise(self, turn: Turn, *, answered: bool) -> None:
        """Start a summary if the log, with this turn if it was answered, calls for one."""
        model = self._model or turn.model
        if turn.session is None or model is None:
            return
        fixed = sum(part.tokens for part in turn.context.parts if part.name in ("system", "tools"))
        room = Room(turn.budget, turn.budget - fixed, _retrieves(turn))
        if turn.standalone or turn.history.cut:
            self._summariser.check(turn.session, model, room)
            return
        new = [*turn.messages, turn.answer.message] if answered else []
        tokens = tokenizer_of(turn).messages([*(item.message for item in turn.history.recent), *new])
        self._summariser.note(turn.session, model, room, tokens, turn.history.summary is not None)


def _retrieves(turn: Turn) -> bool:
    across_sessions = turn.caller.recall == "user" and turn.caller.user is not None and not turn.standalone
    return turn.documents_version is not None or across_sessions
