"""Turning a message into a prompt's tokens, while keeping track of which characters each token covers.

To patch "the third item of the list", an experiment needs that item's token positions. They come from the tokenizer's
character offsets. Searching for a token id would miss `peach`, which is one token after a space and two after a
newline. For the same reason, the tokens of an answer are always worked out after the text that precedes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from string import ascii_letters
from typing import Any

from artifact.base.errors import CannotRunError, one_line

Span = tuple[int, int]
COMPLETION = "{message}\nAnswer: "
THINKING = {"<think>": "</think>", "<thinking>": "</thinking>", "<reasoning>": "</reasoning>", "[THINK]": "[/THINK]"}
SAMPLE = "Count."  # A message with which to try out a template.
ENDING = 64  # Only this many characters before a number can affect how it is tokenised.
OUTSIDE_MESSAGE = (-1, -1)  # The span of a token that covers none of the message.
# A template cannot be passed a function, so this macro replaces transformers' `strftime_now` to fix the date.
FIXED_CLOCK = (
    "{% macro strftime_now(pattern) %}{% for piece in pattern.split('%%') %}{% set made = namespace(text=piece) %}"
    "{% for code, value in date_codes.items() %}{% set made.text = made.text.replace(code, value) %}{% endfor %}"
    "{{ made.text }}{{ '' if loop.last else '%' }}{% endfor %}{% endmacro %}"
)


@dataclass(frozen=True)
class Prompt:
    """A tokenised prompt, perhaps with an image. It is hashable, so that equal prompts share their computation."""

    ids: tuple[int, ...]
    offsets: tuple[Span, ...]  # Each token's span, in characters from the start of the user's message.
    image: bytes | None = None  # A PNG file.
    image_tokens: range = range(0)  # The positions of the image's tokens, row by row.
    rope_positions: tuple[tuple[int, ...], ...] | None = None  # Each token's time, row and column, for M-RoPE.
    ending: str = "\n"  # The end of its text, which determines how a following number is tokenised.
    image_grid: tuple[int, int] = (0, 0)  # The rows and columns of image tokens.

    def __len__(self) -> int:
        return len(self.ids)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.ids, self.image))

    def tokens(self, start: int, end: int) -> tuple[int, ...]:
        """Return the positions of the tokens that overlap characters `start` to `end` of the message."""
        return tuple(position for position, (left, right) in enumerate(self.offsets) if left < end and right > start)

    def followed_by(self, ids: Sequence[int], text: str) -> "Prompt":
        """Return the prompt extended by the first tokens of a reply. `text` is what those tokens spell."""
        places = self.rope_positions
        return replace(
            self,
            ids=(*self.ids, *ids),
            offsets=(*self.offsets, *[OUTSIDE_MESSAGE] * len(ids)),
            rope_positions=places and (*places, *((max(places[-1]) + 1 + step,) * 3 for step in range(len(ids)))),
            ending=(self.ending + text)[-ENDING:],
        )

    def up_to(self, length: int, text: str) -> "Prompt":
        """Return the prompt cut to its first `length` tokens. `text` is what those tokens spell."""
        places = self.rope_positions and self.rope_positions[:length]
        return replace(
            self, ids=self.ids[:length], offsets=self.offsets[:length], rope_positions=places, ending=text[-ENDING:]
        )


class Chat:
    """Builds prompts from one user message, with a checkpoint's own tokenizer and chat template.

    A base model has no template, and gets the message inside the format string `completion`. `date` is what the
    template sees as today. `tokens_after(answer, ending)` returns the tokens of a number or a text that follows a
    prompt with this `Prompt.ending`.
    """

    def __init__(self, tokenizer: Any, date: str, processor: Any = None, completion: str = COMPLETION) -> None:
        self.tokenizer, self.processor, self.date, self.completion = tokenizer, processor, date, completion
        self.has_template = bool((processor or tokenizer).chat_template)
        if processor and not self.has_template:
            raise CannotRunError("The vision model has no chat template. Name a processor with one in --tokenizer.")
        if not getattr(tokenizer, "is_fast", False):
            raise CannotRunError(
                f"A {type(tokenizer).__name__} does not say which characters a token covers. Name a tokenizer that "
                "has a tokenizer.json with --tokenizer."
            )
        self.tokens_after = cache(self._spell)

    @classmethod
    def of(cls, processor: Any, date: str, completion: str) -> "Chat":
        """Build a `Chat` from either a tokenizer or a vision model's processor."""
        if hasattr(processor, "image_processor"):
            return cls(processor.tokenizer, date, processor, completion)
        return cls(processor, date, None, completion)

    def with_date(self, date: str) -> "Chat":
        """Return a copy with this date and with empty caches."""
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
        return _apply_template(self.processor or self.tokenizer, turns, self.date, **variables)

    @cached_property
    def _after_message(self) -> str:
        return self._template(SAMPLE, enable_thinking=False).rpartition(SAMPLE)[2]

    @cached_property
    def _open_thinking(self) -> str | None:
        """The tag of a thinking block that the template leaves open, if any."""
        after = self._after_message
        return next((start for start, end in THINKING.items() if after.rfind(start) > after.rfind(end)), None)

    def render(self, message: str, *, system: str | None = None, with_image: bool = False) -> str:
        """Return the prompt's text up to where the reply begins, with thinking switched off or closed."""
        rendered = self._template(message, system, with_image, enable_thinking=False)
        if system and system.strip() not in rendered:
            raise CannotRunError(
                "The chat template drops the system turn, which is where the layout `first` states its task. Use the "
                "layout `last`, or name a processor whose template keeps that turn with --tokenizer."
            )
        return rendered + (f"\n{THINKING[self._open_thinking]}\n\n" if self._open_thinking else "")

    def cautions(self) -> list[str]:
        """Return a warning for each way in which our prompts differ from what the template alone would give."""
        notes = []
        sample = self.render(SAMPLE)
        if tag := self._open_thinking:
            notes.append(f"The chat template opens {tag}. It is closed at once, so the model answers without thinking.")
        elif self._template(SAMPLE) != sample:
            notes.append("The chat template is given enable_thinking=False, so the model answers without thinking.")
        if self.adds_special_tokens(sample) and self._appended:
            notes.append("The tokenizer ends each text with a special token. It is dropped so that a reply can follow.")
        if self.number(7) != self.tokens_after(7, self._ending):
            notes.append("After this template a number begins with a lone space, so the lens reads one token early.")
        return notes

    # Tokens.

    def adds_special_tokens(self, rendered: str) -> bool:
        """Return whether to tokenise a rendered prompt with `add_special_tokens`.

        As in transformers, a tokenizer leaves them to its template, and a processor adds them if the template did not.
        """
        bos = self.tokenizer.bos_token
        return not self.has_template or bool(self.processor and not (bos and rendered.startswith(bos)))

    @cached_property
    def _appended(self) -> int:
        """How many special tokens the tokenizer puts at the end of a text."""
        return self.tokenizer(SAMPLE, return_special_tokens_mask=True)["special_tokens_mask"][::-1].index(0)

    def _ids(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def before_number(self, text: str) -> str:
        """Remove a text's final space if the tokenizer would join it to a following digit.

        The space then belongs to the reply's first token. Such a model has never seen the two as separate tokens.
        """
        if not text.endswith(" "):
            return text
        kept, whole = self._ids(text[-ENDING:-1]), self._ids(f"{text[-ENDING:]}7")
        return text[:-1] if whole[:-1] == kept else text

    def tokenise(self, rendered: str, message: str, answer_prefix: str = "") -> Prompt:
        """Tokenise what `render` returned for `message`, followed by the start of a reply."""
        start, special = self._find(rendered, message), self.adds_special_tokens(rendered)
        return self._encode(rendered + answer_prefix, message, start, special)

    def raw(self, text: str) -> Prompt:
        """Tokenise a text without any template. It gets the tokenizer's BOS token, unless it begins with that."""
        bos = self.tokenizer.bos_token
        return self._encode(text, text, 0, not (bos and text.startswith(bos)))

    def _encode(self, text: str, message: str, start: int, special: bool) -> Prompt:
        encoded = self.tokenizer(self.before_number(text), add_special_tokens=special, return_offsets_mapping=True)
        length = len(encoded["input_ids"]) - (self._appended if special else 0)
        offsets = tuple((left - start, right - start) for left, right in encoded["offset_mapping"][:length])
        if text[max(start, 0) : start + len(message)] != message:  # The template trimmed its white space.
            first, end = len(message) - len(message.lstrip()), len(message.rstrip())
            offsets = tuple(span if span[0] < end and span[1] > first else OUTSIDE_MESSAGE for span in offsets)
        return Prompt(tuple(encoded["input_ids"][:length]), offsets, ending=text[-ENDING:])

    def _find(self, rendered: str, message: str) -> int:
        """Return where the message starts in the rendered text, counting any white space that the template trimmed."""
        sanitises = getattr(self.tokenizer, "sanitize_control_tokens", False)
        if sanitises and (special := [token for token in self.tokenizer.all_special_tokens if token in message]):
            raise CannotRunError(f"The message holds the control token {special[0]}. Remove it.")
        # The template's own text after the message could contain a short message too, so it is not searched.
        end = rendered.rfind(self._after_message)
        if (start := rendered.rfind(message.strip(), 0, end if end > 0 else None)) < 0:
            raise CannotRunError(
                f"The chat template alters the message {message!r}, so its tokens cannot be found. Write it as the "
                "template would leave it, or name another template with --tokenizer."
            )
        return start - (len(message) - len(message.lstrip()))

    def prompt(self, message: str, *, answer_prefix: str = "") -> Prompt:
        """Render and tokenise a message. The model's reply will continue from `answer_prefix`."""
        return self.tokenise(self.render(message), message, answer_prefix)

    # Numbers.

    def _spell(self, n: int | str, ending: str) -> tuple[int, ...]:
        """Return the tokens of a number or a text after `ending`, or on its own if the two would merge."""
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
        """Return the tokens with the digits of `n`, without any separate space token before them.

        `ending` is the text that the number follows. By default, that is a prompt without an answer prefix.
        """
        tokens = self.tokens_after(n, self._ending if ending is None else ending)
        return tokens if self.decode(tokens[:1]).strip() else tokens[1:]

    @cached_property
    def _ending(self) -> str:
        return self.prompt(SAMPLE).ending

    def tokens_alone(self, text: int | str) -> tuple[int, ...]:
        """Return the tokens of a number or word that opens a reply. The newline prevents an added space."""
        return self._ids(f"\n{text}")[len(self._ids("\n")) :]

    def decode(self, ids: list[int] | tuple[int, ...]) -> str:
        """Return the text of these tokens, without special tokens."""
        return self.tokenizer.decode(list(ids), skip_special_tokens=True)


def _apply_template(processor: Any, turns: list[dict[str, Any]], date: str, **variables: Any) -> str:
    """Render turns with a tokenizer's or a processor's chat template, as if today were `date`."""
    template = processor.chat_template
    if isinstance(template, dict) and not (template := template.get("default")):
        raise CannotRunError("None of the chat templates is the default, so name one that is with --tokenizer.")
    if "strftime_now" in template:
        template = FIXED_CLOCK + template
    variables |= {"date_string": date, "date_codes": _date_codes(date)}
    used = {name: value for name, value in variables.items() if name in template}  # A processor warns of any other.
    try:
        return processor.apply_chat_template(
            turns, chat_template=template, tokenize=False, add_generation_prompt=True, **used
        )
    except Exception as error:  # A template is a program, and can raise anything.
        raise CannotRunError(f"The chat template fails ({one_line(error)}). Name another with --tokenizer.") from None


@cache
def _date_codes(date: str) -> dict[str, str]:
    """Return what each `strftime` code, such as `%d` or `%-d`, gives on this date."""
    day = datetime.strptime(date, "%d %b %Y")
    return {f"%{flag}{code}": day.strftime(f"%{flag}{code}") for flag in ("", *"-_0^") for code in ascii_letters}
