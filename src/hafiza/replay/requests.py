"""The model calls that a log records."""

from collections.abc import Iterator
from dataclasses import dataclass

from hafiza.core.json import digest, loads
from hafiza.core.messages import INSTRUCTING_ROLES, Message, sendable, text_of
from hafiza.models.protocols import Completion
from hafiza.protocols.completion import is_whole_answer
from hafiza.text.tokens import tokenizer_for
from hafiza.transfer.stage import StagedSource


@dataclass(frozen=True, slots=True)
class Request:
    question: str
    answer: str
    """Empty if the reply was no plain text, such as a tool call."""
    tenant: str
    user: str | None
    context: str | None
    """A hash of what came before the question."""
    follows_up: bool
    tokens: int
    at: float | None
    label: str | None


@dataclass(slots=True)
class _Progress:
    seen: int = 0
    tokens: int = 0
    context: str | None = None
    has_turns: bool = False
    asked: Message | None = None
    label: str | None = None

    def remember(self, message: Message) -> None:
        self.context = digest(self.context, message)
        self.has_turns |= message["role"] not in INSTRUCTING_ROLES


def requests(stage: StagedSource, *, standalone: bool, shared: bool) -> Iterator[Request | None]:
    """For each message, the request that it answers, if it is the reply to a question."""
    tokenizer, under_way = tokenizer_for(None), dict[int, _Progress]()
    for chat, at, label, body in stage.as_they_happened():
        message, state = sendable(loads(body)), under_way.setdefault(chat.number, _Progress())
        state.tokens += tokenizer.messages([message])
        asked, request = state.asked, None
        if asked and message["role"] == "assistant":
            media = asked["content"] if isinstance(asked.get("content"), list) else []
            media = [part for part in media if part.keys() != {"type", "text"}]
            request = Request(
                question=text_of(asked),
                answer=text_of(message) if is_whole_answer(Completion(message)) else "",
                tenant=chat.tenant or "default",
                user=None if shared else chat.user,
                context=digest(state.context, media) if media else state.context,
                follows_up=state.has_turns,
                tokens=state.tokens,
                at=at,
                label=label or state.label,
            )
        state.asked, state.label = (message, label) if message["role"] == "user" else (None, None)
        for earlier in (asked, None if state.asked else message):
            if earlier and (not standalone or earlier["role"] in INSTRUCTING_ROLES):
                state.remember(earlier)
        state.seen += 1
        if state.seen == chat.size:
            del under_way[chat.number]
        yield request
