"""What this machine offers. Torch is asked in a process of its own, which then gives its memory back."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

from artifact.base.errors import CannotRunError
from artifact.base.memory import container_limit

LEAST_DRIVER = 580  # For CUDA 13.0, which the locked torch brings.


@dataclass(frozen=True)
class Machine:
    gpus: list[tuple[str, float]]  # Each one's name and free memory in GB.
    driver: str | None
    memory_gb: float
    cores: int
    gflops: dict[str, float]  # By precision. Measured on a CPU without bf16 instructions.

    @property
    def room_gb(self) -> float:
        return sum(free for _, free in self.gpus) if self.gpus else self.memory_gb

    @property
    def driver_too_old(self) -> bool:
        return not self.gpus and self.driver is not None and int(self.driver.split(".")[0]) < LEAST_DRIVER


def inspect() -> Machine:
    asked = subprocess.run([sys.executable, "-m", __name__], capture_output=True, text=True, check=False)
    if asked.returncode:
        raise CannotRunError(f"torch does not start: {asked.stderr.strip().splitlines()[-1:]}. Reinstall the lock.")
    return Machine(
        **json.loads(asked.stdout.splitlines()[-1]),
        driver=driver_version(),
        memory_gb=min(psutil.virtual_memory().total, container_limit()) / 1e9,
    )


def driver_version() -> str | None:
    """None unless a GPU is visible."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    version = subprocess.run(query, capture_output=True, text=True, check=False).stdout.partition("\n")[0]
    return version if version[:1].isdigit() else None


def _ask_torch() -> dict:
    import torch

    from artifact.models.arithmetic import TORCH_DTYPES, cpu_multiplies_bf16, keep_freed_memory
    from artifact.models.products import CpuProducts

    def gflops(dtype: torch.dtype) -> float:
        states, weight, seconds = torch.ones(64, 2048, dtype=dtype), torch.ones(8192, 2048, dtype=dtype), []
        for _ in range(5):
            started = time.perf_counter()
            with CpuProducts(widened=True):
                torch.nn.functional.linear(states, weight)
            seconds.append(time.perf_counter() - started)
        return 2 * len(states) * weight.numel() / min(seconds) / 1e9

    keep_freed_memory()
    devices = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    gpus = [(torch.cuda.get_device_name(index), torch.cuda.mem_get_info(index)[0] / 1e9) for index in devices]
    rates = {} if gpus or cpu_multiplies_bf16() else {name: gflops(dtype) for name, dtype in TORCH_DTYPES.items()}
    return {"gpus": gpus, "cores": torch.get_num_threads(), "gflops": rates}


if __name__ == "__main__":
    print(json.dumps(_ask_torch()))
