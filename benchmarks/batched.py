"""The baselines that a careful user would write: large batches, and one vectorised edit in each layer.

Sources run once, only the logits that are read are computed, and nothing is fetched from the device until the end. The
same code runs with plain hooks and with nnsight. It multiplies matrices with the product's own kernels.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product

import numpy as np
import plain
import torch
from torch import Tensor

from artifact.models.model import Model
from artifact.patching.engine import chunks
from artifact.patching.pairs import Pair
from artifact.patching.runs import Probability, Run

BATCH_SIZES = {"cpu": (4, 8, 16, 32, 64), "cuda": (64, 128, 256, 512)}
Edits = Mapping[str, Callable[[Tensor], None]]  # By module of the decoder. Each reads or changes that module's input.
Forward = Callable[[Tensor, Edits], Tensor]  # From a batch of tokens to its final states.


def with_hooks(model: Model) -> Forward:
    """Return a forward pass that edits with torch's own hooks."""

    def forward(tokens: Tensor, edits: Edits) -> Tensor:
        with ExitStack() as hooks:
            for name, edit in edits.items():
                module = model.decoder.get_submodule(name)
                hooks.enter_context(module.register_forward_pre_hook(lambda _, inputs, edit=edit: edit(inputs[0])))
            return model.decoder(tokens, use_cache=False).last_hidden_state

    return forward


def with_nnsight(model: Model) -> Forward:
    """Return a forward pass that edits with nnsight. That leaves hooks on the model, so time the product first."""
    import nnsight

    wrapped = nnsight.NNsight(model.decoder)

    def forward(tokens: Tensor, edits: Edits) -> Tensor:
        with wrapped.trace(tokens, use_cache=False):
            for name, edit in edits.items():
                edit(wrapped.get(name).input)
            final = wrapped.norm.output.save()
        return final

    return forward


def best_batch(model: Model, forward: Forward, length: int) -> int:
    """Return the batch size that takes the least time for each prompt of this length."""

    def seconds(size: int) -> float:
        started = time.perf_counter()
        with model.inference(packed=True):
            float(forward(torch.zeros(size, length, dtype=torch.long, device=model.device), {})[0, 0, 0])
        return (time.perf_counter() - started) / size

    seconds(1)
    return min(BATCH_SIZES[model.device.type], key=seconds)


def _padded(model: Model, rows: Sequence[Sequence[int]]) -> Tensor:
    """Pad on the right, which needs no mask because no token attends to what follows it."""
    width = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=model.device)


def probabilities(model: Model, forward: Forward, size: int, readouts: Sequence[Probability]) -> list[float]:
    """Return P(n) for online runs that each have at most one swap, with rescaling, at the layers' inputs."""
    numbers, layers = plain.by_run(readouts), range(len(model.layers))
    ids = {run: run.prompt.ids + plain.written(model, numbers[run]) for run in numbers}
    by_length = sorted(numbers, key=lambda run: len(ids[run]))
    clean = {run: row for row, run in enumerate(run for run in by_length if not run.patches)}
    shape = len(layers), len(clean), max(map(len, ids.values())), model.config.hidden_size
    scores, digits = dict[Probability, Tensor](), model.starts_with_digit.to(model.device)

    def keep(first_row: int, layer: int, states: Tensor) -> None:
        kept[layer, first_row : first_row + len(states), : states.shape[1]] = states

    def swap(places: Tensor, is_active: Tensor, layer: int, states: Tensor) -> None:
        row, position, target, source, source_position = places
        donated, own = kept[layer, source, source_position].float(), kept[layer, target, position].float()
        donated *= own.norm(dim=-1, keepdim=True) / donated.norm(dim=-1, keepdim=True)
        states[row, position] = torch.where(is_active[:, layer, None], donated.to(states.dtype), states[row, position])

    def editor(batch: Sequence[Run]) -> Callable[[int, Tensor], None]:
        if not batch[0].patches:
            return partial(keep, clean[batch[0]])
        places, is_active = [], []
        for row, run in enumerate(batch):
            (patch,) = run.patches
            target, source = clean[Run(run.prompt)], clean[patch.source]
            places += [
                (row, at, target, source, of) for at, of in zip(patch.positions, patch.source_positions, strict=True)
            ]
            is_active += [[layer in patch.layers for layer in layers]] * len(patch.positions)
        return partial(swap, torch.tensor(places, device=model.device).T, torch.tensor(is_active, device=model.device))

    with model.inference(packed=True):
        kept = torch.empty(shape, dtype=model.dtype, device=model.device)
        for batch in [*chunks([*clean], size), *chunks([run for run in by_length if run.patches], size)]:
            edit = editor(batch)
            asked = [(row, run, n) for row, run in enumerate(batch) for n in numbers[run]]
            table = [(row, len(run.prompt) - 1, model.number(n)[0], n in plain.GOES_ON) for row, run, n in asked]
            row, last, digit, _ = torch.tensor(table, dtype=torch.long, device=model.device).view(-1, 4).T
            longer = torch.tensor([index for index, entry in enumerate(table) if entry[3]], dtype=torch.long).to(row)
            tokens = _padded(model, [ids[run] for run in batch])
            final = forward(tokens, {f"layers.{layer}": partial(edit, layer) for layer in layers})
            p = model.unembed(final[row, last]).softmax(dim=-1).gather(1, digit[:, None])[:, 0]
            p[longer] *= 1 - (model.unembed(final[row[longer], last[longer] + 1]).softmax(dim=-1) * digits).sum(dim=-1)
            scores |= zip((Probability(run, n) for _, run, n in asked), p, strict=True)
    return torch.stack([scores[readout] for readout in readouts]).tolist()


def head_scan(model: Model, forward: Forward, size: int, pairs: Sequence[Pair], layers: Sequence[int]) -> np.ndarray:
    """Return the mean score of the sources, of the targets, and of the targets with each head patched in turn."""
    heads, kept = model.config.num_attention_heads, dict[int, Tensor]()
    columns = zip(*((pair.source.ids, pair.target.ids, pair.rights[0] + pair.wrongs[0]) for pair in pairs), strict=True)
    sources, targets, answers = (torch.tensor(column, device=model.device) for column in columns)
    runs = [*product(layers, range(heads), range(len(pairs)))]
    on_device = torch.tensor(runs, device=model.device).split(size)

    def scores(tokens: Tensor, pair: Tensor, edit: Callable[[int, Tensor], None], edited: Sequence[int]) -> Tensor:
        edits = {f"layers.{layer}.self_attn.o_proj": partial(edit, layer) for layer in edited}
        right, wrong = model.unembed(forward(tokens, edits)[:, -1]).gather(1, answers[pair]).T
        return right - wrong

    def keep(layer: int, values: Tensor) -> None:
        kept[layer] = values.unflatten(-1, (heads, -1))[: len(pairs)].clone()

    def patch(batch: Tensor, layer: int, values: Tensor) -> None:
        its_layer, head, pair = batch.T
        by_head, row = values.unflatten(-1, (heads, -1)), torch.arange(len(batch), device=values.device)
        is_here = (its_layer == layer)[:, None, None]
        by_head[row, :, head] = torch.where(is_here, kept[layer][pair, :, head], by_head[row, :, head])

    with model.inference(packed=True):
        both = torch.arange(len(pairs), device=model.device).repeat(2)
        results = [scores(torch.cat([sources, targets]), both, keep, layers)]
        for listed, batch in zip(chunks(runs, size), on_device, strict=True):
            edited = sorted({layer for layer, _, _ in listed})
            results.append(scores(targets[batch[:, 2]], batch[:, 2], partial(patch, batch), edited))
    return torch.cat(results).view(-1, len(pairs)).mean(dim=1).numpy(force=True)
