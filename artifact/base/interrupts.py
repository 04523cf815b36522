"""Ctrl-C and SIGTERM. Either ends a command at once, with one line.

Nothing is raised, since a library may swallow an exception, turn it into another, or first wait for its downloads.
Nothing finished is lost either, as all that is written survives a kill.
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
INTERRUPTED = "Interrupted. Nothing finished is lost. The same command resumes where this was cut."

Duty = Callable[[int], str | None]  # Is given the signal, and may return a sentence for the line.
_duties: list[Duty] = []


def stop_on_signals() -> None:
    """A signal that the process was started to ignore, as in a background job, stays ignored."""
    heeded = [number for number in SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]

    def handle_with(handler: Any) -> None:
        for number in heeded:
            signal.signal(number, handler)

    with sigint_blocked():
        import psutil  # noqa: F401 (The handler needs it whole.)

        handle_with(_stop)
    # A pool of processes ends its workers with SIGTERM, which is no interruption of the run.
    os.register_at_fork(after_in_child=lambda: handle_with(signal.SIG_DFL))


def _stop(number: int, _: Any) -> None:
    import psutil

    for each in SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    try:
        for child in psutil.Process().children():
            kill_process_tree(child.pid)
        said = [INTERRUPTED, *filter(None, [duty(number) for duty in reversed(_duties)])]
        with suppress(OSError, RuntimeError):  # The signal may have come in the middle of a write.
            sys.stdout.flush()
        os.write(2, f"{' '.join(said)}\n".encode())
    finally:
        os._exit(128 + number)


def kill_process_tree(pid: int) -> None:
    """Kill a process and all that it has started. Each is halted first, so that it starts no more."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        (process := psutil.Process(pid)).suspend()
        for child in process.children():
            kill_process_tree(child.pid)
        process.kill()


@contextmanager
def sigint_blocked() -> Iterator[None]:
    """Start a child in this block, and a terminal's Ctrl-C never reaches it. This process answers for both."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def on_interrupt(duty: Duty) -> Iterator[None]:
    _duties.append(duty)
    try:
        yield
    finally:
        _duties.remove(duty)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder that an interruption removes too."""
    with tempfile.TemporaryDirectory() as folder, on_interrupt(lambda _: shutil.rmtree(folder, ignore_errors=True)):
        yield Path(folder)
