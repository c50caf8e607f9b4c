"""One conversation: its log, its context, and chatting in it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from hafiza.core.limits import checked_count, checked_names, checked_text
from hafiza.core.messages import Message, decode_all, encode
from hafiza.errors import InvalidInput, SettingsError
from hafiza.models.protocols import ChatModel
from hafiza.protocols.completion import Completion, Usage
from hafiza.services import Services
from hafiza.sessions.budget import DEFAULT_TOKENS, Context
from hafiza.sessions.caller import Caller
from hafiza.sessions.groups import Logged
from hafiza.sessions.history import logged
from hafiza.sessions.notes import NOTES, without_notes
from hafiza.sessions.summaries import Room
from hafiza.stores.protocols.sessions import Summary
from hafiza.turn.state import Question, Reply, Request, Turn, as_messages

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
    """Made by `Memory.session`. It holds no state: every call reads the store.

    Every call raises `AccessDenied` if the session is another user's, `InvalidInput` for an argument that
    cannot be used, and `StoreError` if the database fails.
    """

    def __init__(self, services: Services, id: str, caller: Caller) -> None:
        self._key = caller.key(id)
        self.id, self.tenant, self.user = id, caller.tenant, caller.user
        self._services = services
        self._store = services.store.sessions
        self._caller = caller

    def append(
        self, *messages: Message, at: datetime | float | str | None = None, idempotency_key: str | None = None
    ) -> None:
        """Add messages, all or none. `at` dates imported history; a time without a zone is UTC."""
        checked_names(idempotency_key=idempotency_key)
        when = time.time() if at is None else _timestamp(at)
        rows = [(when, encode(message)) for message in messages]
        if not rows:
            return
        services, caller = self._services, self._caller
        self._store.append(
            self._key, rows, ttl=caller.ttl, idempotency_key=idempotency_key, scope=caller.scope
        )
        services.appended(caller, self._key)
        # A local model would have to be loaded, so its summaries wait for the first context or chat.
        if services.model and not str(services.settings.model).startswith("local:"):
            budget = services.settings.budget or DEFAULT_TOKENS
            services.summariser.grew(self._key, Room(budget, budget), sum(len(body) for _, body in rows))

    def messages(self, last: int | None = None) -> list[Message]:
        """The messages as they were appended, oldest first: all, or the last few."""
        limit = None if last is None else checked_count("last", last)
        rows = self._store.read(self._key, limit=limit, newest=last is not None)
        messages = decode_all([row[2] for row in rows])
        return [without_notes(message) if NOTES in message else message for message in messages]

    def page(self, *, after: int = 0, before: int | None = None, limit: int = 100) -> list[Logged]:
        """Numbered, dated messages, oldest first: those next after `after`, or just before `before`.

        A reply says where it came from in its field `_hafiza`.
        """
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
        with self._services.fact_remover.deleting(self._key):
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
        """The prompt for a next question, or for the log as it stands. The question is not logged.

        Raises `OverBudget` if a budget was given and the question, with its tool results, cannot fit.
        """
        request = self._request(
            question, budget, parameters={"tools": tools} if tools else {}, system=system, before=before
        )
        # A smaller budget is a view for one call, and no reason to summarise.
        usual = request.budget.tokens >= (self._services.settings.budget or DEFAULT_TOKENS)
        return self._services.pipeline.preview(request, summarise=usual)

    def preview(
        self, question: Question | None = None, system: str | None = None, *, model: ChatModel | None = None
    ) -> Context:
        """`context` for a person to look at: it starts no summary, and searches only if given a question."""
        request = self._request(question, None, model, system=system, searches=question is not None)
        return self._services.pipeline.preview(request, summarise=False)

    def recall(self, question: str, budget: int = 1000) -> list[Message]:
        """The messages that bear on a question, whole and in order, within that many tokens."""
        services = self._services
        found = services.recall_source.messages(
            services.retrieval(self._caller, self._key),
            checked_text("the question", question),
            checked_count("budget", budget),
        )
        return [without_notes(one.message) for one in found]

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
        steps: Sequence[Message] = (),
    ) -> Turn:
        """The first half of a turn, for callers with a model call of their own. `Memory.commit` ends it.

        `question` may repeat the session's history, and `steps` are the tool calls and results that have
        followed it. Raises `OverBudget` as `context` does.
        """
        request = self._request(
            question,
            budget,
            model,
            parameters,
            system=system,
            standalone=standalone,
            refresh=refresh,
            before=before,
            steps=steps,
        )
        return self._services.pipeline.prepare(request)

    def record(
        self,
        steps: Sequence[Message],
        *,
        question: Sequence[Message] = (),
        answers: Turn | None = None,
        usage: Usage | None = None,
        ends: Turn | None = None,
    ) -> None:
        """For a framework that logs as it goes: `append`, past the advisors.

        `question` comes first, and may repeat the history. `answers` is the prepared turn that the last step
        answers, so that it can be cached. `ends` is one that the steps end some other way. Raises `NotFound`
        if the session has been erased since either was prepared.
        """
        self._services.pipeline.record(self._request(question, None, steps=steps), answers, usage, ends)

    def chat(
        self,
        /,
        question: Question,
        *,
        system: str | None = None,
        budget: int | None = None,
        standalone: bool = False,
        **parameters: Any,
    ) -> Reply:
        """Answer from the cache or the model, and log both sides. `parameters` go to the model.

        Raises `ModelError` if the model fails, `OverBudget` as `context` does, and `NotFound` if the session
        is erased meanwhile. Nothing is logged then.
        """
        turn = self.prepare(
            question, system=system, budget=budget, standalone=standalone, parameters=parameters
        )
        *_, reply = self._converse(turn, model_of(turn), stream=False)
        assert isinstance(reply, Reply)
        return reply

    def stream(
        self,
        /,
        question: Question,
        *,
        system: str | None = None,
        budget: int | None = None,
        standalone: bool = False,
        **parameters: Any,
    ) -> Stream:
        """`chat`, piece by piece."""
        turn = self.prepare(
            question, system=system, budget=budget, standalone=standalone, parameters=parameters
        )
        return Stream(self._converse(turn, model_of(turn), stream=True))

    def _converse(self, turn: Turn, model: ChatModel, *, stream: bool) -> Generator[str | Reply, None, None]:
        answer = None
        if turn.hit:
            yield turn.hit.answer
        else:
            with closing(model.generate(turn.context.messages, turn.parameters, stream=stream)) as pieces:
                for piece in pieces:
                    if isinstance(piece, Completion):
                        answer = piece
                    else:
                        yield piece
        yield self._services.pipeline.commit(turn, answer, keep=True)

    def _request(
        self,
        question: Question | None,
        budget: int | None,
        model: ChatModel | None = None,
        parameters: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Request:
        messages = as_messages(question)
        return self._services.request(
            self._caller, budget, model, parameters, session=self._key, messages=messages, **fields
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
                return [without_notes(item.message) for item in tail[start:]]
        return []


def model_of(turn: Turn) -> ChatModel:
    if turn.request.model is None:
        raise SettingsError("chatting needs a model: pass model= to Memory")
    return turn.request.model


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
