"""The supported architectures. Each is a file here, named for the `model_type` in a checkpoint's config.json.

With a file for each, adding or changing a family makes no other family's measurements stale.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pkgutil import iter_modules
from typing import Any


@dataclass(frozen=True)
class Vision:
    token_px: int  # The side of the square of pixels that becomes one token.
    grid: int | None  # Tokens a side where every image is resized to one size; None where they follow the image.
    one_view: Mapping[str, Any] = field(default_factory=dict)  # Tells the processor not to cut tiles.
    feature_inputs: tuple[str, ...] = ("pixel_values",)
    rope_3d: bool = False
    image_gflop: float = 2000  # About what the tower spends on one image.


@dataclass(frozen=True)
class Family:
    """Where the parts are: `decoder` in the network, `layers` and `norm` in the decoder, and the rest in a layer."""

    decoder: str = "model"
    after_attention: str = "post_attention_layernorm"  # Its input is resid_mid.
    mlp_out: str = "mlp"  # Its output is what the MLP adds to the residual stream.
    vision: Vision | None = None
    layers: str = "layers"
    norm: str = "norm"
    attention: str = "self_attn"
    after_heads: str = "self_attn.o_proj"  # Its input is the heads' outputs, side by side.
    after_neurons: str = "mlp.down_proj"
    attn_norm: str | None = None  # Where what attention adds is normed first.
    # The parts that act on each token alone, and on which no other token's attention depends.
    own_token: tuple[str, ...] = ("self_attn.q_proj", "self_attn.o_proj", "mlp")
    slides: bool = False  # Whether it heeds `sliding_window`, in the layers that `layer_types` names or else in all.
    parallel_unless_off: str | None = None  # The setting under which attention and the MLP read the same state.

    def is_parallel(self, config: Mapping[str, Any]) -> bool:
        return bool(self.parallel_unless_off and config.get(self.parallel_unless_off, True))


FAMILIES: dict[str, Family] = {
    each.name: import_module(f"{__name__}.{each.name}").FAMILY for each in iter_modules(__path__)
}
