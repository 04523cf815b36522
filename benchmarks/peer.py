"""The same sweep in nnsight, with many prompts in one batch as its documentation advises."""

from collections.abc import Sequence

import nnsight
import plain
import torch
from torch import Tensor

from artifact.models.model import Model
from artifact.patching.runs import Probability, Run

BATCH = 16  # Of about 1,000 tokens, as the product's packs are.


def probabilities(model: Model, readouts: Sequence[Probability]) -> list[float]:
    """Prompts of like length share a batch, so that little of it is padding. nnsight leaves its hooks on the model."""
    wrapped, numbers = nnsight.NNsight(model.network), plain.by_run(readouts)
    activations: dict[Run, list[Tensor]] = {}
    found = {}
    for patching in (False, True):
        ids = {run: run.prompt.ids + plain.written(model, numbers[run]) for run in numbers}
        runs = sorted((run for run in numbers if bool(run.patches) == patching), key=lambda run: len(ids[run]))
        for start in range(0, len(runs), BATCH):
            batch = runs[start : start + BATCH]
            width = len(ids[batch[-1]])
            # Padding on the right needs no mask, as no token attends to what follows it.
            tokens = torch.tensor([ids[run] + (0,) * (width - len(ids[run])) for run in batch], device=model.device)
            with model.running(), wrapped.trace(tokens, use_cache=False, logits_to_keep=1):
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
