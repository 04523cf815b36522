"""Prints what torch finds on this machine, and how fast it multiplies here, as JSON."""

import json
import time
from contextlib import nullcontext
from typing import Any

import torch

from artifact.base.process import set_up
from artifact.models.devices import visible_cards
from artifact.models.gpus import usable
from artifact.models.matmul import matmul_mode_for
from artifact.models.numerics import TORCH_DTYPES, cpu_multiplies_bf16, keep_freed_memory

WIDTH, WEIGHTS = 2048, 8  # Together the weights exceed a device's cache, as a model's do.
ROWS, LONG_ENOUGH = (256, 2048, 16384), 0.005  # A pass grows until it takes so many seconds.


def rates(device: torch.device, dtype: torch.dtype) -> tuple[float, float]:
    """Return the GFLOP/s of a long pass, and the GB/s at which a pass of one token reads its weights."""
    weights = [torch.ones(2 * WIDTH, WIDTH, dtype=dtype, device=device) for _ in range(WEIGHTS)]

    def seconds(rows: int, some: list[torch.Tensor]) -> float:
        states, started = torch.ones(rows, WIDTH, dtype=dtype, device=device), time.perf_counter()
        with matmul_mode_for(device, dtype) or nullcontext():
            for weight in some:
                float(torch.nn.functional.linear(states, weight)[0, 0])
        return (time.perf_counter() - started) / len(some)

    for rows in ROWS:
        if (long := min(seconds(rows, weights[:1]) for _ in range(3))) > LONG_ENOUGH:
            break
    single = min(seconds(1, weights) for _ in range(3))
    return 2 * rows * weights[0].numel() / long / 1e9, weights[0].nbytes / single / 1e9


def found() -> dict[str, Any]:
    keep_freed_memory()
    gpus = usable(cards := visible_cards())
    device = torch.device("cuda", gpus[0].number) if gpus else torch.device("cpu")
    measured = {name: rates(device, dtype) for name, dtype in TORCH_DTYPES.items()}
    gflops, reading = ({name: pair[index] for name, pair in measured.items()} for index in (0, 1))
    slow_bf16 = {} if cards or cpu_multiplies_bf16() else gflops
    return {"cards": cards, "cores": torch.get_num_threads(), "gflops": slow_bf16, "rates": [gflops, reading]}


if __name__ == "__main__":
    set_up()
    print(json.dumps(found()))
