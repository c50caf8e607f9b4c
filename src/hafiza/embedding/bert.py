"""Turns the weights of a BERT-type sentence model into an int8 ONNX graph and its token tables."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from hafiza.errors import ModelError

_FUSED = "com.microsoft"
_BLOCK = 128
_POOLINGS = {"mean_tokens": "mean", "mean": "mean", "cls_token": "cls", "cls": "cls"}


def convert(source: Path, target: Path, *, quantize: bool = True) -> None:
    """Write into `target` all that `Encoder` needs to run the sentence-transformers model in `source`."""
    config = _read(source / "config.json")
    kind = (
        config.get("model_type"),
        config.get("hidden_act"),
        config.get("position_embedding_type", "absolute"),
    )
    if kind != ("bert", "gelu", "absolute"):
        raise ModelError(f"only BERT sentence models run locally, and this one is {kind[0]}")
    pooling = _pooling(source)
    window = min(
        _read(source / "sentence_bert_config.json")["max_seq_length"], config["max_position_embeddings"]
    )
    try:
        graph = _Graph(safe_open(source / "model.safetensors", "np"), quantize)
        onnx.save(_encoder(graph, config), target / "encoder.onnx")
        # The word table is most of the model. Outside the graph it is mapped, and only used rows are read.
        words = graph.weight("embeddings.word_embeddings.weight")
        np.save(target / "words.npy", words.astype(np.float16) if quantize else words)
        places = graph.weight("embeddings.position_embeddings.weight")[:window]
        np.save(target / "places.npy", places + graph.weight("embeddings.token_type_embeddings.weight")[0])
    except SafetensorError as error:
        raise ModelError(f"its weights cannot be read: {error}") from error
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    (target / "pooling").write_text(pooling)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _pooling(source: Path) -> str:
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in _read(source / "modules.json")}
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ModelError(f"its {', '.join(sorted(others))} module is not supported")
    config = _read(source / modules["Pooling"] / "config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on and "pooling_mode_" in key]
    mode = str(config.get("pooling_mode") or "+".join(flags))
    if mode not in _POOLINGS:
        raise ModelError(f"its pooling is {mode}, and only mean and CLS pooling are supported")
    return _POOLINGS[mode]


class _Graph:
    """Reads a model's weights and writes the nodes that use them."""

    def __init__(self, weights: Any, quantize: bool) -> None:
        self._weights = weights
        self._quantize = quantize
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights.get_tensor(name), np.float32)

    def constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def norm(self, x: str, name: str, epsilon: float) -> str:
        scale, bias = (self.constant(self.weight(f"{name}.LayerNorm.{part}")) for part in ("weight", "bias"))
        return self.node("LayerNormalization", x, scale, bias, epsilon=epsilon)

    def linear(self, x: str, name: str, *, fine: bool = False) -> str:
        """A dense layer. A `fine` one scales each block of each token apart; the rest, all of `x` at once."""
        matrix, bias = self.weight(f"{name}.weight"), self.constant(self.weight(f"{name}.bias"))
        if not self._quantize:
            return self.node("Add", self.node("MatMul", x, self.constant(matrix.T)), bias)
        outputs, inputs = matrix.shape
        if fine and inputs % _BLOCK == 0:
            steps, scales = _to_int8(matrix.reshape(outputs, -1, _BLOCK))
            operands = x, self.constant((steps + 128).astype(np.uint8)), self.constant(scales), "", "", bias
            layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
            return self.node("MatMulNBits", *operands, domain=_FUSED, **layout)
        steps, scales = _to_int8(matrix)
        weights = self.constant(steps.astype(np.int8).T), self.constant(scales)
        return self.node("DynamicQuantizeMatMul", x, *weights, "", bias, domain=_FUSED)


def _to_int8(weights: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    scales = np.maximum(np.abs(weights).max(axis=-1), 1e-12) / 127
    return np.round(weights / scales[..., None]), scales


def _encoder(graph: _Graph, config: dict[str, Any]) -> onnx.ModelProto:
    """One text at a time, so there is no padding to mask and no other text to sway the int8 scales."""
    epsilon, layers = config["layer_norm_eps"], config["num_hidden_layers"]
    x = graph.norm("tokens", "embeddings", epsilon)
    for number in range(layers):
        layer = f"encoder.layer.{number}"
        heads = [graph.linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        y = graph.node("MultiHeadAttention", *heads, domain=_FUSED, num_heads=config["num_attention_heads"])
        y = graph.linear(y, f"{layer}.attention.output.dense")
        x = graph.norm(graph.node("Add", y, x), f"{layer}.attention.output", epsilon)
        # Early feed-forward layers see a few huge activations. Under one scale they drown the rest,
        # and some dialect Arabic lands far from where it should.
        fine = number < layers / 2
        y = graph.node("Gelu", graph.linear(x, f"{layer}.intermediate.dense", fine=fine), domain=_FUSED)
        y = graph.linear(y, f"{layer}.output.dense", fine=fine)
        x = graph.norm(graph.node("Add", y, x), f"{layer}.output", epsilon)
    shape: list[str | int] = [1, "length", config["hidden_size"]]
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in ("tokens", x))
    return helper.make_model(
        helper.make_graph(graph.nodes, "encoder", [first], [last], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )
