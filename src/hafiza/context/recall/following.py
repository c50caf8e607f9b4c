"""Keeping indexes in step with the logs, whichever process writes those.

A question waits for a few new messages to be embedded. More than a few are searched by their words at first,
while the background embeds them, saves their rows, and then puts a whole new index in place.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from hafiza.context.facts.forgetting import Hider
from hafiza.context.recall.index import Entry, MessageIndex
from hafiza.context.recall.pieces import indexed
from hafiza.context.recall.search import Target
from hafiza.context.recall.user_sessions import Listing
from hafiza.core.background import Background, log
from hafiza.core.forks import PerProcess
from hafiza.core.messages import transcript_text
from hafiza.errors import ModelError
from hafiza.search.index import Packed, pack, unpack
from hafiza.search.indexer import Indexer
from hafiza.search.pool import Followed, Key, Pool
from hafiza.sessions.groups import Logged
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore

_BATCH = 32
# A question waits for this much text to be embedded. A message counts for a little more than its length.
_EMBEDDED_AT_ONCE, _MESSAGE = 12_000, 60
# The first question waits this long for messages to be read, and any other, or a step of the rest, less.
_FIRST_SECONDS, _STEP_SECONDS = 3.0, 0.2
_DELAY_SECONDS = 0.2


class _Read(NamedTuple):
    """A message's stored row, or the message if it has none."""

    session: SessionInfo
    seq: int
    item: Packed | Logged


class Indexes:
    def __init__(self, store: SessionStore, indexer: Indexer, pool: Pool, background: Background) -> None:
        self._store = store
        self._indexer = indexer
        self._pool = pool
        self._background = background
        self._rebuilds = PerProcess(dict[Key, Iterator[bool]])

    def current(
        self, target: Target, listing: Listing, hider: Hider, dimension: int, only: dict[int, int]
    ) -> MessageIndex:
        """The index of these sessions and no others. `only` names those of which a beginning is enough."""
        followed = self._pool.update(target.key, partial(self._follow, listing, hider, dimension, only))
        assert isinstance(followed, MessageIndex)
        if followed.lacks_words:
            self.prepare(target)
        elif followed.lacks_vectors and dimension:
            self._background.submit(("embed", target.key), partial(self._rebuild_step, target, dimension))
        return followed

    def prepare(self, target: Target) -> None:
        """Index the rest in the background, so that the next turn finds it done."""

        def step() -> None:
            try:
                dimension = self._indexer.dimension
            except ModelError:  # which a question has reported, or will
                dimension = 0
            if listing := target.listing():  # there is none after an erasure
                self.current(target, listing, target.hider(), dimension, {})

        self._background.submit(("index", target.key), step, delay=_DELAY_SECONDS)

    def _follow(
        self, listing: Listing, hider: Hider, dimension: int, only: dict[int, int], known: Followed | None
    ) -> MessageIndex:
        if not (isinstance(known, MessageIndex) and known.serves(dimension, hider.ids)):
            known = MessageIndex.empty(dimension, hider.ids)
        if known.follows is listing:
            return known
        deadline = time.monotonic() + (_STEP_SECONDS if known.lacks_words else _FIRST_SECONDS)
        known = known.without_sessions(known.places.keys() - listing.keys())
        places, dimension = known.places, dimension and known.index.dimension
        behind = [
            session
            for uid, session in listing.items()
            if not (
                (place := places.get(uid)) and place.session is session and place.through >= session.last_seq
            )
        ]
        reads: list[_Read] = []
        reached: list[tuple[SessionInfo, int]] = []
        allowance, in_time = _EMBEDDED_AT_ONCE if dimension else -1, True
        for session in sorted(behind, key=lambda session: session.updated, reverse=True):
            known, after = self._without_removed(known, session)
            through = max(after, min(session.last_seq, only.get(session.uid, session.last_seq)))
            for read in self._reads(session, after, through, hider, known.index.dimension):
                if isinstance(read.item, Logged):
                    allowance -= len(transcript_text(read.item.message)) + _MESSAGE
                reads.append(read if allowance >= 0 else self._by_words(read))
                if not (in_time := time.monotonic() < deadline):
                    through = read.seq
                    break
            reached.append((session, through))
            if not in_time:
                break
        try:
            entries = self._embedded(reads, dimension if allowance >= 0 else 0)
        except ModelError as error:
            log.warning("some messages are recalled by words alone: %s", error)
            entries = self._embedded(reads, 0)
        entries.sort(key=lambda entry: (entry.session.created, entry.session.uid))
        is_whole = in_time and all(through >= session.last_seq for session, through in reached)
        return replace(
            known.extended(entries, reached), follows=listing if is_whole else None, lacks_words=not in_time
        )

    def _without_removed(self, known: MessageIndex, session: SessionInfo) -> tuple[MessageIndex, int]:
        """Also returns how far the session has been followed."""
        if (place := known.places.get(session.uid)) is None:
            return known, 0
        if session.last_seq - session.size > place.session.last_seq - place.session.size:
            # Messages go only from the end, so all that remain come before all that went.
            last = self._store.read(session.key, before=place.through + 1, limit=1, newest=True)
            known = known.without_messages(session, last[0][0] if last else 0)
        return known, place.through

    def _reads(
        self, session: SessionInfo, after: int, through: int, hider: Hider, dimension: int
    ) -> Iterator[_Read]:
        def unindexed(after: int, before: int) -> Iterator[_Read]:
            while after + 1 < before and (batch := hider.read(self._store, session, after, before, _BATCH)):
                yield from (_Read(session, item.seq, item) for item in batch)
                after = batch[-1].seq

        if after >= through:
            return
        for seq, body in self._store.read_index(session, self._indexer.identity, after):
            if seq <= through and (stored := unpack(body)) and dimension in (0, stored.dimension):
                if seq > after + 1:
                    yield from unindexed(after, seq)
                yield _Read(session, after := seq, stored)
        yield from unindexed(after, through + 1)

    def _by_words(self, read: _Read) -> _Read:
        if isinstance(read.item, Logged):
            return read._replace(item=indexed([read.item], self._indexer, 0)[0])
        return read

    def _embedded(self, reads: Sequence[_Read], dimension: int) -> list[Entry]:
        """Index the messages among them, and save the rows that have vectors."""
        messages = [read.item for read in reads if isinstance(read.item, Logged)]
        made = iter(indexed(messages, self._indexer, dimension) if messages else ())
        entries = [
            Entry(of, seq, next(made) if isinstance(item, Logged) else item) for of, seq, item in reads
        ]
        # No other process could use the vectors of an embedder without a name.
        if dimension and self._indexer.embedder.is_named:
            new = (entry for entry, read in zip(entries, reads, strict=True) if entry.packed is not read.item)
            for session, rows in groupby(new, key=lambda entry: entry.session):
                bodies = [(entry.seq, pack(entry.packed)) for entry in rows]
                self._store.save_index(session, self._indexer.identity, bodies)
        return entries

    def _rebuild_step(self, target: Target, dimension: int) -> None:
        """In short steps, since other work or the end of the process may be waiting."""
        rebuilds = self._rebuilds.get()
        steps = rebuilds.pop(target.key, None) or self._rebuild(target, dimension)
        if next(steps, False):
            rebuilds[target.key] = steps
            self._background.submit(("embed", target.key), partial(self._rebuild_step, target, dimension))

    def _rebuild(self, target: Target, dimension: int) -> Iterator[bool]:
        """Each batch is saved, so that a crash loses no more than one."""
        hider = target.hider()

        def is_wanted() -> bool:
            """Not after an erasure, nor once another fact has been forgotten."""
            known = self._pool.get(target.key)
            return isinstance(known, MessageIndex) and known.lacks_vectors and target.hider().ids == hider.ids

        if not is_wanted():
            return
        sessions = sorted(target.listing().values(), key=lambda session: (session.created, session.uid))
        entries: list[Entry] = []
        batch, size = list[_Read](), 0
        for session in sessions:
            for read in self._reads(session, 0, session.last_seq, hider, dimension):
                batch.append(read)
                if isinstance(read.item, Logged):
                    size += len(transcript_text(read.item.message)) + _MESSAGE
                if size > _EMBEDDED_AT_ONCE // 3:
                    entries += self._embedded(batch, dimension)
                    batch, size = [], 0
                    yield True
                    if not is_wanted():
                        return
        entries += self._embedded(batch, dimension)
        whole = MessageIndex.empty(dimension, hider.ids).extended(
            entries, [(s, s.last_seq) for s in sessions]
        )
        if is_wanted():
            self._pool.update(
                target.key, lambda known: whole if known else MessageIndex.empty(dimension, hider.ids)
            )
