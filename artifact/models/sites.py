"""The places in a layer that can be read and edited, under the field's names, in every family."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import cycle
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn

from artifact.base.errors import UsageError, require_known
from artifact.base.sites import ATTN_OUT, HEAD, MLP_OUT, NEURON, RESID_MID, RESID_POST, RESID_PRE, SITES
from artifact.models.hooks import on_input, on_output, part
from artifact.models.model import Model

Values = Float[Tensor, "1 pos width"]


def require(model: Model, site: str) -> None:
    if require_known("site", site, SITES) == RESID_MID and model.parallel:
        raise UsageError(
            f"This {model.config.model_type} model has no {RESID_MID}, as its attention and its MLP run in parallel. "
            f"Use {ATTN_OUT} or {RESID_POST}."
        )


def require_equal_widths(model: Model, site: str) -> None:
    if len({width(model, site, layer) for layer in range(len(model.layers))}) > 1:
        raise UsageError(
            f"The layers have different numbers of {site}s, as after pruning. Load the unpruned model, and zero those "
            f"{site}s instead."
        )


def require_unpruned(model: Model, site: str) -> None:
    """Pruning tools narrow the matrices and leave the config alone, so a head's number would name other dimensions."""
    if site in (HEAD, NEURON):
        require_equal_widths(model, site)
    if site != HEAD:
        return
    config = model.config
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    if (heads := width(model, site) / head_size) != config.num_attention_heads:
        raise UsageError(
            f"Each layer has {heads:g} heads, but the config has {config.num_attention_heads}, as after pruning. Set "
            f"its `num_attention_heads` to {heads:g}, and its `head_dim` to {head_size}."
        )


def width(model: Model, site: str, layer: int = 0) -> int:
    if site not in (HEAD, NEURON):
        return model.config.hidden_size
    projection: Any = part(
        model.layers[layer], model.family.after_heads if site == HEAD else model.family.after_neurons
    )
    return getattr(projection, "nx", None) or projection.in_features  # GPT-2's projections are no `Linear`.


def units(model: Model, site: str) -> int:
    """Return how many heads or neurons a layer has at this site. Grouped queries count one by one."""
    return model.config.num_attention_heads if site == HEAD else width(model, site) if site == NEURON else 0


def columns(model: Model, site: str, chosen: Sequence[int] | None) -> list[int] | slice:
    """Return the dimensions of a site that these heads or neurons fill."""
    if chosen is None:
        return slice(None)
    size = width(model, site) // units(model, site)
    return [unit * size + offset for unit in chosen for offset in range(size)]


def on_site(
    model: Model, layer: nn.Module, site: str, visit: Callable[[Values], Values | None], *, edits: bool = False
) -> AbstractContextManager[None]:
    """Show `visit` a site's values. What it returns, if anything, takes their place."""
    family = model.family

    def in_place(values: Tensor) -> None:  # The skip connection holds this very tensor, until a hook replaces it.
        if (edited := visit(values)) is not None:
            values.copy_(edited)

    if site in (RESID_PRE, RESID_POST):
        return (on_input if site == RESID_PRE else on_output)(layer, visit)
    if site == RESID_MID:
        return on_input(part(layer, family.after_attention), in_place, first=edits)
    if site in (HEAD, NEURON):
        return on_input(part(layer, family.after_heads if site == HEAD else family.after_neurons), visit)
    return on_output(part(layer, family.mlp_out if site == MLP_OUT else family.attn_norm or family.after_heads), visit)


@contextmanager
def in_each_layer(model: Model, site: str, visit: Callable[[int, Values], Values | None]) -> Iterator[None]:
    """Let `visit` edit each layer's values. A layer that runs twice is hooked once, and counts as two."""
    index = cycle(range(len(model.layers)))
    with ExitStack() as hooks:
        for layer in dict.fromkeys(model.layers):
            hooks.enter_context(on_site(model, layer, site, lambda values: visit(next(index), values), edits=True))
        yield
