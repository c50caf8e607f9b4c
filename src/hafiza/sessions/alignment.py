"""Which of a request's messages are new to a session. Nothing here reads or writes anything.

A client may send only its new messages, its whole history, or the end of it, and may have gone back to
regenerate or edit. Only an answer or a tool result shows that it is resending: questions alone are new,
however often they have been asked.
"""

from collections.abc import Sequence
from typing import NamedTuple

from hafiza.core.json import digest
from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, Message, is_media
from hafiza.protocols.reasoning import answer_text
from hafiza.sessions.groups import Logged
from hafiza.sessions.notes import note, without_notes


class Alignment(NamedTuple):
    new: list[Message]
    replaces: int | None = None
    """The sequence number from which the client has abandoned the log."""
    again: bool = False
    """Whether the request asks again what the log has answered."""
    settled: bool = False
    """Whether earlier messages of the log could make no difference."""


def signature(message: Message) -> str:
    """What survives a client's round trip: no null or unknown fields, outer spaces or layout of arguments."""
    if isinstance(sent_as := note(message, "sent_as"), str):  # before an advisor changed it
        return sent_as
    role, content = message["role"], message.get("content")
    calls = [(call.get("id"), _name(call.get("function"))) for call in message.get("tool_calls") or ()]
    media = [part for part in content if is_media(part)] if isinstance(content, list) else []
    said = calls or answer_text(message).strip() or _name(message.get("function_call"))
    whose = message.get("name") if role == "user" else message.get("tool_call_id")
    return digest(role, said, media, whose)[:12]


def _name(function: object) -> object:
    return function.get("name") if isinstance(function, dict) else None


def align(request: Sequence[Message], stored: Sequence[Logged]) -> Alignment:
    # Clients add, move and drop instructions as they please, so those are no part of the comparison.
    places = [place for place, message in enumerate(request) if message["role"] not in INSTRUCTING_ROLES]
    log = [item for item in stored if item.message["role"] not in INSTRUCTING_ROLES]
    roles = [request[place]["role"] for place in places]
    if not log or not places:
        return Alignment(list(request), settled=not places)
    sent, kept = [signature(request[place]) for place in places], [signature(item.message) for item in log]
    # What an advisor changed may come back as it was sent, or as it was logged and shown.
    same: dict[str, str] = {}
    for item, was in zip(log, kept, strict=True):
        if note(item.message, "sent_as"):
            now = signature(without_notes(item.message))
            same.setdefault(now, same.setdefault(was, same.get(now, was)))
    sent, kept = ([same.get(mark, mark) for mark in marks] for marks in (sent, kept))

    def after(known: int) -> list[Message]:
        return list(request[places[known - 1] + 1 if known else 0 :])

    def rewound(known: int, position: int) -> Alignment:
        """The first `known` messages sent are those before that position in the log, and the rest goes."""
        if known == len(sent):
            return Alignment(list(request[places[-1] :]), log[position - 1].seq, again=position < len(log))
        return Alignment(after(known), log[position].seq if position < len(log) else None)

    # The longest start of the request that is in the log, and the longest end of the log in the request.
    opening = _matches(sent, kept)
    head = max(opening)
    start = 0 if opening[0] == head else len(kept) - 1 - opening[::-1].index(head)
    ending = _matches(kept[::-1], sent[::-1])[::-1]
    tail = max(ending)
    end = ending.index(tail) + 1

    # Where it could be either, going on is taken over going back, which would set messages aside.
    if tail == end and (end >= head or "assistant" not in roles[end:]):
        return rewound(end, len(log)) if end == len(sent) else Alignment(after(end), settled=True)
    if "assistant" not in roles:
        answered = log[-1].message["role"] == "assistant" and not _awaits_results(log[-1].message)
        if roles[0] in RESULT_ROLES and answered and head == len(sent):
            return rewound(head, start + head)
        return Alignment(list(request), settled=True)
    if tail and end > head and "assistant" in roles[end - tail : end]:
        if end - tail > head and len(kept) - end == (start if head else 0):  # an earlier message was changed
            return rewound(head, len(kept) - end + head)
        # The client has put something before the turns that we share, such as a summary of its own.
        seen = set(kept)
        unseen = [request[places[index]] for index in range(end - tail) if sent[index] not in seen]
        rest = rewound(end, len(log))
        return rest._replace(new=[*unseen, *rest.new])
    if not head or ("assistant" not in roles[:head] and roles[head] != "assistant"):
        return Alignment(list(request))
    # Examples or a greeting that came with the first question, and come again with each, are not an edit.
    first_turn = sum(item.at == log[0].at for item in log)
    if start == 0 and head < len(sent) and roles[head - 1] == "assistant" and first_turn == head + 2:
        return Alignment(after(head))
    return rewound(head, start + head)


def _awaits_results(message: Message) -> bool:
    return bool(message.get("tool_calls") or message.get("function_call"))


def _matches(pattern: list[str], text: list[str]) -> list[int]:
    """For each place in the text, how much of the pattern's start is found there. The Z algorithm."""
    joined = [*pattern, None, *text]
    lengths, left, right = [0] * len(joined), 0, 0
    for place in range(1, len(joined)):
        length = min(right - place, lengths[place - left]) if place < right else 0
        while place + length < len(joined) and joined[length] == joined[place + length]:
            length += 1
        lengths[place] = length
        if place + length > right:
            left, right = place, place + length
    return lengths[len(pattern) + 1 :]
