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
    """Call first in a process, before the heavy imports."""
    stop_on_signals()
    for stream in (sys.stdout, sys.stderr):  # What a terminal's encoding lacks is shown as a question mark.
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # Searching the libraries' objects for garbage is a third of a start and an exit.
    atexit.register(gc.freeze)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get huge pages, and so far fewer page faults.
    # On CUDA alone, torch would compile Triton kernels for some products while it measures, with the machine's gcc.
    os.environ["TORCH_DISABLE_NATIVE_JIT"] = "1"


def end_with_parent() -> None:
    """Have Linux kill this process when its parent ends, however that ends. Else it would go on, and hold the lock."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
