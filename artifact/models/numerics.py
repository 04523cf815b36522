"""How numbers are computed: true fp32 and deterministic kernels."""

import os

import torch

TORCH_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


def make_deterministic() -> None:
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
    """glibc hands freed blocks back to the system until it has freed a larger one.

    Each activation and widened chunk would then be paged in anew, which can double the time of a pass on a CPU.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def cpu_multiplies_bf16() -> bool:
    """oneDNN also claims bf16 on AVX-512 CPUs where it only emulates it, so ask the CPU as well."""
    instructions = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return instructions and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def cpu_sums_bf16_rows_alike() -> bool:
    """Whether a row's product is known not to depend on the other rows. On AMX it does; Arm is unchecked."""
    has = torch.cpu.get_capabilities().get
    return bool(has("avx512_bf16") and not has("amx_bf16"))
