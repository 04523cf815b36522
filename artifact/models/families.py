"""One row for each supported architecture, keyed by `model_type` in a checkpoint's config.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Vision:
    token_px: int  # The side of the square of pixels that becomes one token.
    grid: int | None  # Tokens a side where every image is resized to one size; None where they follow the image.
    one_view: Mapping[str, Any] = field(default_factory=dict)  # Tells the processor not to cut tiles.
    feature_inputs: tuple[str, ...] = ("pixel_values",)
    rope_3d: bool = False


@dataclass(frozen=True)
class Family:
    decoder: str = "model"
    after_attention: str = "post_attention_layernorm"  # Its input is resid_mid.
    mlp_out: str = "mlp"  # Its output is what the MLP adds to the residual stream.
    vision: Vision | None = None


FAMILIES = {
    "llama": Family(),
    "mistral": Family(),
    "qwen2": Family(),
    "qwen3": Family(),
    "gemma3_text": Family(after_attention="pre_feedforward_layernorm", mlp_out="post_feedforward_layernorm"),
    "qwen2_5_vl": Family(
        "model.language_model", vision=Vision(28, None, {}, ("pixel_values", "image_grid_thw"), rope_3d=True)
    ),
    "internvl": Family("model.language_model", vision=Vision(28, 16, {"crop_to_patches": False})),
    "idefics3": Family(
        "model.text_model",
        vision=Vision(64, 8, {"do_image_splitting": False}, ("pixel_values", "pixel_attention_mask")),
    ),
}
