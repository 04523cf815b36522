"""Hooks on the sites of a layer, such as `resid_pre` or `head`, that work alike in every family."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import cycle
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from artifact.base.errors import UsageError, require_known
from artifact.base.sites import (
    ATTN_OUT,
    HEAD,
    KEY,
    MLP_OUT,
    NEURON,
    QUERY,
    RESID_MID,
    RESID_POST,
    RESID_PRE,
    SITES,
    SITES_WITH_HEADS,
    VALUE,
)
from artifact.models.hooks import on_input, on_output, part
from artifact.models.model import Model

SiteTensor = Float[Tensor, "1 pos width"]
QKV = (QUERY, KEY, VALUE)


def require(model: Model, site: str) -> None:
    """Raise a `UsageError` unless this model has this site."""
    if require_known("site", site, SITES) == RESID_MID and model.parallel:
        raise UsageError(
            f"This {model.config.model_type} model has no {RESID_MID}, as its attention and its MLP run in parallel. "
            f"Use {ATTN_OUT} or {RESID_POST}."
        )


def require_equal_widths(model: Model, site: str) -> None:
    """Raise a `UsageError` if a site is wider in some layers than in others."""
    if len({width(model, site, layer) for layer in range(len(model.layers))}) > 1:
        kind = "neurons" if site == NEURON else "heads"
        raise UsageError(
            f"The layers have different numbers of {kind}, as after pruning. Load the unpruned model, and zero those "
            f"{kind} instead."
        )


def require_unpruned(model: Model, site: str) -> None:
    """Raise a `UsageError` if pruning has left the layers unequal, or at odds with the config.

    Pruning tools narrow the matrices without updating the config, so a head's number would select the wrong dimensions.
    """
    if site in (*SITES_WITH_HEADS, NEURON):
        require_equal_widths(model, site)
    if site not in SITES_WITH_HEADS:
        return
    config = model.config
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    if (heads := width(model, HEAD) / head_size) != config.num_attention_heads:
        raise UsageError(
            f"Each layer has {heads:g} heads, but the config has {config.num_attention_heads}, as after pruning. Set "
            f"its `num_attention_heads` to {heads:g}, and its `head_dim` to {head_size}."
        )


def width(model: Model, site: str, layer: int = 0) -> int:
    """Return the number of dimensions of a site, in the layer with this index."""
    if site in (KEY, VALUE):
        last: Any = part(model.layers[layer], model.family.qkv[-1])
        outputs = getattr(last, "nf", None) or last.out_features
        return outputs if model.family.qkv[1:] else (outputs - width(model, HEAD, layer)) // 2
    if site not in (QUERY, HEAD, NEURON):
        return model.config.hidden_size
    projection: Any = _projection(model, model.layers[layer], site)
    return getattr(projection, "nx", None) or projection.in_features  # GPT-2's projections are `Conv1D`.


def _projection(model: Model, layer: nn.Module, site: str) -> nn.Module:
    return part(layer, model.family.after_neurons if site == NEURON else model.family.after_heads)


def units(model: Model, site: str) -> int:
    """Return how many heads or neurons a layer has at this site, or 0 at other sites.

    With grouped-query attention, `k` and `v` have fewer heads than `q` and `head`.
    """
    heads = model.config.num_attention_heads
    if site in (KEY, VALUE):
        return heads * width(model, site) // width(model, HEAD)
    return heads if site in SITES_WITH_HEADS else width(model, site) if site == NEURON else 0


def columns(model: Model, site: str, chosen: Sequence[int] | None) -> list[int] | slice:
    """Return the dimensions of a site that belong to these heads or neurons, or all of them for None."""
    if chosen is None:
        return slice(None)
    size = width(model, site) // units(model, site)
    return [unit * size + offset for unit in chosen for offset in range(size)]


def column_indices(model: Model, site: str, chosen: Sequence[int] | None, device: torch.device) -> Tensor | None:
    """Return `columns` as a tensor on a device, or None for all of them."""
    return None if chosen is None else torch.tensor(columns(model, site, chosen), device=device)


def on_site(
    model: Model,
    layer: nn.Module,
    site: str,
    visit: Callable[[SiteTensor], SiteTensor | None],
    *,
    edits: bool = False,
) -> AbstractContextManager[None]:
    """Call `visit` with a site's activations in one layer. If it returns a tensor, that replaces them.

    Pass `edits` if it may do so. At `resid_mid` it then runs before any other hook.
    """
    family = model.family

    def in_place(values: Tensor) -> None:  # The skip connection uses this same tensor, and must see the edit too.
        if (edited := visit(values)) is not None:
            values.copy_(edited)

    if site in (RESID_PRE, RESID_POST):
        return (on_input if site == RESID_PRE else on_output)(layer, visit)
    if site == RESID_MID:
        return on_input(part(layer, family.after_attention), in_place, first=edits)
    if site in QKV and len(family.qkv) == 1:
        return on_output(part(layer, family.qkv[0]), partial(_visit_fused, model, site, visit))
    if site in QKV:
        return on_output(part(layer, family.qkv[QKV.index(site)]), visit)
    if site in (HEAD, NEURON):
        return on_input(_projection(model, layer, site), visit)
    return on_output(part(layer, family.mlp_out if site == MLP_OUT else family.attn_norm or family.after_heads), visit)


def _visit_fused(model: Model, site: str, visit: Callable[[SiteTensor], SiteTensor | None], fused: Tensor) -> Tensor:
    """Visit one of the three parts of a fused projection's output.

    The output is put together again even without an edit, so that gradients pass through the tensor that was visited.
    """
    groups = units(model, site) if model.family.qkv_by_head else 1
    parts = [*fused.unflatten(-1, (groups, -1)).split([width(model, name) // groups for name in QKV], dim=-1)]
    values = parts[QKV.index(site)].flatten(-2)
    edited = visit(values)
    parts[QKV.index(site)] = (values if edited is None else edited).unflatten(-1, (groups, -1))
    return torch.cat(parts, dim=-1).flatten(-2)


@contextmanager
def in_each_layer(model: Model, site: str, visit: Callable[[int, SiteTensor], SiteTensor | None]) -> Iterator[None]:
    """Call `visit(layer index, activations)` in every layer. If it returns a tensor, that replaces them.

    A module that appears twice among the layers is hooked once, and visited under both indices.
    """
    index = cycle(range(len(model.layers)))
    with ExitStack() as hooks:
        for layer in dict.fromkeys(model.layers):
            hooks.enter_context(on_site(model, layer, site, lambda values: visit(next(index), values), edits=True))
        yield
