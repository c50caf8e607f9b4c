"""Rolling summaries, written in the background. They are views: the log is never changed."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any, Protocol

from hafiza.core.background import Background
from hafiza.core.bounded import BoundedDict
from hafiza.core.messages import transcript_text
from hafiza.errors import ModelError
from hafiza.models.chat import complete, side_parameters
from hafiza.models.protocols import ChatModel
from hafiza.protocols.reasoning import answer_text, as_sent
from hafiza.sessions.groups import Group, Logged, groups, runs, total
from hafiza.sessions.history import load_history, pages
from hafiza.sessions.template import Template
from hafiza.stores.protocols.sessions import SessionInfo, SessionKey, SessionStore, Summary
from hafiza.text.fence import fence
from hafiza.text.tokens import Tokenizer, tokenizer_for

START_AT = 0.75
"""Summarising starts when the messages after the last summary fill this share of their room."""
KEEP = 0.17
"""The share of the whole room that stays word for word."""
SUMMARY_SHARE = 1 / 6

_LEAST_SUMMARY_TOKENS = 64
_LEAST_BATCH_TOKENS = 128
_FRAMING_TOKENS = 60
# Persian takes up to three tokens a word.
_TOKENS_A_WORD = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 600.0


@dataclass(frozen=True, slots=True)
class Room:
    """`tokens` is the budget less the system prompt and tools; `shared` says that retrieval takes half."""

    budget: int
    tokens: int
    shared: bool = False

    def threshold(self, summarised: bool) -> float:
        return START_AT * self.tokens / (2 if self.shared or summarised else 1)


def last_evicted(history: list[Group], keep: float) -> int:
    """Where the summary should end. The last turn stays, and what stays begins with a question if it can."""
    start, kept = None, 0
    for group in reversed(history):
        kept += group.tokens
        if kept > keep and start:
            break
        if group.role == "user":
            start = group
    return (start or history[-1]).first - 1 if history else 0


def batches(log: Iterable[Logged], tokens: int, tokenizer: Tokenizer) -> Iterator[tuple[str, int | None]]:
    """The transcript in pieces, each with the message that it completes (None if it ends within one)."""
    lines: list[str] = []
    size, through = 0, None
    for run in runs(log):
        text = "\n".join(
            f"{message.get('name') or message['role']}: {transcript_text(message)}"
            for item in run
            if (message := as_sent(item.message, current=False))
        )
        cost = tokenizer.count(text) + 1
        if lines and size + cost > tokens:
            yield "\n".join(lines), through
            lines, size = [], 0
        while cost > tokens and (piece := tokenizer.truncate(text, tokens)) != text:
            # End on a space, so that no name or figure is split between two calls.
            piece = piece[: piece.rfind(" ", len(piece) // 2) + 1] or piece
            yield piece, None
            text = text[len(piece) :]
        lines.append(text)
        size, through = size + min(cost, tokens), run[-1].seq
    if lines:
        yield "\n".join(lines), through


class Hides(Protocol):
    """What keeps a user's forgotten facts out of prompts."""

    ids: frozenset[str]

    def messages(self, log: Iterable[Logged]) -> Iterator[Logged]: ...

    def text(self, text: str) -> str: ...


class Summariser:
    """Writes with the memory's own model, or else with that of the turn."""

    def __init__(
        self,
        store: SessionStore,
        template: Template,
        background: Background,
        model: ChatModel | None,
        parameters: Mapping[str, Any],
        hider: Callable[[SessionKey], Hides],
    ) -> None:
        self._store = store
        self._hider = hider
        self._template = template
        self._background = background
        self._model, self._parameters = model, parameters
        self._slack: BoundedDict[SessionKey, tuple[float, Room]] = BoundedDict(10_000)
        self._failures: BoundedDict[SessionKey, tuple[int, float]] = BoundedDict(10_000)

    def grew(self, key: SessionKey, room: Room, size: int) -> None:
        """Look at a session that has gained `size` bytes, unless those cannot be enough tokens to matter."""
        key = SessionKey(*key[:3])
        slack, known_room = self._slack.get(key) or (0, room)
        if slack > size:
            self._slack.put(key, (slack - size, known_room))
        else:
            self.consider(key, known_room)

    def consider(
        self,
        key: SessionKey,
        room: Room,
        tokens: int | None = None,
        *,
        summarised: bool = False,
        model: ChatModel | None = None,
        parameters: Mapping[str, Any] = {},
    ) -> None:
        """Summarise in the background if it is due. `tokens` is how many follow the summary, if known."""
        key, writer = SessionKey(*key[:3]), self._model or model
        if tokens is not None and (slack := room.threshold(summarised) - tokens) > 0:
            self._slack.put(key, (slack, room))
        elif writer and (self._failures.get(key) or (0, 0.0))[1] <= time.monotonic():
            sent = side_parameters(parameters if writer is model else self._parameters)
            self._background.submit_summary(key, lambda: self._attempt(key, writer, sent, room))

    def _attempt(self, key: SessionKey, model: ChatModel, parameters: Mapping[str, Any], room: Room) -> None:
        failures, retry_at = self._failures.get(key) or (0, 0.0)
        if retry_at > time.monotonic():
            return
        try:
            self._summarise(key, model, parameters, room)
        except ModelError as error:
            pause = min(_FIRST_PAUSE * 2 ** min(failures, 16), _LONGEST_PAUSE)
            self._failures.put(key, (failures + 1, time.monotonic() + pause))
            raise ModelError(f"no summary was made, and the next try waits {pause:.0f} s: {error}") from error
        self._failures.pop(key)

    def _summarise(
        self, key: SessionKey, model: ChatModel, parameters: Mapping[str, Any], room: Room
    ) -> None:
        tokenizer = tokenizer_for(model.name)
        history = load_history(self._store, key, room.budget, tokenizer)
        recent = groups(history.recent, tokenizer)
        slack = 0 if history.cut else room.threshold(history.summary is not None) - total(recent)
        self._slack.put(key, (slack, room))
        if (session := history.session) is None or slack > 0:
            return
        previous, text = (history.summary.through, history.summary.text) if history.summary else (0, "")
        end = last_evicted(recent, KEEP * room.tokens)
        hider = self._hider(key)
        text = hider.text(text)
        evicted = hider.messages(takewhile(lambda item: item.seq <= end, pages(self._store, key, previous)))
        if history.system and not previous:
            next(evicted, None)  # it stays the system prompt

        limit = max(int(room.tokens * SUMMARY_SHARE), _LEAST_SUMMARY_TOKENS)
        if tokenizer.count(text) > limit and end > previous:  # it was written under a larger budget
            evicted = chain(
                [Logged(previous, 0, {"role": "user", "name": "summary", "content": text})], evicted
            )
            text = ""
        instructions = self._template.summary.replace("{words}", str(limit // _TOKENS_A_WORD))
        size = max(room.budget - limit - tokenizer.count(instructions) - _FRAMING_TOKENS, _LEAST_BATCH_TOKENS)
        for transcript, through in batches(evicted, size, tokenizer):
            if not self._may_send(session, hider):
                return
            material = [fence("summary so far", text)] if text else []
            text = _ask(model, parameters, instructions, [*material, fence("new messages", transcript)])
            if limit < tokenizer.count(text) <= size:
                if not self._may_send(session, hider):
                    return
                text = _ask(
                    model, parameters, instructions, [fence("summary so far, which is too long", text)]
                )
            if tokenizer.count(text) > limit:
                raise ModelError(f"the summary is longer than {limit} tokens")
            if through is not None and through > previous:
                summary = Summary(
                    through, text, f"{self._template.name}@{self._template.version}", time.time()
                )
                if not self._may_send(session, hider) or not self._store.save_summary(
                    session, summary, previous
                ):
                    return
                previous = through

    def _may_send(self, session: SessionInfo, hider: Hides) -> bool:
        """Not once any process has removed the session, taken messages out of it, or forgotten a fact."""
        if self._hider(session.key).ids != hider.ids:
            return False
        now = None if self._background.closed else self._store.find(session.tenant, session.id)
        return bool(
            now and now.uid == session.uid and now.last_seq - now.size == session.last_seq - session.size
        )


def _ask(model: ChatModel, parameters: Mapping[str, Any], instructions: str, material: list[str]) -> str:
    request = [
        {"role": "system", "content": instructions},
        {"role": "user", "content": "\n\n".join(material)},
    ]
    reply = complete(model, request, parameters)
    text = answer_text(reply.message).strip()
    if reply.finish_reason != "stop":
        raise ModelError(f"the summary was cut off ({reply.finish_reason})")
    if not text or reply.message.get("refusal"):
        raise ModelError("the summary is empty")
    return text
