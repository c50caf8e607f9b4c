"""Cache searches on a read replica: a PostgreSQL standby or Oracle True Cache.

The replica does the ranking, and names only ordinals. The primary reads those entries again under the
policy predicates, with any that the replica has yet to receive. So lag changes no result.
"""

from functools import cache
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Select, bindparam, func, or_, select

from hafiza.core.background import log
from hafiza.errors import StoreError
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.sql.cache_rows import ANSWER, IS_CANDIDATE
from hafiza.stores.sql.database import Neighbours
from hafiza.stores.sql.server_neighbours import RankedNeighbours, ranked_answers
from hafiza.stores.sql.tables.cache import entries

FIRST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 120.0
# Two hosts' processors may round one distance differently.
_ROUNDING = 1e-5

_e = entries.c
_all = entries.alias("received")
# Ordinals are committed in order, so the replica has every entry of the partition up to this one.
_RECEIVED = select(func.max(_all.c.ordinal)).where(_all.c.space_hash == bindparam("hashed"))
_PROPOSALS = select(_e.ordinal, _RECEIVED.scalar_subquery()).where(IS_CANDIDATE)


@cache
def _confirmation(k: int) -> Select[Any]:
    proposed = [bindparam(f"proposed{n}", type_=BigInteger) for n in range(k)]
    return select(*ANSWER).where(
        IS_CANDIDATE, or_(_e.ordinal.in_(proposed), _e.ordinal > bindparam("received"))
    )


class ReplicaNeighbours(Neighbours):
    def __init__(self, primary: RankedNeighbours, replica: RankedNeighbours) -> None:
        self._primary = primary
        self._replica = replica
        self._pause = 0.0
        self._paused_until = 0.0

    def bind(self, vector: NDArray[np.float32]) -> object:
        return self._primary.bind(vector)

    def nearest(
        self, tenant: str, partition: str, vector: NDArray[np.float32], k: int, floor: float
    ) -> list[StoredAnswer]:
        if proposals := self._propose(partition, vector, k):
            _, received, furthest = proposals[-1]
            binds = {f"proposed{n}": proposals[n % len(proposals)][0] for n in range(k)}
            rows = self._primary.scan(_confirmation(k), partition, vector, k, received=received, **binds)
            # Otherwise a proposal was withdrawn, and an entry that it kept out may deserve its place.
            if (
                len(proposals) < k
                or 1 - furthest < floor
                or (len(rows) == k and rows[-1][-1] <= furthest + _ROUNDING)
            ):
                return ranked_answers(rows, floor)
        return self._primary.nearest(tenant, partition, vector, k, floor)

    def _propose(self, partition: str, vector: NDArray[np.float32], k: int) -> list[Any]:
        if (now := monotonic()) < self._paused_until:
            return []
        if self._pause:  # this request alone finds out whether the replica is back
            self._paused_until = now + self._pause
        try:
            rows = self._replica.search(_PROPOSALS, partition, vector, k)
        except StoreError as error:
            self._pause = min(self._pause * 2 or FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            self._paused_until = monotonic() + self._pause
            log.warning("the replica is left alone for %g s: %s", self._pause, error)
            return []
        self._pause = self._paused_until = 0.0
        return list(rows)
