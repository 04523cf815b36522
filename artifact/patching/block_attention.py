"""Attention over a pack, at a cost that grows with the pack's length and not with its square.

A node attends only to the nodes on its own path through the prefix tree, which is a small part of a pack. So the
queries are cut into blocks, and each block gathers just the keys that one of its queries can see. The blocks then form
an ordinary batch for the model's own attention function, under a small mask.

transformers calls `attend` as a registered attention implementation. Projections and rotations stay the model's own.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import AttentionInterface

from artifact.patching.edit_math import as_mask

NAME = "packed_blocks"
# The queries in a block. A smaller block computes fewer scores that its mask then hides, which a CPU gains from, but it
# gathers the shared keys more often. For that reason, long prompts get larger blocks than these.
LEAST_BLOCK = {"cuda": 128, "cpu": 32}
KEY_ALIGNMENT = 16  # CUDA's kernel copies a mask whose rows are not aligned.
Indices = Any  # An integer array: NumPy's while planning, and a tensor on the device during the pass.


class BlockBatch(NamedTuple):
    """Blocks with about the same number of keys. Each array has a row for each block."""

    query_rows: Indices
    query_paths: Indices  # Where the query's path begins in `Blocks.paths`.
    query_positions: Indices
    key_rows: Indices
    key_nodes: Indices  # Padding is -2, which is on no path.
    key_positions: Indices


class Blocks(NamedTuple):
    """How one layer's attention is computed."""

    batches: list[BlockBatch]
    paths: Indices  # The node at each position of each path, flattened.
    output_rows: Indices  # For each row of the layer, its row among the batches' outputs.


class VisibleKeys:
    """The keys that each block of these queries can see. `paths` has a row of nodes for each span."""

    def __init__(
        self, queries: np.ndarray, spans: np.ndarray, positions: np.ndarray, paths: np.ndarray, device_type: str
    ) -> None:
        self.queries, self.spans, self.positions, self.paths = queries, spans, positions, paths
        least = LEAST_BLOCK.get(device_type, LEAST_BLOCK["cuda"])
        self.block_count = ceil(len(queries) / max(least, paths.shape[1] // 2))
        # The size is even. With 1, 33 or 65 queries and one key-value head, torch 2.11's CUDA kernel misreads the mask.
        self.block_size = 2 * ceil(len(queries) / self.block_count / 2)
        self.block_count = ceil(len(queries) / self.block_size)
        blocks = np.arange(len(queries)) // self.block_size
        # Of a span's queries within one block, the last sees all that the others do.
        last = np.flatnonzero(np.append(np.diff(blocks) | np.diff(spans), 1))
        is_seen = np.arange(paths.shape[1]) <= positions[queries[last], None]
        pairs = np.sort((blocks[last, None] * len(positions) + paths[spans[last]])[is_seen])
        self.blocks, self.nodes = np.divmod(pairs[np.append(True, pairs[1:] != pairs[:-1])], len(positions))

    def as_blocks(self, key_rows: np.ndarray, layer_rows: int) -> Blocks:
        """Batch the blocks. The queries are the first of the layer's rows, and `key_rows` has each node's key's row."""
        sizes = np.bincount(self.blocks)
        starts, batches, order = np.cumsum(sizes) - sizes, [], np.argsort(-sizes, kind="stable")
        remaining = order
        while len(remaining):  # No block is padded to more than twice its keys.
            blocks, remaining = np.split(remaining, [np.count_nonzero(2 * sizes[remaining] > sizes[remaining[0]])])
            rows = np.minimum(blocks[:, None] * self.block_size + np.arange(self.block_size), len(self.queries) - 1)
            columns = np.arange(ceil(sizes[blocks[0]] / KEY_ALIGNMENT) * KEY_ALIGNMENT)
            is_key = columns < sizes[blocks, None]
            keys = self.nodes[starts[blocks, None] + columns * is_key]
            queries = rows, self.spans[rows] * self.paths.shape[1], self.positions[self.queries[rows]]
            batches.append(BlockBatch(*queries, key_rows[keys], np.where(is_key, keys, -2), self.positions[keys]))
        output_rows = np.zeros(layer_rows, np.int64)  # A row that is only a key gets any output, which nothing reads.
        by_block = np.argsort(order)[:, None] * self.block_size + np.arange(self.block_size)
        output_rows[: len(self.queries)] = by_block.ravel()[: len(self.queries)]
        return Blocks(batches, self.paths, output_rows)


def masks(
    blocks: Blocks, window: int | None, dtype: torch.dtype, biases: tuple[Tensor, Tensor] | None = None
) -> list[Float[Tensor, "block head query key"]]:
    """Return each batch's additive mask. With a sliding `window`, a query sees only so many of the latest keys.

    `biases` is a table by slot, head and key position, and the slot of each row. Without it, the heads share one mask.
    """
    result = []
    for batch in blocks.batches:
        key_positions, query_positions = batch.key_positions[:, None], batch.query_positions[..., None]
        hidden = blocks.paths.take(batch.query_paths[..., None] + key_positions) != batch.key_nodes[:, None]
        hidden |= key_positions > query_positions
        if window:
            hidden |= key_positions <= query_positions - window
        if biases:
            table, slots = biases[0], biases[1].take(batch.query_rows)[..., None]
            by_head = table[slots, :, key_positions.clamp(max=table.shape[-1] - 1)].permute(0, 3, 1, 2)
            mask = as_mask(by_head, dtype).contiguous()
        else:
            mask = torch.zeros_like(hidden, dtype=dtype)[:, None]
        result.append(mask.masked_fill(hidden[:, None], torch.finfo(dtype).min))
    return result


@dataclass(frozen=True)
class BlockMask:
    """What a layer is given in the place of an attention mask. `backend` is the model's own: `sdpa` or `eager`."""

    blocks: Blocks
    masks: Sequence[Tensor]
    backend: str


def attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: BlockMask, **options: Any
) -> tuple[Float[Tensor, "1 row head d_head"], None]:
    """Compute attention block by block. The queries, keys and values have the shape `(1, head, row, d_head)`."""
    blocks, eager = attention_mask.blocks, sys.modules[type(module).__module__].eager_attention_forward
    model_attention = AttentionInterface().get_interface(attention_mask.backend, eager)

    def gather(states: Tensor, rows: Tensor) -> Float[Tensor, "block head row d_head"]:
        return states[0].transpose(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape).transpose(1, 2)

    outputs = []
    for batch, mask in zip(blocks.batches, attention_mask.masks, strict=True):
        inputs = gather(query, batch.query_rows), gather(key, batch.key_rows), gather(value, batch.key_rows)
        outputs.append(model_attention(module, *inputs, mask, **options)[0].flatten(0, 1))
    return (torch.cat(outputs) if outputs[1:] else outputs[0]).index_select(0, blocks.output_rows)[None], None


AttentionInterface.register(NAME, attend)
