"""The two caches that a replay compares. Both keep the same scopes apart, and expire by the log's clock."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hafiza.cache.results import Candidate, Hit, Miss
from hafiza.core.bounded import BoundedDict
from hafiza.embedding.protocol import Embedder
from hafiza.memory import Memory
from hafiza.replay.requests import Request
from hafiza.stores.protocols.cache import Scope
from hafiza.stores.vectors import VectorIndex

_LEARNS_EVERY = 10


@dataclass(frozen=True, slots=True)
class Served:
    """An earlier request whose answer was reused."""

    earlier: Request
    similarity: float
    reason: str = ""
    exact: bool = False


class SharedEmbedder:
    """Embeds a question once for both caches."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._known: BoundedDict[str, NDArray[np.float32]] = BoundedDict(4096)
        self.identity, self.fits, self.close = embedder.identity, embedder.fits, embedder.close

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if len(texts) != 1:
            return self._embedder.embed(texts)
        if (vector := self._known.get(texts[0])) is None:
            vector = self._embedder.embed(texts)
        self._known.put(texts[0], vector)
        return vector


class HafizaCache:
    """`memory.cache`, in a database that is never saved."""

    def __init__(self, settings: dict[str, Any]) -> None:
        scratch: dict[str, Any] = {
            "db": ":memory:",
            "hot": None,
            "replica": None,
            "model": None,
            "judge": None,
        }
        self.memory = Memory(**settings | scratch)
        self.embedder = self.memory.services.embedder = SharedEmbedder(self.memory.services.embedder)
        self._stored: dict[str, Request] = {}
        self._oldest_first: deque[str] = deque()
        self._misses = 0

    def expire(self, before: float) -> None:
        while self._oldest_first and (self._stored[self._oldest_first[0]].at or 0) <= before:
            id = self._oldest_first.popleft()
            self.memory.cache.invalidate(tenant=self._stored.pop(id).tenant, id=id, reason="it expired")

    def ask(self, request: Request) -> Served | Miss:
        result = self.memory.cache.lookup(request.question, **_scoped(request))
        if isinstance(result, Hit):
            return Served(
                self._stored[result.entry], result.similarity, result.reason, result.kind == "exact"
            )
        return result

    def nearest_refused(self, request: Request) -> Candidate | None:
        return next(iter(self.memory.cache.explain(request.question, **_scoped(request)).candidates), None)

    def keep(self, request: Request, miss: Miss) -> None:
        if id := self.memory.cache.store(request.question, request.answer, miss=miss, **_scoped(request)):
            self._stored[id] = request
            self._oldest_first.append(id)
        # In service, learning keeps up while the model writes. Here nothing would wait for it.
        self._misses += 1
        if self._misses % _LEARNS_EVERY == 0:
            self.memory.drain()


def _scoped(request: Request) -> dict[str, Any]:
    return {
        "scope": Scope(tenant=request.tenant, model="replay"),
        "context": request.context,
        "user": request.user,
    }


class ThresholdCache:
    """What most semantic caches do: serve the nearest question if it is similar enough."""

    def __init__(self, embedder: Embedder, threshold: float) -> None:
        self._embedder, self._threshold = embedder, threshold
        self._indexes: dict[object, VectorIndex] = {}
        self._stored: list[Request] = []
        self._expired = 0

    def expire(self, before: float) -> None:
        while self._expired < len(self._stored) and ((old := self._stored[self._expired]).at or 0) <= before:
            self._indexes[old.tenant, old.user, old.context].remove([self._expired])
            self._expired += 1

    def ask_and_keep(self, request: Request) -> Served | None:
        vector, scope = (
            self._embedder.embed([request.question])[0],
            (request.tenant, request.user, request.context),
        )
        if (index := self._indexes.get(scope)) is None:
            index = self._indexes[scope] = VectorIndex(len(vector))
        for number, similarity in index.search(vector, 1):
            exact = self._stored[number].question.strip() == request.question.strip()
            if exact or similarity >= self._threshold:
                return Served(self._stored[number], min(similarity, 1.0), exact=exact)
        if request.answer:
            index.add([len(self._stored)], [vector])
            self._stored.append(request)
        return None
