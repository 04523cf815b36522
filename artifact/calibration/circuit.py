"""Writing a transformer's weights by formula.

Each dimension of the residual stream is a named feature. One of them, `one`, is a large constant, so that RMSNorm
only divides by a fixed number, and the layers read the features as they are. A linear form is a dict from features
to weights. Layers count from 0.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from artifact.rehearsal.shapes import Shape

Form = Mapping[str, float]
HEAD = 32
SHAPE = Shape(hidden_size=128, num_attention_heads=4, num_key_value_heads=4, intermediate_size=192, vocab_size=None)
CONSTANT = 2.0**16
ONE: Form = {"one": 1}
SHARP = 64  # Scales a gate, so that silu is as good as relu.
# With this base the second rotary pair turns by 0.005 a token, which gives recency, and from the fourth on none does.
ROPE_THETA = 1e37
STILL = [*range(3, HEAD // 2), *range(HEAD // 2 + 3, HEAD)]
RECENCY = 10  # What one token of distance costs in attention score.


def plus(*forms: Form) -> dict[str, float]:
    total: Counter = Counter()
    for form in forms:
        total.update(form)
    return dict(total)


def times(form: Form, factor: float) -> dict[str, float]:
    return {name: factor * weight for name, weight in form.items()}


class Circuit:
    """The decoder of a Llama or Qwen2 network, with every weight at zero until it is planted."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network, self.decoder = network.requires_grad_(False), network.get_decoder()
        self.texts = [tokenizer.decode([token]) for token in range(len(tokenizer))]
        self._features = {"one": 0}
        self._heads: Counter = Counter()
        self._units: Counter = Counter()
        for name, weight in network.named_parameters():
            weight.fill_(CONSTANT / math.sqrt(SHAPE.hidden_size) if "norm" in name else 0)
        self.decoder.embed_tokens.weight[:, 0] = CONSTANT

    def writing(self, form: Form) -> torch.Tensor:
        vector = torch.zeros(SHAPE.hidden_size)
        for name, weight in form.items():
            vector[self._features.setdefault(name, len(self._features))] += weight
        return vector

    def reading(self, form: Form) -> torch.Tensor:
        vector = self.writing(form)
        vector[0] /= CONSTANT
        return vector

    def embed(self, feature: str, has: Callable[[str], Any]) -> None:
        """Set a feature to 1 in the tokens whose text passes a test."""
        self.decoder.embed_tokens.weight[torch.tensor([bool(has(text)) for text in self.texts])] += self.writing(
            {feature: 1}
        )

    def unembed(self, text: str, logit: Form) -> None:
        self.network.lm_head.weight[self.texts.index(text)] += self.reading(logit)

    def attend(
        self,
        layer: int,
        scores: Sequence[tuple[Form, Form]],
        copies: Sequence[tuple[Form, Form]] = (),
        *,
        recent: bool = False,
    ) -> None:
        """Add a head. Its score is the sum of query × key over `scores`, less the distance if `recent`.

        For each of `copies`, it reads the first form where it attends, and writes that much of the second.
        """
        attention, start = self.decoder.layers[layer].self_attn, HEAD * self._heads[layer]
        self._heads[layer] += 1
        for dimension, (query, key) in zip(STILL[: len(scores)], scores, strict=True):
            attention.q_proj.weight[start + dimension] = self.reading(query) * math.sqrt(HEAD)
            attention.k_proj.weight[start + dimension] = self.reading(key)
        if recent:  # A quarter turn apart, so that the score is the sine of the distance.
            attention.q_proj.weight[start + 1 + HEAD // 2] = (
                self.reading(ONE) * math.sqrt(HEAD) * RECENCY * ROPE_THETA ** (2 / HEAD)
            )
            attention.k_proj.weight[start + 1] = self.reading(ONE)
        for dimension, (read, written) in enumerate(copies):
            attention.v_proj.weight[start + dimension] = self.reading(read)
            attention.o_proj.weight[:, start + dimension] = self.writing(written)

    def idle_heads(self, layer: int) -> int:
        return SHAPE.num_attention_heads - self._heads[layer]

    def product(self, layer: int, gate: Form, value: Form, written: Form) -> None:
        """Add an MLP unit that writes relu(gate) × value."""
        mlp, unit = self.decoder.layers[layer].mlp, self._units[layer]
        self._units[layer] += 1
        mlp.gate_proj.weight[unit] = self.reading(gate) * SHARP
        mlp.up_proj.weight[unit] = self.reading(value)
        mlp.down_proj.weight[:, unit] = self.writing(written) / SHARP

    def step(self, layer: int, form: Form, written: Form, value: Form = ONE) -> None:
        """Add units that write `value` where a form is above 1/4, and nothing where it is below −1/4."""
        self.product(layer, plus(times(form, 2), times(ONE, 0.5)), value, written)
        self.product(layer, plus(times(form, 2), times(ONE, -0.5)), value, times(written, -1))

    def count(
        self,
        layer: int,
        scores: Sequence[tuple[Form, Form]],
        greatest: int,
        written: Form,
        value: Form = ONE,
        name: str = "share",
    ) -> None:
        """Count the tokens to which `scores` gives 1, up to `greatest`, and write `value` times that.

        A head attends evenly to them and to the first token, whose share is then 1 / (count + 1).
        """
        evenly = [(times(query, 32), key) for query, key in [*scores, (ONE, {"start": 1})]]
        self.attend(layer, evenly, [({"start": 1}, {name: 1})])
        for n in range(1, greatest + 1):
            gap, between = 1 / n - 1 / (n + 1), (1 / n + 1 / (n + 1)) / 2
            self.step(layer, {name: -1 / gap, "one": between / gap}, written, value)

    def blur(self, deviation: float) -> None:
        """Add seeded noise to every matrix of the decoder layers, apart from what reads the constant."""
        generator = torch.Generator().manual_seed(0)
        for name, weight in self.decoder.layers.named_parameters():
            if weight.dim() > 1:
                noise = deviation * torch.randn(weight.shape, generator=generator)
                if "o_proj" not in name and "down_proj" not in name:
                    noise[:, 0] = 0
                weight += noise / SHARP if "down_proj" in name else noise
