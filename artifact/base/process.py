"""Settings for the short-lived processes of a run, of which there are about eighty."""

import atexit
import gc
import os


def hurry() -> None:
    """Call before the heavy imports. Searching their objects for garbage is a third of a start and an exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get huge pages, and so far fewer page faults.
