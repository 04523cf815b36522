"""Image inputs: laying out an image's tokens in a prompt, and encoding each image once with the vision tower."""

from dataclasses import replace
from functools import cache, lru_cache
from io import BytesIO
from itertools import takewhile
from math import isqrt
from operator import eq
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps
from torch import Tensor
from transformers.image_transforms import convert_to_rgb, to_pil_image

from artifact.base.errors import UsageError, one_line
from artifact.models.families import Vision
from artifact.models.prompts import OUTSIDE_MESSAGE, Chat, Prompt

IMAGES_KEPT = 1024  # Cached features take up to 2 MB of RAM an image. No profile reuses one after this many.


def as_png(image: Any) -> bytes:
    """Convert a PIL image, an array or an image file to an RGB PNG. A file is first rotated as its EXIF data says."""
    try:
        if isinstance(image, np.ndarray):
            image = Image.fromarray(image)
        elif isinstance(image, Tensor):
            image = to_pil_image(image)
        elif not isinstance(image, Image.Image):
            image = ImageOps.exif_transpose(Image.open(image))
        Image.fromarray(np.asarray(convert_to_rgb(image, return_numpy=True))).save(png := BytesIO(), "PNG")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The image cannot be read ({one_line(error)}). Give a PIL image, an array or an image file's path."
        ) from None
    return png.getvalue()


def size_of(png: bytes) -> tuple[int, int]:
    """Return a PNG's width and height in pixels."""
    return Image.open(BytesIO(png)).size


def _common_prefix_length(one: tuple[int, ...], other: tuple[int, ...]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


class ImageInputs:
    """A vision model's image processor and vision tower. Images are given as the bytes of a PNG file.

    `features(image)` returns the embeddings of an image's tokens, and caches them.
    """

    def __init__(self, network: Any, chat: Chat, vision: Vision) -> None:
        self.network, self.chat, self.vision = network, chat, vision
        self.features = lru_cache(IMAGES_KEPT)(self._encode)
        self._frame = cache(self._lay_out)

    def prompt(self, image: bytes, message: str, *, system: str | None = None, answer_prefix: str = "") -> Prompt:
        """Return the prompt for a message with an image."""
        return replace(self._frame(size_of(image), message, system, answer_prefix), image=image)

    def token_at(self, prompt: Prompt, x: float, y: float) -> int:
        """Return the position of the token that covers a pixel."""
        assert prompt.image is not None
        (width, height), (rows, columns) = size_of(prompt.image), prompt.image_grid
        return prompt.image_tokens[int(y * rows // height) * columns + int(x * columns // width)]

    def _process(self, image: Image.Image, rendered: str) -> Any:
        special = self.chat.adds_special_tokens(rendered)
        try:
            return self.chat.processor(
                images=[image],
                text=[rendered],
                add_special_tokens=special,
                return_tensors="pt",
                **self.vision.untiled_options,
            )
        except ValueError as error:
            raise UsageError(
                f"The processor refuses this message with an image of {image.width}×{image.height} "
                f"({one_line(error)}). Change the message or the image."
            ) from None

    def _lay_out(self, size: tuple[int, int], message: str, system: str | None, answer_prefix: str) -> Prompt:
        """Return the prompt for a blank image of this size, since tokens and positions depend only on the size."""
        if (mark := str(self.chat.processor.image_token)) in message:
            raise UsageError(f"The message holds {mark}. Remove it, as the chat template places the image.")
        rendered = self.chat.render(message, system=system, with_image=True)
        text = self.chat.tokenise(rendered, message, answer_prefix)
        inputs = self._process(Image.new("RGB", size), self.chat.before_number(rendered + answer_prefix))
        ids = tuple(inputs["input_ids"][0].tolist())
        first, count = ids.index(self.network.config.image_token_id), ids.count(self.network.config.image_token_id)
        # The processor expands only the image's placeholder, so the text's offsets apply before it and after it.
        head = _common_prefix_length(ids, text.ids)
        tail = _common_prefix_length(ids[head:][::-1], text.ids[head:][::-1])
        between = [OUTSIDE_MESSAGE] * (len(ids) - head - tail)
        offsets = (*text.offsets[:head], *between, *text.offsets[len(text) - tail :])
        positions = None
        rows = columns = isqrt(count)
        if self.vision.rope_3d:
            # Left to itself, Qwen2.5-VL falls back to 1-D positions or reuses those of the last call.
            rope, _ = self.network.model.get_rope_index(
                inputs["input_ids"],
                mm_token_type_ids=inputs["mm_token_type_ids"],
                image_grid_thw=inputs["image_grid_thw"],
            )
            positions = tuple(map(tuple, rope[-3:, 0].T.tolist()))
            _, rows, columns = (inputs["image_grid_thw"][0] // self.chat.processor.image_processor.merge_size).tolist()
        return Prompt(ids, offsets, None, range(first, first + count), positions, text.ending, (rows, columns))

    def inputs(self, image: bytes, rendered: str) -> Any:
        """Return the keyword arguments of a plain forward pass on this image and this rendered prompt."""
        return self._process(Image.open(BytesIO(image)), rendered).to(self.network.device, dtype=self.network.dtype)

    def pixels(self, image: bytes) -> dict[str, Tensor]:
        """Return the keyword arguments that the vision tower takes for this image."""
        inputs = self.inputs(image, self.chat.render("", with_image=True))
        return {name: inputs[name] for name in self.vision.feature_inputs}

    def _encode(self, image: bytes) -> Float[Tensor, "token d_model"]:
        features = self.network.model.get_image_features(**self.pixels(image)).pooler_output[0]
        return features.reshape(-1, features.shape[-1]).cpu()
