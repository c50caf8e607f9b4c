"""A sentence model that runs in this process. It is downloaded and converted once."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hafiza.core.forks import PerProcess
from hafiza.embedding.attempts import Retries
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.errors import ModelError, SettingsError

if TYPE_CHECKING:
    from hafiza.embedding.calibration import Calibration
    from hafiza.embedding.encoder import Encoder

DEFAULT_EMBEDDER = "ibm-granite/granite-embedding-97m-multilingual-r2"
DEFAULT_REVISION = "835ad14087e140460703cf0fae09f97d469d65c2"
DEFAULT_CHECKSUMS = {
    "model.safetensors": "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
    "tokenizer.json": "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f",
}
# Part of a local model's identity: change it whenever a model would give other vectors.
_RECIPE = "int8.1"
# Part of a converted folder's name: change it whenever `Encoder` could not read the folders there are.
_LAYOUT = 2
HUB_SECONDS = 5.0

_models: dict[str, _Model] = {}
# A child that is forked in the middle of an import, or of building a session, would wait for it for ever.
_no_fork = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_no_fork.release
    )


class LocalEmbedder(CheckedEmbedder):
    """A model from the hub or a folder. Instances share one loaded copy."""

    def __init__(self, model: str, timeout: float = HUB_SECONDS) -> None:
        folder = Path(model).expanduser()
        if folder.is_dir():
            model = str(folder.resolve())
            # Weights that are trained again in place make other vectors.
            files = (*folder.glob("*.*"), *folder.glob("*/config.json"), *folder.glob("onnx/model.onnx"))
            identity = f"{model}@{_RECIPE}.{max((file.stat().st_mtime_ns for file in files), default=0)}"
        elif folder.is_absolute() or model.startswith("."):
            raise SettingsError(f"the embedder's folder {model} does not exist")
        else:
            identity = f"{model}@{_RECIPE}" + (
                f".{DEFAULT_REVISION[:7]}" if model == DEFAULT_EMBEDDER else ""
            )
        super().__init__(identity)
        self._model = _models.setdefault(identity, _Model(model, identity))
        self._patience = min(timeout, HUB_SECONDS)

    def fits(self, text: str) -> bool:
        return self._model.encoder(self._patience).fits(text)

    def calibration(self) -> Calibration:
        self._model.calibration = self._model.calibration or super().calibration()
        return self._model.calibration

    def load(self) -> None:
        self._model.encoder(None)

    def problem(self) -> str | None:
        return self._model.problem()

    def folder(self) -> Path:
        """Where the converted model is kept. Once it is there, the network is not used."""
        return self._model.folder()

    def _vectors(self, texts: list[str], *, passages: bool) -> Any:
        encoder = self._model.encoder(None if passages else self._patience)
        return [encoder.encode(text, passage=passages) for text in texts]


class _Model:
    """A model's loading, which one thread does for all."""

    def __init__(self, name: str, identity: str) -> None:
        self._name = name
        self._identity = identity
        self._encoder: Encoder | None = None
        self._retries = PerProcess(lambda: Retries(self._load))
        self._stage = "loading"
        self.calibration: Calibration | None = None

    def encoder(self, patience: float | None) -> Encoder:
        """`patience` bounds the wait for a silent hub, and for a download that someone else has started."""
        if self._encoder:
            return self._encoder
        retries = self._retries.get()
        attempt, is_mine = retries.current()
        while patience is not None and not attempt.done.wait(0.02):
            awaited = self._stage == "loading" or (is_mine and self._stage == "downloading")
            late = time.monotonic() > attempt.started + patience or (retries.earlier_error and not is_mine)
            if late and not awaited:
                raise ModelError(self._unready())
        return attempt.result(None, self._name)

    def problem(self) -> str | None:
        retries = self._retries.get()
        if self._encoder or not retries.latest:
            return None
        return str(retries.current()[0].error or self._unready())

    def folder(self) -> Path:
        import platformdirs

        name = f"{Path(self._name).name}-{hashlib.sha256(self._identity.encode()).hexdigest()[:12]}.{_LAYOUT}"
        return platformdirs.user_cache_path("hafiza") / "embedders" / name

    def _unready(self) -> str:
        return str(self._retries.get().earlier_error or f"the embedder {self._name} is still {self._stage}")

    def _load(self) -> Encoder:
        self._stage = "loading"
        try:
            with _no_fork:
                from hafiza.embedding.encoder import Encoder

                folder = self.folder()
            if not folder.is_dir():
                self._prepare(folder)
            with _no_fork:
                self._encoder = Encoder(folder)
        except Exception as error:  # The hub's client and onnxruntime have no common base for their errors.
            raise ModelError(f"cannot load the embedder {self._name}: {error}") from error
        return self._encoder

    def _prepare(self, folder: Path) -> None:
        with _no_fork:
            from filelock import FileLock

            from hafiza.embedding.conversion import convert
            from hafiza.embedding.hub import Snapshot

        source, snapshot = Path(self._name), None
        if not source.is_absolute():
            self._stage = "waiting for the model hub"
            pin = (DEFAULT_REVISION, DEFAULT_CHECKSUMS) if self._name == DEFAULT_EMBEDDER else (None, {})
            snapshot = Snapshot(self._name, *pin)
            source, self._stage = snapshot.folder, "downloading"

        def fetch(file: str) -> None:
            if snapshot:
                self._stage = "downloading"
                snapshot.fetch(file)
                self._stage = "loading"

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                if not self._retries.get().earlier_error:
                    print(f"Preparing the embedder {self._name}. This happens once.", file=sys.stderr)
                draft = Path(f"{folder}.draft")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                convert(source, draft, name=Path(self._name).name, fetch=fetch)
                draft.rename(folder)
        self._stage = "loading"
