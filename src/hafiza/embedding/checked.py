"""An embedder as the rest of Hafiza uses it, whatever is behind it."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from hafiza.core.forks import PerProcess
from hafiza.embedding.protocol import Embedder
from hafiza.errors import ModelError

if TYPE_CHECKING:
    from hafiza.core.int8 import Floats
    from hafiza.embedding.calibration import Calibration


class CheckedEmbedder(Embedder):
    """Making one loads nothing. Its vectors are finite rows of length 1, and every failure is a `ModelError`.

    One that is not `is_named` has an identity that no other will have, so its vectors are not worth storing.
    """

    def __init__(self, identity: str, *, is_named: bool = True) -> None:
        self._identity = identity
        self.is_named = is_named
        self._dimension = 0
        self._calibration: Calibration | None = None
        self._calibrating = PerProcess(threading.Lock)

    @property
    def identity(self) -> str:
        return self._identity

    def embed(self, texts: Sequence[str]) -> Floats:
        """Someone is waiting for a question, so a service that is slow or failing is soon given up on."""
        return self._checked(texts, passages=False)

    def embed_passages(self, texts: Sequence[str]) -> Floats:
        return self._checked(texts, passages=True)

    def calibration(self) -> Calibration:
        """The first call embeds a few sentences."""
        if self._calibration is None:
            from hafiza.embedding.calibration import calibrate, uncalibrated

            with self._calibrating.get():
                try:
                    self._calibration = self._calibration or calibrate(self)
                except ModelError as error:
                    # A table of vectors that were made beforehand does not have our sentences.
                    if not (isinstance(error.__cause__, LookupError) and self._dimension):
                        raise
                    self._calibration = uncalibrated(self._dimension)
        return self._calibration

    def load(self) -> None:
        """Wait until a local model is downloaded and loaded. Other embedders are not called."""

    def problem(self) -> str | None:
        """Why a question cannot be embedded now, as far as is known. It never waits.

        Asking is enough to have a failed hub or endpoint tried again, when that is due.
        """
        return None

    def close(self) -> None:
        """Close connections. A local model stays loaded for other instances."""

    @abstractmethod
    def _vectors(self, texts: list[str], *, passages: bool) -> Any: ...

    def _checked(self, texts: Sequence[str], *, passages: bool) -> Floats:
        import numpy as np

        if not texts:
            return np.empty((0, 0), np.float32)
        with as_model_error():
            vectors = self._vectors(list(texts), passages=passages)
        try:
            rows = np.asarray(vectors, np.float64)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"the embedder must return rows of numbers, all of one length: {error}"
            ) from error
        if rows.ndim != 2 or len(rows) != len(texts):
            raise ModelError(
                f"the embedder must return one vector for each of {len(texts)} texts, not shape {rows.shape}"
            )
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        if not 0 < lengths.min() <= lengths.max() < np.inf:
            raise ModelError("the embedder returned a vector that is all zeros, or holds NaN or infinity")
        self._dimension = self._dimension or rows.shape[1]
        if rows.shape[1] != self._dimension:
            raise ModelError(
                f"the embedder returned {rows.shape[1]} dimensions, after {self._dimension} before"
            )
        return np.asarray(rows / lengths[:, None], np.float32)


@contextmanager
def as_model_error() -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"the embedder raised {type(error).__name__}: {error}") from error
