"""Handling of Ctrl-C and SIGTERM. Either ends a command at once, with a one-line message.

The handler exits the process instead of raising `KeyboardInterrupt`, because a library may swallow an exception, turn
it into another, or first wait for its downloads. No finished work is lost, since every write survives a kill.
"""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM)
INTERRUPTED = "Interrupted. Nothing finished is lost. The same command resumes where this one stopped."

Cleanup = Callable[[int], str | None]  # It is given the signal's number, and may return a sentence to print.
_cleanups: list[Cleanup] = []


def stop_on_signals() -> None:
    """Install the handler. A signal that the process was started to ignore, as in a background job, stays ignored."""
    handled = [number for number in SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]

    def handle_with(handler: Any) -> None:
        for number in handled:
            signal.signal(number, handler)

    with sigint_blocked():
        import psutil  # noqa: F401 (The handler must not find it half imported.)

        handle_with(_stop)
    # A process pool ends its workers with SIGTERM, which must not be reported as an interruption of the run.
    os.register_at_fork(after_in_child=lambda: handle_with(signal.SIG_DFL))


def _stop(number: int, _: Any) -> None:
    for ignored in SIGNALS:
        signal.signal(ignored, signal.SIG_IGN)
    try:
        _kill_descendants(os.getpid())
        sentences = [INTERRUPTED, *filter(None, [cleanup(number) for cleanup in reversed(_cleanups)])]
        with suppress(OSError, RuntimeError):  # The signal may have arrived in the middle of a write.
            sys.stdout.flush()
        os.write(2, f"{' '.join(sentences)}\n".encode())
    finally:
        os._exit(128 + number)


def _kill_descendants(pid: int) -> None:
    """Kill all that a process has started. Each child is suspended first, so that it cannot start more."""
    import psutil

    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):
            child.suspend()
            _kill_descendants(child.pid)
            child.kill()


@contextmanager
def sigint_blocked() -> Iterator[None]:
    """Block Ctrl-C. A child started in this block never receives it, and is stopped by this process instead."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def on_interrupt(cleanup: Cleanup) -> Iterator[None]:
    """Call `cleanup` if the process is interrupted during this block. `finally` clauses do not run in that case."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder that is removed even if the process is interrupted."""
    with tempfile.TemporaryDirectory() as folder, on_interrupt(lambda _: shutil.rmtree(folder, ignore_errors=True)):
        yield Path(folder)
