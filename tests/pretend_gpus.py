"""GPUs for a machine that has none.

Tensors stay on the CPU, but each storage is tagged with a card, and an operation that mixes devices raises as it does
under CUDA. So transformers, accelerate and this project all take their CUDA branches. That shows nothing about kernels,
rounding or real memory.

Cards are listed as in "48,24". Each is its free GB, perhaps with a compute capability as in "32@7.0", or is "busy".
The list "dead" is a driver that counts a card which CUDA cannot start.
"""

import os
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from artifact.models.matmul import matmul_mode_for

CPU = torch.device("cpu")
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nCompile with `TORCH_USE_CUDA_DSA` to debug."
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
ANY_DEVICES = {"grad", "copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type", "__set__"}
MOVES = {Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as}


def environment(cards, broken=""):
    """What gives these cards to a process and to all that it starts. On them, the function `broken` raises."""
    here = Path(__file__).with_name("pretend")
    return {
        "PRETEND_GPUS": cards,
        "PRETEND_BROKEN": broken,
        "CUDA_VISIBLE_DEVICES": None,
        "PATH": f"{here}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(here), str(here.parent), os.environ.get("PYTHONPATH")])),
    }


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "pretend_device", None) or tensor.device


def as_device(name):
    device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
    return torch.device("cuda", 0) if device == torch.device("cuda") else device


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [tensor for each in inside for tensor in tensors_in(each)]


class Cards:
    """The functions of `torch.cuda` that are asked about the hardware."""

    def __init__(self, listed):
        every, visible = listed.split(","), os.environ.get("CUDA_VISIBLE_DEVICES")
        self.dead = listed == "dead"
        self.listed = every if visible is None else [every[int(n)] for n in visible.split(",") if n.isdigit()]

    def is_available(self):
        return bool(self.listed) and not self.dead

    def device_count(self):
        return len(self.listed)

    def get_device_properties(self, device=0):
        if not self.is_available():
            raise RuntimeError("CUDA unknown error")
        free, _, capability = self.listed[as_device(device or 0).index].partition("@")
        major, minor = map(int, (capability or "8.6").split("."))
        return SimpleNamespace(
            name="Pretend GPU", major=major, minor=minor, free=free, total_memory=10**11, is_integrated=False
        )

    def get_device_name(self, device=0):
        return self.get_device_properties(device).name

    def get_device_capability(self, device=0):
        card = self.get_device_properties(device)
        return card.major, card.minor

    def mem_get_info(self, device=0):
        if (card := self.get_device_properties(device)).free == "busy":
            raise RuntimeError(BUSY)
        return int(float(card.free) * 1e9), card.total_memory

    def functions(self):
        nothing = ["current_device", "memory_reserved", "memory_allocated", "max_memory_allocated", "synchronize"]
        asked = [name for name in vars(Cards) if hasattr(torch.cuda, name) and not name.startswith("_")]
        zeros = dict.fromkeys([*nothing, "is_current_stream_capturing"], lambda *_, **__: 0)
        return zeros | {name: getattr(self, name) for name in asked}


class Tagging(TorchFunctionMode):
    def __init__(self, cards, broken):
        super().__init__()
        self.cards, self.broken, self.working = cards, broken, set()
        self.matmul_mode = matmul_mode_for(CPU, torch.bfloat16)  # So that values round as in a run on this CPU.

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            return self.attribute(func, *args)
        if func in MOVES:
            return self.move(*args, **kwargs) if args[1:] or kwargs else self.move(*args, name)
        if name in ANY_DEVICES or name in ("device", "_parse_to"):
            return func(*args, **kwargs)
        if name in ("as_tensor", "asarray") and isinstance(args[0], Tensor):
            return self.move(*args, **kwargs)
        device = self.common_device(name, args, kwargs)
        if kwargs.get("device") is not None:
            device = as_device(kwargs["device"])
            kwargs["device"] = CPU if device.type == "cuda" else device
        if device.type != "cuda":
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {device} device type tensor to numpy. Use Tensor.cpu() first.")
        if name == self.broken:
            raise RuntimeError(NO_KERNEL)
        products = self.matmul_mode if torch.is_inference_mode_enabled() else None  # They allow no gradients.
        result = products.__torch_function__(func, types, args, kwargs) if products else func(*args, **kwargs)
        return self.tagged(result, device)

    def attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name in ("is_cuda", "is_cpu"):
            return name == f"is_{device_of(tensor).type}"
        return device_of(tensor) if name == "device" else getter(tensor)

    def common_device(self, name, args, kwargs):
        """CUDA takes scalars and indices from the CPU, and also what a plain slice is set to."""
        operands = tensors_in(args[:1] if name == "__deepcopy__" else (args, kwargs))
        if name in ("__getitem__", "__setitem__"):
            index = args[1] if isinstance(args[1], tuple) else args[1:2]
            sliced = not any(isinstance(each, list) or getattr(each, "ndim", 0) for each in index)
            on_cards = [each for each in tensors_in(index) if device_of(each) != CPU]
            operands = [args[0], *on_cards, *([] if sliced else tensors_in(args[2:]))]
        devices = {device_of(each) for each in operands if each.dim() or device_of(each) != CPU}
        if len(devices) > 1 and any(each.type == "cuda" for each in devices):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {devices}.")
        return next(iter(devices), CPU)

    def move(self, tensor, *wishes, device=None, dtype=None, copy=False, **_):
        for wish in wishes:
            if isinstance(wish, Tensor):
                device, dtype = device_of(wish), wish.dtype
            elif isinstance(wish, torch.dtype):
                dtype = wish
            elif not isinstance(wish, bool | None):
                device = wish
        device = device_of(tensor) if device is None else as_device(device)
        moved = tensor.to(CPU if device.type == "cuda" else device, dtype, copy=copy or device != device_of(tensor))
        return self.tagged(moved, device) if device.type == "cuda" else moved

    def tagged(self, result, device):
        if device not in self.working:
            self.cards.mem_get_info(device)
            if self.cards.get_device_capability(device) < (7, 5):
                raise RuntimeError(NO_KERNEL)
            self.working.add(device)
        for tensor in tensors_in(result):
            tensor.untyped_storage().pretend_device = device
        return result


@contextmanager
def pretending(listed, broken=""):
    """Give these cards to this process."""
    cards, run = Cards(listed), threading.Thread.run

    def run_tagging(thread):  # A mode holds in one thread, and transformers loads weights in several.
        with Tagging(cards, broken):
            run(thread)

    with (
        mock.patch.multiple(torch.cuda, **cards.functions()),
        # Adam asks this of the driver before each step.
        mock.patch.object(torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False)),
        mock.patch.object(threading.Thread, "run", run_tagging),
        Tagging(cards, broken),
    ):
        yield
