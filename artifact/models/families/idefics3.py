"""SmolVLM."""

from artifact.models.families import Family, Vision

FAMILY = Family(
    "model.text_model",
    vision=Vision(64, 8, {"do_image_splitting": False}, ("pixel_values", "pixel_attention_mask")),
)
