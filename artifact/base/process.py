"""Settings for the processes of a run."""

import atexit
import ctypes
import gc
import os
import signal
import sys

from artifact.base.interrupts import stop_on_signals

PR_SET_PDEATHSIG = 1


def set_up() -> None:
    """Configure signals, output, garbage collection and torch's environment. Call it before the heavy imports."""
    stop_on_signals()
    for stream in (sys.stdout, sys.stderr):  # A character that the terminal cannot encode is shown as "?".
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # By default, garbage collection takes a third of the time to start and to exit.
    atexit.register(gc.freeze)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get huge pages, and so far fewer page faults.
    # On CUDA, torch would otherwise compile Triton kernels for some products during a run, which needs gcc.
    os.environ["TORCH_DISABLE_NATIVE_JIT"] = "1"


def end_with_parent() -> None:
    """Have Linux kill this process when its parent ends. Otherwise it would keep running, and keep its lock."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
