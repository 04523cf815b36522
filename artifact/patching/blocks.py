"""Attention over a pack, a block of queries at a time, each with only the keys that it can see.

A pack's mask hides nearly everything, yet a CPU's kernel computes every score. A GPU is faster with one call, and in
bf16 other blocks would round otherwise, so this serves fp32 on a CPU.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from artifact.models.products import Fp32Products

QUERIES = 128


class InBlocks(Fp32Products):
    """It leaves all but attention to its base, since a second mode would cost each operation a second call."""

    def __init__(self) -> None:
        super().__init__()
        self._mask: Tensor | None = None
        self._blocks: list[tuple[Tensor, Tensor]] = []  # The keys that each block sees, and its mask for those.

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not scaled_dot_product_attention or (mask := kwargs.get("attn_mask")) is None:
            return super().__torch_function__(func, types, args, kwargs)
        if mask is not self._mask:
            parts = [(part, part[0, 0].amax(dim=0).eq(0).nonzero()[:, 0]) for part in mask.split(QUERIES, dim=2)]
            self._mask, self._blocks = mask, [(seen, part.index_select(3, seen)) for part, seen in parts]
        queries, keys, values = args
        found = [
            func(some, keys.index_select(2, seen), values.index_select(2, seen), **kwargs | {"attn_mask": part})
            for some, (seen, part) in zip(queries.split(QUERIES, dim=2), self._blocks, strict=True)
        ]
        return torch.cat(found, dim=2)
