"""What this machine offers: its GPUs, memory and cores, and how fast it multiplies matrices."""

import os
import shutil
import subprocess
import time
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import psutil

from artifact.base.errors import CannotRunError
from artifact.base.memory import container_limit
from artifact.models.gpus import Gpu, usable
from artifact.pipeline.subprocesses import call_in_subprocess

LEAST_DRIVER = 580  # The NVIDIA driver that CUDA 13.0 needs, which comes with the locked version of torch.
Gflops = dict[str, float]  # The speed of matrix products in GFLOP/s, by precision.
TYPICAL_GPU: Gflops = {"bf16": 80_000, "fp32": 20_000}  # About half the peak of an RTX A6000.
WIDTH = 2048  # Of the matrix that is timed.
ROWS, LONG_ENOUGH = (256, 2048, 16384), 0.005  # The timed product grows until it takes so many seconds.


class Machine(NamedTuple):
    """The devices, memory and speed of a machine."""

    cards: list[Gpu]  # If there are none, models run on the CPU.
    driver: str | None
    memory_gb: float
    cores: int
    gflops: Gflops = TYPICAL_GPU
    lacks_bf16: bool = False  # Whether models run on a CPU that has no bf16 instructions.

    @property
    def driver_too_old(self) -> bool:
        """Whether there is a GPU that torch cannot use until its driver is updated."""
        return not self.cards and self.driver is not None and int(self.driver.split(".")[0]) < LEAST_DRIVER


@cache
def inspect() -> Machine:
    """Describe this machine. torch is imported in a child process, so that this one holds no memory for it."""
    return call_in_subprocess(_inspect_with_torch, failure="torch cannot compute on this machine")


def measured_gflops() -> Gflops | None:
    """Return this machine's speed, or None if torch does not start."""
    try:
        return inspect().gflops
    except CannotRunError:
        return None


def _inspect_with_torch() -> Machine:
    import torch

    from artifact.models import devices, matmul, numerics

    numerics.keep_freed_memory()
    gpus = usable(cards := devices.visible_gpus())
    device = torch.device("cuda", gpus[0].number) if gpus else torch.device("cpu")

    def gflops(dtype: Any) -> float:
        weight = torch.ones(2 * WIDTH, WIDTH, dtype=dtype, device=device)
        for rows in ROWS:
            states = torch.ones(rows, WIDTH, dtype=dtype, device=device)
            if (seconds := min(timed(states, weight) for _ in range(3))) > LONG_ENOUGH:
                break
        return 2 * rows * weight.numel() / seconds / 1e9

    def timed(states: Any, weight: Any) -> float:
        started = time.perf_counter()
        with matmul.matmul_mode_for(device, weight.dtype) or nullcontext():
            float(torch.nn.functional.linear(states, weight)[0, 0])  # Reading a value waits for the device.
        return time.perf_counter() - started

    speeds: Gflops = {name: gflops(dtype) for name, dtype in numerics.TORCH_DTYPES.items()}
    memory_gb = min(psutil.virtual_memory().total, container_limit()) / 1e9
    lacks_bf16 = not (cards or numerics.cpu_multiplies_bf16())
    return Machine(cards, driver_version(), memory_gb, torch.get_num_threads(), speeds, lacks_bf16)


def driver_version() -> str | None:
    """Return the version of the NVIDIA driver, or None if no GPU is visible."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    version = subprocess.run(query, capture_output=True, text=True, check=False).stdout.partition("\n")[0]
    return version if version[:1].isdigit() else None
