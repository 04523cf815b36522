"""Applies a plan: one forward pass of a plain transformers decoder, steered by hooks.

The plan goes to each device in one transfer. After that no hook moves data to or from the host or looks at a value, so
Python can run ahead of a GPU. The pass sets no gradient mode of its own, and autograd can follow all that it does.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, partial
from inspect import signature
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from artifact.base.sites import HEAD, RESID_PRE
from artifact.models import sites
from artifact.models.hooks import on_input, on_output
from artifact.models.model import Model
from artifact.patching import block_attention
from artifact.patching.pack_edits import SiteEdits
from artifact.patching.plan import SITES_OF_EVERY_ROW, LayerPlan, Plan, Watch

T = TypeVar("T")


class PassResult(NamedTuple):
    """What a pass read. It is all still on the device."""

    final: Float[Tensor, "node d_model"]  # After the final norm.
    watched: dict[Watch, dict[int, Float[Tensor, "node width"]]]  # By layer.


def to_device(structure: T, device: torch.device) -> T:
    """Copy nested tuples, lists and dicts, with each integer array as a tensor on the device, in one transfer."""
    arrays, copies = dict[int, np.ndarray](), dict[int, Any]()

    def copy(item: Any) -> Any:
        if id(item) not in copies:
            if isinstance(item, np.ndarray):
                arrays[id(item)] = item
            elif isinstance(item, dict):
                copies[id(item)] = {key: copy(value) for key, value in item.items()}
            elif isinstance(item, list) or hasattr(item, "_make"):
                copies[id(item)] = getattr(item, "_make", list)(map(copy, item))
        return copies.get(id(item), item)

    copy(structure)  # This first walk only finds the arrays.
    whole = torch.from_numpy(np.concatenate([array.ravel() for array in arrays.values()], dtype=np.int64)).to(device)
    pieces = zip(arrays.items(), whole.split([array.size for array in arrays.values()]), strict=True)
    copies = {key: piece if array.ndim == 1 else piece.view(array.shape) for (key, array), piece in pieces}
    return copy(structure)


def run_pass(
    model: Model, plan: Plan, images: Sequence[bytes] = (), kv_cache: Any = None, clean_inputs: Sequence[Tensor] = ()
) -> PassResult:
    """Run the decoder once. `images` are the pack's, in order. `kv_cache` has the keys and values of earlier passes.

    If the plan takes clean states as given, `clean_inputs` has those that enter each layer.
    """
    backend, windows = model.config._attn_implementation, model.windows
    plan_on = cache(partial(to_device, plan._replace(kinds=())))
    edits_on = cache(partial(SiteEdits, model, plan.kinds))
    layers = [(layer, next(layer.parameters()).device) for layer in model.layers]
    final, watched = list[Tensor](), defaultdict[Watch, dict[int, Tensor]](dict)

    def edit_and_read(index: int, site: str, states: Tensor) -> Tensor:
        device = layers[index][1]
        layer_plan = plan_on(device).layers[index]
        site_plan, kept = layer_plan.sites[site], None if site in SITES_OF_EVERY_ROW else layer_plan.computed
        pool = states[0, :kept].to(device)
        for step in site_plan.steps:
            pool = torch.cat([pool, edits_on(site, device).edited_rows(step, pool, index)])
        for watch, rows in site_plan.watched_rows.items():
            watched[watch][index] = pool.index_select(0, rows)
        if site_plan.output_rows is None:
            return states
        edited = pool.index_select(0, site_plan.output_rows)[None]
        return edited if kept in (None, states.shape[1]) else torch.cat([edited, states[:, kept:]], dim=1)

    @lru_cache(2)  # Layers with and without a sliding window may take turns.
    def layer_arguments(index: int, window: int | None, dtype: torch.dtype, *rotations: Tensor) -> dict[str, Any]:
        layer_plan, device = plan_on(layers[index][1]).layers[index], layers[index][1]
        biases = (step := layer_plan.biases) and (edits_on(HEAD, device).attention_biases(step), step.row_slots)
        masks = block_attention.masks(layer_plan.blocks, window, dtype, biases)
        arguments: dict[str, Any] = {"attention_mask": block_attention.BlockMask(layer_plan.blocks, masks, backend)}
        if rotations:
            on_device = (rotation_on(table, device) for table in rotations)
            arguments["position_embeddings"] = tuple(table.index_select(-2, layer_plan.nodes) for table in on_device)
        return arguments

    def enter(index: int, first_alike: int, layer: nn.Module, inputs: tuple, named: dict[str, Any]) -> tuple:
        named = dict(zip(_argument_names(type(layer).forward), inputs[1:], strict=False)) | named
        states = inputs[0].to(layers[index][1])
        if clean_inputs:
            states = torch.cat([states, clean_inputs[index][None]], dim=1)
        rotations, states = named.get("position_embeddings") or (), edit_and_read(index, RESID_PRE, states)
        return (states,), named | layer_arguments(first_alike, windows[index], states.dtype, *rotations)

    def keep_final(normed: Tensor) -> Tensor:
        final.append(normed[0].index_select(0, plan_on(normed.device).final_rows))
        return normed[:, :1].expand(-1, len(plan.tokens), -1)  # GPT-2 expects as many rows as it was given.

    rotation_on: Callable[[Tensor, torch.device], Tensor] = cache(lambda table, device: table.to(device))
    first_with_plan: dict[tuple[int, torch.device], int] = {}
    with ExitStack() as hooks:
        for index, ((layer, device), layer_plan) in enumerate(zip(layers, plan.layers, strict=True)):
            first_alike = first_with_plan.setdefault((id(layer_plan), device), index)
            hooks.enter_context(layer.register_forward_pre_hook(partial(enter, index, first_alike), with_kwargs=True))
            for site, site_plan in layer_plan.sites.items():
                if site_plan.steps:
                    edits_on(site, device)  # A transfer in the middle of the pass would wait for the GPU.
                if site != RESID_PRE:
                    hooks.enter_context(sites.on_site(model, layer, site, partial(edit_and_read, index, site)))
            if layer_plan.biases:
                edits_on(HEAD, device)
            if layer_plan.computed < len(layer_plan.nodes):
                for name in model.family.per_token_modules:
                    hooks.enter_context(_only_computed_rows(layer.get_submodule(name), layer_plan))
        inputs = plan_on(model.device)
        embeddings = _embed(model, inputs.tokens, images if (plan.tokens < 0).any() else ())
        hooks.enter_context(model.attention_back_end(block_attention.NAME))
        hooks.enter_context(on_output(model.norm, keep_final))
        model.decoder(
            inputs_embeds=embeddings[None],
            attention_mask=embeddings.new_zeros(1, 1, 1, 1),  # Keeps transformers from building one.
            position_ids=inputs.rope_positions if len(inputs.rope_positions) == 1 else inputs.rope_positions[:, None],
            cache=kv_cache,
            use_cache=kv_cache is not None,
        )
    return PassResult(final[0], watched)


@cache
def _argument_names(forward: Callable) -> list[str]:
    """Return the names of a layer's arguments after its input. GPT-2 passes them by position."""
    return list(signature(forward).parameters)[2:]


@contextmanager
def _only_computed_rows(part: nn.Module, layer_plan: LayerPlan) -> Iterator[None]:
    """Spare a part of a layer the rows that are there only as keys and values."""
    spared = len(layer_plan.nodes) - layer_plan.computed
    with (
        on_input(part, lambda states: states[:, : layer_plan.computed]),
        on_output(part, lambda output: functional.pad(output, (0, 0, 0, spared))),
    ):
        yield


def _embed(model: Model, tokens: Tensor, images: Sequence[bytes]) -> Float[Tensor, "node d_model"]:
    embeddings = model.network.get_input_embeddings()(tokens.clamp(min=0))
    if not images:
        return embeddings
    features = torch.cat([model.images.features(image) for image in images]).to(embeddings)
    return torch.where(tokens[:, None] < 0, features.index_select(0, (~tokens).clamp(min=0)), embeddings)
