"""One conversation: its log, its context, and chatting in it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from hafiza.core.limits import checked_count, checked_name, checked_names, checked_text
from hafiza.core.messages import Message, decode_all, encode
from hafiza.errors import InvalidInput, SettingsError
from hafiza.models.protocols import ChatModel, Completion
from hafiza.services import Services
from hafiza.sessions.budget import Context
from hafiza.sessions.groups import Logged
from hafiza.sessions.history import logged
from hafiza.sessions.summaries import Room
from hafiza.stores.protocols.sessions import SessionKey, Summary
from hafiza.text.tokens import tokenizer_for
from hafiza.turn.state import Caller, Question, Reply, Turn, as_messages

_YEAR_1, _YEAR_10000 = -62135510400, 253402214400


class Stream(Iterator[str]):
    """The pieces of a reply. The turn is logged when the last has been read; `reply` is set then."""

    def __init__(self, pieces: Generator[str | Reply, None, None]) -> None:
        self._pieces = pieces
        self.reply: Reply | None = None

    def __next__(self) -> str:
        while isinstance(piece := next(self._pieces), Reply):
            self.reply = piece
        return piece

    def close(self) -> None:
        """Abandon the reply: the model's call is cancelled, and nothing is logged."""
        self._pieces.close()


class Session:
    """Made by `Memory.session`. It holds no state: every call reads the store, and checks the user."""

    def __init__(self, services: Services, id: str, caller: Caller) -> None:
        self.id = checked_name("session id", id)
        self.tenant = caller.tenant
        self.user = caller.user
        self._services = services
        self._store = services.store.sessions
        self._caller = caller
        self._key = SessionKey(caller.tenant, id, caller.user, caller.rights)

    def append(
        self, *messages: Message, at: datetime | float | str | None = None, idempotency_key: str | None = None
    ) -> None:
        """Add messages, all or none. `at` dates imported history; a time without a zone is UTC."""
        checked_names(idempotency_key=idempotency_key)
        when = time.time() if at is None else _timestamp(at)
        rows = [(when, encode(message)) for message in messages]
        if not rows:
            return
        services, ttl = self._services, self._caller.ttl
        self._store.append(
            self._key, rows, ttl=ttl, idempotency_key=idempotency_key, scope=self._caller.scope
        )
        if ttl:
            services.tidy()
        # A local model would have to be loaded, so its summaries wait for the first context or chat.
        if services.model and not str(services.settings.model).startswith("local:"):
            budget = services.settings.budget
            services.summariser.grew(
                self._key, services.model, Room(budget, budget), sum(len(body) for _, body in rows)
            )

    def messages(self, last: int | None = None) -> list[Message]:
        """The messages as they were appended, oldest first: all, or the last few."""
        limit = None if last is None else checked_count("last", last)
        return decode_all(
            [row[2] for row in self._store.read(self._key, limit=limit, newest=last is not None)]
        )

    def page(self, *, after: int = 0, before: int | None = None, limit: int = 100) -> list[Logged]:
        """Numbered, dated messages, oldest first: those next after `after`, or just before `before`."""
        if before is not None:
            before = checked_count("before", before)
        after, limit = checked_count("after", after), checked_count("limit", limit)
        return logged(
            self._store.read(self._key, after=after, before=before, limit=limit, newest=before is not None)
        )

    def summaries(self) -> list[Summary]:
        return self._store.summaries(self._key)

    def remove_last_turn(self) -> list[Message]:
        """Remove the last user message and all after it, and return them. Its cached answer is withdrawn."""
        return self._remove_from_last(lambda message: message["role"] == "user")

    def pop(self) -> Message | None:
        """Remove the last message and return it."""
        return next(iter(self._remove_from_last(lambda message: True)), None)

    def delete(self) -> bool:
        """Remove the session with the cached answers that came from it. Returns whether there was one."""
        return self._store.delete(self._key)

    def context(
        self,
        question: Question | None = None,
        system: str | None = None,
        budget: int | None = None,
        *,
        tools: list[dict[str, Any]] | None = None,
        before: int | None = None,
    ) -> Context:
        """The prompt for a next question, or for the log as it stands. The question is not logged."""
        turn = self._turn(question, system, budget, {"tools": tools} if tools else {}, before)
        context = self._services.pipeline.context(turn)
        # A smaller budget is a view for one call, and no reason to summarise.
        if turn.budget >= self._services.settings.budget:
            self._services.pipeline.summarise(turn)
        return context

    def recall(self, question: str, budget: int = 1000) -> list[Message]:
        """The messages that bear on a question, whole and in order, within that many tokens."""
        model = self._services.model
        return self._services.searches.messages(
            self._key,
            checked_text("the question", question),
            checked_count("budget", budget),
            tokenizer_for(model.name if model else None),
            self._caller,
        )

    def prepare(
        self,
        question: Question,
        *,
        system: str | None = None,
        budget: int | None = None,
        standalone: bool = False,
        parameters: Mapping[str, Any] | None = None,
        model: ChatModel | None = None,
        refresh: bool = False,
        before: int | None = None,
    ) -> Turn:
        """The first half of a turn, for callers with a model call of their own. `Memory.commit` ends it."""
        turn = self._turn(question, system, budget, parameters or {}, before)
        turn.standalone, turn.refresh, turn.model = standalone, refresh, model or turn.model
        return self._services.pipeline.prepare(turn)

    def chat(
        self,
        question: Question,
        *,
        system: str | None = None,
        budget: int | None = None,
        standalone: bool = False,
        **parameters: Any,
    ) -> Reply:
        """Answer from the cache or the model, and log both sides. `parameters` go to the model."""
        *_, reply = self._converse(
            self._begin(question, system, budget, standalone, **parameters), stream=False
        )
        assert isinstance(reply, Reply)
        return reply

    def stream(
        self,
        question: Question,
        *,
        system: str | None = None,
        budget: int | None = None,
        standalone: bool = False,
        **parameters: Any,
    ) -> Stream:
        """`chat`, piece by piece."""
        return Stream(
            self._converse(self._begin(question, system, budget, standalone, **parameters), stream=True)
        )

    def _begin(
        self,
        question: Question,
        system: str | None = None,
        budget: int | None = None,
        standalone: bool = False,
        **parameters: Any,
    ) -> Turn:
        if self._services.model is None:
            raise SettingsError("chatting needs a model: pass model= to Memory")
        if "model" in parameters:
            raise InvalidInput("a turn cannot choose its model: pass model= to Memory")
        return self.prepare(
            question, system=system, budget=budget, standalone=standalone, parameters=parameters
        )

    def _converse(self, turn: Turn, *, stream: bool) -> Generator[str | Reply, None, None]:
        answer = None
        if turn.hit:
            yield turn.hit.answer
        elif turn.model:
            with closing(
                turn.model.generate(turn.context.messages, turn.parameters, stream=stream)
            ) as pieces:
                for piece in pieces:
                    if isinstance(piece, Completion):
                        answer = piece
                    else:
                        yield piece
        yield self._services.pipeline.commit(turn, answer)

    def _turn(
        self,
        question: Question | None,
        system: str | None,
        budget: int | None,
        parameters: Mapping[str, Any],
        before: int | None,
    ) -> Turn:
        settings = self._services.settings
        return Turn(
            caller=self._caller,
            session=self._key,
            messages=as_messages(question),
            budget=settings.budget if budget is None else budget,
            model=self._services.model,
            system=system,
            before=None if before is None else checked_count("before", before, least=1),
            parameters={**settings.parameters, **parameters},
        )

    def _remove_from_last(self, starts: Callable[[Message], bool]) -> list[Message]:
        while head := self._store.head(self._key):
            session, tail = head[0], list[Logged]()
            while not any(starts(item.message) for item in tail):
                if not (
                    earlier := self.page(
                        before=tail[0].seq if tail else session.last_seq + 1, limit=max(len(tail), 8)
                    )
                ):
                    return []
                tail[:0] = earlier
            start = max(index for index, item in enumerate(tail) if starts(item.message))
            if self._store.truncate(session, tail[start].seq):
                return [item.message for item in tail[start:]]
        return []


def _timestamp(at: datetime | float | str) -> float:
    try:
        moment = datetime.fromisoformat(at) if isinstance(at, str) else at
        seconds = (
            moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if isinstance(moment, datetime)
            else float(moment)
        )
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not _YEAR_1 <= seconds <= _YEAR_10000:
        raise InvalidInput(f"at must be a datetime, an ISO 8601 time or seconds since 1970, not {at!r:.40}")
    return seconds
