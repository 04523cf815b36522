"""Section 5.3's two ablations of an MLP. Each holds for the exact passes in its block. Layers count from 1."""

from collections.abc import Iterable
from contextlib import AbstractContextManager

from jaxtyping import Float
from torch import Tensor

from artifact.base.sites import MLP_OUT
from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.runs import Add, Run, Zero
from artifact.patching.unpacked import UnpackedRunner


def zero_mlps(model: Model, prompt: Prompt, layers: Iterable[int]) -> AbstractContextManager[None]:
    """Zero their outputs at every position, in the reply too."""
    zero = Zero(tuple(range(len(prompt))), tuple(layer - 1 for layer in layers), site=MLP_OUT, reply=True)
    return UnpackedRunner(model).editing(Run(prompt, (zero,)))


def replace_mlp(
    model: Model, prompt: Prompt, layer: int, mlp_out: Float[Tensor, " d_model"]
) -> AbstractContextManager[None]:
    """Replace its output at the prompt's last position."""
    place = (len(prompt) - 1,), (layer - 1,)
    return UnpackedRunner(model).editing(
        Run(prompt, (Zero(*place, site=MLP_OUT), Add(*place, mlp_out, True, site=MLP_OUT)))
    )
