"""BERT as an ONNX graph."""

from typing import Any

import numpy as np

from hafiza.embedding.graph import FUSED, Graph, Scale

WORDS = "embeddings.word_embeddings.weight"


def write(graph: Graph, config: dict[str, Any], window: int, *, first_only: bool) -> str:
    """Add the model's nodes to `graph`, and return the one that holds each token's state."""

    def norm(x: str, name: str) -> str:
        parts = (graph.constant(graph.weight(f"{name}.LayerNorm.{part}")) for part in ("weight", "bias"))
        return graph.node("LayerNormalization", x, *parts, epsilon=config["layer_norm_eps"])

    def linear(x: str, name: str, scale: Scale = "text") -> str:
        return graph.linear(x, graph.weight(f"{name}.weight"), graph.weight(f"{name}.bias"), scale=scale)

    tokens = graph.tokens(config["hidden_size"])
    table = graph.weight("embeddings.position_embeddings.weight")[:window]
    places = graph.constant(np.add(table, graph.weight("embeddings.token_type_embeddings.weight")[0]))
    x = graph.node("Add", tokens, graph.first(places, graph.node("Shape", tokens, start=1, end=2), 0))
    x = norm(x, "embeddings")
    layers = config["num_hidden_layers"]
    for number in range(layers):
        layer = f"encoder.layer.{number}"
        heads = [linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        y = graph.node("MultiHeadAttention", *heads, domain=FUSED, num_heads=config["num_attention_heads"])
        y = linear(y, f"{layer}.attention.output.dense")
        x = norm(graph.node("Add", y, x), f"{layer}.attention.output")
        # Early feed-forward layers see a few huge activations. Under one scale they drown the rest,
        # and some dialect Arabic lands far from where it should.
        scale: Scale = "block" if number < layers / 2 else "text"
        y = graph.node("Gelu", linear(x, f"{layer}.intermediate.dense", scale), domain=FUSED)
        x = norm(graph.node("Add", linear(y, f"{layer}.output.dense", scale), x), f"{layer}.output")
    return x


def supports(config: dict[str, Any]) -> bool:
    positions = config.get("position_embedding_type", "absolute")
    return (config.get("model_type"), config.get("hidden_act"), positions) == ("bert", "gelu", "absolute")
