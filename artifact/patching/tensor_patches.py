"""Patches that are given by small tensors: a scale, a low-rank map, a subspace or an attention bias.

`notebook/edits.py` makes them, and checks their shapes. As with `Add`, their tensors are in fp32, and gradients flow
through those that require them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from jaxtyping import Float
from torch import Tensor

from artifact.base.errors import UsageError
from artifact.base.sites import HEAD
from artifact.models import sites
from artifact.models.model import Model
from artifact.patching.edit_math import EditedRows
from artifact.patching.runs import FromSource, Patch


@dataclass(frozen=True, eq=False)
class Formula(Patch):
    """A patch that computes new values from the present ones. Packed and unpacked runs both call `apply`."""

    def formula(self, values: EditedRows, donated: EditedRows, *tensors: Tensor) -> EditedRows:
        """Return the new values. `donated` has the source's, and `tensors` are this patch's, on the values' device."""
        raise NotImplementedError

    def apply(self, values: EditedRows, donated: EditedRows, columns: Tensor | None, *tensors: Tensor) -> EditedRows:
        """Apply the formula in fp32 to these columns, or to all of them."""
        chosen = (rows if columns is None else rows.index_select(1, columns) for rows in (values, donated))
        edited = self.formula(*(rows.float() for rows in chosen), *tensors).to(values.dtype)
        return edited if columns is None else values.index_copy(1, columns, edited)


@dataclass(frozen=True, eq=False)
class Scale(Formula):
    """Multiply the values by one factor, or by one for each dimension."""

    factor: Tensor

    def formula(self, values: EditedRows, donated: EditedRows, *tensors: Tensor) -> EditedRows:
        """Return x · factor."""
        (factor,) = tensors
        return values * factor


@dataclass(frozen=True, eq=False)
class LowRank(Formula):
    """Add a linear function of the values. Each row of `read` takes a component, which scales that row of `write`."""

    read: Float[Tensor, "rank width"]
    write: Float[Tensor, "rank width"]

    def formula(self, values: EditedRows, donated: EditedRows, *tensors: Tensor) -> EditedRows:
        """Return x + (x · readᵀ) · write."""
        read, write = tensors
        return values + values @ read.T @ write


@dataclass(frozen=True, eq=False)
class SubspaceSwap(FromSource, Formula):
    """Take the source's values within a subspace, and keep all other components. The basis must be orthonormal.

    This is the interchange intervention of distributed alignment search (Geiger et al., arXiv 2303.02536).
    """

    basis: Float[Tensor, "rank width"]

    def formula(self, values: EditedRows, donated: EditedRows, *tensors: Tensor) -> EditedRows:
        """Return x + (source − x) · basisᵀ · basis."""
        (basis,) = tensors
        return values + (donated - values) @ basis.T @ basis


@dataclass(frozen=True, eq=False)
class AttentionBias(Patch):
    """Add `amount` to the attention scores from `positions` to `keys`, before the softmax. −∞ cuts that attention.

    Its site must be `head`, and its units are query heads.
    """

    keys: tuple[int, ...]
    amount: Float[Tensor, ""]


def require_keys_left(model: Model, patches: Iterable[Patch]) -> None:
    """Refuse one run's patches if they cut all that some head can see from some token."""
    cut_keys = defaultdict[tuple[int, int, int], set[int]](set)
    for patch in patches:
        if isinstance(patch, AttentionBias) and patch.amount.isneginf():
            for query in product(patch.layers, patch.units or range(sites.units(model, HEAD)), patch.positions):
                cut_keys[query].update(patch.keys)
    windows = model.windows if cut_keys else []
    for (layer, _, position), keys in cut_keys.items():
        if keys.issuperset(range(max(0, position + 1 - (windows[layer] or position + 1)), position + 1)):
            within = f" within its sliding window of {windows[layer]} tokens" if windows[layer] else ""
            raise UsageError(f"The token at {position} would have nothing left to attend to{within}. Cut less.")
