"""Asking a module for a JSON answer, in a process that has a stage's environment and then gives its memory back."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from artifact.base.errors import CannotRunError
from artifact.base.process import end_with_parent
from artifact.base.stopping import sheltered
from artifact.pipeline.dvc_process import stage_environment


def ask(module: str, failure: str, *arguments: str, cwd: Path | None = None) -> Any:
    """If the process dies, the error says `failure`, with the cause."""
    with sheltered():
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            cwd=cwd,
            env=os.environ | stage_environment(offline=True),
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
