"""Scans of every head: ours, TransformerLens's, and ours at ten times the pairs."""

import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, permutations, product
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from artifact import api
from artifact.base.layers import layer_number
from artifact.base.paths import DATA
from artifact.base.process import set_up
from artifact.patching.pairs import Pair

IOI = DATA / "tests" / "fixtures" / "gpt2-ioi-pairs.csv"
GPT2 = "gpt2"
NAMES = ("John", "Mary", "Tom", "James", "Dan", "Sid", "Martin", "Amy", "Paul", "Anna")


def counting_pairs(model: api.Counter, how_many: int) -> list[Pair]:
    """Ask for the apples among nine fruits, of which the source has more. How well the model counts changes no time."""

    def prompt(apples: int) -> str:
        fruits = ", ".join(["apple"] * apples + ["pear"] * (9 - apples))
        return f"How many apples are in this list? {fruits}. Answer with one number."

    rows = [(prompt(many), prompt(few), str(many), str(few)) for many, few in [(8, 2), (9, 3), (7, 1)][:how_many]]
    return [Pair.of(model.model, "counting", row, lambda text: model.prompt(text).encoded, None) for row in rows]


def ours(
    model: api.Counter, pairs: list[Pair], layers: Sequence[int], by_position: bool, site: str = "head"
) -> np.ndarray:
    """Return the share of the gap that each head recovers, through the notebook API."""
    return model.scan(pairs, site, [*map(layer_number, layers)], by_position=by_position)["recovered"].to_numpy()


def recovered(scores: np.ndarray) -> np.ndarray:
    """Convert a baseline's scores of the source, the target and the patched runs to shares of the gap."""
    return (scores[2:] - scores[1]) / (scores[0] - scores[1])


def lens_scan(name: str, pairs: list[Pair], device: Any, **options: Any) -> Callable[..., np.ndarray]:
    """Load a model into TransformerLens, and return its scan. That has all the pairs in one batch, as in its demo."""
    from transformer_lens import patching
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(name, device=device, **options)
    columns = zip(*((pair.source.ids, pair.target.ids, pair.rights[0] + pair.wrongs[0]) for pair in pairs), strict=True)
    sources, targets, answers = (torch.tensor(column, device=device) for column in columns)
    model(targets)

    def score(logits: Tensor) -> Tensor:
        right, wrong = logits[:, -1].float().gather(1, answers).T
        return (right - wrong).mean()

    @torch.no_grad()
    def scan(layers: Sequence[int], by_position: bool, site: str = "head") -> np.ndarray:
        hook, function = {"head": ("hook_z", "out"), "v": ("hook_v", "v")}[site]
        logits, cache = model.run_with_cache(sources, names_filter=lambda name: name.endswith(hook))
        axes = {"layer": layers, "pos": range(targets.shape[1]), "head": range(model.cfg.n_heads)}
        if not by_position:
            del axes["pos"]
        places = pd.DataFrame(product(*axes.values()), columns=[*axes])
        patch = getattr(patching, f"get_act_patch_attn_head_{function}_{'by_pos' if by_position else 'all_pos'}")
        patched = patch(model, targets, cache, score, index_axis_names=None, index_df=places)
        by_head = patched.view(len(layers), -1, model.cfg.n_heads).transpose(1, 2).flatten()
        return torch.cat([torch.stack([score(logits), score(model(targets))]), by_head.float()]).numpy(force=True)

    return scan


def _cost(how_many: int) -> tuple[float, int]:
    set_up()
    model, text = api.load(GPT2, dtype="fp32"), "When {} and {} went to the shops, {} gave the bag to"
    names = islice(permutations(NAMES, 2), how_many)
    pairs = model.pairs([(text.format(a, b, a), text.format(a, b, b), f" {b}", f" {a}") for a, b in names], raw=True)
    started = time.perf_counter()
    model.scan(pairs, "head")
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def growth() -> np.ndarray:
    """Return the time and the peak memory of 80 pairs, over those of 8. Each runs in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        few, many = pool.map(_cost, (8, 80))
    return np.divide(many, few)
