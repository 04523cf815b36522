"""Times torch's private oneDNN operations beside the public way, on the short passes that hold weights."""

import time
from collections.abc import Callable

import torch
from torch.nn import functional

from artifact.models.matmul import CpuMatmul
from artifact.models.numerics import cpu_multiplies_bf16, keep_freed_memory

SHAPES = [(8192, 2048), (2048, 8192), (2048, 2048)] * 6  # SmolLM2-1.7B's, and too many for the CPU's cache.
WEIGHTS_PER_CHUNK = 2**20


def widened_in_public(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    wide, chunks = rows.float(), weight.split(WEIGHTS_PER_CHUNK // weight.shape[1])
    return torch.cat([functional.linear(wide, chunk.float()) for chunk in chunks], dim=1).bfloat16()


def seconds(product: Callable, weights: list[torch.Tensor], rows: int) -> float:
    """Return the best of five rounds. Each has new rows, so that none is reused."""
    rounds = []
    for _ in range(5):
        inputs = [torch.randn(rows, weight.shape[1]).bfloat16() for weight in weights]
        started = time.perf_counter()
        for states, weight in zip(inputs, weights, strict=True):
            product(states, weight)
        rounds.append(time.perf_counter() - started)
    return min(rounds)


if __name__ == "__main__":
    keep_freed_memory()
    weights = [torch.randn(shape).bfloat16() for shape in SHAPES]
    for widened in (True, False) if cpu_multiplies_bf16() else (True,):
        for rows in (1, 16, 64, 512):
            public = seconds(widened_in_public if widened else functional.linear, weights, rows)
            if widened:
                public = min(
                    public, seconds(lambda x, w: functional.linear(x.float(), w), [w.float() for w in weights], rows)
                )
            mode = CpuMatmul(widened=widened)
            with mode.saving_work(0), mode:
                private = seconds(functional.linear, weights, rows)
            print(f"{'widened' if widened else 'bf16':8}{rows:4} rows: {public / private:.2f}×")
