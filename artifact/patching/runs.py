"""What an experiment declares: runs, the patches in them, and what to read.

A patch edits one site of some decoder layers, counted from 0, at some positions of a prompt. The site is by default the
layer's input. A run's patches are made in their order.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from operator import index
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.errors import UsageError
from artifact.base.sites import RESID_PRE
from artifact.models import sites
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.conversions import copy_as_fp32

LayerIndices = range | tuple[int, ...]
AnswerTokens = tuple[int | None, ...]  # Tokens in turn. At the end, None stands for any that is no digit.


class NoSuchPlaceError(UsageError, ValueError):
    """A layer or position does not exist, so a patch there would do nothing."""


def require_positions(prompt: Prompt, positions: Iterable[int]) -> None:
    for position in (each for each in positions if each not in range(len(prompt))):
        raise NoSuchPlaceError(f"Position {position} lies outside the prompt's positions, 0 to {len(prompt) - 1}.")


def as_int(value: Any, name: str) -> int:
    """Return Python's integer for any kind of one, such as NumPy's."""
    try:
        return index(value)
    except TypeError:
        raise UsageError(f"{name} must be an integer, and {value!r} is not one.") from None


def layer_indices(model: Model, layers: Any) -> tuple[int, ...]:
    """Return the indices of one layer, several, or for None all of them."""
    every = range(1, len(model.layers) + 1)
    given: Any = every if layers is None else layers if np.iterable(layers) else [layers]
    chosen = [as_int(layer, "A layer") for layer in given]
    if not chosen or not all(layer in every for layer in chosen):
        raise NoSuchPlaceError(f"Choose one or more of the layers 1 to {len(every)}, not {layers}.")
    return tuple(dict.fromkeys(layer - 1 for layer in chosen))


def _settle(declared: Any, *names: str) -> None:
    """Make these fields hashable: each becomes a tuple of integers, unless it is a range."""
    for name in names:
        given = getattr(declared, name)
        if not ((name == "layers" and isinstance(given, range)) or (name == "units" and given is None)):
            several = given if np.iterable(given) else [given]
            object.__setattr__(declared, name, tuple(as_int(each, f"Each of `{name}`") for each in several))


def _require_place(model: Model, layers: LayerIndices, site: str) -> None:
    sites.require(model, site)
    if not (layers and all(layer in range(len(model.layers)) for layer in layers)):
        raise NoSuchPlaceError(f"Choose one or more of the layers 0 to {len(model.layers) - 1}, not {layers}.")


def require_units(model: Model, site: str, units: tuple[int, ...] | None) -> None:
    if units is None:
        return
    if not (count := sites.units(model, site)):
        raise UsageError(f"The site {site} has no heads or neurons to choose from. Leave them out.")
    if not units or len(set(units)) < len(units) or not all(unit in range(count) for unit in units):
        raise NoSuchPlaceError(f"Choose one or more of the {site}s 0 to {count - 1}, each once, not {units}.")


@dataclass(frozen=True, eq=False)
class Patch:
    """`units` are some heads or neurons of the site. With `reply`, each token after the prompt is edited too."""

    positions: tuple[int, ...]
    layers: LayerIndices
    _: KW_ONLY
    site: str = RESID_PRE
    units: tuple[int, ...] | None = None
    reply: bool = False

    def __post_init__(self) -> None:
        _settle(self, "positions", "layers", "units")
        if self.reply and not (self.positions and self.needs_no_other_run):
            raise UsageError(
                "An edit can go on into the reply only from one or more tokens of the prompt, and only if it needs no "
                "other run. Zero, add or set a vector there."
            )

    @property
    def needs_no_other_run(self) -> bool:
        """Whether it is made without the states of another run."""
        return True

    def validate(self, model: Model) -> None:
        _require_place(model, self.layers, self.site)
        require_units(model, self.site, self.units)


@dataclass(frozen=True)
class Zero(Patch):
    pass


@dataclass(frozen=True)
class Swap(Patch):
    """Put the source run's values here. `rescale` gives each the norm of the receiver's clean one."""

    source: "Run"
    source_positions: tuple[int, ...]
    rescale: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle(self, "source_positions")

    @property
    def needs_no_other_run(self) -> bool:
        return False

    def validate(self, model: Model) -> None:
        super().validate(model)
        self.source.validate(model)


@dataclass(frozen=True, eq=False)
class WithVectors(Patch):
    """`vectors` is one vector for all the layers, or a row for each of `layers` in the order given.

    Where only some layers are patched, it may instead have a row for each layer of the model. It is copied.
    """

    vectors: Float[Tensor, "layer width"]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "vectors", torch.atleast_2d(copy_as_fp32(self.vectors)))

    def at(self, layer: int) -> Float[Tensor, " width"]:
        if len(self.vectors) == 1:
            return self.vectors[0]
        return self.vectors[self.layers.index(layer) if len(self.vectors) == len(self.layers) else layer]

    def validate(self, model: Model) -> None:
        super().validate(model)
        columns = sites.columns(model, self.site, self.units)
        width = sites.width(model, self.site) if isinstance(columns, slice) else len(columns)
        if self.vectors.shape[1:] != (width,) or len(self.vectors) not in (1, len(self.layers), len(model.layers)):
            raise UsageError(
                f"The vectors have the shape {tuple(self.vectors.shape)}. Give one of ({width},), or a row for each "
                f"patched layer, in the order of `layers`, as ({len(self.layers)}, {width})."
            )


@dataclass(frozen=True, eq=False)
class Add(WithVectors):
    """Add a layer's vector to the clean value, or with `pile_up` to the value as earlier patches have left it."""

    pile_up: bool = False

    @property
    def needs_no_other_run(self) -> bool:
        return self.pile_up


@dataclass(frozen=True, eq=False)
class Along(WithVectors):
    """Set the component along a layer's vector to `value`, and leave all others. The vector's length does not count."""

    value: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = self.vectors.norm(dim=-1, keepdim=True)
        if not (lengths.isfinite().all() and lengths.all()):
            raise UsageError("A direction must be finite, and cannot be all zeros. Give another vector.")
        object.__setattr__(self, "vectors", self.vectors / lengths)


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
        if any(len(set(patch.positions)) < len(patch.positions) for patch in self.patches):
            raise ValueError("A patch names the same position twice.")
        if self.offline and (
            len(set(positions)) < len(positions) or any(each.site != RESID_PRE or each.reply for each in self.patches)
        ):
            raise ValueError(f"An offline run takes one patch a position, at {RESID_PRE} and within the prompt.")
        require_positions(self.prompt, positions)
        for swap in (patch for patch in self.patches if isinstance(patch, Swap)):
            require_positions(swap.source.prompt, swap.source_positions)
            if len(swap.positions) != len(swap.source_positions):
                raise ValueError("A swap needs as many source positions as target positions.")

    def validate(self, model: Model) -> None:
        for patch in (patch for patch in self.patches if patch.positions):
            patch.validate(model)

    def longest(self) -> int:
        """Return the length of the longest prompt that this run needs."""
        return max([len(self.prompt), *(patch.source.longest() for patch in self.patches if isinstance(patch, Swap))])


@dataclass(frozen=True)
class Readout:
    run: Run

    def runs(self) -> tuple[Run, ...]:
        return (self.run,)

    def validate(self, model: Model) -> None:
        """Refuse what the model lacks, apart from what the runs ask for."""


@dataclass(frozen=True)
class Probability(Readout):
    """P(n): that the reply begins with n's digits and does not go on to a longer number."""

    n: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", as_int(self.n, "A count"))
        if self.n < 0:
            raise UsageError("Counts are whole numbers from 0 up.")


@dataclass(frozen=True)
class TokenProbability(Readout):
    """That the reply begins with these tokens."""

    tokens: AnswerTokens


@dataclass(frozen=True)
class Logit(Readout):
    token: int


@dataclass(frozen=True)
class LogitDifference(Readout):
    """log P(right) − log P(wrong), which for two single tokens is the difference of their logits."""

    right: AnswerTokens
    wrong: AnswerTokens

    def __post_init__(self) -> None:
        if all(one == other for one, other in zip(self.right, self.wrong, strict=False)):
            raise UsageError("One answer's tokens are how the other begins, so no token tells them apart. Change one.")


@dataclass(frozen=True)
class Divergence(Readout):
    """KL(reference ‖ run) of the next token, in nats."""

    reference: Run

    def runs(self) -> tuple[Run, ...]:
        return self.run, self.reference


@dataclass(frozen=True)
class States(Readout):
    """One position's hidden states as transformers returns them: each layer's input, then the normed output."""

    position: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "position", as_int(self.position, "A position"))
        require_positions(self.run.prompt, [self.position])

    @classmethod
    def at_end(cls, run: Run) -> "States":
        return cls(run, len(run.prompt) - 1)


@dataclass(frozen=True)
class Activations(Readout):
    """A site's values after any patches, by position, layer and dimension."""

    positions: tuple[int, ...]
    layers: LayerIndices
    site: str = RESID_PRE

    def __post_init__(self) -> None:
        _settle(self, "positions", "layers")
        require_positions(self.run.prompt, self.positions or [-1])

    def validate(self, model: Model) -> None:
        _require_place(model, self.layers, self.site)


@dataclass(frozen=True)
class Attention(Readout):
    """What these positions attend to, by position, layer, head and attended position."""

    positions: tuple[int, ...]

    def __post_init__(self) -> None:
        _settle(self, "positions")
        require_positions(self.run.prompt, self.positions or [-1])


@dataclass(frozen=True)
class Answer(Readout):
    """The first integer of the greedy reply, or the last, as a `Reading`."""

    max_tokens: int
    last: bool = False
    repetition_penalty: float = field(default=1.0, kw_only=True)


@dataclass(frozen=True)
class Reply(Answer):
    """The tokens of the whole greedy reply."""

    last: bool = True
