"""Attribution patching with integrated gradients, which estimates the effects of all patches at once.

To first order, a patch moves the score by (source's activation − target's activation) · the score's gradient there.
A single gradient misses effects that saturate, so it is averaged along a path from the target to the source. At step k
of m, the residual stream of the aligned tokens is held k / m of the way to the source's, before each attention and each
MLP. Gradients pass through as if it were not held. With one step, this is plain attribution patching.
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
from artifact.patching.engine import Engine, chunks
from artifact.patching.pairs import Component, Pair, require_gap
from artifact.patching.runs import Activations, Run
from artifact.patching.unpacked import plain_pass

SiteValues = Float[Tensor, "position layer width"]


@torch.inference_mode(False)
def estimates(engine: Engine, pairs: Sequence[Pair], chosen: Sequence[Component], steps: int) -> np.ndarray:
    """Return each component's estimate of `recovered`."""
    moved, gaps, named = np.zeros(len(chosen)), [], list(dict.fromkeys(component.site for component in chosen))
    for pair in progress("attribution", pairs):
        by_site, gap = _of_pair(engine, pair, named, steps)
        gaps.append(gap)
        for index, (site, layer, unit, position) in enumerate(chosen):
            at = slice(None) if position is None else pair.positions.index(position)
            moved[index] += by_site[site][at, layer, unit or 0].sum()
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
    for step in range(steps):
        held = {site: torch.lerp(target[site], source[site], step / steps) for site in stream}
        for site, gradient in zip(named, _gradients(model, pair, held, named), strict=True):
            summed[site] += gradient
    effects = {}
    for site in named:
        by_dimension = (source[site] - target[site]) * summed[site] / steps
        effects[site] = by_dimension.unflatten(-1, (sites.units(model, site) or 1, -1)).sum(-1).numpy()
    return effects, np.subtract(*map(read.__getitem__, pair.ends()))


def _gradients(model: Model, pair: Pair, held: dict[str, SiteValues], named: list[str]) -> Iterable[SiteValues]:
    """Return the score's gradient at each named site. For answers of several tokens, it is summed over passes."""
    at, seen = list(pair.at(pair.target)), {site: list[Tensor]() for site in named}

    def hold(site: str, layer: int, given: Tensor) -> Tensor:
        states = (given if layer or site != RESID_PRE else given.detach().requires_grad_()).clone()
        computed = states[0, at]
        states[0, at] = held[site][:, layer].to(computed) + (computed - computed.detach())
        return states

    @cache
    def logits_after(written: tuple[int, ...]) -> Tensor:
        return plain_pass(model, pair.target, written).logits[0, -1].float()

    with model.differentiable(), ExitStack() as hooks:
        for site in held:
            hooks.enter_context(sites.in_each_layer(model, site, partial(hold, site)))
        for site, layer in product(named, dict.fromkeys(model.layers)):
            hooks.enter_context(sites.on_site(model, layer, site, seen[site].append))
        score = scores.evaluate(pair.score(Run(pair.target)), model, logits_after)
        if not score.requires_grad:
            raise UsageError("No gradient flows through the metric. Compute it with torch, or use `scan`.")
        activations = [values for site in named for values in seen[site]]
        gradients = torch.autograd.grad(score, activations, materialize_grads=True)
    rows = [gradient[0, at].float().cpu() for gradient in gradients]
    by_site = chunks(rows, len(rows) // len(named))
    return (torch.stack(passes, dim=1).unflatten(1, (-1, len(model.layers))).sum(dim=1) for passes in by_site)
