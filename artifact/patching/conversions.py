"""Converting the vectors that a user passes, in whatever form, to tensors."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from artifact.base.errors import UsageError


def copy_as_fp32(given: Any) -> Tensor:
    """Return an fp32 copy on the CPU of a tensor, an array, or nested lists of those or of numbers.

    Gradients flow from the copy back to any tensor that requires them.
    """
    if isinstance(given, Tensor):
        copy = given.to("cpu", torch.float32, copy=True)
        if copy.requires_grad:
            copy.register_hook(partial(_require_unchanged, given, given._version))
        return copy
    try:
        if isinstance(given, list | tuple) and not all(isinstance(item, int | float) for item in given):
            return torch.stack([*map(copy_as_fp32, given)])
        if not isinstance(given, str | None):
            return torch.from_numpy(np.array(given, np.float32))
    except (TypeError, ValueError, RuntimeError):
        pass
    raise UsageError(f"Give a tensor, an array, or a list of numbers or of vectors of one shape, not {given!r:.60}.")


def _require_unchanged(original: Tensor, version: int, _gradient: Tensor) -> None:
    """Refuse a gradient for values that an optimiser has since changed, or a training loop would learn nothing."""
    if original._version != version:
        raise UsageError("A tensor has changed since it was copied into this edit. Make the edit again at each step.")
