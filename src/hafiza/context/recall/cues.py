"""What recall notes about each piece of a message, besides its words and meaning."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hafiza.context.recall.dates import tells_time
from hafiza.core.messages import RESULT_ROLES, ROLES, Message
from hafiza.search.indexer import hashed
from hafiza.sessions.groups import Logged
from hafiza.text.fold import fold
from hafiza.text.tokens import tokenizer_for

CUES = np.dtype(
    [
        ("seq", "<i8"),
        ("at", "<f8"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("tokens", "<i4"),
        # The tokens of the whole message as it would be sent, noted at its first piece.
        ("sent", "<i4"),
        # Hashes of a first name, or 0.
        ("speaker", "<u4"),
        ("addressee", "<u4"),
        ("role", "u1"),
        ("calls", "?"),
        ("asks", "?"),
        ("ends_asking", "?"),
        ("tells_time", "?"),
        # How many names, titles and numbers it has.
        ("specifics", "u1"),
    ]
)

# "Sara: hello", as transcripts of group chats have it, perhaps after a time in brackets.
_LABEL = re.compile(r"(?:[\[(][^\])\n]{1,60}[\])] *)?([^\W\d]{2,30})(?: [^\W\da-z][^\W\d]{1,30})?: +(?=\S)")
_ADDRESSEE = re.compile(r"(?:,|\b(?:Hey|Hi|Hello|Thanks|Dear)) ([A-Z][a-z]{1,30})(?=[!?.,])|\bيا (\w{2,30})")
_SPECIFIC = re.compile(r'(?<=[^\WA-Z] )[A-Z][a-z]|["“«]\w|\d+')
_WORD = re.compile(r"\w+")


def speaker_of(message: Message, text: str) -> tuple[str, int]:
    """The speaker's name if the message gives one, and where its words begin."""
    name, label = message.get("name"), _LABEL.match(text)
    if message["role"] in RESULT_ROLES:
        return "", 0
    if isinstance(name, str) and (word := _WORD.search(name)):
        return word[0], label.end() if label and label[1] == word[0] else 0
    return (label[1], label.end()) if label else ("", 0)


def name_hashes(text: str) -> dict[int, str]:
    """Each word of a text, by the hash that it would have as a name."""
    return {hashed(word): word for word in _WORD.findall(fold(text))}


def cues_of(
    item: Logged, speaker: str, pieces: Sequence[str], spans: Sequence[tuple[int, int]]
) -> NDArray[np.void]:
    tokenizer, message = tokenizer_for(), item.message
    rows = [
        (
            item.seq,
            item.at,
            *span,
            tokenizer.count(piece),
            0 if place else tokenizer.message(message),
            hashed(fold(speaker)),
            hashed(fold(found[1] or found[2])) if (found := _ADDRESSEE.search(piece)) else 0,
            ROLES.index(message["role"]),
            bool(message.get("tool_calls")),
            "?" in piece or "؟" in piece,
            piece.endswith(("?", "؟")),
            tells_time(piece),
            min(len(_SPECIFIC.findall(piece)), 255),
        )
        for place, (piece, span) in enumerate(zip(pieces, spans, strict=True))
    ]
    return np.array(rows, CUES)
