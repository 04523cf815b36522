"""A stage's environment, and asking a module for a JSON answer in a process that has it and then frees its memory."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from artifact.base.errors import CannotRunError
from artifact.base.interrupts import sigint_blocked
from artifact.base.paths import CLONE
from artifact.base.process import end_with_parent
from artifact.store import storage


def stage_environment() -> dict[str, str]:
    """Return what a stage's process needs on top of its parent's environment. Its models are on disk by then."""

    def leading(name: str, folder: Path) -> dict[str, str]:
        return {name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))}

    return (
        {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "HF_HUB_OFFLINE": "1", storage.VARIABLE: str(storage.location())}
        | {"SHELL": "/bin/sh"}  # DVC runs each stage through it, and a service account's runs nothing.
        | leading("PATH", Path(sys.executable).parent)
        | (leading("PYTHONPATH", CLONE) if CLONE else {})
    )


def ask(module: str, failure: str, *arguments: str, cwd: Path | None = None) -> Any:
    """If the process dies, the error says `failure`, with the cause."""
    with sigint_blocked():
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            cwd=cwd,
            env=os.environ | stage_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            preexec_fn=end_with_parent,
        )
    answer, complaints = process.communicate()
    if process.returncode < 0:
        raise CannotRunError(f"{failure} (it was killed by signal {-process.returncode}).")
    if process.returncode:
        raise CannotRunError(f"{failure} ({_exception_in(complaints)}).")
    return json.loads(answer.splitlines()[-1])


def _exception_in(complaints: str) -> str:
    """CUDA's errors go on with lines of advice, so the cause is the first line after the last frame."""
    lines = complaints.rpartition('\n  File "')[2].splitlines()
    return next((line for line in lines[1:] if line[:1].strip()), complaints.strip()).rstrip(".")
