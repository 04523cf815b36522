"""What the edits do to a row of values. A pack and a plain pass both ask here, and both sum in fp32."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from artifact.patching.runs import Along, WithVectors

Rows = Float[Tensor, "row width"]


def rescaled(donated: Rows, clean: Rows) -> Rows:
    scale = clean.float().norm(dim=-1, keepdim=True) / donated.float().norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return (donated.float() * scale).to(donated.dtype)


def shifted(values: Rows, patches: Sequence[WithVectors], layer: int) -> Rows:
    """Move each row by its own patch. All the patches are of one kind."""
    vectors = torch.stack([patch.at(layer) for patch in patches]).to(values.device)
    if wanted := [[patch.value] for patch in patches if isinstance(patch, Along)]:
        vectors = vectors * (vectors.new_tensor(wanted) - (values * vectors).sum(dim=-1, keepdim=True))
    return (values + vectors).to(values.dtype)
