"""The same sweep in nnsight, with many prompts in one batch as its documentation advises."""

import time
from collections.abc import Sequence

import nnsight
import plain
import torch
from torch import Tensor

from artifact.models.model import Model
from artifact.patching.runs import Probability, Run

BATCHES = (4, 8, 16, 32)


def best_batch(model: Model, readouts: Sequence[Probability]) -> int:
    """Time one full batch of each size on a prompt of the job, and return the size that is fastest for each prompt."""
    wrapped, ids = nnsight.NNsight(model.network), readouts[len(readouts) // 2].run.prompt.ids

    def seconds(size: int) -> float:
        started = time.perf_counter()
        with (
            model.inference(),
            wrapped.trace(torch.tensor([ids] * size, device=model.device), use_cache=False, logits_to_keep=1),
        ):
            wrapped.model.norm.output.save()
        return (time.perf_counter() - started) / size

    seconds(1)
    each = {size: seconds(size) for size in BATCHES}
    print("  nnsight's seconds a prompt, by batch size:", {size: round(taken, 3) for size, taken in each.items()})
    return min(each, key=each.__getitem__)


def probabilities(model: Model, readouts: Sequence[Probability], size: int) -> list[float]:
    """Prompts of like length share a batch, so that little of it is padding. nnsight leaves its hooks on the model."""
    wrapped, numbers = nnsight.NNsight(model.network), plain.by_run(readouts)
    activations: dict[Run, list[Tensor]] = {}
    found = {}
    for patching in (False, True):
        ids = {run: run.prompt.ids + plain.written(model, numbers[run]) for run in numbers}
        runs = sorted((run for run in numbers if bool(run.patches) == patching), key=lambda run: len(ids[run]))
        for start in range(0, len(runs), size):
            batch = runs[start : start + size]
            width = len(ids[batch[-1]])
            # Padding on the right needs no mask, as no token attends to what follows it.
            tokens = torch.tensor([ids[run] + (0,) * (width - len(ids[run])) for run in batch], device=model.device)
            with model.inference(), wrapped.trace(tokens, use_cache=False, logits_to_keep=1):
                for index, layer in enumerate(wrapped.model.layers):
                    states = layer.input
                    for row, run in enumerate(batch):
                        if patching:
                            states[row] = plain.patched(run, index, states[row], activations)
                        else:
                            activations.setdefault(run, []).append(states[row].clone())
                final = wrapped.model.norm.output.save()
            read = [final[row, len(run.prompt) - 1 : len(ids[run])] for row, run in enumerate(batch)]
            for run, logits in zip(batch, model.unembed(torch.cat(read)).split([*map(len, read)]), strict=True):
                found |= {Probability(run, n): plain.score(model, logits, n) for n in numbers[run]}
    return [found[readout] for readout in readouts]
