"""What this process holds of each audience's learning, kept in step with the store."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from hafiza.cache.evidence.index import Index
from hafiza.cache.evidence.questions import Question
from hafiza.cache.evidence.risk import RiskModel
from hafiza.cache.policy import Query
from hafiza.core.bounded import BoundedDict
from hafiza.core.json import digest
from hafiza.stores.protocols.evidence import Audience, AudienceState, EvidenceStore

MAX_LOADED_QUESTIONS = 50_000
"""Past it, the audience that was used longest ago is dropped, to be read again when it is needed."""

_QUESTIONS_AN_AUDIENCE = 15  # what an empty one costs
_REMEMBERED_DEMAND = 2000
# The hits in a lifetime for which a shared answer is made, and over how many lifetimes they are counted.
_WORTH, _LIFETIMES = 0.55, 6


def audience_of(query: Query, embedder: str) -> Audience:
    scope, private = query.scope, query.scope.security is None
    return _audience(
        scope.tenant, scope.security, scope.domain, query.user if private else None, query.asker, embedder
    )


@lru_cache(maxsize=4096)
def _audience(
    tenant: str, security: str | None, domain: str, user: str | None, asker: str | None, embedder: str
) -> Audience:
    return Audience(digest(tenant, security, domain, user, asker, embedder), tenant, security, domain, user)


class Demand:
    """When each group's answer was lately served, or would have been if it had had one."""

    def __init__(self) -> None:
        self._since = time.time()
        self._times: BoundedDict[str, deque[float]] = BoundedDict(_REMEMBERED_DEMAND)
        self._waits: BoundedDict[tuple[str, str], float] = BoundedDict(_REMEMBERED_DEMAND)

    def note(self, group: str) -> None:
        times = self._times.get(group) or deque(maxlen=16)
        times.append(time.time())
        self._times.put(group, times)

    def take(self, group: str, partition: str, ttl: float) -> bool:
        """Whether to make a shared answer now. If that comes to nothing, the next try has to wait."""
        now = time.time()
        watched = min(now - self._since, _LIFETIMES * ttl)
        lately = sum(at >= now - watched for at in tuple(self._times.get(group) or ()))
        if lately <= _WORTH * watched / ttl or now < (self._waits.get((group, partition)) or 0):
            return False
        self._waits.put((group, partition), now + ttl / 2)
        return True

    def met(self, group: str, partition: str) -> None:
        self._waits.pop((group, partition))


class Knowledge:
    def __init__(self) -> None:
        self.index = Index()
        self.model = RiskModel()
        self.demand = Demand()
        self.lock = threading.Lock()
        self._state = AudienceState(0, 0, b"")
        self._unreadable: set[str] = set()

    def catch_up(self, store: EvidenceStore, audience: str, *, recount: bool) -> None:
        """Deleting a session changes no version, so only a `recount` notices it."""
        state = store.state(audience) or AudienceState(0, 0, b"")
        if state.created != self._state.created:
            self._clear()
        self._read(store, audience, state)
        if recount and store.count(audience) < len(self.index.questions) + len(self._unreadable):
            self._clear()
            self._read(store, audience, state)

    def _clear(self) -> None:
        self.index, self.model = Index(), RiskModel()
        self._state, self._unreadable = AudienceState(0, 0, b""), set()

    def _read(self, store: EvidenceStore, audience: str, state: AudienceState) -> None:
        if state.version <= self._state.version:
            return
        changed = {
            id: Question.decoded(details, group)
            for id, group, details in store.questions(audience, self._state.version, state.version)
        }
        self._unreadable.update(id for id, question in changed.items() if question is None)
        self.index.update([question for question in changed.values() if question])
        self.model, self._state = RiskModel.decoded(state.body), state


class Audiences:
    def __init__(self, store: EvidenceStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._known: OrderedDict[str, tuple[Knowledge, int]] = OrderedDict()
        self._size = 0

    @contextmanager
    def current(self, audience: Audience, *, recount: bool = False) -> Iterator[Knowledge]:
        """Up to date, and changed by nobody meanwhile."""
        with self._lock:
            known = (self._known.get(audience.id) or self._known.setdefault(audience.id, (Knowledge(), 0)))[0]
        with known.lock:
            known.catch_up(self._store, audience.id, recount=recount)
            self._keep(audience.id, known)
            yield known

    def _keep(self, id: str, known: Knowledge) -> None:
        size = len(known.index.questions) + _QUESTIONS_AN_AUDIENCE
        with self._lock:
            self._size += size - self._known.pop(id, (known, 0))[1]
            self._known[id] = known, size
            while self._size > MAX_LOADED_QUESTIONS and len(self._known) > 1:
                self._size -= self._known.popitem(last=False)[1][1]
