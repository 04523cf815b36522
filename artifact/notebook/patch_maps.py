"""A map by layer and position: one token's input to one layer is replaced at a time."""

from collections.abc import Sequence
from itertools import product

import pandas as pd
import torch

from artifact.base.errors import UsageError
from artifact.base.sites import RESID_PRE
from artifact.patching.engine import Engine
from artifact.patching.marked_prompts import Tokens
from artifact.patching.runs import Add, Probability, Run, States, Swap

Runs = dict[tuple[int, int], Run]  # By layer, counted from 0, and position in the target.


def paired(source: Tokens, target: Tokens) -> list[tuple[int, int]]:
    """Return each target position with its donor. One donor serves them all, and several serve one each."""
    if not len(target) or len(source) not in (1, len(target)):
        raise UsageError(
            f"There are {len(source)} source tokens for {len(target)} target tokens. Give one, or as many. "
            "A slice such as `tokens[-5:]` lines two prompts up at their ends."
        )
    return list(zip(target.positions, source.positions * (len(target) // len(source)), strict=True))


def swaps(source: Tokens, target: Tokens, layers: Sequence[int], rescale: bool) -> Runs:
    return {
        (layer, at): Run(target.prompt.encoded, (Swap((at,), (layer,), source.prompt.clean, (donor,), rescale),))
        for (at, donor), layer in product(paired(source, target), layers)
    }


def scrambled(engine: Engine, source: Tokens, target: Tokens, layers: Sequence[int], rescale: bool) -> Runs:
    """Return the same patches with each donor's coordinates shuffled, which keeps its norm and loses its content."""
    wanted = {
        at: (States(source.prompt.clean, donor), States(target.prompt.clean, at))
        for at, donor in paired(source, target)
    }
    states = engine.read(each for pair in wanted.values() for each in pair)
    runs, generator = Runs(), torch.Generator()
    for at, pair in wanted.items():
        donor, own = (torch.from_numpy(states[each]) for each in pair)
        donor = donor[:, torch.randperm(donor.shape[1], generator=generator.manual_seed(at))]
        if rescale:
            donor = donor * own.norm(dim=1, keepdim=True) / donor.norm(dim=1, keepdim=True).clamp(min=1e-12)
        runs |= {
            (layer, at): Run(target.prompt.encoded, (Add((at,), (layer,), donor[layer] - own[layer]),))
            for layer in layers
        }
    return runs


def table(engine: Engine, target: Tokens, n: int, patched: Runs, null: Runs) -> pd.DataFrame:
    """Return P(n) with a row for each layer, counted from 1, and a column for each measure and position."""
    clean = Probability(target.prompt.clean, n)
    read = engine.read([clean, *(Probability(run, n) for runs in (patched, null) for run in runs.values())], "map")

    def grid(runs: Runs) -> pd.DataFrame:
        return pd.Series({(layer + 1, at): read[Probability(run, n)] for (layer, at), run in runs.items()}).unstack()

    p, under_null = grid(patched), grid(null)
    found = pd.concat({"p": p, "null": under_null, "effect": p - under_null}, axis=1, names=["measure", "position"])
    found.attrs = {"n": clean.n, "clean": read[clean], "tokens": dict(zip(target.positions, target.text, strict=True))}
    found.attrs["site"] = RESID_PRE
    return found.rename_axis("layer")
