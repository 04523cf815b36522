"""Attribution patching with integrated gradients, which estimates the effects of all patches at once.

To first order, a patch moves the score by (source's activation − target's activation) · the score's gradient there.
A single gradient misses effects that saturate, so it is averaged along a path from the target to the source. At step k
of m, the residual stream of the aligned tokens is held k / m of the way to the source's, before each attention and each
MLP. Gradients pass through as if it were not held. With one step, this is plain attribution patching.

The steps differ only in the held states, so they go through the model together, as the rows of one batch.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import product

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from artifact.base.errors import UsageError
from artifact.base.progress import progress
from artifact.base.sites import RESID_MID, RESID_PRE
from artifact.models import sites
from artifact.models.model import Model
from artifact.patching import scores
from artifact.patching.engine import Engine, can_pack, chunks
from artifact.patching.pairs import Component, Pair, require_gap
from artifact.patching.runs import Activations, Run
from artifact.patching.unpacked import plain_pass

SiteValues = Float[Tensor, "position layer width"]
TOKENS_IN_A_BATCH = 512  # The backward pass keeps about 4 MB for each token of an 8B model in bf16.


@torch.inference_mode(False)
def estimates(engine: Engine, pairs: Sequence[Pair], chosen: Sequence[Component], steps: int) -> np.ndarray:
    """Return each component's estimate of `recovered`."""
    moved, gaps, by_site = np.zeros(len(chosen)), [], dict[str, list[int]]()
    for index, component in enumerate(chosen):
        by_site.setdefault(component.site, []).append(index)
    layers, units = np.array([(component.layer, component.unit or 0) for component in chosen]).T
    # Components have positions only if all the pairs share them. The last row of the effects is their sum.
    row_at = {position: row for row, position in enumerate(pairs[0].positions)} | {None: -1}
    rows = np.array([row_at[component.position] for component in chosen])
    for pair in progress("attribution", pairs):
        effects, gap = _of_pair(engine, pair, [*by_site], steps)
        gaps.append(gap)
        for site, some in by_site.items():
            with_sum = np.concatenate([effects[site], effects[site].sum(axis=0, keepdims=True)])
            moved[some] += with_sum[rows[some], layers[some], units[some]]
    require_gap(pairs, gaps)
    return moved / sum(gaps)


def _of_pair(engine: Engine, pair: Pair, named: list[str], steps: int) -> tuple[dict[str, np.ndarray], float]:
    """Return each site's effects by position, layer and unit, and the gap between the pair's scores."""
    model, prompts = engine.model, (pair.source, pair.target)
    stream = [RESID_PRE] if model.parallel else [RESID_PRE, RESID_MID]
    asked = {
        site: [Activations(Run(prompt), pair.at(prompt), range(len(model.layers)), site) for prompt in prompts]
        for site in (*stream, *named)
    }
    read = engine.read([*pair.ends(), *(readout for both in asked.values() for readout in both)])
    source, target = ({site: torch.from_numpy(read[both[end]]) for site, both in asked.items()} for end in (0, 1))
    summed = {site: torch.zeros_like(target[site]) for site in named}
    # A hook of the user's may expect a batch of one.
    at_once = max(1, TOKENS_IN_A_BATCH // len(pair.target)) if can_pack(model) else 1
    for shares in (torch.arange(steps) / steps).view(-1, 1, 1, 1).split(at_once):
        held = {site: torch.lerp(target[site], source[site], shares).to(model.device) for site in stream}
        for site, gradient in zip(named, _gradients(model, pair, held, named), strict=True):
            summed[site] += gradient
    effects = {}
    for site in named:
        by_dimension = (source[site] - target[site]) * summed[site] / steps
        effects[site] = by_dimension.unflatten(-1, (sites.units(model, site) or 1, -1)).sum(-1).numpy()
    return effects, np.subtract(*map(read.__getitem__, pair.ends()))


def _gradients(
    model: Model, pair: Pair, held: dict[str, Float[Tensor, "step position layer width"]], named: list[str]
) -> Iterable[SiteValues]:
    """Return the score's gradient at each named site, summed over the steps and over an answer's passes."""
    at, steps = torch.tensor(pair.at(pair.target), device=model.device), len(held[RESID_PRE])
    seen = {site: list[Tensor]() for site in named}

    def hold(site: str, layer: int, states: Tensor) -> Tensor:
        if site == RESID_PRE and not layer:  # The batch begins here, so an image is encoded only once.
            states = states.detach().expand(steps, -1, -1).requires_grad_()
        computed = states.index_select(1, positions := at.to(states.device))
        return states.index_copy(1, positions, held[site][:, :, layer].to(computed) + (computed - computed.detach()))

    @cache
    def logits_after(written: tuple[int, ...]) -> Tensor:
        return plain_pass(model, pair.target, written).logits[:, -1].float()

    def score_at(step: int) -> Tensor:
        return scores.evaluate(pair.score(Run(pair.target)), model, lambda written: logits_after(written)[step])

    with model.differentiable(), ExitStack() as hooks:
        for site in held:
            hooks.enter_context(sites.in_each_layer(model, site, partial(hold, site)))
        for site, layer in product(named, dict.fromkeys(model.layers)):
            hooks.enter_context(sites.on_site(model, layer, site, seen[site].append))
        score = torch.stack([*map(score_at, range(steps))]).sum()
        if not score.requires_grad:
            raise UsageError("No gradient flows through the metric. Compute it with torch, or use `scan`.")
        activations = [values for site in named for values in seen[site]]
        gradients = torch.autograd.grad(score, activations, materialize_grads=True)
    rows = [gradient.to(model.device).index_select(1, at).float().sum(dim=0) for gradient in gradients]
    by_site = chunks(rows, len(rows) // len(named))
    return (torch.stack(passes, dim=1).unflatten(1, (-1, len(model.layers))).sum(dim=1).cpu() for passes in by_site)
