"""A loaded model and its prompts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from artifact.base.errors import UsageError
from artifact.models.model import Model
from artifact.models.vision import as_png, size_of
from artifact.patching.engine import Engine
from artifact.patching.marked_prompts import Marked, Spans, last_tokens, pairs
from artifact.patching.runs import NoSuchPlaceError, layer_indices
from artifact.study.params import Params

TOKEN_BUDGET = 2048
LayerNumbers = int | Iterable[int] | None  # Counted from 1. None is all of them.
Method = TypeVar("Method", bound=Callable[..., Any])


def in_eval_mode(method: Method) -> Method:
    @wraps(method)
    def call(self: "PromptBuilder", /, *arguments: Any, **named: Any) -> Any:
        with self.model.eval_mode():
            return method(self, *arguments, **named)

    return cast(Method, call)


@dataclass(frozen=True, repr=False)
class PromptBuilder:
    model: Model
    params: Params
    answer_prefix: str = ""
    name: str = "a model"

    def __repr__(self) -> str:
        model = self.model
        facts = f"{model.network.config.model_type}, {len(model.layers)} layers, {model.dtype} on {model.device}"
        return f"{type(self).__name__}({self.name}: {facts}, answer_prefix={self.answer_prefix!r})"

    @property
    def layers(self) -> range:
        return range(1, len(self.model.layers) + 1)

    @property
    def heads(self) -> range:
        return range(self.model.config.num_attention_heads)

    @in_eval_mode
    def prompt(
        self, message: str, image: Any = None, points: Any = (), *, answer_prefix: str | None = None, **roles: Spans
    ) -> Marked:
        """Mark any message. Each role is a regular expression or a list of ranges of characters.

        With an image, the tokens at `points` are its `objects` and the rest its `background`.
        """
        found, points = dict[str, tuple[int, ...]](), pairs(points, "`points`")
        prefix = self.answer_prefix if answer_prefix is None else answer_prefix
        _require_text(message)
        if image is None:
            if points:
                raise UsageError("`points` are pixels of an image. Give the `image` too.")
            encoded = self.model.chat.prompt(message, answer_prefix=prefix)
        else:
            self._require_vision()
            inputs, (width, height) = self.model.images, size_of(png := as_png(image))
            for x, y in ((x, y) for x, y in points if not (0 <= x < width and 0 <= y < height)):
                raise NoSuchPlaceError(f"The point x={x:g}, y={y:g} lies outside the image, which is {width}×{height}.")
            encoded = inputs.prompt(png, message, answer_prefix=prefix)
            found["objects"] = tuple(dict.fromkeys(inputs.token_at(encoded, x, y) for x, y in points))
            found["background"] = tuple(at for at in encoded.image_tokens if at not in found["objects"])
        for role in found.keys() & roles.keys():
            raise UsageError(f"With an image, '{role}' stands for its tokens. Give your role another name.")
        return Marked.of(
            self.model.chat,
            encoded,
            found | {role: last_tokens(encoded, message, role, at) for role, at in roles.items()},
        )

    @in_eval_mode
    def text(self, text: str, **roles: Spans) -> Marked:
        """Mark a text that the model is to go on with. It gets no chat template and no answer prefix."""
        encoded = self.model.chat.raw(_require_text(text))
        if not len(encoded):
            raise UsageError("The text has no tokens. Give one or more.")
        found = {role: last_tokens(encoded, text, role, at) for role, at in roles.items()}
        return Marked.of(self.model.chat, encoded, found)

    def _require_vision(self) -> None:
        if not self.model.family.vision:
            raise UsageError(f"{self.name} takes no images. Load a vision model, such as smolvlm-256m.")

    def _layers(self, layers: LayerNumbers) -> tuple[int, ...]:
        return layer_indices(self.model, layers)

    @property
    def _engine(self) -> Engine:
        return Engine(self.model, TOKEN_BUDGET)


def _require_text(message: Any) -> str:
    if not isinstance(message, str):
        raise UsageError(f"A message is text, and {message!r:.60} is not.")
    return message
