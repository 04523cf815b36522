"""Running measuring stages as a Slurm job array, for `--slurm`.

The state of jobs is read with `squeue` and not `sacct`, because a cluster may have no accounting. The submitted jobs
are recorded in the workspace, so that a later command can wait for them and does not submit them twice.
"""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import submitit

from artifact.base import files
from artifact.base.errors import CannotRunError, UsageError
from artifact.base.interrupts import on_interrupt
from artifact.catalog.settings import split
from artifact.pipeline.jobs import Logs, Piece, StageJob, log_folder, pieces
from artifact.pipeline.machine import TYPICAL_GPU
from artifact.pipeline.selection import short_hash
from artifact.report.terminal import say
from artifact.store.workspace import Task, Workspace

DEFAULT_MINUTES, MOST_REQUEUES = 120, 20
DEFAULT_WORKERS = 256  # Jobs at a time without --jobs, which is in effect no limit.
LONGEST_PAUSE = 30  # Seconds between two looks at the queue. The first ones come sooner.
# Options of sbatch that submitit or this module sets, and that --slurm therefore refuses.
RESERVED = ("array", "job_name", "output", "error", "signal", "nodes", "ntasks", "ntasks_per_node", "wrap", "wait")
USERS_SETTINGS = ("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")  # They say where and as whom to submit.


class Submitted(NamedTuple):
    """A job in the queue: its work, the fingerprint that it was submitted under, and the path of its log."""

    piece: Piece
    fingerprint: str
    log: str


def parameters(options: Sequence[str], *, on_gpus: bool) -> dict[str, Any]:
    """Return submitit's parameters for some `KEY=VALUE` options of sbatch."""
    given = {key.replace("-", "_"): value for key, value in (split(option, "--slurm") for option in options)}
    for key, value in given.items():
        if key in RESERVED or not re.fullmatch("[a-z_]+", key) or not value.isprintable():
            raise UsageError(f"--slurm cannot set '{key}' to that. It takes options of sbatch such as partition=gpu.")
    if not shutil.which("sbatch"):
        raise CannotRunError("--slurm needs sbatch, which is not on the PATH. Run this on a login node, or use --jobs.")
    minutes = _minutes(given.pop("time", str(DEFAULT_MINUTES)))
    gpu = {"gpus_per_node": 1} if on_gpus and not any(key.startswith(("gpu", "gres")) for key in given) else {}
    flags = {key: True if value == "true" else value for key, value in given.items()}
    return {"time": minutes, "signal_delay_s": min(90, 15 * minutes), "additional_parameters": flags} | gpu


def _minutes(text: str) -> int:
    """Convert a time in any of Slurm's formats to whole minutes, rounding up."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text):
        parts = [*map(int, match[2].split(":"))]
        hours, minutes, seconds = [*([] if match[1] or len(parts) == 3 else [0]), *parts, 0, 0][:3]
        if total := math.ceil((int(match[1] or 0) * 24 + hours) * 60 + minutes + seconds / 60):
            return total
    raise UsageError(f"--slurm time takes minutes or [DAYS-]HOURS:MINUTES:SECONDS, and not '{text}'.")


def _record(workspace: Workspace) -> Path:
    return log_folder(workspace) / "submitted.json"


def _job_name(workspace: Workspace) -> str:
    return f"artifact-{short_hash(str(workspace.results))}"


def _queued(workspace: Workspace) -> set[str] | None:
    """Return the ids of this workspace's jobs that wait or run, or None if Slurm does not answer."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--name={_job_name(workspace)}"]
    asked = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if asked.returncode else set(asked.stdout.split())


def still_queued(workspace: Workspace) -> dict[str, Submitted]:
    """Return the jobs that an earlier command submitted, and that have not ended."""
    if not (_record(workspace).exists() and shutil.which("squeue")):
        return {}
    if (queued := _queued(workspace)) is None:
        raise CannotRunError(
            f"Slurm does not answer, and earlier jobs may still run. If none does, delete {_record(workspace)}."
        )
    rows = json.loads(_record(workspace).read_bytes()).items()
    return {job: Submitted(Piece(Task(*task), part), *rest) for job, ((task, part), *rest) in rows if job in queued}


def run(
    workspace: Workspace, tasks: Sequence[Task], workers: int | None, settings: Mapping[str, Any], again: bool
) -> Logs:
    """Submit the tasks that are not in the queue yet, wait for all of them, and return their logs.

    Only Ctrl-C cancels the jobs. If the login session is lost, they keep running.
    """
    earlier = still_queued(workspace)
    outdated = [job for job, entry in earlier.items() if not _is_current(workspace, entry)]
    _cancel(outdated)
    jobs = {job: entry for job, entry in earlier.items() if job not in outdated}
    if attached := [job for job, entry in jobs.items() if entry.piece.task in tasks]:
        say(f"Reattached to Slurm jobs {', '.join(attached)}.")
    under_way = {entry.piece.task for entry in jobs.values()}
    workers = workers or DEFAULT_WORKERS
    wanted = pieces(workspace, [task for task in tasks if task not in under_way], workers, TYPICAL_GPU)
    with on_interrupt(partial(_cancel_on_ctrl_c, workspace)):
        jobs |= _submit(workspace, wanted, {**settings, "array_parallelism": workers}, again)
        files.write(_record(workspace), json.dumps(jobs))
        awaited = {job: entry for job, entry in jobs.items() if entry.piece.task in tasks}
        for job, entry in awaited.items():
            say(f"Running {entry.piece.name(workspace)} as Slurm job {job}")
        _wait(workspace, set(awaited))
    if len(awaited) == len(jobs):
        _record(workspace).unlink()
    return {entry.piece: Path(entry.log) for entry in awaited.values()}


def _cancel_on_ctrl_c(workspace: Workspace, number: int) -> str:
    if number != signal.SIGINT:
        return "The Slurm jobs keep running."
    _cancel([f"--name={_job_name(workspace)}"])  # By name, in case it came before sbatch had answered.
    _record(workspace).unlink(missing_ok=True)
    return "The Slurm jobs are cancelled."


def _is_current(workspace: Workspace, job: Submitted) -> bool:
    return job.piece.task in workspace.tasks() and job.fingerprint == workspace.fingerprint(job.piece.task)


def _submit(
    workspace: Workspace, wanted: Sequence[Piece], settings: Mapping[str, Any], again: bool
) -> dict[str, Submitted]:
    executor = submitit.SlurmExecutor(log_folder(workspace), max_num_timeout=MOST_REQUEUES)
    executor.update_parameters(**settings, job_name=_job_name(workspace), stderr_to_stdout=True)
    stages = [StageJob.of(workspace, piece, again) for piece in wanted]
    chosen = {name: value for name, value in os.environ.items() if name.startswith(USERS_SETTINGS)}
    try:
        with submitit.helpers.clean_env():  # Inside an allocation, the jobs would inherit its CPU binding and memory.
            os.environ.update(chosen)
            jobs = executor.submit_array(stages) if stages else []
    except submitit.core.utils.FailedJobError as error:
        raise UsageError(f"Slurm refused the jobs ({' '.join(str(error).split())}). Correct --slurm.") from None
    return {
        job.job_id: Submitted(piece, workspace.fingerprint(piece.task), str(job.paths.stdout))
        for piece, job in zip(wanted, jobs, strict=True)
    }


def _wait(workspace: Workspace, jobs: set[str]) -> None:
    left = jobs
    started = time.monotonic()
    while left:
        time.sleep(min(LONGEST_PAUSE, 1 + (time.monotonic() - started) / 30))
        if (queued := _queued(workspace)) is not None and left != jobs & queued:
            left = jobs & queued
            say(f"{len(jobs) - len(left)} of {len(jobs)} jobs have ended.")


def _cancel(which: Sequence[str]) -> None:
    if which:
        subprocess.run(["scancel", *which], check=False)
