"""What an experiment declares: runs, the patches in them, and what to read.

A patch sets the input of decoder layers, counted from 0, at some positions of a prompt.
"""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from artifact.models.prompts import Prompt


@dataclass(frozen=True)
class Zero:
    positions: tuple[int, ...]
    layers: range


@dataclass(frozen=True)
class Swap:
    """Put the source run's states here. `rescale` gives each the norm of the receiver's clean state."""

    positions: tuple[int, ...]
    layers: range
    source: "Run"
    source_positions: tuple[int, ...]
    rescale: bool


@dataclass(frozen=True, eq=False)
class Add:
    """Add a layer's vector to the clean state, or with `pile_up` to the state that earlier layers have shifted."""

    positions: tuple[int, ...]
    layers: range
    vectors: Float[Tensor, "layer d_model"]
    pile_up: bool = False


Patch = Zero | Swap | Add


@dataclass(frozen=True)
class Run:
    """Online, later positions are computed from the patched ones.

    Offline, every other position of the prompt keeps its clean states, except the last.
    """

    prompt: Prompt
    patches: tuple[Patch, ...] = ()
    offline: bool = False

    def __post_init__(self) -> None:
        positions = [position for patch in self.patches for position in patch.positions]
        if len(set(positions)) < len(positions):
            raise ValueError("Two patches set the same position.")
        if not all(0 <= position < len(self.prompt) for position in positions):
            raise ValueError(f"A patch lies outside the prompt's positions, 0 to {len(self.prompt) - 1}.")
        for patch in self.patches:
            if isinstance(patch, Swap) and len(patch.positions) != len(patch.source_positions):
                raise ValueError("A swap needs as many source positions as target positions.")


@dataclass(frozen=True)
class Probability:
    """P(n): that the reply begins with n's digits and does not go on to a longer number."""

    run: Run
    n: int


@dataclass(frozen=True)
class States:
    """One position's hidden states as transformers returns them: each layer's input, then the normed output."""

    run: Run
    position: int


@dataclass(frozen=True)
class Answer:
    """The first integer of the greedy reply, or the last, as a `Reading`."""

    run: Run
    max_tokens: int
    last: bool = False


Readout = Probability | States | Answer
