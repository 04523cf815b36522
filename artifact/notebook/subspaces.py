"""Checking the bases and matrices that a user gives for an edit within a subspace. Each vector is a row."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from artifact.base.errors import UsageError
from artifact.patching.conversions import copy_as_fp32

Vectors = Float[Tensor, "rank width"]
LEAST_SINE = 1e-4  # A vector at a smaller angle to those before it adds only rounding errors to their span.


def as_rows(given: Any, width: int, name: str) -> Vectors:
    """Return one vector or several as a matrix with a row for each. `name` is for the error message."""
    rows = torch.atleast_2d(copy_as_fp32(given))
    if rows.dim() != 2 or rows.shape[1] != width or not len(rows):
        advice = " Pass its transpose." if rows.dim() == 2 and len(rows) == width else ""
        raise UsageError(
            f"{name} has the shape {tuple(rows.shape)}, but needs a row of {width} for each vector.{advice}"
        )
    if not rows.isfinite().all():
        raise UsageError(f"{name} contains a value that is not finite. Give another.")
    return rows


def orthonormal(basis: Any, width: int) -> Vectors:
    """Return an orthonormal basis of the subspace that these vectors span."""
    rows = normalize(as_rows(basis, width, "`within`"), eps=1e-30)
    columns, triangle = torch.linalg.qr(rows.T)
    if len(rows) > width or triangle.diagonal().abs().min() < LEAST_SINE:
        raise UsageError(
            "The vectors of `within` must be independent, and none may be all zeros. To train a subspace, start from "
            f"`torch.randn(rank, {width})`."
        )
    return columns.T


def with_components(basis: Any, values: Any, width: int) -> Float[Tensor, " width"]:
    """Return the vector of the subspace that has these components along the basis's vectors, taken at length 1."""
    directions, axes = normalize(as_rows(basis, width, "`within`"), eps=1e-30), orthonormal(basis, width)
    components = torch.atleast_1d(copy_as_fp32(values))
    if components.shape != (len(axes),) or not components.isfinite().all():
        raise UsageError(f"Give one finite value for each of the {len(axes)} vectors of `within`.")
    return torch.linalg.solve(directions @ axes.T, components) @ axes
