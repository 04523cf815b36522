"""Chat prompts that know which tokens cover which characters.

Spans come from the tokenizer's character offsets. Searching for a token would miss `peach`, which is one
token after a space and two after a newline.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from artifact.base.errors import CannotRunError

Span = tuple[int, int]


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]
    offsets: tuple[Span, ...]  # Of each token, in characters from the start of the user's message.
    image: bytes | None = None  # A PNG file.
    image_tokens: range = range(0)  # Row by row.
    rope_positions: tuple[tuple[int, ...], ...] | None = None  # Time, row and column, where a model has them.

    def __len__(self) -> int:
        return len(self.ids)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.ids, self.image))

    def tokens(self, start: int, end: int) -> tuple[int, ...]:
        """The positions of the tokens that overlap these characters of the message."""
        return tuple(position for position, (left, right) in enumerate(self.offsets) if left < end and right > start)


class Chat:
    """Renders one user message through a checkpoint's own template."""

    def __init__(self, tokenizer: Any, date: str, processor: Any = None) -> None:
        self.tokenizer, self.processor, self.date = tokenizer, processor, date
        if not (processor or tokenizer).chat_template:
            raise CannotRunError("The checkpoint has no chat template. Use an instruction-tuned one.")

    def render(self, message: str, *, system: str | None = None, with_image: bool = False) -> str:
        def content(text: str, image: bool = False) -> Any:
            parts = [{"type": "image"}] if image else []
            return [*parts, {"type": "text", "text": text}] if self.processor else text

        turns = [{"role": "system", "content": content(system)}] if system else []
        turns.append({"role": "user", "content": content(message, with_image)})
        return (self.processor or self.tokenizer).apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=True,
            date_string=self.date,
            strftime_now=lambda pattern: datetime.strptime(self.date, "%d %b %Y").strftime(pattern),
            enable_thinking=False,
        )

    def tokenise(self, rendered: str, message: str) -> Prompt:
        start = rendered.rfind(message)
        if start < 0:
            raise CannotRunError(f"The chat template alters the message {message!r}, so its tokens cannot be found.")
        # The template has written its own BOS.
        encoded = self.tokenizer(rendered, add_special_tokens=False, return_offsets_mapping=True)
        offsets = tuple((left - start, right - start) for left, right in encoded["offset_mapping"])
        return Prompt(tuple(encoded["input_ids"]), offsets)

    def prompt(self, message: str, *, answer_prefix: str = "") -> Prompt:
        return self.tokenise(self.render(message) + answer_prefix, message)

    def bare(self, text: int | str) -> tuple[int, ...]:
        """The tokens of a number or word that opens a reply. The newline keeps a tokenizer from adding a space."""
        newline = self.tokenizer.encode("\n", add_special_tokens=False)
        return tuple(self.tokenizer.encode(f"\n{text}", add_special_tokens=False)[len(newline) :])

    def decode(self, ids: list[int] | tuple[int, ...]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True)
