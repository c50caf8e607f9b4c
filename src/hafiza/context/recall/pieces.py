"""Cutting messages into the pieces that an index holds."""

import re
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from hafiza.context.facts.forgetting import with_gaps
from hafiza.context.recall.cues import cues_of, speaker_of
from hafiza.core.messages import INSTRUCTING_ROLES, Message, transcript_text
from hafiza.search.chunking import chunks
from hafiza.search.index import Packed
from hafiza.search.indexer import Indexer, packed
from hafiza.sessions.groups import Logged

# Of one message, this much is searched, and the first few pieces also by meaning.
MOST_CHARACTERS = 2**20
_EMBEDDED_PIECES = 16
_WORD = re.compile(r"\w")


class _Cut(NamedTuple):
    """`searched` is the text of each span, and `pieces` the same without a speaker's label."""

    speaker: str
    spans: list[tuple[int, int]]
    pieces: list[str]
    searched: list[str]


def indexed(batch: Sequence[Logged], indexer: Indexer, dimension: int) -> list[Packed]:
    """With the dimension 0, by words alone. Otherwise raises `ModelError` if the embedder fails."""
    cuts = [_cut(item.message, indexer, dimension) for item in batch]
    embedded = [
        piece if place < _EMBEDDED_PIECES and _WORD.search(piece) else ""
        for cut in cuts
        for place, piece in enumerate(cut.pieces)
    ]
    ends = list(accumulate(len(cut.pieces) for cut in cuts))
    vectors = np.split(indexer.vectors(embedded, dimension), ends[:-1])
    return [
        packed(cut.searched, rows, cues_of(item, cut.speaker, cut.searched, cut.spans))
        for item, cut, rows in zip(batch, cuts, vectors, strict=True)
    ]


def _cut(message: Message, indexer: Indexer, dimension: int) -> _Cut:
    """At least one piece, so that every message has a row."""
    text = "" if message["role"] in INSTRUCTING_ROLES else transcript_text(message)[:MOST_CHARACTERS]
    speaker, begins = speaker_of(message, text)
    fitting = chunks(text[begins:], indexer.embedder.fits)
    spans = [
        (begins + c.start, begins + c.end) for c in islice(fitting, _EMBEDDED_PIECES if dimension else 0)
    ]
    done = spans[-1][1] if spans else begins
    spans += [(done + chunk.start, done + chunk.end) for chunk in chunks(text[done:], lambda _: True)]
    pieces = [with_gaps(text[start:end]) for start, end in spans] or [""]
    # What looks like a speaker's label may be a subject, as in "Budget: 500".
    spans[:1] = [(0, spans[0][1] if spans else 0)]
    return _Cut(speaker, spans, pieces, [with_gaps(text[start:end]) for start, end in spans])
