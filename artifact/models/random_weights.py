"""Networks with random weights, for rehearsals."""

from typing import Any

import torch

FIRST_LAYER_SCORE = 20_000  # Qwen2.5's first layer has attention scores of 6,000 to 24,000.


def random_network(auto: Any, config: Any, dtype: torch.dtype) -> Any:
    """Return a seeded network. One whose queries and keys have biases, as Qwen2.5's do, gets its large scores too."""
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        network = auto.from_config(config, dtype=dtype)
    attention = network.get_decoder().layers[0].self_attn
    if attention.q_proj.bias is not None:
        raise_scores(attention, FIRST_LAYER_SCORE)
    return network


def raise_scores(attention: Any, score: float) -> None:
    """Add about `score` to every attention score. Softmax cancels it, unless the scores are rounded first."""
    size = attention.head_dim
    slowest_rotary_pair = [size // 2 - 1, size - 1]
    for projection in (attention.q_proj, attention.k_proj):
        projection.weight.data.unflatten(0, (-1, size))[:, slowest_rotary_pair] = 0
        projection.bias.data.view(-1, size)[:, slowest_rotary_pair[0]] = (score / attention.scaling) ** 0.5
