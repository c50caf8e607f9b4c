"""The model calls that a log records."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hafiza.core.json import digest, loads
from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, Message, sendable, text_of
from hafiza.protocols.completion import Completion, Usage, is_whole_answer
from hafiza.protocols.reasoning import answer_text
from hafiza.sessions.caller import Caller
from hafiza.sessions.notes import note
from hafiza.stores.protocols.sessions import MIXED
from hafiza.text.fold import fold
from hafiza.text.tokens import tokenizer_for
from hafiza.transfer.stage import ONLY_SENT, StagedMessage, StagedSource

SHARED_SCOPE = "public"
# Of a chat's history. Sending all of it with each question would be quadratic.
_MESSAGES_SENT = 60


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    messages: list[Message]
    parameters: dict[str, Any]
    reply: Completion
    caller: Caller
    model: str | None
    at: float | None
    label: str | None
    is_whole: bool
    """False if the reply drew on a file or a tool that the log does not hold."""

    @property
    def question(self) -> str | None:
        """None for a call that follows a tool's result."""
        return text_of(self.messages[-1]) if self.messages[-1]["role"] == "user" else None

    @property
    def answer(self) -> str:
        """Empty if the reply was no plain text, such as a tool call."""
        return answer_text(self.reply.message) if is_whole_answer(self.reply) else ""

    @property
    def usage(self) -> Usage:
        return self.reply.usage or Usage()

    @property
    def follows_up(self) -> bool:
        return any(message["role"] not in INSTRUCTING_ROLES for message in self.messages[:-1])

    @property
    def asker(self) -> str | None:
        """Whose answers are kept apart from other people's. None in a scope that shares."""
        caller = self.caller
        return (
            digest(caller.user, caller.identifiers)
            if not caller.security and (caller.user or caller.identifiers)
            else None
        )


@dataclass(slots=True)
class _ChatSoFar:
    seen: int = 0
    tokens: int = 0
    instructions: list[Message] = field(default_factory=list)
    recent: deque[Message] = field(default_factory=lambda: deque(maxlen=_MESSAGES_SENT))
    label: str | None = None


def requests(stage: StagedSource, *, standalone: bool, shared: bool) -> Iterator[LoggedRequest | None]:
    """For each message, the call that made it, if it is a reply. The stage must keep calls."""
    count, under_way = tokenizer_for(None).messages, dict[int, _ChatSoFar]()
    for staged in stage.as_they_happened():
        message, chat = loads(staged.body), under_way.setdefault(staged.chat.number, _ChatSoFar())
        role, tokens, request = message["role"], count([sendable(message)]), None
        is_only_thinking = role == "assistant" and not any(
            map(message.get, ("content", "tool_calls", "function_call", "refusal"))
        )
        if role == "assistant" and staged.call != ONLY_SENT and not is_only_thinking:
            sent, parameters, session = (
                loads(staged.call)
                if staged.call
                else ([*chat.instructions, *chat.recent], {}, staged.chat.session)
            )
            if sent and sent[-1]["role"] in ("user", *RESULT_ROLES):
                usage = Usage(count(list(map(sendable, sent))) if staged.call else chat.tokens, tokens)
                if standalone:
                    sent = [*(one for one in sent if one["role"] in INSTRUCTING_ROLES), sent[-1]]
                request = LoggedRequest(
                    list(map(sendable, sent)),
                    parameters,
                    Completion(sendable(message), note(message, "finish_reason") or "stop", usage),
                    _caller(staged, session, note(message, "domain"), shared=shared),
                    note(message, "model"),
                    staged.at,
                    " ".join(fold(staged.label or chat.label or "").split()) or None,
                    not (note(message, "partial") or note(sent[-1], "partial")),
                )
        if role in INSTRUCTING_ROLES and not chat.recent and len(chat.instructions) < _MESSAGES_SENT:
            chat.instructions.append(message)
        elif not is_only_thinking:
            chat.recent.append(message)
        chat.seen, chat.tokens = chat.seen + 1, chat.tokens + tokens
        chat.label = staged.label if role == "user" else None
        if chat.seen == staged.chat.size:
            del under_way[staged.chat.number]
        yield request


def _caller(staged: StagedMessage, session: str | None, domain: str | None, *, shared: bool) -> Caller:
    """As in service, the user divides the cache, or else the session, unless there is a security scope."""
    chat = staged.chat
    user, security = chat.user or chat.account, chat.details.scope.security if chat.details else None
    return Caller(
        tenant=chat.tenant or "default",
        user=user,
        identifiers=(session,) if session and not user else (),
        security=(None if security == MIXED else security) or (SHARED_SCOPE if shared else None),
        domain=domain or "default",
        recall="off",
    )
