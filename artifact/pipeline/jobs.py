"""Measuring stages as submitit jobs: what a job is, and how they run side by side on this machine."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import submitit

from artifact.base.process import end_with_parent
from artifact.base.stopping import kill_family, sheltered
from artifact.catalog.papers import EXPERIMENTS
from artifact.models.cards import needed_gb, usable
from artifact.pipeline import timings
from artifact.pipeline.machine import Machine
from artifact.store.workspace import Task, Workspace

POLL_SECONDS = 0.5
SIGNAL_SECONDS = 5
HELD_GB = 4.2  # Of weights that a stage on a CPU keeps laid out. Stages that start together all find room for them.
NO_LIMIT_MINUTES = 10**6


class Piece(NamedTuple):
    """The work of one job: a measuring stage, or one part of it."""

    task: Task
    part: int | None = None

    def name(self, workspace: Workspace) -> str:
        return workspace.stage(self.task) + ("" if self.part is None else f" (part {self.part + 1})")


Logs = dict[Piece, Path]


def pieces(workspace: Workspace, tasks: Sequence[Task], workers: int, rates: timings.Rates) -> list[Piece]:
    """Return the jobs, longest first. A stage is split only if it would outlast a worker's share of the whole."""
    whole = {task: timings.seconds(workspace, task, rates) for task in tasks}
    share, found = sum(whole.values()) / workers, []
    for task in tasks:
        parts = range(len(EXPERIMENTS[task.group].parts) if whole[task] > share else 0)
        found += [Piece(task, part) for part in parts] or [Piece(task)]
    return sorted(found, key=lambda piece: -timings.seconds(workspace, piece.task, rates, piece.part))


@dataclass(frozen=True)
class Stage(submitit.helpers.Checkpointable):
    """What a job runs. Run again, it resumes at the step that was cut, so submitit may requeue it as it is."""

    root: Path
    arguments: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def of(cls, workspace: Workspace, piece: Piece, environment: Mapping[str, str]) -> "Stage":
        part = [] if piece.part is None else [str(piece.part)]
        return cls(workspace.root, ["measure", workspace.name, *piece.task, *part], environment)

    def __call__(self) -> None:
        cores = {"OMP_NUM_THREADS": os.environ.get("SLURM_CPUS_ON_NODE", "1")}
        command = [sys.executable, "-m", "artifact.pipeline.stage", *self.arguments]
        environment = {**cores, **os.environ, **self.environment}
        code = subprocess.call(command, cwd=self.root, env=environment, preexec_fn=end_with_parent)
        if code in (128 + signal.SIGTERM, -signal.SIGTERM):  # On pre-emption, the signal to requeue follows this one.
            time.sleep(SIGNAL_SECONDS)
        if code:
            sys.exit(f"The stage ended with code {code}.")


def log_folder(workspace: Workspace) -> Path:
    return workspace.results / "jobs"


def places(machine: Machine, workers: int) -> list[tuple[dict[str, str], float]]:
    """Return the environment of each worker, and the memory that it alone may use."""
    gpus = usable(machine.cards)
    count = min(workers, len(gpus) or machine.cores)
    threads = {"OMP_NUM_THREADS": str(max(1, machine.cores // count))}
    if not gpus:
        return [(threads | {"CUDA_VISIBLE_DEVICES": "-1"}, machine.memory_gb)] * count
    return [(threads | {"CUDA_VISIBLE_DEVICES": card.label}, card.free_gb) for card in gpus[:count]]


def run_here(
    workspace: Workspace,
    tasks: Sequence[Task],
    workers: int,
    machine: Machine,
    environment: Mapping[str, str],
    announce: Callable[[str], None],
) -> Logs:
    """Run the stages that fit one device. One that needs all the memory, or several GPUs, is left to the serial run."""

    def memory(task: Task) -> float:
        spec = workspace.params.models[task.model]
        dtype = spec.decoder_dtype(task.dtype)
        held = min(HELD_GB, 4 * spec.billions) if dtype == "bf16" and not machine.cards else 0
        return needed_gb(spec.billions, dtype) + held

    executor = submitit.LocalExecutor(log_folder(workspace))
    executor.update_parameters(timeout_min=NO_LIMIT_MINUTES, stderr_to_stdout=True)
    slots = dict(enumerate(places(machine, workers)))
    fitting = [task for task in tasks if memory(task) <= max(room for _, room in slots.values())]
    waiting, logs = pieces(workspace, fitting, len(slots), machine.rates), Logs()
    running: dict[int, tuple[Piece, Any]] = {}
    try:
        while waiting or running:
            running = {slot: (piece, job) for slot, (piece, job) in running.items() if not job.done()}
            for slot, (place, room) in slots.items():
                taken = 0 if machine.cards else sum(memory(piece.task) for piece, _ in running.values())
                piece = next((each for each in waiting if memory(each.task) <= room - taken), None)
                if slot not in running and piece:
                    waiting.remove(piece)
                    with sheltered():
                        running[slot] = piece, executor.submit(Stage.of(workspace, piece, {**environment, **place}))
                    logs[piece] = running[slot][1].paths.stdout
                    announce(piece.name(workspace))
            time.sleep(POLL_SECONDS)
    finally:
        for _, job in running.values():
            kill_family(int(job.job_id))  # submitit's own cancel is a SIGINT, from which a job is sheltered.
    return logs
