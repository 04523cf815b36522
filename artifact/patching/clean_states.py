"""Computes the part of a pack that no patch touches in a pass of its own, and keeps it for later passes.

A training step changes only the patches' tensors. So the states below the first patched layer, and before the first
patched token, are the same at every step, and no gradient needs to flow through them. The training pass gets them
ready-made: as inputs of a layer, and as keys and values in its cache.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from transformers import DynamicCache

from artifact.base.sites import KEY, RESID_PRE
from artifact.models.model import Model
from artifact.patching.pack import Pack
from artifact.patching.packed_pass import run_pass
from artifact.patching.plan import CleanNodes, Planner, Watch

MAX_PACKS_KEPT = 256  # Bounds the memory if the prompts are new at each step.


class CleanStates(NamedTuple):
    """What one layer takes from the clean runs."""

    inputs: Float[Tensor, "node d_model"]
    keys: Float[Tensor, "1 kv_head node d_head"]
    values: Float[Tensor, "1 kv_head node d_head"]


def clean_states(model: Model, pack: Pack, wanted: Sequence[CleanNodes]) -> list[CleanStates]:
    """Return the states of these nodes for each layer. They are kept until the outermost `eval_mode` block ends."""
    layout: Any = pack.slot_tokens, pack.slot_positions, pack.slot_rope, pack.node_slots
    key = *pack.images, *(array.tobytes() for array in (*layout, *(nodes for layer in wanted for nodes in layer)))
    if (states := model.clean_states.get(key)) is None:
        with torch.no_grad():
            states = _compute(model, pack, wanted)
        if len(model.clean_states) < MAX_PACKS_KEPT:
            model.clean_states[key] = states
    return states


def as_cache(states: Sequence[CleanStates]) -> DynamicCache:
    """Return a new key-value cache that holds these keys and values."""
    cache = DynamicCache()
    for index, layer in enumerate(states):
        cache.update(layer.keys, layer.values, index)
    return cache


def _compute(model: Model, pack: Pack, wanted: Sequence[CleanNodes]) -> list[CleanStates]:
    watched: dict[Watch, np.ndarray] = {}
    for index, nodes in enumerate(wanted):
        watched |= {
            (RESID_PRE, (index,)): nodes.inputs,
            (KEY, (index,)): nodes.keys,
        }  # This brings them into the cache.
    planner, cache, states = Planner(pack, model.device.type), DynamicCache(), []
    result = run_pass(model, planner.plan([], watched), [*pack.images], cache)
    for index, (nodes, layer) in enumerate(zip(wanted, cache.layers, strict=True)):
        rows = torch.from_numpy(planner.cached_rows[index][nodes.keys]).to(layer.keys.device)
        inputs = result.watched[RESID_PRE, (index,)][index]
        states.append(CleanStates(inputs, layer.keys.index_select(2, rows), layer.values.index_select(2, rows)))
    return states
