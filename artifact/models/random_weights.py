"""Making a stand-in's random weights test a kernel's rounding as severely as trained weights do."""

from typing import Any

FIRST_LAYER_SCORE = 20_000  # Qwen2.5's first layer has attention scores of 6,000 to 24,000.


def with_realistic_attention_scores(network: Any) -> Any:
    """Give a Qwen network with random weights the huge first-layer attention scores of the trained model."""
    if network.config.model_type in ("qwen2", "qwen2_5_vl"):
        raise_scores(network.get_decoder().layers[0].self_attn, FIRST_LAYER_SCORE)
    return network


def raise_scores(attention: Any, score: float) -> None:
    """Add about `score` to every attention score. Softmax cancels it, unless the scores are rounded first."""
    size = attention.head_dim
    slowest_rotary_pair = [size // 2 - 1, size - 1]
    for projection in (attention.q_proj, attention.k_proj):
        projection.weight.data.unflatten(0, (-1, size))[:, slowest_rotary_pair] = 0
        projection.bias.data.view(-1, size)[:, slowest_rotary_pair[0]] = (score / attention.scaling) ** 0.5
