"""Settings that make torch's results repeatable, and what this CPU can do in bf16."""

import ctypes
import os
from contextlib import suppress

import torch

TORCH_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def make_deterministic() -> None:
    """Make torch use deterministic kernels, and true fp32 instead of TF32."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = False
    # Under warn_only, torch prefers cuDNN's attention on an H100. It is not deterministic, and plans each new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Without warn_only, an operation that CUDA has no deterministic kernel for would end the run.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def keep_freed_memory() -> None:
    """Have glibc keep freed blocks of up to 32 MB for reuse, and return memory to the system only beyond 512 MB.

    Otherwise every activation is paged in again, which can double the time of a forward pass on a CPU.
    """
    with suppress(AttributeError):  # Only glibc has this function.
        for option, size in ((M_MMAP_THRESHOLD, 2**25), (M_TRIM_THRESHOLD, 2**29)):
            ctypes.CDLL(None).mallopt(option, size)


def cpu_multiplies_bf16() -> bool:
    """Return whether the CPU has bf16 instructions. oneDNN's own answer is also true where it only emulates them."""
    instructions = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return instructions and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def cpu_sums_bf16_rows_alike() -> bool:
    """Return whether a row's bf16 product is known not to depend on the other rows in its batch.

    On AMX it does depend on them, and Arm has not been checked.
    """
    has = torch.cpu.get_capabilities().get
    return bool(has("avx512_bf16") and not has("amx_bf16"))
