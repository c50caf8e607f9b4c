"""The two caches that a replay compares. Both keep the same askers apart, and expire by the log's clock."""

from collections import deque
from collections.abc import Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hafiza.cache.results import Candidate, Miss, miss_rule
from hafiza.core.bounded import BoundedDict
from hafiza.core.int8 import Floats
from hafiza.core.json import digest
from hafiza.core.messages import Message, text_of
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import ModelError
from hafiza.memory import Memory
from hafiza.models.blocking import BlockingModel
from hafiza.protocols.completion import Completion
from hafiza.replay.requests import LoggedRequest
from hafiza.stores.vectors import VectorIndex


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    """An answer that was reused, with the question and the label of the request that it was made for."""

    question: str
    answer: str
    label: str | None
    asker: str | None = None
    similarity: float = 1
    reason: str = ""
    exact: bool = False


class SharedEmbedder:
    """Embeds a question once for both caches."""

    def __init__(self, embedder: CheckedEmbedder) -> None:
        self._embedder = embedder
        self._known: BoundedDict[str, Floats] = BoundedDict(4096)
        self.identity, self.fits, self.calibration = embedder.identity, embedder.fits, embedder.calibration
        self.embed_passages = embedder.embed_passages

    def embed(self, texts: Sequence[str]) -> Floats:
        if len(texts) != 1:
            return self._embedder.embed(texts)
        if (vector := self._known.get(texts[0])) is None:
            vector = self._embedder.embed(texts)
        self._known.put(texts[0], vector)
        return vector

    def similarity(self, one: str, other: str) -> float:
        cosine = float(self.embed([one])[0] @ self.embed([other])[0])
        return min(self._embedder.calibration().similarity(cosine), 1)


class _LoggedModel(BlockingModel):
    """Asked for an answer that others may be shown, it gives the one in the log."""

    def __init__(self, name: str, answers: BoundedDict[str, str]) -> None:
        self.name = self.identity = name
        self._answers = answers

    def _reply(
        self, messages: Sequence[Message], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        yield Completion({"role": "assistant", "content": self._answers.get(text_of(messages[-1])) or ""})


class ScratchCache:
    """Real turns, in a database that is never saved. The logged reply stands in for the model's."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._answers: BoundedDict[str, str] = BoundedDict(256)
        self._labels: dict[str, str | None] = {}

    def ask_and_keep(self, request: LoggedRequest, model: str) -> StoredAnswer | Miss | None:
        """None for a turn that does not look in the cache."""
        memory = self._memory
        turn = memory.prepare(
            request.messages,
            replace(request.caller, cache="exact" if memory.settings.cache == "exact" else "semantic"),
            parameters=request.parameters,
            model=_LoggedModel(model, self._answers),
        )
        if hit := turn.hit:
            memory.commit(turn)
            key = digest(request.caller.tenant, None if hit.approved else hit.question, hit.answer)
            # An approved answer has the label of whoever asks one of its very questions.
            exact = hit.kind == "exact" or hit.question == request.question
            if hit.approved and exact and request.label:
                self._labels.setdefault(key, request.label)
            label = self._labels.get(key)
            return StoredAnswer(hit.question, hit.answer, label, None, hit.similarity, hit.reason, exact)
        if turn.miss is not None and turn.miss.rule == "error":  # it would falsify the figures
            raise ModelError(turn.miss.reason)
        self._answers.put(request.question or "", request.answer)
        if request.label:
            self._labels[digest(request.caller.tenant, request.question, request.answer)] = request.label
        memory.commit(turn, request.reply, tools_ran=False)
        # In service, learning keeps up between requests. Here nothing would wait for it.
        memory.drain()
        return None if turn.miss is None else self._with_nearest(turn.miss)

    def _with_nearest(self, miss: Miss) -> Miss:
        """A miss that was sure did not wait for its embedding, so its near question was found since."""
        if miss.nearest is None and (made := miss.decision) and made.entry:
            for entry in self._memory.cache.entries(tenant=made.tenant, id=made.entry):
                near = Candidate(
                    entry.id, entry.question, entry.answer, made.similarity, False, made.rule, made.reason
                )
                return replace(miss, rule=miss_rule(made.rule), nearest=near)
        return miss


class ThresholdCache:
    """What most semantic caches do: serve the nearest question if it is similar enough."""

    def __init__(self, embedder: SharedEmbedder, threshold: float) -> None:
        self._embedder, self._threshold = embedder, threshold
        self._indexes: dict[Hashable, VectorIndex] = {}
        self._stored: dict[int, StoredAnswer] = {}
        self._oldest_first: deque[tuple[float, Hashable, int]] = deque()
        self._added = 0

    def expire(self, before: float) -> None:
        while self._oldest_first and self._oldest_first[0][0] <= before:
            _, scope, number = self._oldest_first.popleft()
            self._indexes[scope].remove([number])
            del self._stored[number]

    def ask_and_keep(self, request: LoggedRequest, scope: Hashable) -> StoredAnswer | None:
        if not (question := (request.question or "").strip()):
            return None
        vector, index = self._embedder.embed([question])[0], self._indexes.get(scope)
        for number, cosine in index.search(vector, 1) if index else ():
            stored, similarity = self._stored[number], min(self._embedder.calibration().similarity(cosine), 1)
            if (exact := stored.question == question) or similarity >= self._threshold:
                return replace(stored, similarity=1 if exact else float(similarity), exact=exact)
        if answer := request.answer:
            if index is None:
                index = self._indexes[scope] = VectorIndex(len(vector))
            self._added += 1
            index.add([self._added], [vector])
            self._stored[self._added] = StoredAnswer(question, answer, request.label, request.asker)
            self._oldest_first.append((request.at or 0, scope, self._added))
        return None
