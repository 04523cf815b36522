"""Images: through the checkpoint's own processor into a prompt, and through its vision tower once."""

from dataclasses import replace
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

from jaxtyping import Float
from PIL import Image
from torch import Tensor

from artifact.base.errors import CannotRunError
from artifact.models.families import Vision
from artifact.models.prompts import Chat, Prompt

IMAGES_KEPT = 1024  # At most 2 MB each, in main memory. No profile returns to an image after so many others.
OUTSIDE_MESSAGE = (-1, -1)


class ImageInputs:
    """A vision model's image processor and vision tower."""

    def __init__(self, network: Any, chat: Chat, vision: Vision) -> None:
        self.network, self.chat, self.vision = network, chat, vision
        self.features = lru_cache(IMAGES_KEPT)(self._encode)
        self._frame = cache(self._lay_out)

    def prompt(self, image: bytes, message: str, *, system: str | None = None, answer_prefix: str = "") -> Prompt:
        return replace(self._frame(Image.open(BytesIO(image)).size, message, system, answer_prefix), image=image)

    def token_at(self, prompt: Prompt, x: int, y: int) -> int:
        """The position of the token that covers a pixel."""
        assert prompt.image is not None
        width, height = Image.open(BytesIO(prompt.image)).size
        columns = self.vision.grid or round(width / self.vision.token_px)
        rows = self.vision.grid or round(height / self.vision.token_px)
        if rows * columns != len(prompt.image_tokens):
            raise CannotRunError(
                f"The processor made {len(prompt.image_tokens)} tokens of a {width}×{height} image, but the table of "
                f"families expects {columns}×{rows}. Correct its file in artifact/models/families."
            )
        return prompt.image_tokens[y * rows // height * columns + x * columns // width]

    def _process(self, image: Image.Image, rendered: str) -> Any:
        return self.chat.processor(
            images=[image], text=[rendered], add_special_tokens=False, return_tensors="pt", **self.vision.one_view
        )

    def _lay_out(self, size: tuple[int, int], message: str, system: str | None, answer_prefix: str) -> Prompt:
        """Tokens and positions depend on an image's size alone, so a blank one stands in."""
        rendered = self.chat.render(message, system=system, with_image=True) + answer_prefix
        inputs = self._process(Image.new("RGB", size), rendered)
        ids = inputs["input_ids"][0].tolist()
        first, count = ids.index(self.network.config.image_token_id), ids.count(self.network.config.image_token_id)
        # The processor lengthens only what comes before the message, so offsets line up from the end.
        tail = [span for span in self.chat.tokenise(rendered, message).offsets if span[1] > 0]
        offsets = (*[OUTSIDE_MESSAGE] * (len(ids) - len(tail)), *tail)
        positions = None
        if self.vision.rope_3d:
            # Left to itself, Qwen2.5-VL falls back to 1-D positions or reuses those of the last call.
            rope, _ = self.network.model.get_rope_index(
                inputs["input_ids"],
                mm_token_type_ids=inputs["mm_token_type_ids"],
                image_grid_thw=inputs["image_grid_thw"],
            )
            positions = tuple(map(tuple, rope[-3:, 0].T.tolist()))
        return Prompt(tuple(ids), offsets, None, range(first, first + count), positions)

    def inputs(self, image: bytes, rendered: str) -> Any:
        """All that a plain forward pass takes."""
        inputs = self._process(Image.open(BytesIO(image)).convert("RGB"), rendered)
        return inputs.to(self.network.device, dtype=self.network.dtype)

    def _encode(self, image: bytes) -> Float[Tensor, "token d_model"]:
        inputs = self.inputs(image, self.chat.render("", with_image=True))
        encoded = self.network.model.get_image_features(**{name: inputs[name] for name in self.vision.feature_inputs})
        features = encoded.pooler_output[0]
        return features.reshape(-1, features.shape[-1]).cpu()
