"""Untrained weights, as a control: what a method also finds in a random network says nothing about training."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import torch

from artifact.base.memory import container_limit
from artifact.models.model import Model
from artifact.study.seeding import stream

ROOM_FOR_A_COPY = 2  # In sizes of the model: one for the copy, and one for drawing and using the untrained weights.


def forget_training(model: Model, seed: int) -> None:
    """Reinitialise every weight. This happens in place, because a second model might not fit in memory."""
    model.forget_weights()
    deviation = model.network.config.initializer_range

    def redraw(name: str, weight: torch.Tensor) -> None:
        if weight.dim() > 1:
            generator = torch.Generator().manual_seed(stream(seed, "untrained", name).getrandbits(32))
            fresh = torch.empty(weight.shape).normal_(0, deviation, generator=generator)
        elif name.endswith("bias"):
            fresh = torch.zeros(weight.shape)
        elif "lora_" in name:  # DoRA's magnitudes.
            fresh = torch.ones(weight.shape)
        else:  # A norm, whose neutral weight is 1 in Llama and 0 in Gemma.
            fresh = type(model.network.get_submodule(name.removesuffix(".weight")))(len(weight)).weight.data
        weight.data = fresh.bfloat16().to(weight)  # Rounded, so that both precisions get the same weights.

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # One generator keeps only one core busy.
        list(pool.map(redraw, *zip(*model.network.named_parameters(), strict=True)))


def spare_weights(model: Model) -> list[torch.Tensor] | None:
    """Return the weights in main memory, so that `forget_training` can be undone, or None if there is too little room.

    On a CPU this copies nothing, because `forget_training` replaces each tensor and does not write into it.
    """
    room = min(psutil.virtual_memory().available, container_limit() - psutil.Process().memory_info().rss)
    if room < ROOM_FOR_A_COPY * model.network.get_memory_footprint():
        return None
    return [weight.data.cpu() for weight in model.network.parameters()]


def restore_weights(model: Model, spare: list[torch.Tensor]) -> None:
    """Put back the weights that `spare_weights` returned."""
    for weight, trained in zip(model.network.parameters(), spare, strict=True):
        weight.data = trained.to(weight.device)
