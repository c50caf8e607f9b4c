"""Turns a sentence model as it is published into a folder that `Encoder` runs."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError

from hafiza.embedding import bert, modernbert
from hafiza.embedding.encoder import Usage
from hafiza.embedding.graph import Graph
from hafiza.errors import ModelError

# Attention is quadratic, so a model that could read a book is held to a page.
_WIDEST_WINDOW = 512
_POOLINGS = {"mean_tokens": "mean", "mean": "mean", "cls_token": "cls", "cls": "cls"}


def convert(
    source: Path,
    target: Path,
    *,
    name: str = "",
    fetch: Callable[[str], object] = lambda file: None,
    quantize: bool = True,
) -> None:
    """`source` holds the model's configuration, and `fetch` adds another of its files, if it has it.

    BERT and ModernBERT weights become an int8 graph, which is several times as fast as a published fp32
    one. Any other model runs from its own ONNX file.
    """

    def found(*files: str) -> Path | None:
        for file in files:
            fetch(file)
            if (source / file).is_file():
                return source / file
        return None

    config = json.loads((source / "config.json").read_bytes())
    usage = _usage(source, config, name)
    if not (tokenizer := found("tokenizer.json")):
        raise ModelError("it has no tokenizer.json")
    shutil.copyfile(tokenizer, target / "tokenizer.json")
    (target / "usage.json").write_bytes(msgspec.json.encode(usage))
    kind = next((kind for kind in (bert, modernbert) if kind.supports(config)), None)
    if kind and (weights := found("model.safetensors")):
        try:
            graph = Graph(weights, quantize=quantize)
            states = kind.write(graph, config, usage.window, first_only=usage.pooling == "cls")
            graph.save(states, target / "encoder.onnx")
            # The word table is most of the model. Outside the graph, only the rows in use are read.
            np.save(target / "words.npy", graph.weight(kind.WORDS).astype("f2" if quantize else "f4"))
        except SafetensorError as error:
            raise ModelError(f"its weights cannot be read: {error}") from error
    elif own := found("onnx/model.onnx", "model.onnx"):
        shutil.copyfile(own, target / "encoder.onnx")
        if weights := found(f"{own.relative_to(source).as_posix()}_data"):
            shutil.copyfile(weights, target / weights.name)
    else:
        raise ModelError(
            f"it has no onnx/model.onnx, which a {config.get('model_type')} model needs"
            + (" without model.safetensors" if kind else "")
        )


def _optional(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _usage(source: Path, config: dict[str, Any], name: str) -> Usage:
    window = min(
        _optional(source / "sentence_bert_config.json").get("max_seq_length") or _WIDEST_WINDOW,
        config.get("max_position_embeddings") or _WIDEST_WINDOW,
        _WIDEST_WINDOW,
    )
    prompts = _optional(source / "config_sentence_transformers.json").get("prompts") or {}
    if not prompts and re.search(r"\be5-(small|base|large)(?!-instruct)", name):
        prompts = {"query": "query: ", "passage": "passage: "}  # E5 says so only on its model card
    passage = prompts.get("document") or prompts.get("passage") or ""
    return Usage(window, _pooling(source), prompts.get("query") or "", passage)


def _pooling(source: Path) -> str:
    modules = {step["type"].rpartition(".")[2]: step["path"] for step in _optional(source / "modules.json")}
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ModelError(f"its {', '.join(sorted(others))} module is not supported")
    if "Pooling" not in modules:
        return "mean"  # as sentence-transformers assumes
    config = json.loads((source / modules["Pooling"] / "config.json").read_bytes())
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on and "pooling_mode_" in key]
    mode = str(config.get("pooling_mode") or "+".join(flags))
    if mode not in _POOLINGS:
        raise ModelError(f"its pooling is {mode}, and only mean and CLS pooling are supported")
    return _POOLINGS[mode]
