"""The baselines: the same declared work in plain transformers, one prompt a pass.

They run under `model.inference()`, so that they multiply matrices exactly as fast as the product does.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from artifact.models.model import Model
from artifact.models.prompts import Prompt
from artifact.patching.runs import Probability, Run, Swap

GOES_ON = (1, 2)  # These may be the start of 10 to 20, so the token after them is read too.


def localise(model: Model, prompt: Prompt, digits: dict[int, int]) -> Tensor:
    """The digits' logits at d0, d1 and d2, with a pass for each layer as in the routing authors' scripts."""
    rows = []
    for layer in model.layers:
        seen: list[Tensor] = []
        with (
            layer.register_forward_pre_hook(lambda _, inputs, seen=seen: seen.append(inputs[0][0, -1])),
            layer.post_attention_layernorm.register_forward_pre_hook(lambda _, i, seen=seen: seen.append(i[0][0, -1])),
            layer.register_forward_hook(lambda _, __, output, seen=seen: seen.append(output[0, -1])),
            model.eager_attention(),
            model.inference(),
        ):
            model.network(torch.tensor([prompt.ids], device=model.device), use_cache=False, logits_to_keep=1)
            rows.append(model.network.lm_head(model.decoder.norm(torch.stack(seen)))[:, list(digits.values())])
    return torch.stack(rows).float().cpu()


def by_run(readouts: Sequence[Probability]) -> dict[Run, list[int]]:
    """The numbers to score in each run. Sources and clean targets come first, for their activations."""
    numbers: dict[Run, list[int]] = defaultdict(list)
    for readout in readouts:
        for swap in readout.run.patches:
            assert isinstance(swap, Swap)
            numbers[swap.source] += []
            numbers[Run(readout.run.prompt)] += []
        numbers[readout.run].append(readout.n)
    return dict(sorted(numbers.items(), key=lambda item: bool(item[0].patches)))


def written(model: Model, numbers: list[int]) -> tuple[int, ...]:
    """The digit to append, so that one pass scores all of a run's numbers."""
    (n,) = {*numbers} & {*GOES_ON} or {None}
    return model.number(n) if n else ()


def score(model: Model, logits: Tensor, n: int) -> float:
    """From the logits at the prompt's last token and after it."""
    p = logits.float().softmax(dim=-1).cpu()
    return float(p[0, model.number(n)[0]] * (1 - p[1, model.starts_with_digit].sum() if n in GOES_ON else 1))


def patched(run: Run, layer: int, states: Tensor, activations: dict[Run, list[Tensor]]) -> Tensor:
    """One run's input to a layer, as [position, d_model]."""
    (swap,) = run.patches
    assert isinstance(swap, Swap)
    states, clean, at = states.clone(), activations[Run(run.prompt)][layer], list(swap.positions)
    if run.offline:
        states[: len(run.prompt) - 1] = clean[: len(run.prompt) - 1]
    if layer in swap.layers:
        donated = activations[swap.source][layer][list(swap.source_positions)].float()
        scale = clean[at].float().norm(dim=-1, keepdim=True) / donated.norm(dim=-1, keepdim=True)
        states[at] = (donated * scale if swap.rescale else donated).to(states.dtype)
    return states


def probabilities(model: Model, readouts: Sequence[Probability], *, cache_features: bool = False) -> list[float]:
    """One pass for each distinct run, with the activations of sources and clean targets reused."""
    activations: dict[Run, list[Tensor]] = defaultdict(list)
    images: dict[bytes, dict[str, Any]] = {}
    found = {}

    def hook(run: Run, layer: int, _: Any, inputs: tuple) -> tuple | None:
        if run.patches:
            return (patched(run, layer, inputs[0][0], activations)[None], *inputs[1:])
        activations[run].append(inputs[0][0])
        return None

    for run, numbers in by_run(readouts).items():
        more, image = written(model, numbers), run.prompt.image
        inputs = {"input_ids": torch.tensor([run.prompt.ids + more], device=model.device)}
        with ExitStack() as hooks, model.inference():
            if image is not None:
                images[image] = images.get(image) or _image_inputs(model, image, cache_features)
                inputs |= images[image]
            for index, layer in enumerate(model.layers):
                hooks.enter_context(layer.register_forward_pre_hook(partial(hook, run, index)))
            logits = model.network(**inputs, use_cache=False, logits_to_keep=1 + len(more)).logits[0]
        found |= {Probability(run, n): score(model, logits, n) for n in numbers}
    return [found[readout] for readout in readouts]


def _image_inputs(model: Model, image: bytes, as_features: bool) -> dict[str, Any]:
    pixels = model.chat.processor.image_processor(
        [[Image.open(BytesIO(image))]], do_image_splitting=False, return_tensors="pt"
    ).to(model.device, dtype=model.network.dtype)
    inputs = {name: pixels[name] for name in ("pixel_values", "pixel_attention_mask")}
    return {"mm_encoder_outputs": {"image": model.network.get_image_features(**inputs)}} if as_features else inputs
