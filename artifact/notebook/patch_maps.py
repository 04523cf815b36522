"""Activation patching by layer and position, beside a null.

Each entry of a map is P(n) when one token's state is replaced at one layer. Any patch disturbs the model, so each entry
has a null: the same patch with a donor that should not carry the count n. The effect is the difference between the two.
"""

from dataclasses import replace
from itertools import product

import pandas as pd
import torch

from artifact.base.layers import layer_number
from artifact.notebook.edits import Edited, Site, donors_for
from artifact.patching.marked_prompts import Tokens
from artifact.patching.runs import Add, Probability

EditGrid = dict[tuple[int, int], Edited]  # By layer number, and by position in the target.


def swaps(site: Site, source: Tokens, rescale: bool) -> EditGrid:
    """Split a swap into one edit for each of the site's tokens and layers."""
    edits = EditGrid()
    for (token, donor), layer in product(zip(site.tokens, donors_for(site.tokens, source), strict=True), site.layers):
        entry = replace(site, tokens=token, layers=(layer,))
        edits[layer_number(layer), token.positions[0]] = entry.swap(donor, rescale=rescale)
    return edits


def shuffled_swaps(site: Site, source: Tokens, rescale: bool) -> EditGrid:
    """Return the same swaps with each donor's coordinates shuffled, which keeps its norm and destroys its content."""
    pairs = zip(donors_for(site.tokens, source), site.tokens, strict=True)
    states = [torch.from_numpy(values[0]) for values in site.values_at(token for pair in pairs for token in pair)]
    edits = EditGrid()
    for position, donor, clean in zip(site.tokens.positions, states[::2], states[1::2], strict=True):
        donor = donor[:, torch.randperm(donor.shape[1], generator=torch.Generator().manual_seed(position))]
        if rescale:
            donor = donor * clean.norm(dim=1, keepdim=True) / donor.norm(dim=1, keepdim=True).clamp(min=1e-12)
        for layer, change in zip(site.layers, donor - clean, strict=True):
            edits[layer_number(layer), position] = Edited(site.tokens.prompt, (Add((position,), (layer,), change),))
    return edits


def table(site: Site, n: int, patched: EditGrid, null: EditGrid) -> pd.DataFrame:
    """Run the edits, and return P(n) with a row for each layer and a column for each measure and position."""
    clean = Probability(site.tokens.prompt.clean, n)
    grids = [{key: Probability(edited.run, n) for key, edited in edits.items()} for edits in (patched, null)]
    results = site.engine.read([clean, *grids[0].values(), *grids[1].values()], "map")
    p, p_null = (pd.Series({key: results[readout] for key, readout in grid.items()}).unstack() for grid in grids)
    measures = pd.concat({"p": p, "null": p_null, "effect": p - p_null}, axis=1, names=["measure", "position"])
    tokens = dict(zip(site.tokens.positions, site.tokens.text, strict=True))
    measures.attrs = {"n": clean.n, "clean": results[clean], "tokens": tokens, "site": site.name}
    return measures.rename_axis("layer")
