"""The supported architectures. Each has a file here, named for the `model_type` in a checkpoint's config.json.

A measurement's fingerprint covers only its own family's file and what that imports, so adding or changing a family does
not make unrelated measurements stale.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules
from typing import Any


@dataclass(frozen=True)
class Vision:
    """How a vision-language model turns an image into tokens."""

    token_px: int  # The side of the square of pixels that becomes one token.
    grid: int | None  # Tokens per side if every image is resized to one size, or None if that depends on the image.
    untiled_options: Mapping[str, Any] = field(default_factory=dict)  # Processor options that turn tiling off.
    feature_inputs: tuple[str, ...] = ("pixel_values",)  # The processor's outputs that the vision tower takes.
    rope_3d: bool = False  # Whether a position is a (time, row, column) triple, as in Qwen's M-RoPE.


@dataclass(frozen=True)
class Family:
    """The names of an architecture's modules, as `get_submodule` takes them. The defaults are Llama's.

    `decoder` is relative to the network, `layers` and `norm` to the decoder, and the other names to one layer.
    """

    decoder: str = "model"
    after_attention: str = "post_attention_layernorm"  # Its input is resid_mid.
    mlp_out: str = "mlp"  # Its output is what the MLP adds to the residual stream.
    vision: Vision | None = None
    layers: str = "layers"
    norm: str = "norm"
    attention: str = "self_attn"
    # The projections that give the queries, the keys and the values, or one projection that gives all three.
    qkv: tuple[str, ...] = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
    qkv_by_head: bool = False  # Whether one projection gives each head's three together, and not all queries first.
    after_heads: str = "self_attn.o_proj"  # Its input is the heads' outputs, concatenated.
    after_neurons: str = "mlp.down_proj"  # Its input is the MLP's activations.
    attn_norm: str | None = None  # The norm of the attention output, if one precedes the residual addition.
    # The modules that act on each token separately, and that produce no keys or values for other tokens.
    per_token_modules: tuple[str, ...] = ("self_attn.q_proj", "self_attn.o_proj", "mlp")
    slides: bool = False  # Whether it obeys `sliding_window`, in the layers that `layer_types` marks or else in all.
    parallel_unless_off: str | None = None  # The config key, true by default, that `is_parallel` reads.

    @property
    def layers_path(self) -> str:
        """The name of the list of decoder layers, relative to the network."""
        return f"{self.decoder}.{self.layers}"

    def is_parallel(self, config: Mapping[str, Any]) -> bool:
        """Return whether attention and the MLP read the same residual state, so that there is no `resid_mid`."""
        return bool(self.parallel_unless_off and config.get(self.parallel_unless_off, True))


FAMILIES: dict[str, Family] = {
    name: import_module(f"{__name__}.{name}").FAMILY for _, name, _ in iter_modules(__path__)
}
