"""Reading and editing activations. Every edit of the notebook API is declared here.

A `Site` is one kind of activation, in some layers, at some tokens of a prompt. Its edit methods run nothing. They
return an `Edited` prompt, which can be combined with other edits and then passed to any readout:

    site = model.at(three.tokens[-1], "mlp_out", layers=4)
    edited = site.swap(seven.tokens[-1])
    model.logit(edited, "7")

An edit copies the arrays and tensors that it is given. If a tensor requires gradients, they flow back to it from the
readouts, which then return tensors.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from artifact.base.errors import UsageError
from artifact.base.layers import layer_number
from artifact.base.sites import HEAD, NEURON, SITES
from artifact.models import sites
from artifact.notebook import subspaces
from artifact.patching.conversions import copy_as_fp32
from artifact.patching.engine import Engine, chunks
from artifact.patching.marked_prompts import Marked, Tokens
from artifact.patching.runs import Activations, Add, Along, NoSuchPlaceError, Patch, Run, Swap, Zero
from artifact.patching.tensor_patches import AttentionBias, LowRank, Scale, SubspaceSwap, require_keys_left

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
    descriptions: tuple[str, ...] = ()  # Each edit in words.

    def __repr__(self) -> str:
        edits = "".join(f"\n  {description}" for description in self.descriptions)
        return f"Edited({self.prompt}{', offline' * self.is_offline}){edits}"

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
        is_offline = self.is_offline or other.is_offline
        return Edited(self.prompt, self.patches + other.patches, is_offline, self.descriptions + other.descriptions)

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
    paired: bool = False  # Whether each layer goes with one of the units, as in `heads=[(9, 20), (18, 14)]`.

    def __repr__(self) -> str:
        return f"Site({self._in_words})"

    @property
    def _in_words(self) -> str:
        layers = [*map(layer_number, self.layers)]
        units = "" if self.units is None else f", {'neurons' if self.name == NEURON else 'heads'} {list(self.units)}"
        where = f"heads {[*zip(layers, self.units or (), strict=True)]}" if self.paired else f"layers {layers}{units}"
        return f"{self.name} of {where}, at {self.tokens}{' and in the reply' * self.reply}"

    @property
    def width(self) -> int:
        """The number of dimensions that are read or edited, for one token in one layer."""
        columns = sites.columns(self.engine.model, self.name, self._parts[0].units)
        return sites.width(self.engine.model, self.name) if isinstance(columns, slice) else len(columns)

    def read(self, under: Edited | None = None) -> Any:
        """Return the activations by token, layer and dimension, after the edits in `under`. Heads are concatenated."""
        (values,) = self.values_at([self.tokens], under)
        return values if isinstance(values, torch.Tensor) else Residuals(values, self.name)

    def values_at(self, others: Iterable[Tokens], under: Edited | None = None) -> list[Any]:
        """Read the same site and layers at other tokens, which may be in other prompts. Return an array for each."""
        readouts = [Activations(run_containing(at, under), at.positions, self.layers, self.name) for at in others]
        values = self.engine.read(readouts)
        columns: Any = [sites.columns(self.engine.model, self.name, part.units) for part in self._parts]
        chosen = (np.arange(len(columns))[:, None], np.array(columns)) if self.paired else (slice(None), columns[0])
        return [values[readout][:, chosen[0], chosen[1]] for readout in readouts]

    # Edits of the values. `within` is a basis with a row for each vector, and limits an edit to that subspace.

    def zero(self) -> Edited:
        """Set the activations to zero."""
        return self._edited("zero", self._patches(Zero))

    def swap(self, source: Tokens, under: Edited | None = None, *, rescale: bool = False, within: Any = None) -> Edited:
        """Replace the activations with those of the source tokens: one for each of the site's tokens, or one for all.

        `under` edits the source's prompt first. With `rescale`, each new value is scaled to the norm that the value
        which it replaces has in the unedited prompt.
        """
        donors = donors_for(self.tokens, source).positions
        run, verb = run_containing(source, under), f"swap {source} into"
        if within is None:
            return self._edited(verb, self._patches(Swap, run, donors, rescale))
        if rescale:
            raise UsageError("`rescale` applies to whole states. Leave it out, or `within`.")
        return self._edited(verb, self._patches(SubspaceSwap, run, donors, self._basis(within)), within)

    def put(self, values: Any, *, within: Any = None) -> Edited:
        """Replace the activations with these values, which may have any of the shapes that `add` takes."""
        return self._edited("put values into", self._putting(values, within), within)

    def mean(self, over: Iterable[Tokens], *, within: Any = None) -> Edited:
        """Replace the activations with their mean over other prompts, each of which gives its tokens as in `swap`."""
        others = list(over)
        if not others:
            raise UsageError("A mean needs the tokens of one or more prompts.")
        for tokens in others:
            donors_for(self.tokens, tokens)
        total = np.zeros(())
        for chunk in chunks(others, PROMPTS_AT_ONCE):
            total = sum((values.astype(float) for values in self.values_at(chunk)), total)
        return self._edited(f"put a mean of {len(others)} into", self._putting(total / len(others), within), within)

    def add(self, vector: Any) -> Edited:
        """Add one vector, a row for each of the site's layers in their order, or an array by token and layer."""
        return self._edited("add a vector to", self._with_vectors(Add, copy_as_fp32(vector), pile_up=True))

    def add_low_rank(self, read: Any, write: Any) -> Edited:
        """Add a linear function of the activations x, which is `x @ read.T @ write`. Both have the same shape."""
        read, write = subspaces.as_rows(read, self.width, "`read`"), subspaces.as_rows(write, self.width, "`write`")
        if len(read) != len(write):
            raise UsageError(f"`read` has {len(read)} rows and `write` has {len(write)}. Give each as many.")
        return self._edited(f"add a map of rank {len(read)} to", self._patches(LowRank, read, write))

    def scale(self, factor: Any) -> Edited:
        """Multiply the activations by a number, or by one for each dimension."""
        factors = copy_as_fp32(factor)
        if factors.shape not in ((), (self.width,)) or not factors.isfinite().all():
            raise UsageError(f"Give one finite factor, or one for each of the {self.width} dimensions.")
        return self._edited("scale", self._patches(Scale, factors))

    def set(self, direction: Any = None, value: Any = None, *, per_layer: bool = False, within: Any = None) -> Edited:
        """Set the component along a direction to `value`. The direction is normalised first.

        With `per_layer`, `direction` has a row for each of the site's layers, in their order. With `within` in the
        place of `direction`, `value` has a component for each vector of that basis.
        """
        _require_direction_or_basis(direction, within, per_layer)
        if within is not None:
            target = subspaces.with_components(within, value, self.width)
            return self._edited("set components of", self._putting(target, within), within)
        directions, number = copy_as_fp32(direction), copy_as_fp32(value)
        if number.dim() or not number.isfinite():
            raise UsageError(f"The value along a direction must be one finite number, not {value!r:.60}.")
        if directions.dim() == 2 and len(directions) > 1 and not per_layer:
            raise UsageError(
                f"The shape {tuple(directions.shape)} could be a basis of a subspace, or a direction for each layer. "
                "For the first, pass it as `within=`. For the second, pass `per_layer=True`."
            )
        patches = self._with_vectors(Along, directions, value=number if number.requires_grad else float(number))
        return self._edited(f"set a direction to {number.item():g} in", patches)

    def remove(self, direction: Any = None, *, per_layer: bool = False, within: Any = None) -> Edited:
        """Project out a direction, or the subspace `within`. This is `set` with the value 0."""
        _require_direction_or_basis(direction, within, per_layer)
        if within is None:
            return self.set(direction, 0, per_layer=per_layer)
        basis = self._basis(within)
        return self._edited("zero", self._patches(LowRank, basis, -basis), within)

    # Edits of attention, from the site's tokens in the site's heads.

    def bias_attention(self, to: Tokens, amount: Any) -> Edited:
        """Add `amount` to the attention scores for these tokens, before the softmax."""
        bias = copy_as_fp32(amount)
        if self.name != HEAD:
            raise UsageError(f"Attention is edited at the site '{HEAD}', not at '{self.name}'.")
        if require_tokens(to).prompt.encoded != self.tokens.prompt.encoded:
            raise UsageError("A token can attend only to tokens of its own prompt.")
        if min(to.positions) > max(self.tokens.positions) and not self.reply:
            raise NoSuchPlaceError(f"{to} come after {self.tokens}, which cannot attend to them. Exchange the two.")
        if bias.dim() or not bias < math.inf:
            raise UsageError(f"The bias must be one number below infinity, not {amount!r:.60}.")
        verb = f"cut attention to {to} in" if bias.isneginf() else f"add {bias.item():g} to attention to {to} in"
        return self._edited(verb, self._patches(AttentionBias, tuple(dict.fromkeys(to.positions)), bias))

    def cut_attention(self, to: Tokens) -> Edited:
        """Stop all attention to these tokens. The softmax shares it out among the others."""
        return self.bias_attention(to, -math.inf)

    @property
    def _parts(self) -> list["Site"]:
        """The sites that one patch each can cover."""
        if not self.paired:
            return [self]
        pairs = zip(self.layers, self.units or (), strict=True)
        return [replace(self, layers=(layer,), units=(unit,), paired=False) for layer, unit in pairs]

    def _basis(self, within: Any) -> torch.Tensor:
        return subspaces.orthonormal(within, self.width)

    def _putting(self, values: Any, within: Any) -> list[Patch]:
        vectors = copy_as_fp32(values)
        if within is None:
            return self._patches(Zero) + self._with_vectors(Add, vectors, pile_up=True)
        basis = self._basis(within)
        if vectors.shape[-1:] != (self.width,):
            raise UsageError(f"The values need {self.width} dimensions. To give components, use `set`.")
        return self._patches(LowRank, basis, -basis) + self._with_vectors(Add, vectors @ basis.T @ basis, pile_up=True)

    def _with_vectors(self, kind: type[Patch], vectors: torch.Tensor, **options: Any) -> list[Patch]:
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
            parts = replace(self, tokens=tokens, reply=reply)._parts
            for part, its_rows in zip(parts, rows.expand(layers, -1) if self.paired else [rows], strict=True):
                patches += part._patches(kind, its_rows, **options)
        return patches

    def _patches(self, kind: type[Patch], *arguments: Any, **options: Any) -> list[Patch]:
        options |= {"site": self.name, "reply": self.reply}
        return [
            kind(self.tokens.positions, part.layers, *arguments, units=part.units, **options) for part in self._parts
        ]

    def _edited(self, verb: str, patches: Iterable[Patch], within: Any = None) -> Edited:
        subspace = (
            "" if within is None else f", within a subspace of rank {len(torch.atleast_2d(copy_as_fp32(within)))}"
        )
        edited = Edited(self.tokens.prompt, tuple(patches), descriptions=(f"{verb} {self._in_words}{subspace}",))
        edited.run.validate(self.engine.model)
        require_keys_left(self.engine.model, edited.patches)
        return edited


def _require_direction_or_basis(direction: Any, within: Any, per_layer: bool) -> None:
    if (direction is None) == (within is None) or (per_layer and within is not None):
        raise UsageError("Give either a direction, or a basis as `within=`. `per_layer` goes with a direction.")
