"""Reading and editing activations. Every edit of the notebook API is declared here.

A `Site` is one kind of activation, in some layers, at some tokens of a prompt. Its edit methods run nothing. They
return an `Edited` prompt, which can be combined with other edits and then passed to any readout:

    site = model.at(three.tokens[-1], "mlp_out", layers=4)
    edited = site.swap(seven.tokens[-1])
    model.logit(edited, "7")
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from artifact.base.errors import UsageError
from artifact.base.layers import layer_number
from artifact.base.sites import SITES
from artifact.models import sites
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.engine import Engine, chunks
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import Activations, Add, Along, NoSuchPlaceError, Patch, Run, Swap, Zero

PROMPTS_AT_ONCE = 64  # A mean reads this many prompts at a time, which bounds its memory.


class Residuals(np.ndarray):
    """An array of activations that remembers the `site` at which they were read."""

    site: str

    def __new__(cls, states: np.ndarray, site: str) -> "Residuals":
        """Label an array with its site, without copying it."""
        labelled = states.view(cls)
        labelled.site = site
        return labelled

    def __array_finalize__(self, origin: Any) -> None:
        self.site = getattr(origin, "site", "")

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return the results of arithmetic as plain arrays, because they are no longer the site's activations."""
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return f"{np.asarray(self)!r} at {self.site}, {SITES[self.site]}" if self.site else repr(np.asarray(self))


@dataclass(frozen=True, eq=False)
class Edited:
    """A prompt with edits. `+` and `sum` combine edits of the same prompt, which are then applied in that order."""

    prompt: Marked
    patches: tuple[Patch, ...] = field(default=(), repr=False)
    is_offline: bool = field(default=False, repr=False)

    @property
    def run(self) -> Run:
        """The same edits in the form that `Engine` takes."""
        try:
            return Run(self.prompt.encoded, self.patches, self.is_offline)
        except ValueError as error:
            raise NoSuchPlaceError(str(error)) from None

    def offline(self, enabled: bool = True) -> "Edited":
        """Return the same edits, to be run offline. Any sum that includes them is offline too.

        Normally the tokens after an edit are computed from the edited values. Offline, only the last token is, and all
        others keep their clean states. That isolates the edit's direct effect on the answer. An offline run takes at
        most one edit for each token, at `resid_pre`. It cannot be passed as `under`, because the activations inside its
        layers are not defined at the earlier tokens.
        """
        return replace(self, is_offline=enabled)

    def __add__(self, other: "Edited") -> "Edited":
        if not isinstance(other, Edited) or other.prompt.encoded != self.prompt.encoded:
            raise UsageError("Only edits of one prompt can be combined.")
        return Edited(self.prompt, self.patches + other.patches, self.is_offline or other.is_offline)

    def __radd__(self, other: Any) -> "Edited":
        return self if isinstance(other, int) and other == 0 else NotImplemented


def as_edited(given: Any) -> Edited:
    """Accept a prompt with or without edits, and refuse anything else."""
    if not isinstance(given, Marked | Edited):
        raise UsageError(f"Give a prompt or an edit, not {given!r:.60}. `prompt` and `text` make a prompt of a string.")
    return given if isinstance(given, Edited) else Edited(given)


def require_tokens(tokens: Tokens) -> Tokens:
    """Return the argument if it is one or more tokens of a prompt, and refuse anything else."""
    if not isinstance(tokens, Tokens):
        raise UsageError(f"Give some tokens of a prompt, such as `prompt.tokens[-1]`, not {tokens!r:.60}.")
    if not len(tokens):
        raise NoSuchPlaceError("That choice of tokens is empty.")
    return tokens


def run_containing(tokens: Tokens, under: Edited | None) -> Run:
    """Return the run of these tokens' prompt, with the edits in `under`, which must be edits of that prompt."""
    edited = Edited(require_tokens(tokens).prompt) + as_edited(under or tokens.prompt)
    if edited.is_offline:
        raise UsageError("An offline run defines only the answer, so it cannot be `under`. Leave out `offline()`.")
    return edited.run


def donors_for(target: Tokens, source: Tokens) -> Tokens:
    """Return one source token for each target token. A single source token is repeated."""
    if len(require_tokens(source)) not in (1, len(target)):
        raise UsageError(
            f"There are {len(source)} source tokens for {len(target)} target tokens. Give one, or as many. "
            "A slice such as `tokens[-5:]` lines two prompts up at their ends."
        )
    return replace(source, positions=source.positions * (len(target) // len(source)))


@dataclass(frozen=True, eq=False)
class Site:
    """One kind of activation, in some layers, at some tokens. `NotebookModel.at` makes one."""

    engine: Engine = field(repr=False)
    tokens: Tokens
    name: str  # One of `SITES`.
    layers: tuple[int, ...]  # Indices from 0, in the order that the user gave.
    units: tuple[int, ...] | None  # The chosen heads or neurons. None is all of them.
    reply: bool  # Whether an edit also applies to the tokens that are generated after the prompt.

    def __repr__(self) -> str:
        units = "" if self.units is None else f", {self.name}s {list(self.units)}"
        return f"Site({self.name} of layers {[*map(layer_number, self.layers)]}{units}, at {self.tokens})"

    def read(self, under: Edited | None = None) -> Residuals:
        """Return the activations by token, layer and dimension, after the edits in `under`. Heads are concatenated."""
        return Residuals(self.values_at([self.tokens], under)[0], self.name)

    def values_at(self, others: Iterable[Tokens], under: Edited | None = None) -> list[np.ndarray]:
        """Read the same site and layers at other tokens, which may be in other prompts. Return an array for each."""
        readouts = [Activations(run_containing(at, under), at.positions, self.layers, self.name) for at in others]
        values = self.engine.read(readouts)
        columns = sites.columns(self.engine.model, self.name, self.units)
        return [values[readout][..., columns] for readout in readouts]

    def zero(self) -> Edited:
        """Set the activations to zero."""
        return self._edited(self._patch(Zero))

    def swap(self, source: Tokens, under: Edited | None = None, *, rescale: bool = False) -> Edited:
        """Replace the activations with those of the source tokens: one for each of the site's tokens, or one for all.

        `under` edits the source's prompt first. With `rescale`, each new value is scaled to the norm that the value
        which it replaces has in the unedited prompt.
        """
        donors = donors_for(self.tokens, source)
        return self._edited(self._patch(Swap, run_containing(source, under), donors.positions, rescale))

    def mean(self, over: Iterable[Tokens]) -> Edited:
        """Replace the activations with their mean over other prompts, each of which gives its tokens as in `swap`."""
        others = list(over)
        if not others:
            raise UsageError("A mean needs the tokens of one or more prompts.")
        for tokens in others:
            donors_for(self.tokens, tokens)
        total = np.zeros(())
        for chunk in chunks(others, PROMPTS_AT_ONCE):
            total = sum((values.astype(float) for values in self.values_at(chunk)), total)
        return self.zero() + self.add(np.divide(total, len(others)))

    def add(self, vector: Any) -> Edited:
        """Add one vector, a row for each of the site's layers in their order, or an array by token and layer."""
        return self._with_vectors(Add, copy_as_fp32(vector), pile_up=True)

    def set(self, direction: Any, value: float, *, per_layer: bool = False) -> Edited:
        """Set the component along a direction to `value`. The direction is normalised first.

        With `per_layer`, `direction` has a row for each of the site's layers, in their order.
        """
        directions, number = copy_as_fp32(direction), copy_as_fp32(value)
        if number.dim() or not number.isfinite():
            raise UsageError(f"The value along a direction must be one finite number, not {value!r:.60}.")
        if directions.dim() == 2 and len(directions) > 1 and not per_layer:
            raise UsageError(
                f"The shape {tuple(directions.shape)} could be a basis of a subspace, or a direction for each layer. "
                "For the second, pass `per_layer=True`. To remove a subspace, sum one `remove` for each direction of "
                "an orthonormal basis."
            )
        return self._with_vectors(Along, directions, value=float(number))

    def remove(self, direction: Any, *, per_layer: bool = False) -> Edited:
        """Project out a direction. This is `set` with the value 0."""
        return self.set(direction, 0, per_layer=per_layer)

    def _with_vectors(self, kind: type[Patch], vectors: torch.Tensor, **options: Any) -> Edited:
        """Make one patch, or one for each token if the tokens have different vectors."""
        positions, layers = self.tokens.positions, len(self.layers)
        by_token = torch.atleast_2d(vectors)[None] if vectors.dim() < 3 else vectors
        if by_token.dim() > 3 or len(by_token) not in (1, len(positions)) or by_token.shape[1] not in (1, layers):
            raise UsageError(
                f"The vectors have the shape {tuple(vectors.shape)}. Give one vector, a row for each chosen layer in "
                f"the order of `layers` as ({layers}, width), or one for each token and layer as "
                f"({len(positions)}, {layers}, width)."
            )
        if not vectors.isfinite().all():
            raise UsageError("The vector contains a value that is not finite. Give another.")
        patches = []
        for tokens, rows in zip([self.tokens] if len(by_token) == 1 else self.tokens, by_token, strict=True):
            reply = self.reply and max(positions) in tokens.positions  # The reply gets the last token's vector.
            patches.append(replace(self, tokens=tokens, reply=reply)._patch(kind, rows, **options))
        return self._edited(*patches)

    def _patch(self, kind: type[Patch], *arguments: Any, **options: Any) -> Patch:
        place: dict[str, Any] = {"site": self.name, "units": self.units, "reply": self.reply}
        return kind(self.tokens.positions, self.layers, *arguments, **place, **options)

    def _edited(self, *patches: Patch) -> Edited:
        edited = Edited(self.tokens.prompt, patches)
        edited.run.validate(self.engine.model)
        return edited
