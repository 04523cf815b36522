"""Scans of every head: ours beside TransformerLens's and nnsight's, and at ten times the pairs."""

import resource
import time
import warnings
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
from artifact.base.errors import Caution
from artifact.base.paths import DATA
from artifact.base.process import set_up
from artifact.patching.pairs import Pair

IOI = DATA / "tests" / "fixtures" / "gpt2-ioi-pairs.csv"
GPT2 = "gpt2"
BATCHES = (8, 16, 32, 64)
NAMES = ("John", "Mary", "Tom", "James", "Dan", "Sid", "Martin", "Amy", "Paul", "Anna")


def counting_pairs(model: api.Counter, how_many: int) -> list[Pair]:
    """Ask for the apples among nine fruits, of which the source has more."""

    def prompt(apples: int) -> str:
        fruits = ", ".join(["apple"] * apples + ["pear"] * (9 - apples))
        return f"How many apples are in this list? {fruits}. Answer with one number."

    counts = [(8, 2), (9, 3), (7, 1)][:how_many]
    with warnings.catch_warnings(action="ignore", category=Caution):  # That the model counts badly changes no time.
        return model.pairs([(prompt(many), prompt(few), many, few) for many, few in counts])


def ours(model: api.Counter, pairs: list[Pair], layers: Sequence[int], by_position: bool) -> np.ndarray:
    return model.scan(pairs, "head", [layer + 1 for layer in layers], by_position=by_position)["recovered"].to_numpy()


def _batch(pairs: list[Pair], device: Any) -> tuple[Tensor, Tensor, Tensor]:
    columns = [[pair.source.ids, pair.target.ids, pair.right + pair.wrong] for pair in pairs]
    return tuple(torch.tensor(column, device=device) for column in zip(*columns, strict=True))


def _difference(logits: Tensor, answers: Tensor) -> Tensor:
    right, wrong = logits[:, -1].float().gather(1, answers).T
    return right - wrong


def lens_scan(pairs: list[Pair], device: Any) -> Callable[[Sequence[int], bool], np.ndarray]:
    """Load gpt2 into TransformerLens, and return its scan. It has the eight pairs in one batch, as in its own demo."""
    from transformer_lens import patching
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(GPT2, device=device, dtype=torch.float32)
    sources, targets, answers = _batch(pairs, device)
    model(targets)

    @torch.no_grad()
    def scan(layers: Sequence[int], by_position: bool) -> np.ndarray:
        logits, cache = model.run_with_cache(sources, names_filter=lambda name: name.endswith("hook_z"))
        source, target = (_difference(each, answers).mean() for each in (logits, model(targets)))

        def recovered(patched: Tensor) -> Tensor:
            return (_difference(patched, answers).mean() - target) / (source - target)

        if not by_position:
            return (
                patching.get_act_patch_attn_head_out_all_pos(model, targets, cache, recovered)
                .flatten()
                .numpy(force=True)
            )
        places = pd.DataFrame(
            product(layers, range(targets.shape[1]), range(model.cfg.n_heads)), columns=["layer", "pos", "head"]
        )
        found = patching.get_act_patch_attn_head_out_by_pos(
            model, targets, cache, recovered, index_axis_names=None, index_df=places
        )
        return found.view(len(layers), targets.shape[1], -1).transpose(1, 2).flatten().numpy(force=True)

    return scan


def nnsight_scan(model: api.Counter, pairs: list[Pair], layers: Sequence[int], size: int) -> np.ndarray:
    """Each row of a batch patches one head of one pair. nnsight leaves its hooks on the model."""
    import nnsight

    inner, heads = model.model, model.model.config.num_attention_heads
    wrapped, (sources, targets, answers) = nnsight.NNsight(inner.network), _batch(pairs, inner.device)
    kept, moved = {}, []
    with inner.inference(packed=True):
        with wrapped.trace(torch.cat([sources, targets]), use_cache=False, logits_to_keep=1):
            for layer in layers:
                kept[layer] = wrapped.model.layers[layer].self_attn.o_proj.input.unflatten(-1, (heads, -1))
            logits = wrapped.lm_head.output.save()
        source, target = _difference(logits, answers.repeat(2, 1)).view(2, -1).mean(dim=1)
        runs = product(layers, range(heads), range(len(pairs)))
        while batch := list(islice(runs, size)):
            rows = [pair for _, _, pair in batch]
            with wrapped.trace(targets[rows], use_cache=False, logits_to_keep=1):
                for row, (layer, head, pair) in enumerate(batch):
                    values = wrapped.model.layers[layer].self_attn.o_proj.input
                    values.unflatten(-1, (heads, -1))[row, :, head] = kept[layer][pair, :, head]
                logits = wrapped.lm_head.output.save()
            moved.append(_difference(logits, answers[rows]))
    return ((torch.cat(moved).view(-1, len(pairs)).mean(dim=1) - target) / (source - target)).numpy(force=True)


def best_batch(model: api.Counter, pairs: list[Pair]) -> int:
    """Time one batch of each size, and return the size that is fastest for each prompt."""
    import nnsight

    wrapped, each = nnsight.NNsight(model.model.network), {}
    for size in (1, *BATCHES):
        started, tokens = time.perf_counter(), torch.tensor([pairs[0].target.ids] * size, device=model.model.device)
        with model.model.inference(packed=True), wrapped.trace(tokens, use_cache=False, logits_to_keep=1):
            wrapped.lm_head.output.save()
        each[size] = round((time.perf_counter() - started) / size, 3)
    print("  nnsight's seconds a prompt, by batch size:", each)
    return min(BATCHES, key=each.__getitem__)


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
