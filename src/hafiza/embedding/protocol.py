"""What Hafiza needs from an embedder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Embedder(Protocol):
    """Making one loads nothing. It is safe across threads, and every failure is a `ModelError`."""

    @property
    def identity(self) -> str:
        """Differs whenever the vectors would. Reading it loads nothing."""

    def fits(self, text: str) -> bool:
        """Whether `embed` reads all of the text."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One finite row of length 1 per text. Text past the window is ignored."""

    def close(self) -> None: ...
