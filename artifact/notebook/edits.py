"""Sites at some tokens, and the edits that can be made there."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from artifact.base.errors import UsageError
from artifact.models import sites
from artifact.notebook import patch_maps
from artifact.notebook.labels import Residuals
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.engine import Engine, chunks
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import Activations, Add, Along, NoSuchPlaceError, Patch, Run, Swap, Zero

PROMPTS_AT_ONCE = 64  # Bounds the memory of a mean.


@dataclass(frozen=True, eq=False)
class Edited:
    """A prompt with edits. `+` and `sum` combine those of one prompt, and they are made in that order."""

    prompt: Marked
    patches: tuple[Patch, ...] = field(default=(), repr=False)

    @property
    def run(self) -> Run:
        return Run(self.prompt.encoded, self.patches)

    def __add__(self, other: "Edited") -> "Edited":
        if not isinstance(other, Edited) or other.prompt.encoded != self.prompt.encoded:
            raise UsageError("Only edits of one prompt can be combined.")
        return Edited(self.prompt, self.patches + other.patches)

    def __radd__(self, other: Any) -> "Edited":
        return self if isinstance(other, int) and other == 0 else NotImplemented


def run_of(given: Any) -> Edited:
    if not isinstance(given, Marked | Edited):
        raise UsageError(f"Give a prompt or an edit, not {given!r:.60}. `prompt` and `text` make a prompt of a string.")
    return given if isinstance(given, Edited) else Edited(given)


def some(tokens: Tokens) -> tuple[int, ...]:
    if not isinstance(tokens, Tokens):
        raise UsageError(f"Give some tokens of a prompt, such as `prompt.tokens[-1]`, not {tokens!r:.60}.")
    if not len(tokens):
        raise NoSuchPlaceError("That choice of tokens is empty.")
    return tokens.positions


def run_at(tokens: Tokens, under: Edited | None) -> Run:
    """Return the run in which these tokens are read."""
    some(tokens)
    return (Edited(tokens.prompt) + run_of(under or tokens.prompt)).run


@dataclass(frozen=True, eq=False)
class Site:
    """One site of some layers, at some tokens. Layers count from 0 here."""

    engine: Engine = field(repr=False)
    tokens: Tokens
    name: str
    layers: tuple[int, ...]
    units: tuple[int, ...] | None
    reply: bool

    def __repr__(self) -> str:
        units = "" if self.units is None else f", {self.name}s {list(self.units)}"
        return f"Site({self.name} of layers {[layer + 1 for layer in self.layers]}{units}, at {self.tokens})"

    def read(self, under: Edited | None = None) -> Residuals:
        """Return the values by token, layer and dimension. Heads lie side by side."""
        return Residuals(self.values_at([self.tokens], under)[0], self.name)

    def values_at(self, others: Iterable[Tokens], under: Edited | None = None) -> list[np.ndarray]:
        """Return the same site's values at other tokens."""
        asked = [Activations(run_at(tokens, under), tokens.positions, self.layers, self.name) for tokens in others]
        read, columns = self.engine.read(asked), sites.columns(self.engine.model, self.name, self.units)
        return [read[each][..., columns] for each in asked]

    def zero(self) -> Edited:
        return self._edited(Zero(self.tokens.positions, self.layers, reply=self.reply, **self._place))

    def swap(self, source: Tokens, under: Edited | None = None) -> Edited:
        """Put in the values of the source's tokens, which are not rescaled. `under` edits the source first."""
        run = run_at(source, under)
        positions, donors = zip(*patch_maps.paired(source, self.tokens), strict=True)
        return self._edited(Swap(positions, self.layers, run, donors, False, reply=self.reply, **self._place))

    def mean(self, over: Iterable[Tokens]) -> Edited:
        """Put in each token's mean over other prompts. Each of those gives as many tokens, or one for all."""
        others, total = list(over), np.zeros(())
        if not others:
            raise UsageError("A mean needs the tokens of one or more prompts.")
        for tokens in others:
            some(tokens)
            patch_maps.paired(tokens, self.tokens)
        for chunk in chunks(others, PROMPTS_AT_ONCE):
            total = sum((values.astype(float) for values in self.values_at(chunk)), total)
        return self.zero() + self.add(np.divide(total, len(others)))

    def add(self, vector: Any) -> Edited:
        """Add one vector, a row for each of the site's layers in their order, or an array by token and layer."""
        return self._with(Add, copy_as_fp32(vector), True)

    def set(self, direction: Any, value: float, *, per_layer: bool = False) -> Edited:
        """Set the component along a direction, whose own length does not count.

        With `per_layer`, `direction` has a row for each of the site's layers, in their order.
        """
        directions, number = copy_as_fp32(direction), copy_as_fp32(value)
        if number.dim() or not number.isfinite():
            raise UsageError(f"The value along a direction is one finite number, not {value!r:.60}.")
        if directions.dim() == 2 and len(directions) > 1 and not per_layer:
            raise UsageError(
                f"The shape {tuple(directions.shape)} could be a basis of a subspace, or a direction for each layer. "
                "For the second, pass `per_layer=True`. To remove a subspace, sum one `remove` for each direction of "
                "an orthonormal basis."
            )
        return self._with(Along, directions, float(number))

    def remove(self, direction: Any, *, per_layer: bool = False) -> Edited:
        return self.set(direction, 0, per_layer=per_layer)

    def _with(self, kind: Any, vectors: torch.Tensor, option: Any) -> Edited:
        """The last token's vector goes on into a reply."""
        positions, layers = self.tokens.positions, len(self.layers)
        by_token = torch.atleast_2d(vectors)[None] if vectors.dim() < 3 else vectors
        if by_token.dim() > 3 or len(by_token) not in (1, len(positions)) or by_token.shape[1] not in (1, layers):
            raise UsageError(
                f"The vectors have the shape {tuple(vectors.shape)}. Give one vector, a row for each chosen layer in "
                f"the order of `layers` as ({layers}, width), or one for each token and layer as "
                f"({len(positions)}, {layers}, width)."
            )
        if not vectors.isfinite().all():
            raise UsageError("The vector holds a value that is not finite. Give another.")
        groups = [positions] if len(by_token) == 1 else [(position,) for position in positions]
        patches = (
            kind(at, self.layers, rows, option, reply=self.reply and max(positions) in at, **self._place)
            for at, rows in zip(groups, by_token, strict=True)
        )
        return self._edited(*patches)

    @property
    def _place(self) -> dict[str, Any]:
        return {"site": self.name, "units": self.units}

    def _edited(self, *patches: Patch) -> Edited:
        edited = Edited(self.tokens.prompt, patches)
        edited.run.validate(self.engine.model)
        return edited
