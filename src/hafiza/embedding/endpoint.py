"""An embedder behind an OpenAI-compatible /embeddings."""

import re
from typing import Any

from hafiza.core.forks import PerProcess
from hafiza.embedding.attempts import Attempt, Retries
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import ModelError

# A token is at least a byte, so this never overflows OpenAI's 8,192 tokens.
_MOST_BYTES_SENT = 8000
_LARGEST_BATCH = 32
QUESTION_SECONDS = 3.0
_SECONDS_FOR_EACH_MORE = 0.2


class EndpointEmbedder(CheckedEmbedder):
    """After a failure, calls fail at once until a trial call in the background succeeds."""

    def __init__(self, name: str, base_url: str | None, api_key: str | None, timeout: float) -> None:
        from hafiza.models.endpoint import Endpoint

        self._name = name
        self._endpoint = Endpoint(base_url, api_key, timeout)
        self._batch = _LARGEST_BATCH
        self._deadline = min(timeout, QUESTION_SECONDS)
        self._outage: PerProcess[dict[str, tuple[str, Retries[Any]]]] = PerProcess(dict)
        super().__init__(f"openai:{name}@{self._endpoint.identity}")

    def problem(self) -> str | None:
        return self._problem(patient=None)

    def close(self) -> None:
        self._endpoint.close()

    def _vectors(self, texts: list[str], *, passages: bool) -> list[Any]:
        if problem := self._problem(patient=passages):
            raise ModelError(problem)
        try:
            return self._in_batches(texts) if passages else self._in_time(texts)
        except ModelError as error:
            if not _is_refusal(error):
                trials = Retries(lambda: self._in_time(["hello"]))
                self._outage.get().setdefault("now", (str(error), trials))[1].current()
            raise

    def _problem(self, *, patient: bool | None) -> str | None:
        """Of those who ask questions, only the one who starts a trial waits for it. None never waits."""
        if not (outage := self._outage.get().get("now")):
            return None
        cause, trials = outage
        trial, is_new = trials.current()
        if patient or (is_new and patient is not None):
            trial.done.wait()
        if not trial.done.is_set() or trial.error:
            return str(trial.error or trials.earlier_error or cause)
        self._outage.get().pop("now", None)
        return None

    def _in_time(self, texts: list[str]) -> list[Any]:
        seconds = self._deadline + _SECONDS_FOR_EACH_MORE * (len(texts) - 1)
        return Attempt(lambda: self._in_batches(texts)).result(seconds, self._endpoint.identity)

    def _in_batches(self, texts: list[str]) -> list[Any]:
        """An endpoint does not say how many inputs it takes, so a batch that it refuses is halved."""
        vectors: list[Any] = []
        size = self._batch
        while batch := texts[len(vectors) : len(vectors) + size]:
            try:
                vectors += self._request(batch)
            except ModelError as error:
                if len(batch) == 1 or not _is_refusal(error):
                    raise
                size = (len(batch) + 1) // 2
        self._batch = min(self._batch, size)
        return vectors

    def _request(self, texts: list[str]) -> list[Any]:
        # OpenAI refuses an empty text, and one past its window.
        inputs = [
            text[:_MOST_BYTES_SENT].encode(errors="replace")[:_MOST_BYTES_SENT].decode(errors="ignore") or " "
            for text in texts
        ]
        body = {"model": self._name, "input": inputs, "encoding_format": "float"}
        reply = self._endpoint.call("embeddings", body)
        try:
            vectors = [row["embedding"] for row in sorted(reply["data"], key=lambda row: row.get("index", 0))]
        except (KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{self._endpoint.identity} did not reply with embeddings") from error
        if len(vectors) != len(texts):
            raise ModelError(f"{self._endpoint.identity} gave {len(vectors)} vectors for {len(texts)} texts")
        return vectors


def _is_refusal(error: ModelError) -> bool:
    """Whether the endpoint is up, and objects to what it was sent."""
    return bool(re.match(r"\S+ HTTP (400|413|422)\b", str(error)))
