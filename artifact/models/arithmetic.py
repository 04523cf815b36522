"""How numbers are computed: true fp32, deterministic kernels, and usable bf16 on every CPU."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

TORCH_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
WEIGHTS_PER_CHUNK = 2**20  # Stays in the CPU's cache once widened. Many rows of states pay for larger chunks.


def make_deterministic() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = False
    # Without warn_only, an operation that CUDA has no deterministic kernel for would end the run.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def cpu_multiplies_bf16() -> bool:
    """oneDNN also claims bf16 on AVX-512 CPUs where it only emulates it, so ask the CPU as well."""
    instructions = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return instructions and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


class WidenedProducts(TorchFunctionMode):
    """Multiply bf16 matrices with the fp32 kernels, and round the result to bf16.

    bf16 hardware also accumulates in fp32, so only the order of the sums differs. On a CPU without such
    hardware, torch's own bf16 kernels are several times slower than this.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        products = (functional.linear, torch.conv2d, torch.conv3d, functional.scaled_dot_product_attention)
        if func not in products or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs)
        if func is functional.linear:
            return _linear(*args, **kwargs)
        return func(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()}).bfloat16()


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16 else value


def _linear(states: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    if states.numel() <= 4 * states.shape[-1]:  # So few rows are bound by reading the weights.
        return functional.linear(states, weight, bias)
    wide = states.float()
    rows = max(1, WEIGHTS_PER_CHUNK // weight.shape[1], 2 * (states.numel() // states.shape[-1]))
    result = states.new_empty((*states.shape[:-1], len(weight)))
    for start in range(0, len(weight), rows):
        chunk = slice(start, start + rows)
        result[..., chunk] = functional.linear(
            wide, weight[chunk].float(), bias if bias is None else _widen(bias[chunk])
        )
    return result
