"""Choosing an embedder: a local model, an OpenAI-compatible endpoint, an object or a function."""

import os
from collections.abc import Callable
from typing import Any

from hafiza.embedding.checked import CheckedEmbedder, as_model_error
from hafiza.embedding.endpoint import EndpointEmbedder
from hafiza.embedding.local import DEFAULT_EMBEDDER, LocalEmbedder
from hafiza.embedding.protocol import Embedder
from hafiza.errors import SettingsError

__all__ = ["DEFAULT_EMBEDDER", "EmbedderSpec", "LocalEmbedder", "open_embedder"]

EmbedderSpec = str | os.PathLike[str] | Embedder | Callable[[list[str]], Any] | None


def open_embedder(
    spec: EmbedderSpec = None,
    *,
    identity: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    timeout: float = 60,
) -> CheckedEmbedder:
    """The embedder that `spec` names. Nothing is loaded or contacted until it is used.

    `identity` names a function or an object. `base_url` and `api_key` apply to "openai:<name>".
    """
    if isinstance(spec, CheckedEmbedder):
        return spec
    if callable(getattr(spec, "embed", None)) and hasattr(spec, "identity"):
        name = identity or spec.identity  # type: ignore[union-attr]
        if not isinstance(name, str) or not name:
            raise SettingsError(f"the embedder's identity must be a name, not {name!r:.60}")
        return _OwnEmbedder(spec.embed, name, spec)  # type: ignore[union-attr]
    if callable(spec):
        return _OwnEmbedder(spec, identity)
    if isinstance(spec, str) and spec.startswith("openai:") and spec != "openai:":
        return EndpointEmbedder(spec.removeprefix("openai:"), base_url, api_key, timeout)
    if spec is None or (isinstance(spec, str | os.PathLike) and spec not in ("", "openai:")):
        return LocalEmbedder(os.fspath(spec or DEFAULT_EMBEDDER), timeout)
    raise SettingsError(
        "the embedder must be a hub id, a folder, 'openai:<name>', a function, or an object with "
        f"`identity` and `embed`, not {spec!r:.60}"
    )


class _OwnEmbedder(CheckedEmbedder):
    """The application's function, or the methods that its object has."""

    def __init__(self, embed: Callable[[list[str]], Any], name: str | None, source: object = None) -> None:
        super().__init__(f"callable:{name or os.urandom(16).hex()}", is_named=bool(name))
        self._embed = embed
        self._embed_passages = getattr(source, "embed_passages", embed)
        self._fits = getattr(source, "fits", super().fits)

    def fits(self, text: str) -> bool:
        with as_model_error():
            return bool(self._fits(text))

    def _vectors(self, texts: list[str], *, passages: bool) -> Any:
        return (self._embed_passages if passages else self._embed)(texts)
