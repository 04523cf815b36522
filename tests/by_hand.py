"""Patching as one would first write it: one prompt, one hook a layer, and nothing shared."""

from contextlib import ExitStack
from functools import partial

import torch

from artifact.patching.runs import Add, Run, Swap


def forward(model, run, more=(), inputs=None):
    """Each layer's input after patching, and the logits. `inputs` gives a prompt's keyword arguments."""
    clean = forward(model, Run(run.prompt), inputs=inputs)[0] if run.patches else None
    sources = {p: forward(model, p.source, inputs=inputs)[0] for p in run.patches if isinstance(p, Swap)}
    patched = {position for patch in run.patches for position in patch.positions}
    seen = []

    def hook(layer, _, arguments):
        states = arguments[0][0].to("cpu", copy=True)
        for position in range(len(run.prompt) - 1) if run.offline and patched else ():
            if not any(position in patch.positions and layer in patch.layers for patch in run.patches):
                states[position] = clean[layer][position]
        for patch in (patch for patch in run.patches if layer in patch.layers):
            for index, position in enumerate(patch.positions):
                if isinstance(patch, Swap):
                    donor = sources[patch][layer][patch.source_positions[index]]
                    scale = clean[layer][position].norm() / donor.norm().clamp(min=1e-12) if patch.rescale else 1
                    states[position] = donor * scale
                elif isinstance(patch, Add):
                    row = list(patch.layers).index(layer) if len(patch.vectors) == len(patch.layers) else layer
                    states[position] = (states if patch.pile_up else clean[layer])[position] + patch.vectors[row]
                else:
                    states[position] = 0
        seen.append(states)
        return (states[None].to(model.device), *arguments[1:])

    given = inputs(run.prompt) if inputs else {"input_ids": torch.tensor([[*run.prompt.ids, *more]])}
    given = {name: value.to(model.device) for name, value in given.items()}
    with ExitStack() as stack, torch.no_grad():
        for index, layer in enumerate(model.layers):
            stack.enter_context(layer.register_forward_pre_hook(partial(hook, index)))
        return seen, model.network(**given, use_cache=False).logits[0].cpu()


def probability(model, run, n):
    """Of n's tokens in turn, and then of a token that is no digit."""
    tokenizer = model.chat.tokenizer
    tokens = tokenizer.encode(str(n), add_special_tokens=False)
    p = forward(model, run, tokens)[1][len(run.prompt) - 1 :].softmax(dim=-1)
    digits = [index for text, index in tokenizer.get_vocab().items() if text[0] in "0123456789"]
    return float(p[range(len(tokens)), tokens].prod() * (1 - p[-1, digits].sum()))
