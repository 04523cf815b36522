"""Prints what torch finds on this machine, and how fast it multiplies here, as JSON."""

import json
import time
from contextlib import nullcontext
from typing import Any

import torch

from artifact.models.arithmetic import TORCH_DTYPES, cpu_multiplies_bf16, keep_freed_memory
from artifact.models.cards import usable
from artifact.models.devices import visible_cards
from artifact.models.products import products_for

WIDTH, WEIGHTS = 2048, 8  # Together the weights exceed a CPU's cache, as a model's do.


def rates(device: torch.device, dtype: torch.dtype) -> tuple[float, float]:
    """Return the GFLOP/s of a long pass, and the GB/s at which a pass of one token reads its weights."""
    rows, side = (4096, 2 * WIDTH) if device.type == "cuda" else (256, WIDTH)
    weights = [torch.ones(2 * side, side, dtype=dtype, device=device) for _ in range(WEIGHTS)]

    def seconds(count: int, some: list[torch.Tensor]) -> float:
        states, started = torch.ones(count, side, dtype=dtype, device=device), time.perf_counter()
        with products_for(device, dtype) or nullcontext():
            for weight in some:
                float(torch.nn.functional.linear(states, weight)[0, 0])
        return (time.perf_counter() - started) / len(some)

    long, single = (min(seconds(*job) for _ in range(3)) for job in ((rows, weights[:1]), (1, weights)))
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
    print(json.dumps(found()))
