"""Prompts with named groups of tokens, so that an experiment need not work out token positions.

A *role* is a name for some tokens of a prompt. In a question about a list, `prompt.items[-1]` is the last item's token,
and `prompt.items + prompt.separators` is the whole list. A `Tokens` remembers its prompt, so it alone says where to
read or edit.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from artifact.base.errors import UsageError, did_you_mean
from artifact.models.prompts import Chat, Prompt, Span
from artifact.patching.runs import NoSuchPlaceError, Run, as_int, require_positions

Spans = str | re.Pattern | Sequence[Span]  # A regular expression, or ranges of characters.


@dataclass(frozen=True)
class Tokens:
    """Some tokens of one prompt. They can be indexed and sliced like a list, and `+` gives the union of two."""

    prompt: "Marked"
    positions: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Any:
        return (replace(self, positions=(position,)) for position in self.positions)

    def __getitem__(self, index: int | slice) -> "Tokens":
        index = index if isinstance(index, slice) else as_int(index, "An index")
        ends = (index.start, index.stop) if isinstance(index, slice) else (index,)
        last = len(self) if isinstance(index, slice) else len(self) - 1
        if not (self.positions or isinstance(index, slice)):
            raise NoSuchPlaceError(
                "This prompt has no such tokens. A list with spaces, for example, has no separators."
            )
        if any(end is not None and not -len(self) <= end <= last for end in ends):
            raise NoSuchPlaceError(f"There are only {len(self)} such tokens, and the first has the index 0.")
        return replace(self, positions=self.positions[index] if isinstance(index, slice) else (self.positions[index],))

    def __add__(self, other: "Tokens") -> "Tokens":
        if other.prompt.encoded != self.prompt.encoded:
            raise UsageError("Only tokens of one prompt can be joined.")
        return replace(self, positions=tuple(sorted({*self.positions, *other.positions})))

    def onward(self) -> "Tokens":
        """Return every token from the first of these to the end of the prompt."""
        return self.prompt.tokens[min(self.positions) :]

    @property
    def text(self) -> list[str]:
        """The text of each token."""
        return [self.prompt.pieces[position] for position in self.positions]

    @property
    def string(self) -> str:
        """The text of all the tokens, decoded together."""
        return self.prompt._decode([self.prompt.encoded.ids[position] for position in self.positions])

    def find(self, pattern: str | re.Pattern) -> "Tokens":
        """Return the last token of each match of a regular expression in these tokens' text."""
        ends = [len(self[: count + 1].string) for count in range(len(self))]
        indices = [bisect_left(ends, end) for start, end in _matches(pattern, self.string, "`find`") if start < end]
        if not indices:
            raise NoSuchPlaceError(f"Nothing in {self.string!r:.200} matches {pattern!r}.")
        return replace(self, positions=tuple(dict.fromkeys(self.positions[index] for index in indices)))

    def cut(self) -> "Tokens":
        """Return the same tokens, in a prompt that ends with the last of them. `generate` can continue from there."""
        prompt, length = self.prompt, max(self.positions, default=-1) + 1
        if length < max(1, prompt.encoded.image_tokens.stop):
            raise NoSuchPlaceError("A prompt can be cut only after one or more tokens, and after all of its image.")
        if length == len(prompt.encoded):
            return self
        roles = {role: tuple(at for at in positions if at < length) for role, positions in prompt.roles.items()}
        encoded = prompt.encoded.up_to(length, prompt.tokens[:length].string)
        return replace(self, prompt=replace(prompt, encoded=encoded, pieces=prompt.pieces[:length], roles=roles))

    def __repr__(self) -> str:
        return f"Tokens({dict(zip(self.positions, self.text, strict=True))})"


@dataclass(frozen=True, eq=False)
class Marked:
    """A tokenised prompt with roles. `prompt.items` and `prompt["items"]` both give the tokens of the role `items`."""

    encoded: Prompt
    pieces: Sequence[str]  # Each token's text.
    roles: Mapping[str, tuple[int, ...]]
    count: int | None = None  # The right answer, where it is known.
    origin: Any = field(default=None, repr=False)  # The paper's stimulus, if it was made from one.
    _decode: Callable[[list[int]], str] = field(repr=False, kw_only=True)

    @classmethod
    def of(
        cls, chat: Chat, encoded: Prompt, roles: Mapping[str, Any], count: int | None = None, origin: Any = None
    ) -> "Marked":
        """Attach roles, given as token positions, to a tokenised prompt."""
        decode = chat.tokenizer.decode
        return cls(encoded, [decode([token]) for token in encoded.ids], roles, count, origin, _decode=decode)

    def __post_init__(self) -> None:
        if reserved := [role for role in self.roles if role[:1] == "_" or role in {*vars(self), *vars(Marked)}]:
            raise UsageError(f"A role cannot be called '{reserved[0]}', because that name is reserved. Rename it.")
        require_positions(self.encoded, (position for role in self.roles.values() for position in role))

    @property
    def tokens(self) -> Tokens:
        """All the tokens of the prompt."""
        return Tokens(self, tuple(range(len(self.encoded))))

    @property
    def clean(self) -> Run:
        """The run of this prompt without any edit."""
        return Run(self.encoded)

    def __getitem__(self, role: str) -> Tokens:
        if role not in self.roles:
            raise NoSuchRoleError(f"This prompt has no role '{role}'. {did_you_mean(role, self.roles)}".strip())
        return Tokens(self, self.roles[role])

    def __getattr__(self, role: str) -> Tokens:
        if role.startswith("_") or role == "roles":
            raise AttributeError(role)
        return self[role]

    def __repr__(self) -> str:
        roles = ", ".join(f"{len(positions)} {role}" for role, positions in self.roles.items())
        return f"Prompt({len(self.encoded)} tokens; {roles})"


class NoSuchRoleError(UsageError, AttributeError):
    """A prompt has no such role. It is an `AttributeError` too, so that `hasattr` works on a prompt."""


def number_pairs(given: Any, name: str) -> list[list[Any]]:
    """Convert a list, an array or a table with two columns to lists of floats. `name` is for the error message."""
    try:
        rows = np.asarray(given if hasattr(given, "columns") else list(given), dtype=float)
    except (TypeError, ValueError):
        rows = np.ones(1)
    if rows.size and rows.shape[1:] != (2,):
        raise UsageError(f"{name} must be pairs of numbers, as in [(10, 20), (30, 40)].")
    return rows.tolist()


def _matches(pattern: str | re.Pattern, text: str, name: str) -> list[Span]:
    try:
        return [match.span() for match in re.finditer(pattern, text)]
    except re.error as error:
        raise UsageError(f"The regular expression for {name} is invalid: {error}. Try re.escape on it.") from None


def last_tokens(prompt: Prompt, message: str, roles: Mapping[str, Spans]) -> dict[str, tuple[int, ...]]:
    """Return, for each role, the last token of each of its spans. Only that token has seen the whole span."""
    positions = {}
    for role, given in roles.items():
        if isinstance(given, str | re.Pattern):
            spans = _matches(given, message, f"'{role}'")
        else:
            spans = [(start, end) for start, end in number_pairs(given, f"The ranges of '{role}'")]
        if not spans or not all(0 <= start < end <= len(message) and prompt.tokens(start, end) for start, end in spans):
            raise NoSuchPlaceError(f"Each span of '{role}' must cover some of the message's {len(message)} characters.")
        positions[role] = tuple(dict.fromkeys(prompt.tokens(*span)[-1] for span in spans))
    return positions
