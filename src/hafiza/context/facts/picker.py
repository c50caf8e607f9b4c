"""Picking facts from sessions by rules, in the background. The store keeps how far each has been read."""

import math
import time
from collections.abc import Callable
from itertools import count, islice

from hafiza.context.facts.forgetting import Hider
from hafiza.context.facts.reading import said_in
from hafiza.core.background import Background, log
from hafiza.core.bounded import BoundedDict
from hafiza.core.forks import PerProcess
from hafiza.errors import StoreError
from hafiza.stores.protocols.sessions import SessionKey, Tally
from hafiza.stores.protocols.store import Store

_DELAY_SECONDS = 0.2
# Picking waits for a pause in a run of appends, so that it does not slow them, but no longer than this.
_LONGEST_WAIT_SECONDS = 30
# How long a reader, or one step in the background, goes on picking.
_STEP_SECONDS = 0.5
_MESSAGES_A_WRITE = 100
_USERS_REMEMBERED = 10_000

User = tuple[str, str]
"""A tenant and a user."""


class Picker:
    def __init__(
        self, store: Store, background: Background, picked: Callable[[str, str], None] | None
    ) -> None:
        """`picked` is told the tenant and the user whose messages have been read."""
        self._store = store
        self._background = background
        self._picked = picked
        # The sessions to be read. Each has the number of its latest notice, which is negative for a turn's.
        self._waiting = PerProcess(dict[User, dict[str, int]])
        self._notices = count(1)
        self._last_append = self._seen_append = 0
        self._run_began = math.inf
        self._swept: BoundedDict[User, Tally] = BoundedDict(_USERS_REMEMBERED)

    def grew(self, key: SessionKey, *, by_turn: bool) -> None:
        """A turn's messages are shown in the session's next turn, which therefore need not wait for them."""
        notice = next(self._notices)
        if not by_turn:
            self._last_append = notice
        self._note(key, -notice if by_turn else notice)

    def catch_up(self, tenant: str, user: str, tally: Tally, session: str | None) -> None:
        """Before a turn, spend a moment on what still waits. The rest is left to the background.

        At a new session, and at a user's first turn in this process, that includes what others left unread.
        """
        if session is None or self._swept.get((tenant, user)) is None:
            self.sweep(tenant, user, tally)
        try:
            self._pick_user((tenant, user), time.monotonic() + _STEP_SECONDS, session)
        except StoreError as error:  # they still wait, and the turn can do without
            log.warning("the latest facts were not picked: %s", error)

    def finish(self, tenant: str, user: str) -> None:
        """Read all that waits for a user, now."""
        self._pick_user((tenant, user), math.inf)

    def sweep(self, tenant: str, user: str, tally: Tally | None = None) -> None:
        """Have all of a user's sessions read in the background, as after an import."""
        tally = tally or self._store.sessions.tally(tenant, user)
        if tally != (before := self._swept.get((tenant, user))):
            for id in self._store.facts.behind(tenant, user, "picked"):
                self._note(SessionKey(tenant, id, user), next(self._notices))
            self._swept.put((tenant, user), tally)
            if self._picked and before is None:
                self._picked(tenant, user)

    def clear(self) -> None:
        self._swept.clear()

    def _note(self, key: SessionKey, notice: int) -> None:
        if key.user is not None:
            waiting = self._waiting.get()
            while True:  # the background removes a user for whom nothing waits
                (sessions := waiting.setdefault((key.tenant, key.user), {}))[key.id] = notice
                if waiting.get((key.tenant, key.user)) is sessions:
                    break
            self._background.submit("facts", self._step, delay=_DELAY_SECONDS)

    def _step(self) -> None:
        if self._is_in_a_run() and not self._background.closed:
            self._background.submit("facts", self._step, delay=_DELAY_SECONDS)
            return
        waiting, deadline = self._waiting.get(), time.monotonic() + _STEP_SECONDS
        for user in list(waiting):
            self._pick_user(user, deadline)
            if time.monotonic() > deadline:
                self._background.submit("facts", self._step)
                return
            if not waiting[user]:
                for id, notice in list(waiting.pop(user).items()):  # noted just now
                    self._note(SessionKey(user[0], id, user[1]), notice)

    def _is_in_a_run(self) -> bool:
        """Whether appends have gone on since the last look."""
        seen, self._seen_append = self._seen_append, self._last_append
        if seen == self._last_append or time.monotonic() > self._run_began + _LONGEST_WAIT_SECONDS:
            self._run_began = math.inf
            return False
        self._run_began = min(self._run_began, time.monotonic())
        return True

    def _pick_user(self, user: User, deadline: float, shown: str | None = None) -> None:
        sessions = self._waiting.get().get(user, {})
        wanted = [(id, notice) for id, notice in sessions.copy().items() if id != shown or notice > 0]
        if not wanted:
            return
        hider = Hider.of(self._store, *user)
        for id, notice in wanted:
            if not self._pick(user, id, hider, deadline):
                break
            if sessions.get(id) == notice:
                sessions.pop(id, None)
        if self._picked:
            self._picked(*user)

    def _pick(self, user: User, id: str, hider: Hider, deadline: float) -> bool:
        """Returns whether the session has been read to its end."""
        store = self._store
        while time.monotonic() <= deadline:
            session = store.sessions.find(user[0], id)
            if session is None or session.user != user[1] or session.claimed:
                return True
            if (after := store.facts.progress(session).picked) >= session.last_seq:
                return True
            said = list(
                islice(said_in(store.sessions, session, after, session.last_seq, hider), _MESSAGES_A_WRITE)
            )
            through = said[-1].seq if len(said) == _MESSAGES_A_WRITE else session.last_seq
            picks = [fact for message in said for fact in message.picks()]
            if store.facts.save(session, "picked", after, through, picks) and through == session.last_seq:
                return True
        return False
