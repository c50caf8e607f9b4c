"""The index of a session, or of all of a user's, and how far it has followed each log. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hafiza.context.recall.cues import CUES
from hafiza.context.recall.user_sessions import Listing
from hafiza.search.index import Index, Packed
from hafiza.search.pool import Followed
from hafiza.stores.protocols.sessions import SessionInfo


class Place(NamedTuple):
    """A session's number in the index, the last message read, and the session as it was then."""

    slot: int
    through: int
    session: SessionInfo


class Entry(NamedTuple):
    session: SessionInfo
    seq: int
    packed: Packed


@dataclass(frozen=True, slots=True)
class MessageIndex(Followed):
    slots: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    """For each row, the number of its session."""
    uids: Sequence[int] = ()
    """For each such number, the session's uid."""
    places: dict[int, Place] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()
    """The ids of the forgotten facts that it was made without."""
    follows: Listing | None = None
    """The listing that it has followed to the end, if any."""
    lacks_words: bool = False
    """Whether time ran out before every message was read."""
    lacks_vectors: bool = False

    @classmethod
    def empty(cls, dimension: int, hidden: frozenset[str]) -> Self:
        return cls(Index.empty(dimension, CUES), hidden=hidden)

    def serves(self, dimension: int, hidden: frozenset[str]) -> bool:
        return self.index.serves(0) and dimension in (0, self.index.dimension) and hidden == self.hidden

    def without_sessions(self, uids: set[int]) -> Self:
        if not uids:
            return self
        rows = np.isin(self.slots, [self.places[uid].slot for uid in uids])
        places = {uid: place for uid, place in self.places.items() if uid not in uids}
        return replace(self, index=self.index.without(rows), places=places)

    def without_messages(self, session: SessionInfo, after: int) -> Self:
        rows = (self.slots == self.places[session.uid].slot) & (self.index.facts["seq"] > after)
        return replace(self, index=self.index.without(rows))

    def extended(self, entries: Sequence[Entry], reached: Sequence[tuple[SessionInfo, int]]) -> Self:
        """`reached` says how far each session that was read is now followed."""
        if not reached:
            return self
        places, uids = dict(self.places), list(self.uids)
        for session, through in reached:
            if (known := places.get(session.uid)) is None:
                uids.append(session.uid)
            places[session.uid] = Place(known.slot if known else len(uids) - 1, through, session)
        slots = np.array([places[entry.session.uid].slot for entry in entries], np.int32)
        rows = np.array([len(entry.packed.facts) // CUES.itemsize for entry in entries], np.intp)
        return replace(
            self,
            index=self.index.extended([entry.packed for entry in entries]),
            slots=np.concatenate([self.slots, np.repeat(slots, rows)]),
            uids=uids,
            places=places,
            lacks_vectors=self.lacks_vectors or any(not entry.packed.dimension for entry in entries),
        )
