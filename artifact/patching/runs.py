"""What an experiment declares: runs, the patches in them, and what to read.

A patch sets the input of decoder layers, counted from 0, at some positions of a prompt.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.errors import UsageError
from artifact.models.prompts import Prompt

Layers = range | tuple[int, ...]


class NoSuchPlaceError(UsageError, ValueError):
    """A layer or position does not exist, so a patch there would do nothing."""


def require_positions(prompt: Prompt, positions: Iterable[int]) -> None:
    for position in (each for each in positions if each not in range(len(prompt))):
        raise NoSuchPlaceError(f"Position {position} lies outside the prompt's positions, 0 to {len(prompt) - 1}.")


def whole(value: Any, name: str) -> int:
    """Return Python's integer for any kind of one, such as NumPy's."""
    try:
        return index(value)
    except TypeError:
        raise UsageError(f"{name} must be an integer, and {value!r} is not one.") from None


def _settle(declared: Any, *names: str) -> None:
    """Make these fields hashable: each becomes a tuple of integers, unless it is a range."""
    for name in names:
        given = getattr(declared, name)
        if not (name == "layers" and isinstance(given, range)):
            several = given if np.iterable(given) else [given]
            object.__setattr__(declared, name, tuple(whole(each, f"Each of `{name}`") for each in several))


@dataclass(frozen=True)
class Zero:
    positions: tuple[int, ...]
    layers: Layers

    def __post_init__(self) -> None:
        _settle(self, "positions", "layers")


@dataclass(frozen=True)
class Swap:
    """Put the source run's states here. `rescale` gives each the norm of the receiver's clean state."""

    positions: tuple[int, ...]
    layers: Layers
    source: "Run"
    source_positions: tuple[int, ...]
    rescale: bool

    def __post_init__(self) -> None:
        _settle(self, "positions", "layers", "source_positions")


@dataclass(frozen=True, eq=False)
class Add:
    """Add a layer's vector to the clean state, or with `pile_up` to the state that earlier layers have shifted.

    `vectors` is one vector for all the layers, a row for each patched layer, or a row for each layer of the model.
    """

    positions: tuple[int, ...]
    layers: Layers
    vectors: Float[Tensor, "layer d_model"]
    pile_up: bool = False

    def __post_init__(self) -> None:
        _settle(self, "positions", "layers")
        given = self.vectors if isinstance(self.vectors, Tensor) else torch.from_numpy(np.array(self.vectors))
        object.__setattr__(self, "vectors", torch.atleast_2d(given.detach().to("cpu", torch.float32)))

    def at(self, layer: int) -> Float[Tensor, " d_model"]:
        if len(self.vectors) == 1:
            return self.vectors[0]
        return self.vectors[layer if len(self.vectors) > max(self.layers) else self.layers.index(layer)]

    def require_shape(self, depth: int, width: int) -> None:
        rows, patched = len(self.vectors), len(self.layers)
        # A row for each of the first layers, in another order, could be meant in either way.
        by_patch = rows == patched and (rows <= max(self.layers) or list(self.layers) == sorted(self.layers))
        if self.vectors.shape[1:] != (width,) or not (by_patch or rows in (1, depth, depth + 1)):
            raise UsageError(
                f"`Add` has vectors of shape {tuple(self.vectors.shape)}. Give one of ({width},), a row for each "
                f"patched layer in rising order as ({patched}, {width}), or one for each layer as ({depth}, {width})."
            )


Patch = Zero | Swap | Add


@dataclass(frozen=True)
class Run:
    """Online, later positions are computed from the patched ones.

    Offline, only the last position is computed again. All others have their clean states wherever no patch sets them.
    """

    prompt: Prompt
    patches: tuple[Patch, ...] = ()
    offline: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "patches", tuple(self.patches))
        positions = [position for patch in self.patches for position in patch.positions]
        if len(set(positions)) < len(positions):
            raise ValueError("Two patches set the same position.")
        require_positions(self.prompt, positions)
        for swap in (patch for patch in self.patches if isinstance(patch, Swap)):
            require_positions(swap.source.prompt, swap.source_positions)
            if len(swap.positions) != len(swap.source_positions):
                raise ValueError("A swap needs as many source positions as target positions.")

    def require_fit(self, depth: int, width: int) -> None:
        for patch in self.patches:
            if patch.positions and not (patch.layers and all(layer in range(depth) for layer in patch.layers)):
                raise NoSuchPlaceError(f"A patch takes one or more of the layers 0 to {depth - 1}, not {patch.layers}.")
            if isinstance(patch, Swap):
                patch.source.require_fit(depth, width)
            if isinstance(patch, Add) and patch.positions:
                patch.require_shape(depth, width)

    def longest(self) -> int:
        """Return the length of the longest prompt that this run needs."""
        return max([len(self.prompt), *(patch.source.longest() for patch in self.patches if isinstance(patch, Swap))])


@dataclass(frozen=True)
class Probability:
    """P(n): that the reply begins with n's digits and does not go on to a longer number."""

    run: Run
    n: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole(self.n, "A count"))
        if self.n < 0:
            raise UsageError("Counts are whole numbers from 0 up.")


@dataclass(frozen=True)
class States:
    """One position's hidden states as transformers returns them: each layer's input, then the normed output."""

    run: Run
    position: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "position", whole(self.position, "A position"))
        require_positions(self.run.prompt, [self.position])


@dataclass(frozen=True)
class Answer:
    """The first integer of the greedy reply, or the last, as a `Reading`."""

    run: Run
    max_tokens: int
    last: bool = False


Readout = Probability | States | Answer
