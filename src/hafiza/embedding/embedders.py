"""Embedders: a local sentence model, an OpenAI-compatible endpoint, or a callable."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hafiza.core.once import Loaded
from hafiza.errors import ModelError, SettingsError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from hafiza.embedding.encoder import Encoder
    from hafiza.embedding.protocol import Embedder

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Part of a local model's identity: change it whenever bert.py or encoder.py would give other vectors.
_RECIPE = "int8.1"
# The window of someone else's model is unknown. These UTF-8 bytes are about 250 tokens of English, or
# 200 of Arabic or Persian. Too low a guess only costs a semantic hit; too high a one serves a wrong answer.
_ASSUMED_WINDOW = 1024
# A token is at least a byte, so this never overflows OpenAI's 8,192 tokens.
_MOST_BYTES_SENT = 8000
_BATCH = 32

_encoders: Loaded[Encoder] = Loaded()


def open_embedder(
    spec: str | os.PathLike[str] | Callable[[list[str]], Any] | None = None,
    *,
    identity: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    timeout: float = 60,
) -> Embedder:
    """The embedder that `spec` names. Nothing is loaded or contacted until it is used.

    `identity` names a callable. The other options apply to "openai:<name>".
    """
    if callable(spec):
        return CallableEmbedder(spec, f"callable:{identity or os.urandom(16).hex()}")
    if isinstance(spec, str) and spec.startswith("openai:") and spec != "openai:":
        return EndpointEmbedder(spec.removeprefix("openai:"), base_url, api_key, timeout)
    if (
        spec is None
        or isinstance(spec, os.PathLike)
        or (isinstance(spec, str) and spec not in ("", "openai:"))
    ):
        return LocalEmbedder(os.fspath(spec or DEFAULT_EMBEDDER))
    raise SettingsError(
        f"the embedder must be a hub id, a folder, 'openai:<name>' or a callable, not {spec!r}"
    )


class LocalEmbedder:
    """A sentence-transformers model from the hub or a folder. Instances share one loaded copy."""

    def __init__(self, model: str) -> None:
        folder = Path(model).expanduser()
        if folder.is_dir():
            self._model = str(folder.resolve())
            # Weights that are trained again in place make other vectors.
            files = [file.stat() for file in (*folder.glob("*.*"), *folder.glob("*/config.json"))]
            changed = max((file.st_mtime_ns for file in files), default=0)
            self.identity = f"{self._model}@{_RECIPE}.{changed}"
        elif folder.is_absolute() or model.startswith("."):
            raise SettingsError(f"the embedder's folder {model} does not exist")
        else:
            self._model = model
            self.identity = f"{model}@{_RECIPE}"

    def fits(self, text: str) -> bool:
        return _encoders.get(self.identity, self._load).fits(text)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return _unit_rows(
            [_encoders.get(self.identity, self._load).encode(text) for text in texts], len(texts)
        )

    def close(self) -> None:
        """The model stays loaded for the other instances."""

    def _load(self) -> Encoder:
        from hafiza.embedding.encoder import Encoder, converted

        try:
            return Encoder(converted(self._model, self.identity))
        except Exception as error:  # The hub client and onnxruntime have no common base for their errors.
            raise ModelError(f"cannot load the embedder {self._model}: {error}") from error


class CallableEmbedder:
    """A function from a list of texts to one vector for each."""

    def __init__(self, function: Callable[[list[str]], Any], identity: str) -> None:
        self._function = function
        self.identity = identity
        self._dimension = 0

    def fits(self, text: str) -> bool:
        return len(text) <= _ASSUMED_WINDOW and len(text.encode(errors="replace")) <= _ASSUMED_WINDOW

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if not texts:
            return _unit_rows([], 0)
        try:
            vectors = self._function(list(texts))
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"the embedder raised {type(error).__name__}: {error}") from error
        rows = _unit_rows(vectors, len(texts))
        self._dimension = self._dimension or rows.shape[1]
        if rows.shape[1] != self._dimension:
            raise ModelError(
                f"the embedder returned {rows.shape[1]} dimensions, after {self._dimension} before"
            )
        return rows

    def close(self) -> None:
        """The function belongs to the caller."""


class EndpointEmbedder(CallableEmbedder):
    """A model behind an OpenAI-compatible /embeddings."""

    def __init__(self, name: str, base_url: str | None, api_key: str | None, timeout: float) -> None:
        from hafiza.models.endpoint import Endpoint

        self._name = name
        self._endpoint = Endpoint(base_url, api_key, timeout)
        super().__init__(self._request, f"openai:{name}@{self._endpoint.identity}")

    def _request(self, texts: list[str]) -> list[Any]:
        # OpenAI refuses an empty text, and one past its window.
        inputs = [
            text[:_MOST_BYTES_SENT].encode(errors="replace")[:_MOST_BYTES_SENT].decode(errors="ignore") or " "
            for text in texts
        ]
        vectors = []
        for start in range(0, len(inputs), _BATCH):
            body = {"model": self._name, "input": inputs[start : start + _BATCH], "encoding_format": "float"}
            reply = self._endpoint.call("embeddings", body)
            try:
                vectors += [
                    row["embedding"] for row in sorted(reply["data"], key=lambda row: row.get("index", 0))
                ]
            except (KeyError, TypeError, AttributeError) as error:
                raise ModelError(f"{self._endpoint.identity} did not reply with embeddings") from error
        return vectors

    def close(self) -> None:
        self._endpoint.close()


def _unit_rows(vectors: Any, count: int) -> NDArray[np.float32]:
    import numpy as np

    if not count:
        return np.empty((0, 0), np.float32)
    try:
        rows = np.asarray(vectors, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the embedder must return rows of numbers, all of one length: {error}") from error
    if rows.ndim != 2 or len(rows) != count:
        raise ModelError(
            f"the embedder must return one vector for each of {count} texts, not shape {rows.shape}"
        )
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if not 0 < lengths.min() <= lengths.max() < np.inf:
        raise ModelError("the embedder returned a vector that is all zeros, or holds NaN or infinity")
    return np.asarray(rows / lengths[:, None], np.float32)
