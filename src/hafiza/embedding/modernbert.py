"""ModernBERT as an ONNX graph."""

from typing import Any

import numpy as np

from hafiza.embedding.graph import FUSED, Graph

WORDS = "embeddings.tok_embeddings.weight"
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "gelu": ("Gelu", {}),
    "silu": ("QuickGelu", {"alpha": 1.0}),
}


def write(graph: Graph, config: dict[str, Any], window: int, *, first_only: bool) -> str:
    """Add the model's nodes to `graph`, and return the one that holds each token's state.

    With `first_only`, the last layer works out only the first token's.
    """
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    heads = {"domain": FUSED, "num_heads": config["num_attention_heads"]}
    activation, options = _ACTIVATIONS[config["hidden_activation"]]
    places = np.arange(window)

    def norm(x: str, name: str) -> str:
        scale = graph.constant(graph.weight(f"{name}.weight"))
        return graph.node("LayerNormalization", x, scale, epsilon=config["norm_eps"])

    def rotations(base: float) -> list[str]:
        size = width // config["num_attention_heads"]
        angles = places[:, None] * base ** (-np.arange(0, size, 2) / size)
        tables = (wave(angles).astype(np.float32) for wave in (np.cos, np.sin))
        return [graph.constant(np.zeros(1, np.int64)), *map(graph.constant, tables)]

    tokens = graph.tokens(width)
    length, one = graph.node("Shape", tokens, start=1, end=2), graph.constant(np.ones(1, np.int64))
    too_far = np.abs(places[:, None] - places) > config["local_attention"] // 2
    mask = graph.constant(np.where(too_far, -1e4, 0).astype(np.float32)[None, None])
    mask = graph.first(mask, graph.node("Concat", length, length, axis=0), 2, 3)
    local, wide = rotations(config["local_rope_theta"]), rotations(config["global_rope_theta"])

    x = norm(tokens, "embeddings.norm")
    for number in range(layers):
        layer, is_local = f"layers.{number}", bool(number % config["global_attn_every_n_layers"])
        asking = y = norm(x, f"{layer}.attn_norm") if number else x
        if first_only and number == layers - 1:
            x, asking, mask = graph.first(x, one, 1), graph.first(y, one, 1), graph.first(mask, one, 2)
        matrices = np.split(graph.weight(f"{layer}.attn.Wqkv.weight"), 3)
        query, key, value = map(graph.linear, (asking, y, y), matrices)
        turn = local if is_local else wide
        query, key = (graph.node("RotaryEmbedding", part, *turn, **heads) for part in (query, key))
        y = graph.node("MultiHeadAttention", query, key, value, "", "", mask if is_local else "", **heads)
        # Where no norm precedes, a few tokens have huge activations, which would drown the others'.
        x = graph.node("Add", x, graph.linear(y, graph.weight(f"{layer}.attn.Wo.weight"), scale="token"))
        y = norm(x, f"{layer}.mlp_norm")
        y, gate = (graph.linear(y, matrix) for matrix in np.split(graph.weight(f"{layer}.mlp.Wi.weight"), 2))
        y = graph.node("Mul", graph.node(activation, y, domain=FUSED, **options), gate)
        x = graph.node("Add", x, graph.linear(y, graph.weight(f"{layer}.mlp.Wo.weight"), scale="token"))
    return norm(x, "final_norm")


def supports(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") == "modernbert"
        and config.get("hidden_activation") in _ACTIVATIONS
        and all(config.get(f"{reach}_rope_theta") for reach in ("local", "global"))
        and not any(config.get(f"{part}_bias") for part in ("attention", "mlp", "norm"))
    )
