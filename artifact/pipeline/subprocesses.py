"""Starting child processes, and calling a function in one."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from artifact.base.errors import CannotRunError, UsageError
from artifact.base.interrupts import sigint_blocked
from artifact.base.paths import CLONE
from artifact.base.process import end_with_parent, set_up

T = TypeVar("T")


def stage_environment() -> dict[str, str]:
    """Return the variables that a stage adds to its parent's environment. It runs offline, after any downloads."""
    from artifact.store import storage  # It is slow to import, and a child process may not need it.

    def leading(name: str, folder: Path) -> dict[str, str]:
        return {name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))}

    return (
        {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "HF_HUB_OFFLINE": "1", storage.VARIABLE: str(storage.location())}
        | {"SHELL": "/bin/sh"}  # DVC runs stages through $SHELL, which for a service account may run nothing.
        | leading("PATH", Path(sys.executable).parent)
        | (leading("PYTHONPATH", CLONE) if CLONE else {})
    )


def start_python(module: str, *arguments: str, env: Mapping[str, str] = {}, **options: Any) -> subprocess.Popen:
    """Start `python -m module` in a stage's environment plus `env`. `options` go to `subprocess.Popen`.

    The child dies with this process, and does not receive the terminal's Ctrl-C, which this process handles for both.
    """
    sys.stdout.flush()
    command = [sys.executable, "-m", module, *arguments]
    environment = {**os.environ, **stage_environment(), **env}
    with sigint_blocked():
        return subprocess.Popen(command, env=environment, preexec_fn=end_with_parent, **options)


def call_in_subprocess(function: Callable[..., T], *arguments: Any, failure: str, cwd: Path | None = None) -> T:
    """Return `function(*arguments)`, computed in a new process, which frees its memory and GPUs when it ends.

    The function must be at the top level of a module, and its arguments and result must be picklable. If it raises a
    `UsageError`, that message is raised here as a `CannotRunError`. A crash raises one with `failure` and the cause.
    """
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = start_python(__name__, f"{function.__module__}:{function.__name__}", cwd=cwd, **pipes)
    answer, errors = process.communicate(pickle.dumps(arguments))
    if process.returncode < 0:
        raise CannotRunError(f"{failure} (it was killed by signal {-process.returncode}).")
    if process.returncode:
        raise CannotRunError(f"{failure} ({_exception_in(errors.decode(errors='replace'))}).")
    if isinstance(result := pickle.loads(answer), CannotRunError):
        raise result
    return result


def _exception_in(errors: str) -> str:
    """Return the first line after a traceback's last frame. In CUDA's errors, the later lines are only advice."""
    lines = errors.rpartition('\n  File "')[2].splitlines()
    return next((line for line in lines[1:] if line[:1].strip()), errors.strip()).rstrip(".")


if __name__ == "__main__":
    set_up()
    with os.fdopen(os.dup(1), "wb") as to_parent:
        os.dup2(2, 1)  # Whatever a library prints must not get into the answer.
        try:
            pickle.dump(resolve_name(sys.argv[1])(*pickle.load(sys.stdin.buffer)), to_parent)
        except UsageError as error:
            pickle.dump(CannotRunError(str(error)), to_parent)
