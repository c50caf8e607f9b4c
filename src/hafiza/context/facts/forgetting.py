"""Keeping a forgotten fact out of prompts, though the log still holds it.

A sentence that was written before the fact was forgotten is hidden if it mentions the fact: the user's own,
and replies that repeat it in other words. Of a fact that went with its session, only such replies are hidden.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

import msgspec

from hafiza.context.facts.sentences import sentence_spans
from hafiza.core.json import dumps, from_bytes, loads, to_bytes
from hafiza.core.messages import INSTRUCTING_ROLES, Message, text_of
from hafiza.sessions.groups import Logged
from hafiza.sessions.history import History, logged
from hafiza.stores.protocols.facts import Forgotten
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore
from hafiza.stores.protocols.store import Store
from hafiza.text.terms import terms

GAP = "[…]"
_LOOK_BACK = 8
_TEXT_FIELDS = frozenset(["content", "text", "refusal", "reasoning", "reasoning_content", "transcript"])
# Stands for each hidden character, so that recall's places in a message stay right. It is no character.
_BLANK = "\uffff"
_BLANKS = re.compile(f"{_BLANK}+(?:\\s+{_BLANK}+)*")


def forgotten(id: str, text: str, wording: str, at: float) -> Forgotten:
    """`wording` is the words that any such statement has, as "I am allergic to" does."""
    words = _words(text)
    return Forgotten(id, at, words - _words(wording) or words, words)


def with_gaps(text: str) -> str:
    return _BLANKS.sub(GAP, text) if _BLANK in text else text


def message_with_gaps(message: Message) -> Message:
    body = dumps(message)
    return loads(to_bytes(with_gaps(from_bytes(body)))) if to_bytes(_BLANK) in body else message


class Hider:
    """Hides one user's forgotten facts. It is false if they have none."""

    def __init__(self, facts: Sequence[Forgotten] = ()) -> None:
        self._facts = facts
        self._everywhere = [fact for fact in facts if fact.replies_since is None]
        self.ids = frozenset(fact.id for fact in facts)

    @classmethod
    def of(cls, store: Store, tenant: str, user: str | None) -> "Hider":
        return cls(store.facts.forgotten(tenant, user) if user else ())

    def __bool__(self) -> bool:
        return bool(self._facts)

    def hides(self, sentence: str, at: float) -> bool:
        words = _words(sentence)
        return any(at <= fact.at and _mentions(words, fact, in_reply=False) for fact in self._everywhere)

    def text(self, text: str) -> str:
        """For a summary, which may have been written after the fact was forgotten."""
        return with_gaps(_blanked(text, self._everywhere, (), [])) if self._everywhere else text

    def messages(self, log: Iterable[Logged], *, keep_places: bool = False) -> Iterator[Logged]:
        """A message with nothing to hide is given back itself. After `keep_places`, call `with_gaps`."""
        raised: list[Forgotten] = []
        asked: Message = {}
        for item in log:
            if (role := item.message.get("role")) == "user":
                raised, asked = [], item.message
            facts = [fact for fact in self._everywhere if item.at <= fact.at]
            if role != "user":
                facts += self._of_deleted_sessions(item.at, asked)
            if not facts or role in INSTRUCTING_ROLES:
                yield item
                continue
            hidden = _hidden(item.message, facts, raised, keep_places)
            yield item if hidden == item.message else Logged(item.seq, item.at, hidden)

    def _of_deleted_sessions(self, at: float, asked: Message) -> list[Forgotten]:
        """Where the user has brought up a fact's subject, it takes more than that to give the fact away."""
        facts = [
            fact
            for fact in self._facts
            if fact.replies_since is not None and fact.replies_since <= at <= fact.at
        ]
        words = _words(text_of(asked)) if facts and asked else frozenset()
        return [
            msgspec.structs.replace(fact, subject=fact.words) if words & fact.subject else fact
            for fact in facts
        ]

    def read(
        self, store: SessionStore, session: SessionInfo, after: int, before: int, limit: int | None = None
    ) -> list[Logged]:
        """Messages between two numbers, with their places kept."""
        key = session.key
        log = logged(store.read(key, after=after, before=before, limit=limit, as_of=session))
        if not self._facts:
            return log
        # What a reply hides depends on the question that it answers.
        earlier = logged(store.read(key, before=after + 1, limit=_LOOK_BACK, newest=True))
        return list(self.messages([*earlier, *log], keep_places=True))[len(earlier) :]

    def mentions(self, log: Iterable[Logged]) -> list[int]:
        """The numbers of the messages that have something to hide."""
        stored, read = tee(log)
        return [
            item.seq for item, shown in zip(stored, self.messages(read), strict=True) if shown is not item
        ]

    def history(self, history: History) -> History:
        if not self._facts:
            return history
        summary = history.summary and replace(history.summary, text=self.text(history.summary.text))
        return replace(history, summary=summary, recent=list(self.messages(history.recent)))


def _hidden(message: Message, facts: list[Forgotten], raised: list[Forgotten], keep_places: bool) -> Message:
    """Adds the facts that the message mentions to `raised`, for the replies to it."""
    answered = tuple(raised)

    def hide(value: Any, is_text: bool) -> Any:
        if isinstance(value, list):
            return [hide(item, is_text) for item in value]
        if isinstance(value, dict):
            return {
                key: arguments(item) if key == "arguments" else hide(item, key in _TEXT_FIELDS)
                for key, item in value.items()
            }
        if not (is_text and isinstance(value, str)):
            return value
        blanked = _blanked(value, facts, answered, raised)
        return blanked if keep_places else with_gaps(blanked)

    def every_string(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: every_string(item) for key, item in value.items()}
        return [every_string(item) for item in value] if isinstance(value, list) else hide(value, True)

    def arguments(value: Any) -> Any:
        """A tool call's arguments must stay JSON."""
        try:
            parsed = loads(to_bytes(value))
        except (ValueError, AttributeError, RecursionError):
            return every_string(value)
        return value if (kept := every_string(parsed)) == parsed else dumps(kept).decode(errors="replace")

    hidden: Message = hide(message, False)
    return hidden


def _blanked(
    text: str, facts: Sequence[Forgotten], answered: Sequence[Forgotten], found: list[Forgotten]
) -> str:
    pieces, done = [], 0
    for start, end in sentence_spans(text):
        words = _words(text[start:end])
        if mentioned := [fact for fact in facts if _mentions(words, fact, fact in answered)]:
            found += [fact for fact in mentioned if fact not in found]
            pieces += [text[done:start], _BLANK * (end - start)]
            done = end
    return "".join([*pieces, text[done:]])


def _mentions(words: frozenset[int], fact: Forgotten, in_reply: bool) -> bool:
    """It takes half of the fact's words, or all of its subject. In a reply to it, one word of the subject."""
    shared = len(words & fact.subject)
    enough = in_reply or shared == len(fact.subject) or 2 * len(words & fact.words) >= max(len(fact.words), 4)
    return shared > 0 and enough


def _words(text: str) -> frozenset[int]:
    return frozenset(zlib.crc32(to_bytes(term)) for term in terms(text))
