"""What an experiment declares: runs, the patches in them, and the readouts to take from them.

A *run* is a prompt with some patches. A *patch* edits one site of some decoder layers at some positions of the prompt.
The site is the layer's input unless another is named. A *readout* is something to measure on a run. For example,

    Probability(Run(target, (Swap((12,), range(4), Run(source), (20,), rescale=True),)), 7)

is P(7) for the target prompt, when its token 12 gets the states of the source's token 20 at the inputs of the first
four layers. Here layers and positions both count from 0. A run's patches are made in their order.

Nothing is computed until the readouts are given to an `Engine`. `tensor_patches.py` has some more patches.
"""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from operator import index
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.errors import UsageError
from artifact.base.layers import layer_index, layer_numbers
from artifact.base.sites import KEY, NEURON, RESID_PRE, VALUE
from artifact.models import sites
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.conversions import copy_as_fp32

LayerIndices = range | tuple[int, ...]
UNIT_NAMES = {NEURON: "neurons", KEY: "key-value heads", VALUE: "key-value heads"}
AnswerTokens = tuple[int | None, ...]  # A final None stands for any token that is not a digit.


class NoSuchPlaceError(UsageError, ValueError):
    """A layer or position does not exist, so a patch there would do nothing."""


def require_positions(prompt: Prompt, positions: Iterable[int]) -> None:
    """Refuse a position that the prompt does not have."""
    if (positions := tuple(positions)) and not (min(positions) >= 0 and max(positions) < len(prompt.ids)):
        outside = next(position for position in positions if position not in range(len(prompt)))
        raise NoSuchPlaceError(f"Position {outside} lies outside the prompt's positions, 0 to {len(prompt) - 1}.")


def as_int(value: Any, name: str) -> int:
    """Convert any kind of integer, such as NumPy's, to Python's. `name` begins the error message."""
    try:
        return index(value)
    except TypeError:
        raise UsageError(f"{name} must be an integer, and {value!r} is not one.") from None


def layer_indices(model: Model, numbers: Any) -> tuple[int, ...]:
    """Return the indices of one layer, several, or for None all of them. Their `numbers` count from 1."""
    valid = layer_numbers(len(model.layers))
    given: Any = valid if numbers is None else numbers if np.iterable(numbers) else [numbers]
    chosen = [as_int(number, "A layer") for number in given]
    if not chosen or not all(number in valid for number in chosen):
        raise NoSuchPlaceError(f"Choose one or more of the layers 1 to {len(valid)}, not {numbers}.")
    return tuple(dict.fromkeys(map(layer_index, chosen)))


def _store_as_integers(declared: Any, *names: str) -> None:
    """Make these fields hashable: each becomes a tuple of Python's integers. Layers may stay a range."""
    for name in names:
        given = getattr(declared, name)
        if (given is None and name == "units") or (name == "layers" and isinstance(given, range)):
            continue
        try:
            vars(declared)[name] = tuple(map(index, given))
        except TypeError:
            several = given if np.iterable(given) else [given]
            vars(declared)[name] = tuple(as_int(value, f"Each of `{name}`") for value in several)


def _require_place(model: Model, layers: LayerIndices, site: str) -> None:
    sites.require(model, site)
    if not (layers and min(layers) >= 0 and max(layers) < len(model.layers)):
        raise NoSuchPlaceError(f"Choose one or more of the layers 0 to {len(model.layers) - 1}, not {layers}.")


def require_units(model: Model, site: str, units: tuple[int, ...] | None) -> None:
    """Refuse heads or neurons that this site does not have."""
    if units is None:
        return
    if not (count := sites.units(model, site)):
        raise UsageError(f"The site {site} has no heads or neurons to choose from. Leave them out.")
    if not units or len(set(units)) < len(units) or not all(unit in range(count) for unit in units):
        raise NoSuchPlaceError(
            f"Choose one or more of the {UNIT_NAMES.get(site, 'heads')} 0 to {count - 1}, each once, not {units}."
        )


def with_sources(runs: Iterable["Run"]) -> set["Run"]:
    """Return these runs, and all those from which they take values, directly or not."""
    seen, waiting = set[Run](), set(runs)
    while waiting:
        seen |= waiting
        waiting = {patch.source for run in waiting for patch in run.patches if isinstance(patch, FromSource)} - seen
    return seen


def validate_patches(model: Model, runs: Iterable["Run"]) -> None:
    """Refuse any patch of these runs that does not fit the model.

    Thousands of runs usually share a few sites, layers and heads, so each of those is checked once.
    """
    patches = [patch for run in runs for patch in run.patches if patch.positions]
    places = {(patch.layers, patch.site) for patch in patches}
    for layers, site in places:
        _require_place(model, layers, site)
    for site in {site for _, site in places}:
        sites.require_unpruned(model, site)
    for site, chosen in {(patch.site, patch.units) for patch in patches}:
        require_units(model, site, chosen)
    with_vectors = (patch for patch in patches if isinstance(patch, WithVectors))
    for patch in {(p.vectors.shape, p.site, p.layers, p.units): p for p in with_vectors}.values():
        patch.require_shape(model)


def trainable_tensors(runs: Iterable["Run"]) -> list[Tensor]:
    """Return the tensors in these runs' patches that require gradients."""
    patches = (patch for run in runs for patch in run.patches if not isinstance(patch, Swap | Zero))
    return [tensor for patch in patches for tensor in patch.tensors if tensor.requires_grad]


@dataclass(frozen=True, eq=False)
class Patch:
    """An edit of one site, at some positions and layers.

    `units` narrows it to some heads or neurons. With `reply`, each token after the prompt is edited too.
    """

    positions: tuple[int, ...]
    layers: LayerIndices
    _: KW_ONLY
    site: str = RESID_PRE
    units: tuple[int, ...] | None = None
    reply: bool = False

    def __post_init__(self) -> None:
        _store_as_integers(self, "positions", "layers", "units")
        if self.reply and not (self.positions and self.needs_no_other_run):
            raise UsageError(
                "An edit can go on into the reply only from one or more tokens of the prompt, and only if it needs no "
                "other run. Zero, add or set a vector there."
            )

    @property
    def needs_no_other_run(self) -> bool:
        """Whether it can be made without the states of a source run or of the clean run."""
        return True

    @property
    def tensors(self) -> list[Tensor]:
        """The fields that are tensors, in their order."""
        return [value for value in vars(self).values() if isinstance(value, Tensor)]

    def tensors_on(self, device: torch.device) -> list[Tensor]:
        """Return its `tensors` on a device."""
        return [tensor.to(device) for tensor in self.tensors]


@dataclass(frozen=True)
class Zero(Patch):
    """Set the values to zero."""


@dataclass(frozen=True, eq=False)
class FromSource(Patch):
    """A patch that takes values from another run, at one of its positions for each patched position."""

    source: "Run"
    source_positions: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        _store_as_integers(self, "source_positions")

    @property
    def needs_no_other_run(self) -> bool:
        """It always needs its source."""
        return False


@dataclass(frozen=True)
class Swap(FromSource):
    """Put the source run's values here. `rescale` gives each the norm of the receiver's clean one."""

    rescale: bool


@dataclass(frozen=True, eq=False)
class WithVectors(Patch):
    """A patch that holds `vectors`: one vector for all the layers, or a row for each of `layers` in the order given.

    Where only some layers are patched, it may instead have a row for each layer of the model. It is copied.
    """

    vectors: Float[Tensor, "layer width"]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "vectors", torch.atleast_2d(copy_as_fp32(self.vectors)))

    def row_for(self, layer: int) -> int:
        """Return which row of `vectors` belongs to this layer."""
        if len(self.vectors) == 1:
            return 0
        return self.layers.index(layer) if len(self.vectors) == len(self.layers) else layer

    def at(self, layer: int) -> Float[Tensor, " width"]:
        """Return this layer's vector."""
        return self.vectors[self.row_for(layer)]

    def require_shape(self, model: Model) -> None:
        """Refuse vectors whose width or number does not fit the site and the layers."""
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
        """Without `pile_up`, it needs the clean run."""
        return self.pile_up


@dataclass(frozen=True, eq=False)
class Along(WithVectors):
    """Set the component along a layer's vector to `value`, and leave all others. The vector's length does not count."""

    value: float | Float[Tensor, ""] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = self.vectors.norm(dim=-1, keepdim=True)
        if not (lengths.isfinite().all() and lengths.all()):
            raise UsageError("A direction must be finite, and cannot be all zeros. Give another vector.")
        object.__setattr__(self, "vectors", self.vectors / lengths)


@dataclass(frozen=True)
class Run:
    """A prompt with patches.

    Normally a run is *online*: everything after a patch is computed from the patched states. In an *offline* run,
    only the last position is computed again. Every other position keeps its clean states wherever no patch sets them.
    """

    prompt: Prompt
    patches: tuple[Patch, ...] = ()
    offline: bool = False

    def __post_init__(self) -> None:
        patches = vars(self)["patches"] = tuple(self.patches)
        vars(self)["_hash"] = hash((self.prompt, patches, self.offline))  # A run is looked up many times.
        for patch in patches:
            if len(set(patch.positions)) < len(patch.positions):
                raise ValueError("A patch names the same position twice.")
            require_positions(self.prompt, patch.positions)
            if isinstance(patch, FromSource):
                require_positions(patch.source.prompt, patch.source_positions)
                if len(patch.positions) != len(patch.source_positions):
                    raise ValueError("A swap needs as many source positions as target positions.")
        if self.offline:
            positions = [position for patch in patches for position in patch.positions]
            if len(set(positions)) < len(positions) or any(patch.site != RESID_PRE or patch.reply for patch in patches):
                raise ValueError(
                    f"An offline run takes one patch a position, at {RESID_PRE} and within the prompt. `put` and "
                    "`mean` are two patches each, so they cannot run offline."
                )

    def __hash__(self) -> int:
        return self._hash  # type: ignore[attr-defined]

    def validate(self, model: Model) -> None:
        """Refuse any patch that does not fit this model."""
        validate_patches(model, with_sources([self]))

    def longest_prompt(self) -> int:
        """Return the length of the longest prompt that this run needs, among its own and its sources'."""
        return max(len(run.prompt) for run in with_sources([self]))


@dataclass(frozen=True)
class Readout:
    """Something to measure on a run."""

    run: Run

    def runs(self) -> tuple[Run, ...]:
        """Return every run that it reads."""
        return (self.run,)


@dataclass(frozen=True)
class Probability(Readout):
    """P(n): the probability that the reply begins with n's digits and does not go on to a longer number."""

    n: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", as_int(self.n, "A count"))
        if self.n < 0:
            raise UsageError("Counts are whole numbers from 0 up.")


@dataclass(frozen=True)
class TokenProbability(Readout):
    """The probability that the reply begins with these tokens."""

    tokens: AnswerTokens


@dataclass(frozen=True)
class Logit(Readout):
    """The logit of one token as the next."""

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
class SetDifference(Readout):
    """log ΣP(right) − log ΣP(wrong), for two sets of answers. No answer may be how another one begins."""

    right: tuple[AnswerTokens, ...]
    wrong: tuple[AnswerTokens, ...]

    def parts(self) -> list[TokenProbability]:
        """Return the readout of each answer, with the right ones first."""
        return [TokenProbability(self.run, tokens) for tokens in (*self.right, *self.wrong)]

    def combine(self, probabilities: Float[Tensor, " answer"]) -> Float[Tensor, ""]:
        """Return the result, given those of `parts`."""
        return probabilities[: len(self.right)].sum().log() - probabilities[len(self.right) :].sum().log()


@dataclass(frozen=True)
class OfLogits(Readout):
    """Any function of the next token's logits. It gets them in fp32 on the CPU, and returns a tensor."""

    function: Callable[[Float[Tensor, " vocab"]], Tensor]


@dataclass(frozen=True)
class Divergence(Readout):
    """KL(reference ‖ run) of the next token, in nats."""

    reference: Run

    def runs(self) -> tuple[Run, ...]:
        """Return the run and its reference."""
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
        """Return the readout of a run's last token."""
        return cls(run, len(run.prompt) - 1)


@dataclass(frozen=True)
class Activations(Readout):
    """A site's values after any patches, by position, layer and dimension."""

    positions: tuple[int, ...]
    layers: LayerIndices
    site: str = RESID_PRE

    def __post_init__(self) -> None:
        _store_as_integers(self, "positions", "layers")
        require_positions(self.run.prompt, self.positions or [-1])

    def validate(self, model: Model) -> None:
        """Refuse a site or layer that the model does not have."""
        _require_place(model, self.layers, self.site)


@dataclass(frozen=True)
class Attention(Readout):
    """The attention weights of these positions, by position, layer, head and attended position."""

    positions: tuple[int, ...]

    def __post_init__(self) -> None:
        _store_as_integers(self, "positions")
        require_positions(self.run.prompt, self.positions or [-1])


@dataclass(frozen=True)
class Answer(Readout):
    """The first integer of the greedy reply, or with `last` its last integer, as a `Reading` with its near ties."""

    max_tokens: int
    last: bool = False
    repetition_penalty: float = field(default=1.0, kw_only=True)


@dataclass(frozen=True)
class Reply(Answer):
    """The tokens of the whole greedy reply."""

    last: bool = True
