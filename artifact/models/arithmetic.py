"""How numbers are computed: true fp32, deterministic kernels, and usable bf16 on every CPU."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

TORCH_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
WEIGHTS_PER_CHUNK = 2**20  # Stays in the CPU's cache once widened. Many rows of states pay for larger chunks.
FEW_ROWS = 4  # Up to here, a product is bound by reading the weights, and widening them does not pay.
ONEDNN = torch.backends.mkldnn.is_available()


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

    def __init__(self) -> None:
        super().__init__()
        # glibc hands freed blocks back to the system until it has freed a larger one. Each widened chunk would then
        # be paged in anew, which doubles the time of a pass.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        self._latest: dict[Tensor, tuple[Tensor, Tensor]] | None = None  # Each weight's last input and output.

    @contextmanager
    def reusing_rows(self) -> Iterator[None]:
        """Do not multiply again the leading rows that equal, bit for bit, those a weight saw last.

        Most of a routing prompt is the start of the one before. Each pass still runs whole and unpadded, and
        oneDNN sums a row alike whatever rows come with it, so no result changes. No weight may change in this block.
        """
        self._latest = {} if ONEDNN else None
        try:
            yield
        finally:
            self._latest = None

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        products = (functional.linear, torch.conv2d, torch.conv3d, functional.scaled_dot_product_attention)
        if func not in products or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs)
        if func is functional.linear:
            return self._linear(*args, **kwargs)
        return func(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()}).bfloat16()

    def _linear(self, states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = states.reshape(-1, states.shape[-1])
        if len(rows) == 1 and bias is None:
            result = torch.mv(weight, rows[0])
        elif len(rows) <= FEW_ROWS:
            result = functional.linear(rows, weight, bias)
        elif self._latest is None:
            result = _multiply(rows, weight, bias)
        else:
            seen, known = self._latest.get(weight, (rows[:0], rows.new_empty(0, len(weight))))
            shared = int((rows[: len(seen)] == seen[: len(rows)]).all(dim=1).cumprod(dim=0).sum())
            result = torch.cat([known[:shared], _multiply(rows[shared:], weight, bias)])
            self._latest[weight] = rows.clone(), result.clone()
        return result.view(*states.shape[:-1], len(weight))


class Fp32Activations(TorchFunctionMode):
    """Run a text decoder in fp32 whatever its weights' precision, without holding a second copy of them."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is functional.linear and args[1].dtype == torch.bfloat16:
            return _multiply(args[0].flatten(0, -2), *args[1:]).unflatten(0, args[0].shape[:-1])
        result = func(*args, **kwargs or {})
        return result.float() if func is functional.embedding else result


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value


def _multiply(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    wide, result = rows.float(), rows.new_empty(len(rows), len(weight))
    step = max(1, WEIGHTS_PER_CHUNK // weight.shape[1], 2 * len(rows))
    for start in range(0, len(weight) if len(rows) else 0, step):
        chunk = slice(start, start + step)
        operands = wide, weight[chunk].float(), bias if bias is None else bias[chunk].float()
        if ONEDNN and rows.is_cpu:
            result[:, chunk] = torch.ops.mkldnn._linear_pointwise(*operands, "none", [], "")
        else:
            result[:, chunk] = functional.linear(*operands)
    return result
