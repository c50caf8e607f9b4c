"""What Hafiza needs from an embedder of your own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

# About 250 tokens of English, or 200 of Arabic or Persian. Too low a guess at a model's window only
# costs a semantic hit; too high a one serves a wrong answer.
_ASSUMED_WINDOW_BYTES = 1024


class Embedder(Protocol):
    """Pass one as `Memory(embedder=…)`. Only `identity` and `embed` are required.

    Hafiza calls it from several threads, and never closes it. Whatever it raises becomes a `ModelError`.
    """

    @property
    def identity(self) -> str:
        """A name that differs whenever the vectors would. Stored vectors are kept under it."""

    def embed(self, texts: Sequence[str]) -> Any:
        """One vector for each question, as an array or as lists of numbers."""

    def embed_passages(self, texts: Sequence[str]) -> Any:
        """One vector for each text that a question may find: a piece of a document or of a message."""
        return self.embed(texts)

    def fits(self, text: str) -> bool:
        """Whether the model reads all of the text. By default, whether it has at most 1,024 bytes."""
        most = _ASSUMED_WINDOW_BYTES
        return len(text) <= most and len(text.encode(errors="replace")) <= most
