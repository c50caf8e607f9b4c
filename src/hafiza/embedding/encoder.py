"""Runs a sentence model in this process, converting it on first use."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import numkong
import numpy as np
import platformdirs
from numpy.typing import NDArray
from tokenizers import Tokenizer

# Unless this is set before its import, onnxruntime writes a device id and reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # type: ignore[import-untyped]

# No token is this long, so text past this many characters a token is never worth reading.
_CHARACTERS_PER_TOKEN = 32
FILES = [
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "*Pooling/config.json",
    "tokenizer.json",
    "model.safetensors",
]


def converted(model: str, identity: str) -> Path:
    """The folder that holds the converted model. Once it is there, the network is not used."""
    name = f"{Path(model).name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    folder = platformdirs.user_cache_path("hafiza") / "embedders" / name
    if folder.is_dir():
        return folder

    from filelock import FileLock
    from huggingface_hub import snapshot_download

    from hafiza.embedding.bert import convert

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            print(f"Preparing the embedder {model}. This happens once.", file=sys.stderr)
            source = model if Path(model).is_absolute() else snapshot_download(model, allow_patterns=FILES)
            draft = Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            convert(Path(source), draft)
            draft.rename(folder)
    return folder


class Encoder:
    """A loaded model. It has no threads and no pools, so threads can share it and it survives a fork."""

    def __init__(self, folder: Path) -> None:
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._words = np.asarray(np.load(folder / "words.npy", mmap_mode="r"))
        self._places = np.load(folder / "places.npy")
        self._window = len(self._places)
        self._reach = self._window * _CHARACTERS_PER_TOKEN
        self._mean = (folder / "pooling").read_text() == "mean"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 3
        # Without VNNI, x86 sums of 8-bit products saturate. This picks an exact kernel, which is slower.
        processor = numkong.get_capabilities()
        if not (processor["icelake"] or processor["alder"]):
            options.add_session_config_entry("session.x64quantprecision", "1")
        # On a few tokens, the fused kernel is slower than its two parts.
        self._session = onnxruntime.InferenceSession(
            folder / "encoder.onnx",
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],
        )

    def fits(self, text: str) -> bool:
        return len(text) <= self._reach and len(self._ids(text)) <= self._window

    def encode(self, text: str) -> NDArray[np.float32]:
        ids = self._ids(text[: self._reach])
        # The last token closes the text, so it stays.
        del ids[self._window - 1 : -1]
        tokens = self._words[ids] + self._places[: len(ids)]
        states: NDArray[np.float32] = self._session.run(None, {"tokens": tokens[None]})[0][0]
        return states.mean(axis=0) if self._mean else states[0]  # type: ignore[no-any-return]

    def _ids(self, text: str) -> list[int]:
        # Lone surrogates are replaced, and a "</s>" that someone types is text like any other.
        return self._tokenizer.encode(text.encode(errors="replace").decode(), encode_special_tokens=True).ids
