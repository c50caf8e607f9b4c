"""Runs a converted sentence model in this process."""

import os
from pathlib import Path

import msgspec
import numpy as np
from tokenizers import Tokenizer

from hafiza.core.int8 import Floats, sums_saturate

# Unless this is set before its import, onnxruntime writes a device id and reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # type: ignore[import-untyped]

# No token is this long, so text past this many characters a token is never worth reading.
_CHARACTERS_PER_TOKEN = 32


class Usage(msgspec.Struct, frozen=True):
    """How a model wants to be used. `window` is in tokens."""

    window: int
    pooling: str
    question_prefix: str
    passage_prefix: str


class Encoder:
    """A loaded model. It has no threads and no pools, so threads can share it and it survives a fork."""

    def __init__(self, folder: Path) -> None:
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._usage = usage = msgspec.json.decode((folder / "usage.json").read_bytes(), type=Usage)
        self._longer_prefix = max(usage.question_prefix, usage.passage_prefix, key=len)
        self._reach = usage.window * _CHARACTERS_PER_TOKEN
        words = folder / "words.npy"
        self._words = np.asarray(np.load(words, mmap_mode="r")) if words.is_file() else None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 3
        if sums_saturate():  # this picks an exact kernel, which is slower
            options.add_session_config_entry("session.x64quantprecision", "1")
        # On a few tokens, the fused kernel is slower than its two parts.
        self._session = onnxruntime.InferenceSession(
            folder / "encoder.onnx",
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],
        )
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        outputs = [entry.name for entry in self._session.get_outputs()]
        self._output = ["sentence_embedding"] if "sentence_embedding" in outputs else outputs[:1]

    def fits(self, text: str) -> bool:
        return len(text) <= self._reach and len(self._ids(self._longer_prefix + text)) <= self._usage.window

    def encode(self, text: str, *, passage: bool = False) -> Floats:
        usage = self._usage
        prefix = usage.passage_prefix if passage else usage.question_prefix
        ids = self._ids(prefix + text[: self._reach])
        # The last token closes the text, so it stays.
        del ids[usage.window - 1 : -1]
        states: Floats = self._session.run(self._output, self._feed(ids))[0][0]
        if states.ndim == 1:  # the model's own graph has pooled them
            return states
        return states.mean(axis=0) if usage.pooling == "mean" else states[0]  # type: ignore[no-any-return]

    def _feed(self, ids: list[int]) -> dict[str, object]:
        if self._words is not None:
            return {"tokens": self._words[ids][None].astype(np.float32)}
        row = np.array([ids], np.int64)
        known = {
            "input_ids": row,
            "attention_mask": np.ones_like(row),
            "token_type_ids": np.zeros_like(row),
            "position_ids": np.arange(len(ids), dtype=np.int64)[None],
        }
        return {name: known[name] for name in self._inputs if name in known}

    def _ids(self, text: str) -> list[int]:
        # Lone surrogates are replaced, and a "</s>" that someone types is text like any other.
        text = text.strip().encode(errors="replace").decode()
        return self._tokenizer.encode(text, encode_special_tokens=True).ids
