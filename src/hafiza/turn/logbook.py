"""A turn's two visits to its session: finding its place in the log, and being written there."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from hafiza.context.facts.forgetting import Hider
from hafiza.core.forks import PerProcess
from hafiza.core.json import digest, without
from hafiza.core.messages import INSTRUCTING_ROLES, Message, encode, sendable
from hafiza.errors import InvalidInput, LimitExceeded, NotFound
from hafiza.protocols.completion import Completion
from hafiza.sessions.alignment import Alignment, align, signature
from hafiza.sessions.alternation import joined
from hafiza.sessions.caller import Caller
from hafiza.sessions.groups import Logged
from hafiza.sessions.history import History, load_history, logged
from hafiza.sessions.notes import note, with_notes, without_notes
from hafiza.stores.protocols.sessions import Appended, SessionKey, SessionStore
from hafiza.turn.state import AlreadyAnswered, Place, Request, Turn

_REPLACED = "_replaced"
_TAIL = 16
_locks = PerProcess(lambda: [threading.Lock() for _ in range(256)])


class Logbook:
    def __init__(
        self,
        store: SessionStore,
        default_system: str,
        appended: Callable[[Caller, SessionKey], None],
        hider: Callable[[SessionKey], Hider],
    ) -> None:
        self._store = store
        self._default_system = default_system
        self._appended = appended
        self._hider = hider

    def open(self, request: Request) -> Turn:
        """The turn with what is new in it, and the history that leads up to it."""
        sent, key = [without_notes(message) for message in request.messages], request.session
        steps = [without_notes(message) for message in request.steps]
        if key is None:
            return Turn(request, [*sent, *steps])
        first = next((place for place, one in enumerate(sent) if one["role"] not in INSTRUCTING_ROLES), None)
        if sent and first is None:
            raise InvalidInput("a turn in a session needs a message besides the system prompt")
        instructions, sent = (joined(sent[:first]), sent[first:]) if first else (None, sent)

        history, log = None, list[Logged]()
        if request.before is not None or not sent:
            alignment = Alignment(sent)
        elif len(sent) == 1 and sent[0]["role"] == "user" and not request.idempotency_key:
            # A lone question can only repeat the last message, which the history has.
            history = self._history(request, key, None)
            log = history.recent[-1:]
            alignment = align(sent, log)
        else:
            log, alignment = self._aligned(key, sent)
        if mark := _mark(request):
            for item in log:
                if note(item.message, "request") == mark:
                    return Turn(request, [], state=AlreadyAnswered(Completion(sendable(item.message))))
        new, replaces, again, _ = alignment
        if history is None or replaces is not None:
            history = self._history(request, key, replaces or request.before)
        if history.recent or history.summary:
            history = self._hider(key).history(history)
        return Turn(
            request,
            [*new, *steps],
            Place(
                history,
                self._system(request.system, instructions, history),
                None if history.session and history.session.size else instructions,
                replaces,
                [item.message for item in log if replaces and item.seq >= replaces],
                again,
            ),
        )

    def begin(self, turn: Turn) -> None:
        """A session's uid shows whether it was erased during a turn. A first turn needs this instead."""
        if kept := _set_aside(turn.place.replaced, turn.messages):
            try:  # now, and not after the model has been paid
                encode({**turn.messages[0], _REPLACED: kept})
            except LimitExceeded as error:
                raise LimitExceeded(
                    f"with the messages that this edit sets aside, {error}: ask anew"
                ) from None
        if turn.request.session and turn.history.session is None:
            turn.place = replace(turn.place, begun=self._store.begin(turn.request.session))

    def write(self, turn: Turn, messages: list[Message], entry: str | None) -> Appended | None:
        """None if an identical request, made at the same time, has logged this very turn."""
        request, place, key = turn.request, turn.place, turn.request.session
        assert key
        messages = [
            *filter(None, [place.opening]),
            *messages[:-1],
            with_notes(messages[-1], request=_mark(request)),
        ]
        session = turn.history.session
        if not request.may_repeat and len(request.messages) < 2:
            return self._append(turn, key, messages, entry)
        with _locks.get()[hash(key[:2]) % 256]:
            if since := self._store.read(key, after=session.last_seq if session else 0):
                messages = _unlogged(messages, logged(since))
            return self._append(turn, key, messages, entry) if messages else None

    def take_back(self, turn: Turn) -> None:
        """Remove a turn that was cancelled too late to stop its write. One that replaced another stays."""
        key, numbers = turn.request.session, turn.logged
        if key and numbers and not turn.place.replaces:
            head = self._store.head(key)
            if head and head[0].last_seq == numbers[-1]:
                self._store.truncate(head[0], numbers[0])

    def _append(self, turn: Turn, key: SessionKey, messages: list[Message], entry: str | None) -> Appended:
        request, place, session = turn.request, turn.place, turn.history.session
        if kept := _set_aside(place.replaced, messages):
            messages = [{**messages[0], _REPLACED: kept}, *messages[1:]]
        settled = False

        def proceed() -> None:
            nonlocal settled
            if not (settled := settled or turn.settled.acquire(blocking=False)):
                raise NotFound("the turn was cancelled")

        now = time.time()
        try:
            appended = self._store.append(
                key,
                [(now, encode(message)) for message in messages],
                ttl=request.caller.ttl,
                idempotency_key=request.idempotency_key,
                uid=session.uid if session else None,
                entry=entry,
                scope=request.caller.scope,
                begun=place.begun,
                replacing=(session, place.replaces) if session and place.replaces else None,
                proceed=proceed,
            )
        except BaseException:
            if settled:
                turn.settled.release()
            raise
        if not appended.repeated:
            turn.logged = range(appended.last_seq - len(messages) + 1, appended.last_seq + 1)
        self._appended(request.caller, key)
        return appended

    def _aligned(self, key: SessionKey, sent: list[Message]) -> tuple[list[Logged], Alignment]:
        limit = _TAIL + 2 * len(sent)
        log = logged(self._store.read(key, limit=limit, newest=True))
        alignment = align(sent, log)
        if alignment.settled or len(log) < limit:
            return log, alignment
        log = logged(self._store.read(key))
        return log, align(sent, log)

    def _history(self, request: Request, key: SessionKey, end: int | None) -> History:
        tokens = None if request.standalone else request.budget.tokens
        return load_history(self._store, key, tokens, request.tokenizer, end)

    def _system(self, given: str | None, sent: Message | None, history: History) -> Message | None:
        if given is None and (sent or history.system):
            return sent or history.system
        text = self._default_system if given is None else given
        own = [{"role": "system", "content": text}] if text else []
        return joined([*own, sent]) if sent else next(iter(own), None)


def _mark(request: Request) -> str | None:
    return request.idempotency_key and digest(request.idempotency_key, request.messages)


def _unlogged(messages: list[Message], since: Sequence[Logged]) -> list[Message]:
    """Without what another request has logged meanwhile."""
    ours, theirs = list(map(signature, messages)), [signature(item.message) for item in since]
    if any(theirs[start : start + len(ours)] == ours for start in range(len(theirs))):
        return []
    shared = 0
    while shared < min(len(ours) - 2, len(theirs)) and ours[shared] == theirs[shared]:
        shared += 1
    return messages[shared:]


def _set_aside(removed: Sequence[Message], staying: Sequence[Message]) -> list[Message]:
    """What a regeneration or an edit takes out of the log, to be kept inside the message in its place."""
    resent, kept = set(map(signature, staying[:-1] or staying)) if removed else set(), []
    for message in removed:
        if isinstance(earlier := message.get(_REPLACED), list):
            kept += earlier
        if signature(message) not in resent:
            kept.append(without(without_notes(message), _REPLACED))
    return kept
