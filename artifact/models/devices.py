"""The GPUs that torch sees on this machine, and the device that each module of a network is placed on."""

import os
import platform
import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import nn

from artifact.base.errors import CannotRunError
from artifact.base.schema import Dtype
from artifact.models.families import FAMILIES
from artifact.models.gpus import WORKING_GB, Gpu, does_not_fit_message, gpus_for_model
from artifact.models.spec import ModelSpec

LEAST_CAPABILITY = (7, 5)  # The locked torch has no kernels for older GPUs.


def visible_gpus() -> list[Gpu]:
    """Return the visible GPUs. There are none if CUDA cannot start, although torch still counts the driver's."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of problems that `Gpu.fault` reports anyway.
        return [_inspect(number) for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]


def _label(number: int) -> str:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[number].strip() if listed else str(number)


def _inspect(number: int) -> Gpu:
    gpu = Gpu(number, _label(number), torch.cuda.get_device_name(number), 0)
    if (capability := torch.cuda.get_device_capability(number)) < LEAST_CAPABILITY:
        has, least = ("{}.{}".format(*version) for version in (capability, LEAST_CAPABILITY))
        return gpu._replace(fault=f"has compute capability {has}, and torch needs {least}: a T4, an RTX 20 or later")
    try:
        free = torch.cuda.mem_get_info(number)[0]
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return gpu._replace(fault=f"is full, or another process has it in exclusive mode ({cause})")
    free_gb = (free + torch.cuda.memory_reserved(number) - torch.cuda.memory_allocated(number)) / 1e9
    return gpu._replace(free_gb=free_gb, fault="" if free_gb > WORKING_GB else f"has only {free_gb:.1f} GB free")


def device_map(skeleton: nn.Module, spec: ModelSpec, dtype: Dtype) -> dict[str, Any]:
    """Return the `device_map` for `from_pretrained`, given the network on the meta device.

    Unlike transformers' "auto", this uses several GPUs only if the model does not fit on one, and never offloads.
    """
    if not (gpus := visible_gpus()):
        return {"": "cpu"}
    size = spec.billions, spec.decoder_dtype(dtype)
    if not (chosen := gpus_for_model(gpus, *size)):
        raise CannotRunError(f"{spec.name} cannot be loaded. {does_not_fit_message(gpus, *size)}")
    return _spread(skeleton, FAMILIES[spec.family].layers_path, chosen) if chosen[1:] else {"": chosen[0].number}


def _spread(skeleton: nn.Module, layers: str, gpus: Sequence[Gpu]) -> dict[str, int]:
    """Divide the decoder layers among GPUs in proportion to their room. The first GPU also takes all other modules.

    accelerate's `infer_auto_device_map` cannot replace this. It fills the GPUs greedily in index order, keeps room for
    the largest module free on the first, and sends what is left over to the disk. So it would offload a model that
    `gpus.gpus_for_model` has accepted with little to spare.
    """
    placed = {}
    path = layers.split(".")
    for depth, on_the_way in enumerate(path):
        for name, _ in skeleton.get_submodule(".".join(path[:depth])).named_children():
            if name != on_the_way:
                placed[".".join([*path[:depth], name])] = gpus[0].number
    whole = _size(skeleton)
    rooms = list(accumulate(gpu.room_gb for gpu in gpus))
    filled = whole - _size(skeleton.get_submodule(layers))
    for name, layer in skeleton.get_submodule(layers).named_children():
        middle = (filled + _size(layer) / 2) / whole * rooms[-1]
        placed[f"{layers}.{name}"] = next(gpu.number for gpu, end in zip(gpus, rooms, strict=True) if middle <= end)
        filled += _size(layer)
    return placed


def _size(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def facts(network: nn.Module) -> dict[str, Any]:
    """Return what a manifest records about the devices that hold a network."""
    used = sorted({weight.device.index for weight in network.parameters() if weight.is_cuda})
    cpu = f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"
    return {
        "device": ", ".join(map(torch.cuda.get_device_name, used)) or cpu,
        "cards": [*map(_label, used)],
        "peak_gpu_memory_gb": round(sum(map(torch.cuda.max_memory_allocated, used)) / 1e9, 1),
    }
