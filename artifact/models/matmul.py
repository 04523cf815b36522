"""Faster matrix products on a CPU, and fp32 activations from bf16 weights on any device.

Both are `TorchFunctionMode`s: inside their `with` block they intercept torch's calls, so the model's code is unchanged.
To *widen* a tensor is to convert it from bf16 to fp32, which is exact. A *row* is one token's activations. A *held*
weight is a copy in oneDNN's own memory layout, which saves reordering it for every product.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from artifact.base.memory import container_limit
from artifact.models.numerics import cpu_multiplies_bf16, cpu_sums_bf16_rows_alike

ONEDNN = torch.backends.mkldnn.is_available()
FEW_ROWS = 4  # Up to here, a product is bound by reading the weights, and widening them does not pay.
SHORT_PASS = 128  # With more rows than this, widening the weights is only a small part of a product's cost.
WEIGHTS_PER_CHUNK = 2**20  # So many stay in the CPU's cache once widened. Many rows justify larger chunks.
MAX_BYTES_HELD = 4.2e9  # Keeps SmolLM2-1.7B under 10 GB in bf16, and 12 GB in fp32.
BYTES_LEFT_FREE = 3e9
WeightIn = tuple[Tensor, torch.dtype]  # Under `Fp32Activations`, one weight is used in both precisions.


def matmul_mode_for(device: torch.device, dtype: torch.dtype) -> "CpuMatmul | None":
    """Return the mode for a decoder whose states have this dtype, or None where torch's own products are best."""
    if device.type != "cpu":
        return None
    if not cpu_multiplies_bf16():
        return CpuMatmul(widened=True)
    return CpuMatmul(widened=False) if dtype == torch.float32 or cpu_sums_bf16_rows_alike() else None


class CpuMatmul(TorchFunctionMode):
    """Multiply matrices on a CPU with oneDNN. torch gives fp32 products to MKL, which is half as fast on AMD's.

    A result has the dtype of the states. fp32 states are multiplied in fp32, even if the weights are kept in bf16.
    bf16 states go to the CPU's bf16 kernels, or are `widened` to fp32 and rounded back. bf16 hardware also accumulates
    in fp32, so widening changes only the order of the sums. On a CPU without such hardware, torch's own bf16 kernels
    are several times slower than widening.
    """

    def __init__(self, *, widened: bool) -> None:
        super().__init__()
        self.widened = widened
        self._room = 0.0  # How many bytes the held weights may take.
        self._held: dict[WeightIn, Tensor] = {}
        self._held_bytes = 0
        self._saving = False
        self._latest: dict[WeightIn, tuple[Tensor, Tensor]] = {}  # Each weight's last input and output.

    @contextmanager
    def saving_work(self, model_bytes: int) -> Iterator[None]:
        """Speed up a block in which the weights do not change. If they do change, call `forget`.

        Weights are held as far as memory allows. Each weight also remembers its last input and output, so the leading
        rows that a prompt shares with the previous one are not multiplied again. Neither changes a bit of any result,
        because oneDNN sums a row in the same order whatever the weights' layout and whatever the other rows.
        """
        memory = min(psutil.virtual_memory().available, container_limit())
        self._saving, self._room = ONEDNN, min(MAX_BYTES_HELD, memory - model_bytes - BYTES_LEFT_FREE)
        try:
            yield
        finally:
            self._saving = False
            self.forget()

    def forget_rows(self) -> None:
        """Drop the remembered inputs and outputs, but keep the held weights."""
        self._latest = {}

    def forget(self) -> None:
        """Drop everything that was derived from the weights."""
        self._held, self._held_bytes, self._latest = {}, 0, {}

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        # The activations are the first argument, except in addmm, where they follow the bias.
        dtype = args[1 if func is torch.addmm else 0].dtype if func in _PRODUCTS else None
        if dtype not in (torch.bfloat16, torch.float32):
            return func(*args, **kwargs)
        if func is functional.linear and args[0].requires_grad and torch.is_grad_enabled():
            return _FrozenLinear.apply(self.widened, *args, *kwargs.values())
        if func is functional.linear:
            return self._linear(*args, **kwargs)
        if not self.widened or dtype == torch.float32:
            return func(*args, **kwargs)
        return func(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()}).bfloat16()

    def _linear(self, states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        rows = states.reshape(-1, states.shape[-1])
        if self.widened and rows.dtype == torch.bfloat16 and len(rows) <= FEW_ROWS:
            lone = len(rows) == 1 and bias is None
            result = torch.mv(weight, rows[0]) if lone else functional.linear(rows, weight, bias)
        elif rows.dtype == torch.float32 and len(rows) == 1:  # Its sums would depend on whether the weight is held.
            result = _in_fp32(rows, weight, bias)
        elif not self._saving or not FEW_ROWS < len(rows) <= SHORT_PASS:
            result = self._multiply(rows, weight, bias)
        else:
            bits = rows.contiguous().view(torch.int16)
            seen, known = self._latest.get((weight, rows.dtype), (bits[:0], rows.new_empty(0, len(weight))))
            differs = (bits[: len(seen)].numpy() != seen[: len(bits)].numpy()).any(axis=1)
            shared = [*differs, True].index(True)
            if shared == len(rows) - 1:  # A single row would be multiplied by a different kernel.
                shared -= 1
            result = torch.cat([known[:shared], self._multiply(rows[shared:], weight, bias)])
            self._latest[weight, rows.dtype] = bits.clone(), result.clone()
        return result.view(*states.shape[:-1], len(weight))

    def _multiply(self, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not len(rows):
            return rows.new_empty(0, len(weight))
        kernel = torch.float32 if self.widened else rows.dtype
        size = weight.numel() * kernel.itemsize
        fits = self._saving and self._held_bytes + size <= self._room
        if (weight, kernel) not in self._held and fits and (len(rows) <= SHORT_PASS or not self.widened):
            self._held[weight, kernel] = torch.ops.mkldnn._reorder_linear_weight(weight.to(kernel), 64)
            self._held_bytes += size
        if (held := self._held.get((weight, kernel))) is not None:
            return _product(rows.to(kernel), held, bias if bias is None else bias.to(kernel)).to(rows.dtype)
        return (_in_fp32 if kernel == torch.float32 else functional.linear)(rows, weight, bias)


class _FrozenLinear(torch.autograd.Function):
    """The same products, with a gradient for the states. oneDNN's operations have none of their own."""

    @staticmethod
    def forward(context: Any, widened: bool, states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        context.multiply = _in_fp32 if widened or states.dtype == torch.float32 else functional.linear
        context.save_for_backward(weight)
        return context.multiply(states.flatten(0, -2), weight, bias).unflatten(0, states.shape[:-1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple:
        (weight,) = context.saved_tensors
        rows = context.multiply(gradient.flatten(0, -2).contiguous(), weight.T, None)
        return None, rows.unflatten(0, gradient.shape[:-1]), None, None


class Fp32Activations(TorchFunctionMode):
    """Run a text decoder in fp32 whatever its weights' precision, without holding a second copy of them."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is functional.linear and args[1].dtype == torch.bfloat16:
            return _in_fp32(args[0].flatten(0, -2), *args[1:]).unflatten(0, args[0].shape[:-1])
        if func in (torch.addmm, functional.layer_norm):  # GPT-2's products and norms take one precision only.
            return func(*map(_widen, args), **{name: _widen(value) for name, value in (kwargs or {}).items()})
        result = func(*args, **kwargs or {})
        return result.float() if func is functional.embedding else result


_PRODUCTS = {functional.linear, torch.addmm, torch.conv2d, torch.conv3d, functional.scaled_dot_product_attention}


def _widen(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if ONEDNN and rows.is_cpu:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


def _in_fp32(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Multiply in fp32, and return the rows' dtype. bf16 weights are widened a chunk at a time."""
    if rows.dtype == weight.dtype == torch.float32:
        return _product(rows, weight, bias)
    wide, result = rows.float(), rows.new_empty(len(rows), len(weight))
    step = max(1, WEIGHTS_PER_CHUNK // weight.shape[1], 2 * len(rows))
    for start in range(0, len(weight), step):
        chunk = slice(start, start + step)
        result[:, chunk] = _product(wide, weight[chunk].float(), bias if bias is None else bias[chunk].float())
    return result
