"""The arithmetic of edits, which packed and unpacked runs share. It is done in fp32, and rounded back once."""

import torch
from jaxtyping import Float
from torch import Tensor

EditedRows = Float[Tensor, "row width"]


def rescaled(donated: EditedRows, clean: EditedRows) -> EditedRows:
    """Give each donated row the norm of the clean row that it replaces."""
    scale = clean.float().norm(dim=-1, keepdim=True) / donated.float().norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return (donated.float() * scale).to(donated.dtype)


def shifted(values: EditedRows, vectors: Tensor, component: Tensor | float | None = None) -> EditedRows:
    """Add the vectors. Given a `component`, add so much of each unit vector that the row has that value along it."""
    if component is not None:
        vectors = vectors * (component - (values * vectors).sum(dim=-1, keepdim=True))
    return (values + vectors).to(values.dtype)


def as_mask(biases: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert attention biases for a mask. A cut key still ranks above a masked one, which is never attended to."""
    return biases.clamp(min=torch.finfo(dtype).min / 4).to(dtype)
