"""Keeping a session's index in step with its log, whichever process writes that."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from hafiza.context.recall.cues import FACTS, facts_of, speaker_of
from hafiza.core.background import Background, log
from hafiza.core.messages import INSTRUCTING_ROLES, Message, transcript_text
from hafiza.errors import ModelError
from hafiza.search.chunking import chunks
from hafiza.search.index import Index, Packed, pack, unpack
from hafiza.search.indexer import Indexer, packed
from hafiza.search.pool import Followed, Key, Pool
from hafiza.sessions.groups import Logged
from hafiza.sessions.history import logged
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore

# Of one message, this much is searched, and the first few pieces also by meaning.
MOST_CHARACTERS = 2**20
_EMBEDDED_PIECES = 16
_BATCH = 32
_DELAY_SECONDS = 0.2
_WORD = re.compile(r"\w")


class _Cut(NamedTuple):
    """`searched` is the text of each span, and `pieces` the same without a speaker's label."""

    speaker: str
    spans: list[tuple[int, int]]
    pieces: list[str]
    searched: list[str]


class SessionIndexes:
    def __init__(
        self, store: SessionStore, indexer: Indexer, pool: Pool, background: Background, *, saves: bool
    ) -> None:
        """`saves` is off for an embedder without a name, whose vectors no other process could use."""
        self._store = store
        self._indexer = indexer
        self._pool = pool
        self._background = background
        self._saves = saves

    def through(self, session: SessionInfo, seq: int, dimension: int) -> Index:
        """The index, with at least the messages up to that number."""
        return self._pool.update(_key(session), partial(self._follow, session, seq, dimension)).index

    def prepare(self, session: SessionInfo) -> None:
        """Index the rest in the background, so that the next turn finds it done."""
        if self._reached(session) < session.last_seq:
            self._background.submit(
                ("index", session.uid), partial(self._step, session), delay=_DELAY_SECONDS
            )

    def _step(self, session: SessionInfo) -> None:
        # In short steps, since a turn or the end of the process may be waiting.
        now = self._store.find(session.tenant, session.id)
        if now and now.uid == session.uid:
            reached = self._reached(now)
            self.through(now, min(reached + _BATCH, now.last_seq), self._indexer.dimension)
            if self._reached(now) > reached:
                self.prepare(now)

    def _reached(self, session: SessionInfo) -> int:
        known = self._pool.get(_key(session))
        return known.through if known else 0

    def _follow(self, session: SessionInfo, through: int, dimension: int, known: Followed | None) -> Followed:
        removed = session.last_seq - session.size
        if known is None or not known.index.serves(dimension):
            known = Followed(Index.empty(dimension, FACTS), 0, removed)
        index, reached = known.index, known.through
        if removed > known.removed:
            # Messages go only from the end, so all that remain come before all that went.
            last = self._store.read(session.key, before=reached + 1, limit=1, newest=True)
            index = index.without(index.facts["seq"] > (last[0][0] if last else 0))
        if through > reached:
            items: list[Packed] = []
            for seq, body in self._store.read_index(session, self._indexer.identity, reached):
                if seq <= session.last_seq and dimension in (0, (stored := unpack(body)).dimension):
                    if seq > reached + 1:
                        items += self._missing(session, reached, seq, dimension)
                    items.append(stored)
                    reached = seq
            if through > reached:
                items += self._missing(session, reached, through + 1, dimension)
            index = index.extended(items)
        return Followed(index, max(reached, through), max(removed, known.removed))

    def _missing(self, session: SessionInfo, after: int, before: int, dimension: int) -> Iterator[Packed]:
        """Index messages and save each batch, so that a crash loses no more than one."""
        while after + 1 < before and (
            batch := logged(self._store.read(session.key, after=after, before=before, limit=_BATCH))
        ):
            try:
                items = self._indexed(batch, dimension)
            except ModelError as error:
                log.warning("some messages are recalled by words alone: %s", error)
                items = self._indexed(batch, dimension := 0)
            if dimension and self._saves:
                rows = [(message.seq, pack(item)) for message, item in zip(batch, items, strict=True)]
                self._store.save_index(session, self._indexer.identity, rows)
            yield from items
            after = batch[-1].seq

    def _indexed(self, batch: Sequence[Logged], dimension: int) -> list[Packed]:
        cuts = [self._cut(item.message, dimension) for item in batch]
        embedded = [
            piece if place < _EMBEDDED_PIECES and _WORD.search(piece) else ""
            for cut in cuts
            for place, piece in enumerate(cut.pieces)
        ]
        ends = list(accumulate(len(cut.pieces) for cut in cuts))
        vectors = np.split(self._indexer.vectors(embedded, dimension), ends[:-1])
        return [
            packed(cut.searched, rows, facts_of(item, cut.speaker, cut.searched, cut.spans))
            for item, cut, rows in zip(batch, cuts, vectors, strict=True)
        ]

    def _cut(self, message: Message, dimension: int) -> _Cut:
        """At least one piece, so that every message has a row."""
        text = "" if message["role"] in INSTRUCTING_ROLES else transcript_text(message)[:MOST_CHARACTERS]
        speaker, begins = speaker_of(message, text)
        fitting = chunks(text[begins:], self._indexer.embedder.fits)
        spans = [
            (begins + c.start, begins + c.end) for c in islice(fitting, _EMBEDDED_PIECES if dimension else 0)
        ]
        done = spans[-1][1] if spans else begins
        spans += [(done + chunk.start, done + chunk.end) for chunk in chunks(text[done:], lambda _: True)]
        pieces = [text[start:end] for start, end in spans] or [""]
        # What looks like a speaker's label may be a subject, as in "Budget: 500".
        spans[:1] = [(0, spans[0][1] if spans else 0)]
        return _Cut(speaker, spans, pieces, [text[start:end] for start, end in spans])


def _key(session: SessionInfo) -> Key:
    return Key(session.tenant, session.user, "session", session.uid)
