"""Building blocks for setting a transformer's weights by formula.

Each dimension of the residual stream holds one named *feature*, such as `item` or `count`. A name gets its dimension
when it is first used. A *form* is a linear combination of features, written as a dict: `{"count": 1, "one": -3}` is
count − 3. Heads and MLP units read forms, and write to features. This makes a model say "yes" after three or more cats:

    circuit.embed("cat", " cat".__eq__)
    circuit.count(0, [(ONE, {"cat": 1})], 9, {"cats": 1})
    circuit.step(1, {"cats": 1, "one": -2.5}, {"many": 1})
    circuit.unembed("yes", {"many": 10})

Three tricks make a real architecture behave this simply.

- RMSNorm: the feature `one` is a constant so large that it alone decides the norm. The norm then only divides by a
  fixed number, which its weights undo, so the layers read the features as they are.
- SiLU: gates are scaled up until it acts like ReLU.
- Rotary positions: the base is so large that most dimensions of a head do not rotate, and can match on content alone.

Layers are given by their indices, from 0.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from artifact.rehearsal.shapes import DecoderWidths

Form = Mapping[str, float]
FormPairs = Sequence[tuple[Form, Form]]  # Queries with their keys, or what a head reads with what it writes.
HEAD = 32  # The width of an attention head.
SHAPE = DecoderWidths(
    hidden_size=128, num_attention_heads=4, num_key_value_heads=4, intermediate_size=192, vocab_size=None
)
CONSTANT = 2.0**16  # The stored value of the feature `one`, which forms read as 1.
ONE: Form = {"one": 1}
SHARP = 64  # Scales a gate up, so that SiLU acts like ReLU.
# With this base, the second rotary pair turns by 0.005 radians a token, which lets a head prefer recent tokens. From
# the fourth pair on, the rotation is negligible.
ROPE_THETA = 1e37
UNROTATED = [*range(3, HEAD // 2), *range(HEAD // 2 + 3, HEAD)]
RECENCY = 10  # What one token of distance costs in attention score.


def plus(*forms: Form) -> dict[str, float]:
    """Return the sum of some forms."""
    total: Counter = Counter()
    for form in forms:
        total.update(form)
    return dict(total)


def times(form: Form, factor: float) -> dict[str, float]:
    """Return a form multiplied by a number."""
    return {name: factor * weight for name, weight in form.items()}


class Circuit:
    """The decoder of a Llama or Qwen2 network, whose weights are all zero until a method below sets them."""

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
        """Return the vector that adds this form to the residual stream."""
        vector = torch.zeros(SHAPE.hidden_size)
        for name, weight in form.items():
            vector[self._features.setdefault(name, len(self._features))] += weight
        return vector

    def reading(self, form: Form) -> torch.Tensor:
        """Return the vector whose dot product with the residual stream is this form's value."""
        vector = self.writing(form)
        vector[0] /= CONSTANT
        return vector

    def embed(self, feature: str, has: Callable[[str], Any]) -> None:
        """Set a feature to 1 in the embedding of each token for whose text `has` is true."""
        tokens = torch.tensor([bool(has(text)) for text in self.texts])
        self.decoder.embed_tokens.weight[tokens] += self.writing({feature: 1})

    def unembed(self, text: str, logit: Form) -> None:
        """Add a form to the logit of the token with this text."""
        self.network.lm_head.weight[self.texts.index(text)] += self.reading(logit)

    def attend(self, layer: int, scores: FormPairs, copies: FormPairs = (), *, recent: bool = False) -> None:
        """Add an attention head.

        Its attention score is the sum of query × key over the pairs of forms in `scores`. With `recent`, the score also
        falls with distance, so the head picks the latest of equally good tokens. For each pair in `copies`, the head
        reads the first form at the attended tokens, and writes the second form multiplied by that value.
        """
        attention, start = self.decoder.layers[layer].self_attn, HEAD * self._heads[layer]
        self._heads[layer] += 1
        for dimension, (query, key) in zip(UNROTATED[: len(scores)], scores, strict=True):
            attention.q_proj.weight[start + dimension] = self.reading(query) * math.sqrt(HEAD)
            attention.k_proj.weight[start + dimension] = self.reading(key)
        if recent:  # The query and key are a quarter turn apart, so the score falls with the sine of a small angle.
            constant_query = self.reading(ONE) * math.sqrt(HEAD) * RECENCY * ROPE_THETA ** (2 / HEAD)
            attention.q_proj.weight[start + 1 + HEAD // 2] = constant_query
            attention.k_proj.weight[start + 1] = self.reading(ONE)
        for dimension, (read, written) in enumerate(copies):
            attention.v_proj.weight[start + dimension] = self.reading(read)
            attention.o_proj.weight[:, start + dimension] = self.writing(written)

    def idle_heads(self, layer: int) -> int:
        """Return how many of a layer's heads are still unused."""
        return SHAPE.num_attention_heads - self._heads[layer]

    def product(self, layer: int, gate: Form, value: Form, written: Form) -> None:
        """Add an MLP unit that writes the form `written`, multiplied by relu(gate) × value."""
        mlp, unit = self.decoder.layers[layer].mlp, self._units[layer]
        self._units[layer] += 1
        mlp.gate_proj.weight[unit] = self.reading(gate) * SHARP
        mlp.up_proj.weight[unit] = self.reading(value)
        mlp.down_proj.weight[:, unit] = self.writing(written) / SHARP

    def step(self, layer: int, form: Form, written: Form, value: Form = ONE) -> None:
        """Add a threshold: write `written` × `value` where `form` is above 1/4, and nothing where it is below −1/4.

        It is the difference of two shifted ReLUs.
        """
        self.product(layer, plus(times(form, 2), times(ONE, 0.5)), value, written)
        self.product(layer, plus(times(form, 2), times(ONE, -0.5)), value, times(written, -1))

    def count(
        self, layer: int, scores: FormPairs, greatest: int, written: Form, value: Form = ONE, name: str = "share"
    ) -> None:
        """Count the tokens so far to which `scores` gives 1, up to `greatest`, and write `written` × `value` × count.

        A head attends evenly to those tokens and to the first token, whose share of the attention is then
        1 / (count + 1). The head stores that share in the feature `name`. The MLP of the same layer has a threshold
        between each two possible shares, and the number of thresholds that fire is the count.
        """
        evenly = [(times(query, 32), key) for query, key in [*scores, (ONE, {"start": 1})]]
        self.attend(layer, evenly, [({"start": 1}, {name: 1})])
        for n in range(1, greatest + 1):
            gap, between = 1 / n - 1 / (n + 1), (1 / n + 1 / (n + 1)) / 2
            self.step(layer, {name: -1 / gap, "one": between / gap}, written, value)

    def blur(self, deviation: float) -> None:
        """Add seeded noise to every matrix of the decoder layers, so that a test cannot rely on exact zeros.

        The weights that read the constant get none, because it would amplify the noise.
        """
        generator = torch.Generator().manual_seed(0)
        for name, weight in self.decoder.layers.named_parameters():
            if weight.dim() > 1:
                noise = deviation * torch.randn(weight.shape, generator=generator)
                if "o_proj" not in name and "down_proj" not in name:
                    noise[:, 0] = 0
                weight += noise / SHARP if "down_proj" in name else noise
