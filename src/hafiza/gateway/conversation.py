"""A turn in a session, for a client that may resend, retry, regenerate or edit its history."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hafiza.core.json import digest
from hafiza.core.limits import MAX_COUNT
from hafiza.core.messages import INSTRUCTING_ROLES, Message, encode, sendable, text_of
from hafiza.errors import InvalidInput
from hafiza.gateway.access import require_open
from hafiza.gateway.alignment import SENT_AS, align, signature
from hafiza.memory import Memory
from hafiza.models.protocols import Completion
from hafiza.session import Session
from hafiza.sessions.groups import Logged
from hafiza.stores.protocols.keys import ApiKey
from hafiza.turn.state import Reply, Turn

# The gateway's notes in the log. No model is sent a field that begins with an underscore.
_REQUEST, _REPLACED = "_request", "_replaced"
_PRIVATE = (_REQUEST, SENT_AS)
_NOTES = (*_PRIVATE, _REPLACED)
_TAIL = 16
_LOCKS = [threading.Lock() for _ in range(256)]


def without_notes(message: Message) -> Message:
    return {name: value for name, value in message.items() if name not in _PRIVATE}


class Conversation:
    """One request's visit to a session. Making it reads the log; only `commit` changes it."""

    def __init__(
        self,
        memory: Memory,
        session: Session,
        key: ApiKey,
        messages: list[Message],
        idempotency_key: str | None,
    ) -> None:
        self._memory, self._session, self._key = memory, session, key
        self._idempotency_key = idempotency_key
        self._request = None if idempotency_key is None else digest(idempotency_key, messages)
        for message in messages:
            encode(message)
        first = next(
            (i for i, message in enumerate(messages) if message["role"] not in INSTRUCTING_ROLES), None
        )
        if first is None:
            raise InvalidInput("a turn in a session needs a message besides the system prompt")
        self._instructions = [without_notes(message) for message in messages[:first]]
        messages = [without_notes(message) for message in messages[first:]]
        self._log = session.page(before=MAX_COUNT, limit=_TAIL + 2 * len(messages))
        self._alignment = align(messages, self._log)
        if not self._alignment.settled and len(self._log) == _TAIL + 2 * len(messages):
            self._log = session.page(limit=MAX_COUNT)
            self._alignment = align(messages, self._log)
        self._check_access()

    def earlier_answer(self) -> Message | None:
        """What this request was answered before, by its `Idempotency-Key`."""
        answers = (item.message for item in self._log if item.message.get(_REQUEST) == self._request)
        return next(map(sendable, answers), None) if self._request else None

    def prepare(self, *, refresh: bool, **options: Any) -> Turn:
        new, replaces, again, _ = self._alignment
        system = "\n\n".join(map(text_of, self._instructions)) if self._instructions else None
        turn = self._session.prepare(
            [self._signed(message) for message in new],
            system=system,
            before=replaces,
            refresh=refresh or again,
            **options,
        )
        require_open(self._key, turn.history.session)
        turn.idempotency_key = self._idempotency_key
        if system is not None and not self._log:
            first, *others = self._instructions
            turn.messages.insert(0, {**first, "content": system} if others else first)
        return turn

    def commit(self, turn: Turn, answer: Completion) -> Reply | None:
        """None if an identical request, made at the same time, has logged this very turn."""
        note = {_REQUEST: self._request} if self._request else {}
        message = self._signed(answer.message) | note
        encode(message)
        with _LOCKS[hash(turn.session) % len(_LOCKS)]:
            if since := self._session.page(after=self._log[-1].seq if self._log else 0, limit=MAX_COUNT):
                self._check_access()
                if not self._catch_up(turn, message, since):
                    return None
            elif self._alignment.replaces is not None:
                self._set_aside(turn, self._alignment.replaces)
            return self._memory.commit(turn, replace(answer, message=message))

    def _check_access(self) -> None:
        """After a read and not before it, since a session's scope only grows."""
        store = self._memory.services.store.sessions
        require_open(self._key, store.find(self._session.tenant, self._session.id))

    def _signed(self, message: Message) -> Message:
        return {**message, SENT_AS: signature(message)} if self._memory.services.advisors else message

    def _catch_up(self, turn: Turn, answer: Message, since: Sequence[Logged]) -> bool:
        """Leave out what another request has logged meanwhile. Returns whether anything is left."""
        ours, theirs = (
            list(map(signature, [*turn.messages, answer])),
            [signature(item.message) for item in since],
        )
        if any(theirs[start : start + len(ours)] == ours for start in range(len(theirs))):
            return False
        shared = 0
        while shared < min(len(ours) - 2, len(theirs)) and ours[shared] == theirs[shared]:
            shared += 1
        del turn.messages[:shared]
        return True

    def _set_aside(self, turn: Turn, seq: int) -> None:
        """Have the turn take the abandoned messages out of the log, and keep them inside its first."""
        removed = [item.message for item in self._log if item.seq >= seq]
        resent, kept = set(map(signature, turn.messages)), []
        for message in removed:
            if isinstance(earlier := message.get(_REPLACED), list):
                kept += earlier
            if signature(message) not in resent:
                kept.append({name: value for name, value in message.items() if name not in _NOTES})
        if kept:
            turn.messages[0] = {**turn.messages[0], _REPLACED: kept}
        turn.replaces = True
