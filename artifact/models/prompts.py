"""Chat prompts that know which tokens cover which characters.

Spans come from the tokenizer's character offsets. Searching for a token would miss `peach`, which is one
token after a space and two after a newline.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from artifact.base.errors import CannotRunError
from artifact.models import templates

Span = tuple[int, int]
COMPLETION = "{message}\nAnswer: "
THINKING = {"<think>": "</think>", "<thinking>": "</thinking>", "<reasoning>": "</reasoning>", "[THINK]": "[/THINK]"}
SAMPLE = "Count."
ENDING = 64  # Characters. No earlier one bears on how a number is tokenised.
OUTSIDE_MESSAGE = (-1, -1)


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]
    offsets: tuple[Span, ...]  # Of each token, in characters from the start of the user's message.
    image: bytes | None = None  # A PNG file.
    image_tokens: range = range(0)  # Row by row.
    rope_positions: tuple[tuple[int, ...], ...] | None = None  # Time, row and column, where a model has them.
    ending: str = "\n"  # The last of its text, on which the tokens of a number depend.
    image_grid: tuple[int, int] = (0, 0)  # Rows and columns.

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

    def followed_by(self, ids: Sequence[int], text: str) -> "Prompt":
        """Return the prompt with the tokens of a begun reply, which spell `text`."""
        places = self.rope_positions
        return replace(
            self,
            ids=(*self.ids, *ids),
            offsets=(*self.offsets, *[OUTSIDE_MESSAGE] * len(ids)),
            rope_positions=places and (*places, *((max(places[-1]) + 1 + step,) * 3 for step in range(len(ids)))),
            ending=(self.ending + text)[-ENDING:],
        )

    def up_to(self, length: int, text: str) -> "Prompt":
        """Return its first tokens, which spell `text`."""
        places = self.rope_positions and self.rope_positions[:length]
        return replace(
            self, ids=self.ids[:length], offsets=self.offsets[:length], rope_positions=places, ending=text[-ENDING:]
        )


class Chat:
    """Renders one user message through a checkpoint's own template, or as text to complete if it has none."""

    def __init__(self, tokenizer: Any, date: str, processor: Any = None, completion: str = COMPLETION) -> None:
        self.tokenizer, self.processor, self.date, self.completion = tokenizer, processor, date, completion
        self.has_template = bool((processor or tokenizer).chat_template)
        if processor and not self.has_template:
            raise CannotRunError(
                "The vision model has no chat template, so name a processor that has with --tokenizer."
            )
        if not getattr(tokenizer, "is_fast", False):
            raise CannotRunError(
                f"A {type(tokenizer).__name__} does not say which characters a token covers. Name a tokenizer that "
                "has a tokenizer.json with --tokenizer."
            )
        self.tokens_after = cache(self._spell)

    @classmethod
    def of(cls, reader: Any, date: str, completion: str) -> "Chat":
        """`reader` is a tokenizer, or a vision model's processor."""
        if hasattr(reader, "image_processor"):
            return cls(reader.tokenizer, date, reader, completion)
        return cls(reader, date, None, completion)

    def with_date(self, date: str) -> "Chat":
        return Chat(self.tokenizer, date, self.processor, self.completion)

    # Text.

    def _template(self, message: str, system: str | None = None, with_image: bool = False, **variables: Any) -> str:
        def content(text: str, image: bool = False) -> Any:
            parts = [{"type": "image"}] if image else []
            return [*parts, {"type": "text", "text": text}] if self.processor else text

        if not self.has_template:
            return self.completion.format(message=message)
        turns = [{"role": "system", "content": content(system)}] if system else []
        turns.append({"role": "user", "content": content(message, with_image)})
        return templates.render(self.processor or self.tokenizer, turns, self.date, **variables)

    @cached_property
    def _after_message(self) -> str:
        return self._template(SAMPLE, enable_thinking=False).rpartition(SAMPLE)[2]

    @cached_property
    def _open_thinking(self) -> str | None:
        after = self._after_message
        return next((start for start, end in THINKING.items() if after.rfind(start) > after.rfind(end)), None)

    def render(self, message: str, *, system: str | None = None, with_image: bool = False) -> str:
        rendered = self._template(message, system, with_image, enable_thinking=False)
        if system and system.strip() not in rendered:
            raise CannotRunError(
                "The chat template drops the system turn, which is where the layout `first` states its task. Use the "
                "layout `last`, or name a processor whose template keeps that turn with --tokenizer."
            )
        return rendered + (f"\n{THINKING[self._open_thinking]}\n\n" if self._open_thinking else "")

    def cautions(self) -> list[str]:
        """Say where a prompt is not what the tokenizer and its template give by themselves."""
        said, sample = [], self.render(SAMPLE)
        if start := self._open_thinking:
            said.append(
                f"The chat template opens {start}. It is closed at once, so the model answers without thinking."
            )
        elif self._template(SAMPLE) != sample:
            said.append("The chat template is given enable_thinking=False, so the model answers without thinking.")
        if self.adds_special_tokens(sample) and self._appended:
            said.append(
                "The tokenizer ends each text with a special token. It is left out, so that a reply can follow."
            )
        if self.number(7) != self.tokens_after(7, self._ending):
            said.append("After this template a number begins with a lone space, so the lens reads one token early.")
        return said

    # Tokens.

    def adds_special_tokens(self, rendered: str) -> bool:
        """As in transformers, a tokenizer leaves them to its template, and a processor adds those that it lacks."""
        bos = self.tokenizer.bos_token
        return not self.has_template or bool(self.processor and not (bos and rendered.startswith(bos)))

    @cached_property
    def _appended(self) -> int:
        return self.tokenizer(SAMPLE, return_special_tokens_mask=True)["special_tokens_mask"][::-1].index(0)

    def _ids(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def before_number(self, text: str) -> str:
        """Leave a closing space to the reply where it is one token with a digit. No model has seen the two apart."""
        if not text.endswith(" "):
            return text
        kept, whole = self._ids(text[-ENDING:-1]), self._ids(f"{text[-ENDING:]}7")
        return text[:-1] if whole[:-1] == kept else text

    def tokenise(self, rendered: str, message: str, answer_prefix: str = "") -> Prompt:
        start, special = self._find(rendered, message), self.adds_special_tokens(rendered)
        return self._encode(rendered + answer_prefix, message, start, special)

    def raw(self, text: str) -> Prompt:
        """Return a text with no template. It gets the tokenizer's opening token, unless it begins with that."""
        bos = self.tokenizer.bos_token
        return self._encode(text, text, 0, not (bos and text.startswith(bos)))

    def _encode(self, text: str, message: str, start: int, special: bool) -> Prompt:
        encoded = self.tokenizer(self.before_number(text), add_special_tokens=special, return_offsets_mapping=True)
        length = len(encoded["input_ids"]) - (self._appended if special else 0)
        offsets = tuple((left - start, right - start) for left, right in encoded["offset_mapping"][:length])
        if text[max(start, 0) : start + len(message)] != message:  # No token stands for what was trimmed.
            first, end = len(message) - len(message.lstrip()), len(message.rstrip())
            offsets = tuple(span if span[0] < end and span[1] > first else OUTSIDE_MESSAGE for span in offsets)
        return Prompt(tuple(encoded["input_ids"][:length]), offsets, ending=text[-ENDING:])

    def _find(self, rendered: str, message: str) -> int:
        """Return where the message starts, or would but for the white space that a template may trim."""
        if getattr(self.tokenizer, "sanitize_control_tokens", False):
            for token in (token for token in self.tokenizer.all_special_tokens if token in message):
                raise CannotRunError(f"The message holds the control token {token}. Take it out.")
        # A short message may also be spelt in what follows it.
        end = rendered.rfind(self._after_message)
        if (start := rendered.rfind(message.strip(), 0, end if end > 0 else None)) < 0:
            raise CannotRunError(
                f"The chat template alters the message {message!r}, so its tokens cannot be found. Write it as the "
                "template would leave it, or name another template with --tokenizer."
            )
        return start - (len(message) - len(message.lstrip()))

    def prompt(self, message: str, *, answer_prefix: str = "") -> Prompt:
        return self.tokenise(self.render(message), message, answer_prefix)

    # Numbers.

    def _spell(self, n: int | str, ending: str) -> tuple[int, ...]:
        """Return the tokens that a number or a text gets after this ending, if it leaves the ending's alone."""
        kept, whole = self._ids(self.before_number(ending)), self._ids(f"{ending}{n}")
        return whole[len(kept) :] if whole[: len(kept)] == kept and whole != kept else self.tokens_alone(n)

    def before_answers(self, prompt: Prompt, *answers: str) -> tuple[Prompt, tuple[str, ...]]:
        """Move a prompt's closing space to its answers, if the tokenizer would join it to one of them.

        So `in ` followed by `Paris` is read as `in` followed by ` Paris`, which is how the model has seen that text.
        """
        if not (len(prompt) > 1 and prompt.ending.endswith(" ") and self.decode(prompt.ids[-1:]) == " "):
            return prompt, answers
        kept = self._ids(prompt.ending)
        if all(self._ids(prompt.ending + answer)[: len(kept)] == kept for answer in answers):
            return prompt, answers
        return prompt.up_to(len(prompt) - 1, prompt.ending[:-1]), tuple(f" {answer}" for answer in answers)

    def number(self, n: int, ending: str | None = None) -> tuple[int, ...]:
        """Return those that hold its digits, without a lone space before them. By default there is no prefix."""
        tokens = self.tokens_after(n, self._ending if ending is None else ending)
        return tokens if self.decode(tokens[:1]).strip() else tokens[1:]

    @cached_property
    def _ending(self) -> str:
        return self.prompt(SAMPLE).ending

    def tokens_alone(self, text: int | str) -> tuple[int, ...]:
        """The tokens of a number or word that opens a reply. The newline keeps a tokenizer from adding a space."""
        return self._ids(f"\n{text}")[len(self._ids("\n")) :]

    def decode(self, ids: list[int] | tuple[int, ...]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True)
